"""`unfreeze run` and its client, against a real server."""

import json
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest
import requests
from PIL import Image
from servers import shared_server
from stand_ins import shrink

from unfreeze.cli.main import main
from unfreeze.client.queue import Client, JobError
from unfreeze.client.server import start_server
from unfreeze.client.workflow import load_workflow, model_links, with_setting
from unfreeze.media.video import read_frames


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, on a tiny form of the 4-step workflow."""
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (160, 120), (200, 40, 40)).save("red car.png")

    def run(*options, graph=None, image="red car.png", server=None):
        graph = graph or shrink(load_workflow("wan22_4step"), "wan22")
        (tmp_path / "tiny.json").write_text(json.dumps(graph))
        words = [image, "--workflow", "tiny.json", "--server", server or shared_server().url]
        code = main(["run", *words, "--prompt", 'it "drives"; 快 $HOME', *options])
        return code, *capsys.readouterr()

    return run


def frames(path):
    return [frame for _, frame in read_frames(path)]


def test_the_picture_and_the_prompt_become_a_video(run):
    code, out, err = run()
    assert (code, out) == (0, "red car_tiny.mp4\n")
    red, green, _ = frames("red car_tiny.mp4")[0].mean((0, 1)) * 255
    assert (red, green) == pytest.approx((200, 40), abs=12)
    assert """stand-in encoded: 'it "drives"; 快 $HOME'""" in shared_server().log()
    assert "High noise: " in err  # the progress bar
    assert "filtered step 1 of 4" in err


def test_no_file_is_replaced_unasked_and_the_seed_counts(run, tmp_path):
    run()
    assert run("--seed", "2")[1] == "red car_tiny_2.mp4\n"
    first, second = tmp_path / "red car_tiny.mp4", tmp_path / "red car_tiny_2.mp4"
    assert not frames(first)[-1].equal(frames(second)[-1])
    code, _, err = run("-o", str(second))
    assert (code, "--overwrite" in err) == (1, True)
    assert run("-o", str(second), "--overwrite")[0] == 0
    assert frames(first)[-1].equal(frames(second)[-1])


def test_another_format_is_saved_as_mp4(run):
    graph = shrink(load_workflow("wan22_4step"), "wan22")
    by_class = {node["class_type"]: node for node in graph.values()}
    inputs = {"images": by_class["CreateVideo"]["inputs"]["images"], "filename_prefix": "x"}
    inputs |= {"fps": 20, "lossless": True, "quality": 0, "method": "fastest"}
    by_class["SaveVideo"].update(class_type="SaveAnimatedWEBP", inputs=inputs)
    assert run("-o", "new/out.mp4", graph=graph)[0] == 0
    times = [seconds for seconds, _ in read_frames("new/out.mp4")]
    assert times == pytest.approx([n / 20 for n in range(9)])


def test_every_missing_model_is_named_with_its_link(run):
    code, _, err = run(graph=load_workflow("wan22_4step"))
    assert code == 1
    assert err.count("https://huggingface.co/") == 6
    vae = model_links()["wan_2.1_vae.safetensors"]["url"]
    assert f"wan_2.1_vae.safetensors is missing. Download it to models/vae: {vae}" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "ALGPatchModel.duration=2"], "bigger than max"),
        (["--set", "ALGPatchModel.mode=quick"], "filtered_only"),
        (["--set", "MotionStoneEstimate.fps=-1"], "smaller than min"),  # one output of two
        (["--set", "StandIn.family=none"], "failed: "),
        (["--set", "duration"], "NODE.INPUT=VALUE"),
        (["-o", "out.gif"], ".mp4"),
    ],
)
def test_a_job_that_cannot_run_says_why_and_writes_nothing(run, tmp_path, options, message):
    code, _, err = run(*options)
    assert code == 1
    assert message in err
    assert not list(tmp_path.glob("*.mp4"))


def test_a_missing_node_a_bad_picture_and_a_dead_server_are_named(run):
    graph = load_workflow("wan21") | {"0": {"class_type": "NotInstalled", "inputs": {}}}
    assert "has no node NotInstalled" in run(graph=graph)[2]
    assert "tiny.json cannot be read as a picture" in run(image="tiny.json")[2]
    assert "no picture gone.png" in run(image="gone.png")[2]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "No ComfyUI answers" in run(server=f"127.0.0.1:{deaf.getsockname()[1]}")[2]


def long_job():
    return with_setting(shrink(load_workflow("wan21"), "wan21"), "KSampler.steps", "10000")


def test_ctrl_c_cancels_the_job_on_the_server():
    def press_ctrl_c(progress):
        if progress.done:
            raise KeyboardInterrupt

    client = Client(shared_server().url)
    start = len(shared_server().log())
    with pytest.raises(KeyboardInterrupt):
        client.run(long_job(), press_ctrl_c)
    assert client.run(shrink(load_workflow("wan22_4step"), "wan22")).videos
    assert shared_server().log()[start:].count("stand-in pass") < 5000


def test_a_job_cancelled_in_comfyui_ends_the_wait():
    def press_cancel(progress):
        if progress.done == 1:
            requests.post(f"{shared_server().url}/interrupt", json={}, timeout=60)

    with pytest.raises(JobError, match="cancelled"):
        Client(shared_server().url).run(long_job(), press_cancel)


@pytest.fixture
def broken_host(tmp_path, monkeypatch):
    """A folder that passes for a ComfyUI, with a main.py of the test's own."""
    (tmp_path / "comfy").mkdir()
    (tmp_path / "comfy/samplers.py").touch()
    monkeypatch.setenv("COMFYUI_PATH", str(tmp_path))
    return tmp_path / "main.py"


def test_a_host_that_does_not_start_shows_its_log(broken_host):
    broken_host.write_text("import a_missing_package")
    with pytest.raises(OSError, match=r"(?s)a_missing_package.*--server"), start_server(cpu=True):
        pass


def test_the_server_ends_when_its_owner_is_killed(broken_host, tmp_path, pytestconfig):
    broken_host.write_text("import os, time; os.mkdir('started'); time.sleep(600)")
    script = (
        "import sys; sys.path.insert(0, sys.argv[1]); "
        "import cli.server; cli.server.start_server(cpu=True).__enter__()"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    owner = subprocess.Popen([sys.executable, "-c", script, pytestconfig.rootpath], env=environment)
    while not (tmp_path / "started").exists() and owner.poll() is None:
        time.sleep(0.1)
    [server] = psutil.Process(owner.pid).children()
    owner.kill()
    owner.wait()
    for _ in range(300):
        if not server.is_running() or server.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    server.kill()
    pytest.fail("The server outlived its owner.")
