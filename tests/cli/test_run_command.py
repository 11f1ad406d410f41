"""`unfreeze run` and its client, against a real server."""

import errno
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial

import psutil
import pytest
import requests
from faulty_proxy import faulty_proxy, sign_in
from PIL import Image
from servers import shared_server
from stand_ins import shrink

from unfreeze.cli.main import main
from unfreeze.client.errors import JobError
from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.queue import Client
from unfreeze.client.server import start_server
from unfreeze.client.workflow import load_workflow, model_links, with_setting
from unfreeze.media.video import read_frames

STILL = {
    "1": {"class_type": "LoadImage", "inputs": {}},
    "2": {"class_type": "CreateVideo", "inputs": {"images": ["1", 0], "fps": 8}},
    "3": {
        "class_type": "SaveVideo",
        "inputs": {"video": ["2", 0], "filename_prefix": "a/b", "format": "auto", "codec": "auto"},
    },
}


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
    assert "High noise: " in err
    assert "\r" not in err  # a log gets lines of progress, and no bar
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


def test_a_video_is_sent_to_the_repair(capsys):
    assert main(["run", "clip.MP4", "--workflow", "repair_video"]) == 1
    assert "unfreeze repair" in capsys.readouterr().err


def test_every_missing_model_is_named_with_its_link(run):
    code, _, err = run(graph=load_workflow("wan22_4step"))
    assert code == 1
    assert err.count("https://huggingface.co/") == 6
    vae = model_links()["wan_2.1_vae.safetensors"]["url"]
    assert f"wan_2.1_vae.safetensors is missing. Download it to models/vae: {vae}" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "ALGPatchModel.duration=2"], "from 0 to 1, not"),
        (["--set", "ALGPatchModel.mode=quick"], "filtered_only"),
        (["--set", "MotionStoneEstimate.estimator=gone.safetensors"], "gone"),  # one output of two
        (["--set", "KSamplerAdvanced.steps=4.5"], "whole number"),
        (["--set", "steps=" + "9" * 400], "takes a number from"),
        (["--set", "StandIn.family=none"], "failed: "),
    ],
)
def test_a_job_that_cannot_run_says_why_and_writes_nothing(run, tmp_path, options, message):
    code, _, err = run(*options)
    assert code == 1
    assert message in err
    assert not list(tmp_path.glob("*.mp4"))


@pytest.mark.parametrize(
    ("option", "message"),
    [("--set=duration", "NODE.INPUT=VALUE"), ("-o=out.gif", ".mp4"), ("--server=a://b", "address")],
)
def test_a_mistyped_option_exits_with_2(run, tmp_path, option, message):
    code, _, err = run(option)
    assert (code, message in err, list(tmp_path.glob("*.mp4"))) == (2, True, [])


def test_a_missing_node_a_bad_picture_and_a_dead_server_are_named(run):
    graph = load_workflow("wan21") | {"0": {"class_type": "NotInstalled", "inputs": {}}}
    assert "has no node NotInstalled" in run(graph=graph)[2]
    assert "tiny.json cannot be read as a picture" in run(image="tiny.json")[2]
    assert "no picture gone.png" in run(image="gone.png")[2]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "No ComfyUI answers" in run(server=f"127.0.0.1:{deaf.getsockname()[1]}")[2]


def test_a_sign_in_page_never_replaces_a_video(run, tmp_path, monkeypatch):
    monkeypatch.setattr("unfreeze.cli.run.Client", partial(Client, patience=0))
    (tmp_path / "good.mp4").write_text("old")
    with faulty_proxy(shared_server().url) as proxy:
        proxy.fail("view", sign_in)
        code, out, err = run("-o", "good.mp4", "--overwrite", server=f"ann:s3cret@{proxy.address}")
    assert (code, out, (tmp_path / "good.mp4").read_text()) == (1, "", "old")
    assert "s3cret" not in err
    assert frames(shared_server().folder / re.search(r"kept as (\S+) in ComfyUI", err)[1])


def test_on_a_full_disk_the_only_copy_outlives_the_commands_own_server(
    run, tmp_path, monkeypatch, capsys
):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("unfreeze.cli.run.start_server", partial(start_server, cpu=True))
    (tmp_path / "still.json").write_text(json.dumps(STILL))
    assert main(["run", "red car.png", "--workflow", "still.json"]) == 1
    err = capsys.readouterr().err
    assert "Cannot write red car_still.mp4 (No space" in err
    assert frames(re.search("kept as (.+)", err)[1])


