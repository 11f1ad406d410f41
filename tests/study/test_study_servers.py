"""`unfreeze study` on real ComfyUI servers. The tests share them, and the last kills one."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
import requests
from PIL import Image
from servers import isolated_server, shared_server
from stand_ins import shrink

from unfreeze.cli.main import main
from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.queue import Client
from unfreeze.client.settings import input_specs
from unfreeze.client.workflow import load_workflow
from unfreeze.media.video import read_frames, read_image
from unfreeze.media.weights import load_weights, save_weights
from unfreeze.miniature.loader import ADAPTER
from unfreeze.motion.embedding import KIND
from unfreeze.study.arms import OUR_SCHEMAS, build_arms
from unfreeze.study.cases import read_cases
from unfreeze.study.plan import plan
from unfreeze.study.request import Request
from unfreeze.study.run import Study
from unfreeze.study.servers import Servers


def node(class_type, **inputs):
    return {"class_type": class_type, "inputs": inputs}


# No model: the start image, with seeded noise on each frame.
NOISE = {
    "1": node("LoadImage", image="a.png"),
    "2": node("RepeatImageBatch", image=["1", 0], amount=2),
    "3": node("ImageAddNoise", image=["2", 0], seed=0, strength=0.01),
    "4": node("CreateVideo", images=["3", 0], fps=8),
    "5": node("SaveVideo", video=["4", 0], filename_prefix="a", format="auto", codec="auto"),
    "6": node("PrimitiveString", value="") | {"_meta": {"title": "Prompt"}},
}
COLOURS = {"red.png": (200, 40, 40), "blue.png": (40, 40, 200)}


@pytest.fixture(scope="module")
def second_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("second")
    (folder / "models/motionstone").mkdir(parents=True)
    return folder


@pytest.fixture(scope="module")
def servers(second_folder):
    with isolated_server(second_folder) as second:
        yield shared_server(), second


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, colour in COLOURS.items():
        Image.new("RGB", (32, 32), colour).save(name)
    (tmp_path / "cases.csv").write_text("image,prompt\nred.png,=1+1\nblue.png,a café\n", "utf-8")
    (tmp_path / "noise.json").write_text(json.dumps(NOISE))


def command(*servers, seeds=1, arm="stock,strength=0.02", cases="cases.csv"):
    words = ["study", "--workflow=noise.json", "--encoder=none", f"--seeds={seeds}", f"--arm={arm}"]
    return [*words, *([cases] if cases else []), *(f"--server={s.url}" for s in servers)]


def results(folder):
    with (folder / "study/results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "study/summary.json").read_bytes())


def made(folder):
    records = (json.loads(file.read_bytes()) for file in folder.glob("study/jobs/[!.]*"))
    return [record for record in records if record["clip"]]


def jobs_run(server):
    return len(requests.get(f"{server.url}/history", timeout=60).json())


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_each_job_counts_once(folder, seeds):
    rows = results(folder)
    assert len({(row["arm"], row["image"], row["seed"]) for row in rows}) == len(rows) == 4 * seeds
    assert {row["status"] for row in rows} == {"done"}
    assert summary(folder)["blocks"] == 2 * seeds
    for row in rows:
        _, frame = next(read_frames(folder / "study" / row["clip"]))
        assert (frame.mean((0, 1)) * 255).tolist() == pytest.approx(COLOURS[row["image"]], abs=8)


def test_exports_and_a_rival_that_saves_webp(servers, tmp_path):
    settings = {"fps": 8, "lossless": True, "quality": 80, "method": "fastest"}
    rival = NOISE | {
        "5": node("SaveAnimatedWEBP", images=["3", 0], filename_prefix="a", **settings)
    }
    (tmp_path / "rival.json").write_text(json.dumps(rival))
    assert main(command(servers[0], arm="rival.json")) == 0
    assert_each_job_counts_once(tmp_path, seeds=1)
    rows = results(tmp_path)
    assert [row["prompt"] for row in rows] == ["'=1+1"] * 2 + ["a café"] * 2
    assert [bool(row["seconds"]) for row in rows] == [False, False, True, True]

    vbench = tmp_path / "study/vbench"
    prompts = json.loads((vbench / "prompts.json").read_bytes())
    assert prompts == {"00001.mp4": "=1+1", "00002.mp4": "a café"}
    for arm in ("1_stock", "2_rival.json"):
        assert sorted(file.name for file in (vbench / arm).iterdir()) == list(prompts)
        _, frame = next(read_frames(vbench / arm / "00002.mp4"))
        assert (frame - read_image(vbench / "images/00002.jpg")).abs().mean() < 0.03


def test_a_folder_only_gains_and_records_its_commands(servers, tmp_path, capsys):
    def jobs_of(*words, cases="cases.csv", **options):
        before = jobs_run(servers[0])
        address = servers[0].url.replace("://", "://me:hunter2@")
        assert main([*command(cases=cases, **options), *words, f"--server={address}"]) == 0
        return jobs_run(servers[0]) - before

    assert jobs_of(seeds=2) == 8
    assert jobs_of(arm="stock,strength=0.03") == 2  # the new arm alone
    assert "(command" not in capsys.readouterr().out
    assert jobs_of("--set=amount=3", "--prompt==1+1", cases="red.png") == 2
    assert Counter(row["arm"] for row in results(tmp_path) if row["status"] == "done") == {
        "stock": 1,
        "stock,strength=0.02": 1,
        "stock (command 2)": 4,
        "stock,strength=0.02 (command 1)": 4,
        "stock,strength=0.03 (command 2)": 2,
    }
    brief = capsys.readouterr().out.rpartition("For a bug report")[2]
    assert len(set(re.findall(r"^Arm \d: (.*)", brief, re.M))) == 5
    first, *_ = commands = [each["text"] for each in summary(tmp_path)["commands"]]
    assert all(text in (tmp_path / "study/report.html").read_text("utf-8") for text in commands[:2])
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.glob("study/*.*"))

    emptied = tmp_path / "study" / results(tmp_path)[-1]["clip"]
    emptied.write_bytes(b"")
    before = jobs_run(servers[0])
    assert main(shlex.split(first)[1:]) == 0
    assert jobs_run(servers[0]) - before == 1
    assert emptied.stat().st_size
    assert [row["status"] for row in results(tmp_path)] == ["done"] * 12


def test_every_kind_of_arm_runs_on_a_shipped_workflow_and_changes_its_clip(servers, tmp_path):
    (tmp_path / "wan.json").write_text(json.dumps(shrink(load_workflow("wan22"), "wan22")))
    arms = ["modes", "rope", "dymos", "full,duration=0.2,factor=4", "stock,filename_prefix=b"]
    settings = ["steps=10", "High noise.end_at_step=5", "Low noise.start_at_step=5", "duration=0.4"]
    Image.effect_mandelbrot((128, 96), (-2, -1, 1, 1), 20).save("detail.png")
    words = ["study", "detail.png", "--prompt=a dog", "--workflow=wan.json", "--encoder=none"]
    words += [f"--arm={arm}" for arm in arms] + [f"--set={setting}" for setting in settings]
    assert main([*words, f"--server={servers[0].url}"]) == 0
    assert len({record["pixels"] for record in made(tmp_path)}) == 7
    _, inert = summary(tmp_path)["reasons"]
    assert inert.startswith("stock,filename_prefix=b made the very same clips")
    steps = {row["arm"]: (row["filtered_steps"], row["biased_steps"]) for row in results(tmp_path)}
    assert steps["stock"] == ("", "")
    assert (steps["full"], steps["dymos"]) == (("1 2 3 4", ""), ("", "1 2 3 4"))


def test_a_released_study_takes_a_new_arm(servers, tmp_path):
    shutil.copytree(PACK_ROOT / "tests/data/released/0.1.0/study", tmp_path, dirs_exist_ok=True)
    (tmp_path / "results").rename(tmp_path / "study")
    words, before = command(servers[0], arm="full,strength=1.5"), jobs_run(servers[0])
    assert main([*words, "--workflow=miniature_adapter", "--set=steps=6"]) == 0
    assert jobs_run(servers[0]) - before == 2
    assert [row["status"] for row in results(tmp_path)] == ["done"] * 8
    assert sorted(arm.name for arm in tmp_path.glob("study/vbench/[14]_*")) == [
        "1_stock",
        "4_full_strength_1.5",
    ]


@pytest.mark.parametrize(
    ("workflow", "family"), [("wan22_4step", "wan22"), ("minimax_h3", "minimax_h3")]
)
def test_the_manuals_command_for_a_gpu_runs_on_stand_ins(servers, capsys, workflow, family):
    manual = (PACK_ROOT / "docs/study.md").read_text("utf-8")
    words = shlex.split(re.search(r"^unfreeze (study samples .*)", manual, re.M)[1])
    assert main([*words, f"--workflow={workflow}", "--dry-run"]) == 0
    assert not re.search("Too few|Not like", capsys.readouterr().out)

    Path("tiny.json").write_text(json.dumps(shrink(load_workflow(workflow), family)))
    shutil.copy(PACK_ROOT / "study/samples/cat.jpg", ".")
    words[1:2] = ["cat.jpg", "--prompt=Tiddles leaps", "--set=steps=4"]
    words += ["--workflow=tiny.json", "--encoder=none", "-o=study", f"--server={servers[0].url}"]
    assert main(words) == 0
    brief = capsys.readouterr().out.partition("For a bug report")[2]
    assert re.search(r"ComfyUI [\d.]+, Python [\d.]+, torch \d.*, CPU, \d+ GB", brief)
    assert brief.count("takes usable") == 5
    assert brief.count("hit the asked motion") == 2
    assert not re.search("Tiddles|cat|tiny|127|/", brief)
    assert ("ran as filtered_only" in brief) == (family == "minimax_h3")
    _, alg, dymos, _, _ = results(Path())
    assert (alg["filtered_steps"], dymos["biased_steps"]) == ("1", "1")


def test_what_an_arm_may_set_with_no_server_is_what_the_nodes_take(servers):
    real = Client(servers[0].url).node_schemas(OUR_SCHEMAS)
    for class_type in OUR_SCHEMAS:
        theirs = input_specs(node(class_type), real)
        for name, ours in input_specs(node(class_type), OUR_SCHEMAS).items():
            assert ours.kind == theirs[name].kind
            assert ours.options.items() <= theirs[name].options.items()


def test_clips_of_nan_are_failed_jobs(servers, tmp_path):
    words = ["study", "--workflow=miniature_adapter", "--set=steps=2", "--encoder=none"]
    workflow = load_workflow("miniature_adapter")
    # A float times 1e40 is infinite, and the difference of two of those is NaN.
    (decode,) = (n["inputs"] for n in workflow.values() if n["class_type"] == "VAEDecode")
    for n in range(100, 140):
        source = decode["samples"] if n == 100 else [str(n - 1), 0]
        workflow[str(n)] = node("LatentMultiply", samples=source, multiplier=10)
    workflow["0"] = node("LatentSubtract", samples1=["139", 0], samples2=["139", 0])
    decode["samples"] = ["0", 0]
    workflow = {k: n for k, n in workflow.items() if n["class_type"] != "MotionStoneEstimate"}
    (tmp_path / "nan.json").write_text(json.dumps(workflow))
    assert main([*words, "--baseline=nan.json", "--arm=as_is", f"--server={servers[0].url}"]) == 1
    assert [row["status"] for row in results(tmp_path)] == ["failed", "done"]
    assert "NaN" in results(tmp_path)[0]["error"]
    assert summary(tmp_path)["recommended"] is None


def test_an_adapter_replaced_under_its_name_is_another_arm(
    servers, second_folder, tmp_path, capsys
):
    bundled = load_weights(ADAPTER, kind=KIND, version=1)

    def run_with(scale):
        tensors = {name: weight * scale for name, weight in bundled.tensors.items()}
        path = second_folder / "models/motionstone/my one.safetensors"
        save_weights(path, tensors, kind=KIND, version=1, settings=bundled.settings)
        before = jobs_run(servers[1])
        assert main(words) == 0
        return jobs_run(servers[1]) - before

    workflow = load_workflow("miniature_adapter")
    (key,) = (key for key, n in workflow.items() if n["class_type"] == "UnfreezeMiniature")
    workflow[key]["inputs"]["adapter"] = False
    for inputs in (n["inputs"] for n in workflow.values() if "model" in n["inputs"]):
        inputs["model"] = ["mine", 0]
    workflow["mine"] = node("MotionStoneAdapter", model=[key, 0], adapter_name="my one.safetensors")
    (tmp_path / "mine.json").write_text(json.dumps(workflow))
    words = ["study", "--workflow=mine.json", "--arm=as_is,object_motion=2", "--set=steps=2"]
    words += ["--encoder=none", f"--server={servers[1].url}"]
    for dry_run in ([], ["--dry-run"]):
        assert main([*words, *dry_run]) == 1
        assert "No server has an adapter my one.safetensors" in capsys.readouterr().err
    assert [run_with(scale) for scale in (1, 1, 0.5, 1)] == [2, 0, 2, 0]
    assert len({record["pixels"] for record in made(tmp_path)}) == len(results(tmp_path)) == 4


def test_the_sampler_and_the_repair_are_scored_by_their_hits(servers, tmp_path):
    words = ["study", "--workflow=miniature_scout", "--seeds=2", "--encoder=none", "--goal=hits"]
    words += ["--baseline=sampler,object_rule=any,camera_rule=any", f"--server={servers[0].url}"]
    arms = [
        "sampler,object_motion=4,camera_motion=1",
        "sampler+repair,object_rule=any,camera_rule=any,lock_camera=true",
    ]
    assert main([*words, *(f"--arm={arm}" for arm in arms)]) == 0
    free, steered, repaired = (results(tmp_path)[arm::3] for arm in range(3))
    assert any(float(row["camera_motion"]) > 3 for row in free)
    assert not any(row["hit"] for row in free)
    for row in steered:
        near = abs(float(row["object_motion"]) - 4) < 1.05 and float(row["camera_motion"]) < 2.05
        assert row["hit"] == str(near)
    assert [row["hit"] for row in repaired] == [
        str(float(r["camera_motion"]) < 2.05) for r in repaired
    ]
    assert all(summary(tmp_path)["takes"][arm]["hits"] for arm in arms)


@pytest.mark.parametrize(
    ("arm", "headline"),
    [
        ("as_is,object_motion=8", "Recommended: as_is,object_motion=8"),
        ("as_is,object_motion=3,seed_offset=1000", "No measurable difference"),
    ],
)
def test_it_finds_a_real_effect_and_none_in_other_seeds(servers, tmp_path, arm, headline):
    words = ["study", "--workflow=miniature_adapter", "--seeds=7", "--encoder=none"]
    words += ["--baseline=as_is,object_motion=3", f"--arm={arm}", f"--server={servers[0].url}"]
    assert main(words) == 0
    assert summary(tmp_path)["headline"] == headline


def test_the_cache_serves_no_part_of_a_job_but_its_loaders(servers, tmp_path):
    loader = node("EmptyImage", width=32, height=32, batch_size=1, color=0)
    workflow = NOISE | {"0": loader, "7": node("PreviewImage", images=["0", 0])}
    arms = build_arms(["stock", "stock,strength=0.02"], workflow)
    job = plan(read_cases(tmp_path / "cases.csv", None, True), arms, 1, 0)[0][0]
    client = Client(servers[0].url)
    for _ in range(2):
        client.run(job.graph(client.upload(job.case.image)))
    (latest,) = requests.get(f"{client.url}/history?max_items=1", timeout=60).json().values()
    assert set(dict(latest["status"]["messages"])["execution_cached"]["nodes"]) == {"0", "7"}


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize("setting", ["strength=99", "amount=2.5", "3.image=1"])
def test_a_value_that_the_server_would_not_take_is_refused_first(servers, capsys, setting, dry_run):
    before = jobs_run(servers[0])
    assert main([*command(servers[0], arm=f"stock,{setting}"), *dry_run]) == 1
    assert f"{setting.partition('=')[0]} takes a" in capsys.readouterr().err
    assert jobs_run(servers[0]) == before


def test_an_arm_that_cannot_run_stops_the_study_early(servers, tmp_path, capsys):
    (tmp_path / "rival.json").write_text(json.dumps(NOISE | {"7": node("FromAnotherPack")}))
    before = jobs_run(servers[0])
    assert main(command(servers[0], seeds=20, arm="rival.json")) == 1
    assert "rival.json has failed all 5 times" in capsys.readouterr().err
    assert jobs_run(servers[0]) - before <= 5


def test_bad_first_cases_hold_up_no_others(servers, tmp_path):
    prompts = [f"unknown {n}" for n in range(6)] + ["zoom in", "zoom out"]
    rows = [f"{'red' if 'unknown' in prompt else 'blue'}.png,{prompt}" for prompt in prompts]
    (tmp_path / "cases.csv").write_text("\n".join(["image,prompt", *rows]))
    words = [*command(servers[0], arm="full"), "--workflow=miniature_adapter", "--set=steps=2"]
    assert main(words) == 1
    assert [row["status"] for row in results(tmp_path)] == ["failed"] * 12 + ["done"] * 4


def test_a_server_that_lacks_a_file_leaves_its_jobs_to_the_other(servers, tmp_path):
    words = [*command(*servers, seeds=4, cases=None), "--set=LoadImage.image=example.png"]
    assert main(words) == 0
    assert {row["server"] for row in results(tmp_path)} == {servers[0].url.removeprefix("http://")}


def test_a_killed_study_resumes(servers, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/unfreeze").symlink_to(PACK_ROOT)
    words, before = command(servers[0], seeds=5), jobs_run(servers[0])
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "lib")}
    with subprocess.Popen([sys.executable, "-m", "unfreeze.cli", *words], env=environment) as study:
        try:
            wait_until(lambda: len(made(tmp_path)) >= 5)
        finally:
            study.kill()
    assert len(made(tmp_path)) < 20

    assert main(words) == 0
    assert_each_job_counts_once(tmp_path, seeds=5)
    assert jobs_run(servers[0]) - before in (20, 21)  # the one in flight may run again


def test_a_killed_server_loses_nothing(servers, tmp_path, caplog):
    survivor, victim = (server.url.removeprefix("http://") for server in servers)

    def kill_midway():
        wait_until(lambda: sum(record["server"] == victim for record in made(tmp_path)) >= 3)
        servers[1].process.kill()

    before = jobs_run(servers[0])
    threading.Thread(target=kill_midway, daemon=True).start()
    request = Request(
        "noise.json", Path("cases.csv"), arm=["stock,strength=0.02"], seeds=10, encoder="none"
    )
    with Servers([server.url for server in servers], patience=2) as both:
        Study(request, both).run()
    assert "Its jobs go to other servers" in caplog.text
    assert_each_job_counts_once(tmp_path, seeds=10)
    counts = Counter(row["server"] for row in results(tmp_path))
    assert counts[victim] >= 3
    assert counts[survivor] == jobs_run(servers[0]) - before == 40 - counts[victim]
