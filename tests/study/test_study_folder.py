"""What a folder keeps, with no server: a released study, and the files of results."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from made_up_studies import made_up_study, results_of, write_study

from unfreeze.cli.main import main
from unfreeze.client.installation import pack_version
from unfreeze.media.files import locked
from unfreeze.media.video import write_video
from unfreeze.motion.meter import VERSION
from unfreeze.motion.metrics import score_clip
from unfreeze.study.arms import build_arms
from unfreeze.study.cases import Case
from unfreeze.study.folder import JobRecord, StudyFolder
from unfreeze.study.manifest import Manifest, read_manifest, version1_workflows
from unfreeze.study.plan import plan

RELEASED = Path(__file__).parents[1] / "data/released/0.1.0/study"
ARMS = ["stock", "full,duration=0.2", "as_is,object_motion=3"]
COMMAND = ["study", "cases.csv", "--workflow=miniature_adapter", "--set=steps=6", "-o=results"]


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A copy of a study that the first release made. No ComfyUI can be found, so no job can run."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path))
    return Path("results")


def resume(*arms):
    return main([*COMMAND, "--encoder=none", *(f"--arm={arm}" for arm in arms)])


def table(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def jobs(folder):
    columns = ("block", "arm", "image", "prompt", "seed", "status", "seconds", "server", "clip")
    return sorted([row[column] for column in columns] for row in table(folder))


def files(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*.*") if f.is_file()}


@pytest.mark.parametrize("arms", [ARMS[1:], ARMS[2:]], ids=["the same command", "a shorter one"])
def test_a_released_study_opens_whole_and_runs_no_job_again(released, arms, capsys):
    assert resume(*arms) == 0
    assert f"Unfreeze 0.1.0 and {pack_version()}, meter {VERSION}" in capsys.readouterr().out
    assert jobs(released) == jobs(RELEASED / "results")
    before, after = files(RELEASED / "results"), files(released)
    assert before.keys() == {name for name in after if name.parent.name != "prompts"}
    assert all(after[name] == before[name] for name in before if name.suffix in (".mp4", ".jpg"))
    assert {row["meter"] for row in table(released)} == {str(VERSION)}
    assert all(row["motion_smoothness"] for row in table(released))
    for name in (name for name in before if name.parent.name == "jobs"):
        kept = json.loads(after[name])["other_scores"]
        assert list(kept.values()) == [json.loads(before[name])["scores"]]


def test_a_released_study_without_its_report_gets_its_arms_back_when_asked(released):
    (released / "report.html").unlink()
    assert resume(ARMS[1]) == 0
    assert {row["arm"] for row in table(released)} == set(ARMS[:2])
    assert resume(ARMS[2]) == 0
    assert jobs(released) == jobs(RELEASED / "results")


def test_every_released_workflow_and_kind_of_arm_keeps_its_jobs_keys():
    old = json.loads((RELEASED / "keys.json").read_bytes())
    case, keys = Case(None, old["digest"], old["prompt"]), {}
    for name, workflow in version1_workflows().items():
        (block,) = plan([case], build_arms(old["arms"], workflow, old["set"]), 1, 0)
        keys[name] = " ".join(job.key for job in block)
    assert keys == old["keys"]


def test_a_newer_meter_scores_every_commands_clips_again_and_is_never_mixed(released, monkeypatch):
    assert resume(*ARMS[1:]) == 0
    scored = []

    def newer(*arguments, **options):
        scored.append(1)
        if len(scored) == 5:
            raise KeyboardInterrupt
        return score_clip(*arguments, **options) | {"meter": "next"}

    monkeypatch.setattr("unfreeze.study.folder.VERSION", "next")
    monkeypatch.setattr("unfreeze.study.folder.score_clip", newer)
    assert resume(ARMS[1]) == 130
    assert sorted(row["meter"] for row in table(released)) == [""] * 2 + ["next"] * 4
    assert resume(ARMS[1]) == 0
    assert [row["meter"] for row in table(released)] == ["next"] * 6
    assert len(scored) == 7


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--arm=full,mode=fsat", "not 'fsat'"),
        ("--set=seed=3", "sets every seed"),
        ("--prompt=zoom in", "--prompt would not be used"),
        ("--encoder=.", "Cannot load the encoder"),
        ("--goal=hits", "needs an arm that asks"),
        ("-o=.", "not a study's"),
    ],
)
def test_a_dry_run_refuses_by_name_and_writes_nothing(released, capsys, option, message):
    words = [*COMMAND, "--workflow=wan22_4step", "--encoder=none", "--dry-run"]
    assert main(words) == 0
    assert "values are not checked" in capsys.readouterr().err
    assert main([*words, option]) == 1
    assert message in capsys.readouterr().err
    assert files(released) == files(RELEASED / "results")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--max-drift=0.3", "--max-drift needs an encoder"),
        ("--set=steps", "has no value"),
        ("--server=a://b", "not a server's address"),
    ],
)
def test_a_mistyped_option_exits_with_2(released, capsys, option, message):
    assert main([*COMMAND, "--encoder=none", option]) == 2
    assert message in capsys.readouterr().err
    assert files(released) == files(RELEASED / "results")


def test_a_folder_that_is_busy_is_refused(released, capsys):
    with locked(released):
        assert resume(*ARMS[1:]) == 1
    assert "Another command" in capsys.readouterr().err
    assert files(released) == files(RELEASED / "results")


def test_a_folder_that_is_foreign_newer_or_damaged_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileExistsError, match="not a study's"):
        read_manifest(tmp_path)
    for stored, message in (('"version": 3', "newer Unfreeze"), ('"version": 2', "damaged")):
        (tmp_path / "study.json").write_text(f'{{"format": "unfreeze study", {stored}}}')
        with pytest.raises(ValueError, match=message):
            read_manifest(tmp_path)


@pytest.mark.parametrize("content", [None, b"", b"half"])
def test_a_job_whose_clip_is_gone_or_cut_has_not_been_run(tmp_path, content):
    folder, record = StudyFolder(tmp_path, "none"), JobRecord("a.mp4", encoder="none", size=10)
    folder.write("a", record)
    (tmp_path / "clips").mkdir()
    folder.clip("a.mp4").write_bytes(b"ten bytes.")
    assert folder.read("a") == record
    folder.clip("a.mp4").unlink() if content is None else folder.clip("a.mp4").write_bytes(content)
    assert folder.read("a") == JobRecord()


def test_a_job_with_a_damaged_record_is_run_again(tmp_path):
    folder = StudyFolder(tmp_path, "none")
    folder.write("a", JobRecord("a.mp4"))
    [stored] = (tmp_path / "jobs").glob("a.json")
    stored.write_text('{"clip": "a')
    assert folder.read("a") == JobRecord()


@pytest.mark.parametrize(("black", "fails"), [(9, True), (8, True), (3, False)])
def test_a_blank_clip_is_a_failed_job_and_a_fade_to_black_is_not(tmp_path, black, fails):
    frames = torch.rand(1, 64, 64, 3, generator=torch.Generator().manual_seed(0)).repeat(9, 1, 1, 1)
    frames[-black:] = 0
    folder = StudyFolder(tmp_path, "none")
    write_video(folder.mp4("a"), frames, 16)
    folder.write("a", JobRecord("a.mp4"))
    record = folder.score("a", Case(), None)
    assert ("blank" in record.error, bool(record.scores)) == (fails, not fails)


def test_the_same_name_for_another_workflow_is_another_arm():
    def add(manifest, workflow, arms, digests):
        blocks = plan([Case(digest=d) for d in digests], build_arms(arms, workflow), 1, 0)
        return manifest.add({"text": str(arms), "date": ""}, blocks)

    def workflow(seed, steps):
        inputs = {"seed": seed, "steps": steps, "cfg": 1, "start_image": ["1", 0]}
        loader = {"class_type": "LoadImage", "inputs": {"image": f"{seed}.png"}}
        return {"1": loader, "2": {"class_type": "KSampler", "inputs": inputs}}

    manifest = Manifest()
    assert add(manifest, workflow(1, 4), ["stock", "stock,cfg=2"], "a") == [0, 1]
    # Exported again, with the seed and picture that were on the canvas.
    assert add(manifest, workflow(2, 4), ["stock,cfg=2", "as_is"], "b") == [1, 0]
    assert add(manifest, workflow(1, 8), ["stock", "stock,cfg=2"], "a") == [2, 3]
    assert [len(block.jobs) for block in manifest.blocks] == [4, 2]


def test_an_arms_own_prompt_is_the_one_exported(tmp_path):
    manifest, records = made_up_study([[1, 1]])
    manifest.blocks[0].prompt = "a dog"
    manifest.arms[1].values = {"Prompt": {"text": "{prompt}, fast"}}
    write_study(tmp_path, manifest, records)
    assert [row["prompt"] for row in table(tmp_path)] == ["a dog", "a dog, fast"]
    for name, prompt in (("1_0", "a dog"), ("2_1", "a dog, fast")):
        exported = json.loads((tmp_path / f"vbench/prompts/{name}.json").read_bytes())
        assert exported == {"00001.mp4": prompt}


def test_pictures_of_one_name_are_told_apart():
    manifest, records = made_up_study([[1, 1]] * 5)
    paths = ["/home/me/dogs/001.png", "/home/me/cats/001.png", "/home/me/b.png", "c.png", "c.png"]
    manifest.blocks = [replace(b, image=p) for b, p in zip(manifest.blocks, paths, strict=True)]
    names = [row.image for row in results_of(manifest, records).rows]
    assert names == ["dogs/001.png", "cats/001.png", "b.png", "c.png (3)", "c.png (4)"]


def test_the_table_csv_and_json_agree_with_unequal_clips_a_picture(tmp_path):
    random, images = np.random.default_rng(0), [*range(12), *[0] * 9, 1]
    motion, passed = random.uniform(1, 9, (22, 2)), (random.random((22, 2)) < 0.5).tolist()
    manifest, records = made_up_study(motion, images, passed=passed)
    records["3-1"] = JobRecord(error="out of memory")
    write_study(tmp_path, manifest, records)
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    page = (tmp_path / "report.html").read_text("utf-8")
    for arm in "01":
        rows = [row for row in table(tmp_path) if (row["arm"], row["status"]) == (arm, "done")]
        mean = np.mean([float(row["object_motion"]) for row in rows])
        usable = sum(row["passed"] == "True" for row in rows)
        assert summary["arms"][arm]["object_motion"]["mean"] == pytest.approx(mean)
        assert summary["arms"][arm]["usable"]["mean"] == pytest.approx(usable / len(rows))
        assert f'"object_motion">{mean:.2f} ' in page
        assert f"{usable} of {len(rows)} takes usable" in page
    assert "a change is over the cases that it shares" in page


def test_the_summary_to_paste_has_no_paths_or_prompts(tmp_path):
    manifest, records = made_up_study([[1, 5, 5]] * 8)
    names = ["stock", "/secret/rival.json+repair,Secret.cfg=2", "full,prompt=secret,strength=1.5"]
    manifest.arms = [
        replace(arm, name=name) for arm, name in zip(manifest.arms, names, strict=True)
    ]
    manifest.blocks[0].prompt = "secret"
    options = {"title": "/secret/mine.json", "set": ["lora_name=secret.safetensors", "steps=4"]}
    brief = write_study(tmp_path, manifest, records, **options).partition("For a bug report")[2]
    assert "secret" not in brief.lower()
    assert "own+repair,cfg=2" in brief
    assert "full,prompt=...,strength=1.5" in brief
    assert "steps=4" in brief
    assert "Recommended: Arm 2" in brief


def test_the_plan_the_advice_and_the_report_list_what_an_arms_name_leaves_out(released, capsys):
    assert resume(*ARMS[1:]) == 0
    assert "Not like" not in capsys.readouterr().out
    words = [*COMMAND, "--encoder=none", f"--baseline={ARMS[2]}", f"--arm={ARMS[1]}"]
    assert main(words) == 0
    listed = "also in MotionStoneIntensity.object_motion (8 against 3)"
    plan, advice = capsys.readouterr().out.split("Too few clips to tell\n", 1)
    assert all(listed in text for text in (plan, advice, (released / "report.html").read_text()))
