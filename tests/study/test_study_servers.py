"""`unfreeze study` on real ComfyUI servers. The tests share them, and the last kills one."""

import csv
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest
import requests
from PIL import Image
from servers import isolated_server, shared_server
from stand_ins import shrink

from unfreeze.cli.main import main
from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow
from unfreeze.media.video import read_frames, read_image
from unfreeze.study.arms import build_arms
from unfreeze.study.cases import read_cases
from unfreeze.study.plan import plan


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
def servers(tmp_path_factory):
    with isolated_server(tmp_path_factory.mktemp("second")) as second:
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
    assert json.loads((folder / "study/summary.json").read_bytes())["blocks"] == 2 * seeds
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

    before = jobs_run(servers[0])
    assert main(command(servers[0])) == 0
    assert jobs_run(servers[0]) - before == 2  # the new arm alone
    assert not (vbench / "2_rival.json").exists()


def test_every_kind_of_arm_runs_on_a_shipped_workflow_and_changes_its_clip(servers, tmp_path):
    (tmp_path / "wan.json").write_text(json.dumps(shrink(load_workflow("wan22"), "wan22")))
    arms = ["modes", "rope", "full,duration=0.2,factor=4", "stock,filename_prefix=b"]
    settings = ["steps=10", "High noise.end_at_step=5", "Low noise.start_at_step=5", "duration=0.4"]
    Image.effect_mandelbrot((128, 96), (-2, -1, 1, 1), 20).save("detail.png")
    words = ["study", "detail.png", "--prompt=a dog", "--workflow=wan.json", "--encoder=none"]
    words += [f"--arm={arm}" for arm in arms] + [f"--set={setting}" for setting in settings]
    assert main([*words, f"--server={servers[0].url}"]) == 0
    assert len({record["pixels"] for record in made(tmp_path)}) == 6
    _, inert = json.loads((tmp_path / "study/summary.json").read_bytes())["reasons"]
    assert inert.startswith("stock,filename_prefix=b made the very same clips")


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
    assert json.loads((tmp_path / "study/summary.json").read_bytes())["headline"] == headline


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


def test_an_arm_that_cannot_run_stops_the_study_early(servers, capsys):
    before = jobs_run(servers[0])
    assert main(command(servers[0], seeds=20, arm="stock,strength=99")) == 1
    assert "cannot run stock,strength=99" in capsys.readouterr().err
    assert jobs_run(servers[0]) - before <= 2


def test_a_server_that_lacks_a_file_leaves_its_jobs_to_the_other(servers, tmp_path, capsys):
    words = [*command(*servers, seeds=4, cases=None), "--set=LoadImage.image=example.png"]
    assert main(words) == 0
    assert {row["server"] for row in results(tmp_path)} == {servers[0].url.removeprefix("http://")}
    assert "Giving up on" in capsys.readouterr().err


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


def test_a_killed_server_loses_nothing(servers, tmp_path, capsys):
    survivor, victim = (server.url.removeprefix("http://") for server in servers)

    def kill_midway():
        wait_until(lambda: sum(record["server"] == victim for record in made(tmp_path)) >= 3)
        servers[1].process.kill()

    before = jobs_run(servers[0])
    threading.Thread(target=kill_midway, daemon=True).start()
    assert main(command(*servers, seeds=10)) == 0
    assert "Its jobs go to other servers" in capsys.readouterr().err
    assert_each_job_counts_once(tmp_path, seeds=10)
    counts = Counter(row["server"] for row in results(tmp_path))
    assert counts[victim] >= 3
    assert counts[survivor] == jobs_run(servers[0]) - before == 40 - counts[victim]
