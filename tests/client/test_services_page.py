"""The example in docs/services.md, as it stands there, against a real server."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image
from servers import shared_server
from stand_ins import shrink

from unfreeze.client.graph import of_class
from unfreeze.client.installation import PACK_ROOT
from unfreeze.client.queue import Client
from unfreeze.client.replies import explain_refusal
from unfreeze.client.workflow import load_workflow, with_report, with_setting
from unfreeze.media.decoding import VideoError
from unfreeze.media.video import read_frames
from unfreeze.miniature.scenes import start_image

PAGE = (PACK_ROOT / "docs/services.md").read_text(encoding="utf-8")


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Runs it on the miniature, whose adapter makes the subject move as much as is asked."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray((start_image(0)[0] * 255).byte().numpy()).save("ball.png")

    def example(object_motion):
        graph = load_workflow("miniature_adapter")
        for setting in {"object_motion": object_motion, "camera_motion": 1, "steps": 8}.items():
            graph = with_setting(graph, *map(str, setting))
        graph = with_report(graph, Client(shared_server().url).node_schemas())
        Path("mine.json").write_text(json.dumps(graph))
        words = [shared_server().url, "mine.json", "ball.png", "pan left"]
        monkeypatch.setattr(sys, "argv", ["keep_or_retry.py", *words])
        exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], {})

    return example


def test_a_take_that_moves_is_kept(example, capsys):
    example(object_motion=8)
    assert capsys.readouterr().out.count("Seed") == 1
    first, *_, last = (frame for _, frame in read_frames("kept.mp4"))
    assert (first - last).abs().amax(-1).gt(0.2).float().mean() > 0.02  # the ball has moved


def test_a_video_is_uploaded_and_repaired(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shared_server().folder / "input/example.mp4", "clip.mp4")
    client = Client(shared_server().url)
    recipe = re.findall(r"```python\n(.*?)```", PAGE, re.S)[1]
    exec(recipe, {"client": client, "load_workflow": load_workflow})
    assert "the camera" in capsys.readouterr().out
    assert len(list(read_frames(tmp_path / "repaired.mp4"))) == 24
    (tmp_path / "bad.mp4").write_text("no video")
    with pytest.raises(VideoError, match="is not a video"):
        client.upload(tmp_path / "bad.mp4")


def test_a_nodes_refusal_is_said_once_however_many_inputs_it_checks():
    details = [f"{name} - Set one - or none." for name in ("speed", "object_motion")]
    errors = [{"type": "custom_validation_failed", "details": d, "extra_info": {}} for d in details]
    text = explain_refusal({"node_errors": {"2": {"errors": errors}}}, {"2": {"class_type": "A"}})
    assert text == "ComfyUI refused the workflow:\n  A (node 2): Set one - or none."


def keys_in(value):
    if isinstance(value, dict):
        return value.keys() | keys_in(list(value.values()))
    return {key for item in value for key in keys_in(item)} if isinstance(value, list) else set()


def test_the_page_lists_every_field_of_every_report_and_no_other():
    client = Client(shared_server().url)
    steered = with_setting(load_workflow("miniature_dials"), "camera_rule", "about")
    steered = with_setting(steered, "camera_motion", "1")
    clip = {"images": next(iter(of_class(steered, "CreateVideo").values()))["inputs"]["images"]}
    clip["fps"] = 16
    repairs = dict.fromkeys(["lock_camera", "smooth_camera", "even_pace", "fix_flashes"], True)
    for kind, settings in {"MotionGate": {}, "MotionRepairFrames": repairs}.items():
        steered[kind] = {"class_type": kind, "inputs": clip | settings}
        metrics = {"images": [kind, 0], "fps": 16}
        steered[f"after {kind}"] = {"class_type": "VideoMetrics", "inputs": metrics}
    others = ("miniature_compare", "miniature_scout", "miniature_adapter")
    jobs = [steered, *map(load_workflow, others), shrink(load_workflow("minimax_h3"), "minimax_h3")]
    results = [client.run(with_setting(job, "steps", "6")) for job in jobs]
    reports = [r.report(key) for r in results for key in r.outputs if "report" in r.outputs[key]]

    listed = set(re.findall(r"`([a-z]\w*)`", PAGE.split("## The reports")[1]))
    assert keys_in(reports) <= listed
    # These need a fault that those clips lack, or come only from a command.
    unseen = {"mended", "smoothed", "shake", "output", "clips", "errors", "error"}
    assert listed - keys_in(reports) <= unseen


def test_frozen_takes_are_retried_with_new_seeds_and_none_is_kept(example, capsys):
    with pytest.raises(SystemExit, match="No take passed"):
        example(object_motion=1)
    assert len(capsys.readouterr().out.splitlines()) == 3
    jobs = Client(shared_server().url).get("history", max_items="3").values()
    inputs = [node["inputs"] for job in jobs for node in job["prompt"][2].values()]
    assert [node["seed"] for node in inputs if "seed" in node] == [1, 2, 3]
    assert not Path("kept.mp4").exists()


def test_the_line_with_no_model_runs_as_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, _, prompt = shlex.split(re.search(r"end the line with `(.+?)`", PAGE)[1])
    words = [shared_server().url, name, str(PACK_ROOT / "study/samples/cat.jpg"), prompt]
    monkeypatch.setattr(sys, "argv", ["keep_or_retry.py", *words])
    with pytest.raises(SystemExit, match="No take passed"):
        exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], {})