def test_a_workflow_without_a_report_says_what_acted_also_when_cached(run):
    graph = shrink(load_workflow("wan22_4step"), "wan22")
    for key in [key for key, node in graph.items() if node["class_type"] == "UnfreezeReport"]:
        latent = graph.pop(key)["inputs"]["latent"]
        for inputs in (node["inputs"] for node in graph.values()):
            inputs |= {name: latent for name, value in inputs.items() if value == [key, 0]}
    for alg in (node for node in graph.values() if node["class_type"] == "ALGPatchModel"):
        alg["inputs"].pop("strength", None)
    first = run("--set", "strength=1.3", graph=graph)[2]
    start = len(shared_server().log())
    second = run("--set", "strength=1.3", graph=graph)[2]
    assert "stand-in pass" not in shared_server().log()[start:]
    assert "filtered step 1 of 4" in first
    assert "strength 1.3" in first.partition("Report:")[2]
    assert second.partition("Report:")[2] == first.partition("Report:")[2]


def test_a_blocked_take_is_named_and_the_sheet_of_drafts_is_not_saved_for_it(run, tmp_path):
    graph = load_workflow("miniature_dials")
    ask = {"object_motion": "10", "object_rule": "about"}
    ask |= {"camera_motion": "1", "camera_rule": "about"}
    for target, text in (ask | {"on_miss": "block", "steps": "2"}).items():
        graph = with_setting(graph, target, text)
    shown = Client(shared_server().url).run(graph)
    assert any(file.filename.endswith(".webp") for file in shown.files)
    assert not shown.videos
    code, out, err = run("--prompt=pan left", graph=graph)
    assert (code, out, list(tmp_path.glob("*.mp4"))) == (1, "", [])
    assert "No take passed node" in err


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


def test_a_server_that_dies_shows_its_log(broken_host):
    broken_host.write_text(
        "import socket, sys; port = int(sys.argv[sys.argv.index('--port') + 1])\n"
        "with socket.create_server(('127.0.0.1', port)) as door: door.accept(); door.accept()\n"
        "sys.exit('out of memory')"
    )
    with (
        pytest.raises(OSError, match=r"(?s)ComfyUI stopped.*out of memory"),
        start_server(cpu=True) as server,
    ):
        Client(server.url).check()


def start_command(tmp_path, *words, **environment):
    """The command in a process of its own, with its scratch folders in tmp_path/scratch."""
    (tmp_path / "scratch").mkdir()
    script = (
        "import runpy, sys, types; sys.modules['unfreeze'] = pack = types.ModuleType('unfreeze'); "
        "pack.__path__ = [sys.argv.pop(1)]; runpy.run_module('unfreeze.cli')"
    )
    return subprocess.Popen(
        [sys.executable, "-c", script, PACK_ROOT, "run", *words],
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch"), **environment},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    )


def test_any_name_is_printed_where_windows_redirects_the_output(run, tmp_path):
    (tmp_path / "still.json").write_text(json.dumps(STILL))
    words = ("red car.png", "--workflow=still.json", "--server", shared_server().url, "-o=猫.mp4")
    with start_command(tmp_path, *words, PYTHONIOENCODING="cp1252") as command:
        assert command.stdout.read().decode() == "猫.mp4\n"
    assert command.returncode == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.usefixtures("run")
def test_the_server_ends_with_the_command_which_tidies_up_if_it_may(broken_host, capsys, stop):
    folder = broken_host.parent
    broken_host.write_text("import os, time; os.mkdir('started'); time.sleep(600)")
    (folder / "torch.py").touch()  # finding no GPU is quick that way
    words = ("red car.png", "--workflow=miniature_compare", "--prompt=pan left", "-o=new/a.mp4")
    with start_command(folder, *words) as owner:
        while not (folder / "started").exists() and owner.poll() is None:
            time.sleep(0.1)
        [server] = psutil.Process(owner.pid).children()
        second = main(["run", *words])
        owner.send_signal(stop)
    assert (second, "Another command is writing" in capsys.readouterr().err) == (1, True)
    if stop != signal.SIGKILL:
        assert owner.returncode == 128 + stop
        assert not [*(folder / "scratch").iterdir(), *(folder / "new").iterdir()]
    for _ in range(300):
        if not server.is_running() or server.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.1)
    server.kill()
    pytest.fail("The server outlived its owner.")
