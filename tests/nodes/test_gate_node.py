"""MotionGate, called as the host calls it and through a real server's queue."""

import json
from dataclasses import replace

import pytest
import torch
from comfy_execution.graph_utils import ExecutionBlocker
from patch_clips import FPS, cut_clip, patch_clip
from servers import shared_server

from unfreeze.client.errors import JobError
from unfreeze.client.graph import of_class, upstream
from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow, with_setting
from unfreeze.motion.gate import judge
from unfreeze.motion.meter import Event, Stretch, measure
from unfreeze.motion.target import Target
from unfreeze.nodes.gate import MotionGate

FROZEN, SLOW, FAST = patch_clip(0), patch_clip(2), patch_clip(6)
PAN = patch_clip(0, pan=3)


def gate(*images, fps=FPS, **inputs):
    lists = {name: [value] for name, value in inputs.items()}
    return MotionGate.execute(list(images), [fps], **lists)


@pytest.mark.parametrize(
    ("clip", "limits", "passes", "reason"),
    [
        (SLOW, {}, True, "moving subject"),
        (FROZEN, {}, False, "the subject does not move"),
        (PAN, {}, False, "the subject does not move"),
        (cut_clip(), {}, False, "cut at 0.6 s"),
        (PAN, {"min_object": 1, "min_camera": 4}, True, "camera only"),
        (PAN, {"min_object": 1, "max_camera": 2.5}, False, "is over 2.5"),
        (SLOW, {"min_object": 5}, False, "is under 5"),
        (FAST, {"max_object": 5}, False, "is over 5"),
        (FAST, {"min_camera": 3}, False, "the camera moves too little (1.0 is under 3)"),
    ],
)
def test_one_take_passes_or_fails_with_its_reason(clip, limits, passes, reason):
    images, passed, index, report = gate(clip, **limits).args
    assert images is clip
    assert (passed, index) == (passes, 0)
    assert reason in json.loads(report)["takes"][0]["reason"]


def test_a_batch_a_list_and_a_list_of_batches_give_the_same_take():
    takes = [FROZEN, SLOW, FAST, PAN]
    as_batch = gate(torch.cat(takes), clips=4)
    for output in (as_batch, gate(*takes), gate(*torch.cat(takes).chunk(2), clips=2)):
        images, passed, index, report = output.args
        assert (images.equal(FAST), passed, index) == (True, True, 2)
        assert report == as_batch.args[3]
    assert [take["passed"] for take in json.loads(report)["takes"]] == [False, True, True, False]
    assert as_batch.ui["text"][0].startswith("Take 2 is the best here.")
    assert "Scored at 8 fps" in as_batch.ui["text"][0]


def test_the_best_take_is_within_the_limits_or_nearest_to_them():
    assert gate(FAST, SLOW, max_object=5).args[1:3] == (True, 1)
    assert gate(FROZEN, FAST, SLOW, min_object=9).args[1:3] == (False, 1)
    assert gate(FAST, SLOW, max_object=2).args[1:3] == (False, 1)


def test_a_take_that_stalls_passes_but_loses_to_one_that_does_not():
    stalling = patch_clip(8, frames=8)[torch.arange(18).clamp(max=7)]
    _, _, index, report = gate(stalling, patch_clip(1)).args
    stalled, steady = json.loads(report)["takes"]
    assert (stalled["verdict"], stalled["passed"], index) == ("stalls", True, 1)
    assert stalled["object_motion"] > steady["object_motion"]


def test_each_clip_of_a_list_has_its_own_rate():
    assert MotionGate.execute([SLOW, SLOW], [4, 8]).args[2] == 1


def test_on_fail():
    images, passed, _, _ = gate(FROZEN, on_fail="block").args
    assert (type(images), images.message, passed) == (ExecutionBlocker, None, False)
    with pytest.raises(ValueError, match="Take 0 fails: the subject does not move"):
        gate(FROZEN, on_fail="error")
    for choice in ("block", "error"):
        assert gate(SLOW, on_fail=choice).args[0] is SLOW


def test_when_no_take_passes_the_text_says_what_to_set():
    (text,) = gate(FROZEN, min_camera=3).ui["text"]
    assert "to let take 0 pass, set min_object to 1 and min_camera to 1." in text


def test_a_broken_take_fails_alone():
    _, passed, index, report = gate(FAST * torch.nan, FROZEN).args
    assert (passed, index) == (False, 1)
    assert "NaN" in json.loads(report)["takes"][0]["reason"]


def test_a_note_about_a_shared_mask_is_shown_once():
    (text,) = gate(FAST, SLOW, ignore_mask=torch.zeros(64, 64)).ui["text"]
    assert text.count("ignore_mask marks nothing") == 1


def test_masks_follow_their_clips_through_a_batch():
    hides_patch = torch.zeros(12, 128, 160)
    hides_patch[:6, 10:80, 40:140] = 1
    assert gate(torch.cat([FAST, SLOW]), clips=2, ignore_mask=hides_patch).args[1:3] == (True, 1)
    assert not gate(torch.cat([FAST, SLOW]), clips=2, ignore_mask=hides_patch[:1]).args[1]


@pytest.mark.parametrize(
    ("images", "inputs", "cause"),
    [
        ([SLOW], {"clips": 4}, "6 frames do not divide into 4 clips"),
        ([SLOW[:1]], {}, "at least 2 frames"),
        ([SLOW[:0]], {}, "at least 2 frames"),
        ([], {}, "no clips"),
        ([SLOW], {"fps": 0}, "fps is 0"),
        ([SLOW], {"max_object": 1.2}, "min_object is 1.5 and max_object is 1.2"),
        ([SLOW], {"min_camera": float("nan")}, "min_camera is nan"),
        ([SLOW], {"on_fail": "blok"}, "'blok' is not a choice"),
    ],
)
def test_bad_input_is_refused_by_name(images, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        gate(*images, **inputs)


@pytest.mark.parametrize(
    ("second_half", "verdict"),
    [(SLOW.flip(0), "moving"), (patch_clip(backdrop=0).flip(1), "cut")],
    ids=["a loop", "a cut at the midpoint"],
)
def test_the_picture_never_makes_one_clip_a_batch(second_half, verdict):
    clip = torch.cat([SLOW, second_half])
    images, passed, _, report = gate(clip).args
    (take,) = json.loads(report)["takes"]
    assert images is clip
    assert (take["verdict"], passed) == (verdict, verdict == "moving")
    assert "batch" not in report


def test_a_take_that_passes_under_min_object_says_what_to_set():
    barely = replace(measure(SLOW, FPS), object_motion=1.0)
    assert judge(barely, Target()).passed
    assert "barely moves" in judge(barely, Target()).reason
    assert "set min_object to 2" in judge(barely, Target()).reason
    failed = judge(barely, Target(min_object=2))
    assert failed.reason == "the subject moves too little (1.0 is under 2)"
    assert judge(barely, Target(min_object=1)).reason == "moving subject"


@pytest.mark.parametrize("min_object", [1.5, 9])
def test_a_reason_names_every_event_whether_the_take_passes_or_not(min_object):
    events = Event("flash", 0, 0.25), Event("stall", 1, 2)
    motion = replace(measure(SLOW, FPS), verdict="stalls", frozen=(Stretch(1, 2),), events=events)
    judgement = judge(motion, Target(min_object))
    assert judgement.passed == (min_object == 1.5)
    assert judgement.reason.endswith("stalls from 1.0 to 2.0 s; flash from 0.00 to 0.25 s")


def node(class_type, **inputs):
    return {"class_type": class_type, "inputs": inputs}


def retrying(**limits):
    """A still first take, and a retry behind the host's lazy switch."""
    still = {"width": 64, "height": 64, "batch_size": 5}
    return {
        "first": node("EmptyImage", **still, color=0x808080),
        "gate": node("MotionGate", images=["first", 0], fps=8, **limits),
        "retry": node("EmptyImage", **still, color=0x404040),
        "second gate": node("MotionGate", images=["retry", 0], fps=8, **limits),
        "switch": node(
            "ComfySwitchNode", switch=["gate", 1], on_true=["gate", 0], on_false=["second gate", 0]
        ),
        "save": node("PreviewImage", images=["switch", 0]),
    }


def test_in_the_queue_a_retry_runs_only_after_a_failed_take():
    client = Client(shared_server().url)
    graph = retrying(min_object=1)
    graph["retry"] = node("ImageFromBatch", image=["first", 0], batch_index=0, length=1)
    for _ in ("run", "cached"):  # the second gate would refuse that single picture
        outputs = client.run(graph).outputs
        assert outputs.keys() == {"gate", "save"}
        assert outputs["gate"]["text"][0].startswith("Take 0 passes: frozen")
        assert json.loads(outputs["gate"]["report"][0])["passed"]
    assert client.run(retrying()).outputs.keys() == {"gate", "second gate", "save"}


def test_in_the_queue_block_skips_the_save_and_error_stops_the_job():
    client = Client(shared_server().url)
    graph = retrying(on_fail="block") | {"told": node("PreviewAny", source=["gate", 1])}
    outputs = client.run(graph).outputs
    assert ("save" in outputs, outputs["told"]["text"]) == (False, ["False"])
    with pytest.raises(JobError, match="No take passed"):
        client.run(retrying(on_fail="error"))


def test_in_the_queue_a_list_is_judged_as_one_set_of_takes():
    graph = retrying()
    graph["first"]["inputs"]["batch_size"] = 15
    graph["list"] = node("RebatchImages", images=["first", 0], batch_size=5)
    graph["gate"]["inputs"]["images"] = ["list", 0]
    (text,) = Client(shared_server().url).run(graph).outputs["gate"]["text"]
    assert "Take 2 fails" in text


def held_batch(batch_size, frames):
    """The miniature makes clips of 9 frames. These show one picture, so only the graph can tell."""
    graph = with_setting(load_workflow("miniature_adapter"), "steps", "1")
    (decode,) = of_class(graph, "VAEDecode")
    graph = {key: graph[key] for key in upstream(graph, [decode])}
    (latent,) = (each["inputs"] for each in graph.values() if "batch_size" in each["inputs"])
    latent["batch_size"] = ["size", 0]
    return graph | {
        "size": node("PrimitiveInt", value=batch_size),
        "first": node("ImageFromBatch", image=[decode, 0], batch_index=0, length=1),
        "held": node("RepeatImageBatch", image=["first", 0], amount=frames),
    }


HELD = {"images": ["held", 0], "fps": 16}


def test_in_the_queue_the_gate_splits_a_batch_and_the_other_nodes_warn_of_it():
    graph = held_batch(2, 18) | {
        "estimate": node("MotionStoneEstimate", **HELD),
        "metrics": node("VideoMetrics", **HELD),
        "gate": node("MotionGate", **HELD),
        "twice": node("RepeatImageBatch", image=["gate", 0], amount=2),
        "looped": node("MotionStoneEstimate", images=["twice", 0], fps=16),
        "compare": node("MotionCompare", images_a=["held", 0], images_b=["gate", 0], fps=16),
        "fewer": node("ImageFromBatch", image=["held", 0], batch_index=0, length=4),
        "unsure": node("MotionGate", images=["fewer", 0], fps=16),
        "after a gate": node("MotionGate", images=["twice", 0], fps=16),
        "told": node("MotionGate", images=["fewer", 0], fps=16, clips=2),
    }
    graph |= {
        f"use {key}": node("PreviewAny", source=[key, 1])
        for key in ("unsure", "after a gate", "told")
    }
    result = Client(shared_server().url).run(graph)
    notes, warning = dict(result.notes), "These 18 frames are a batch of 2 clips"
    assert all(notes[key].startswith(warning) for key in ("estimate", "metrics", "gate"))
    assert len(result.report("gate")["takes"]) == 2
    assert notes["compare"].startswith(f"A\n{warning}")
    assert (notes["compare"].count("a batch"), "a batch" in notes["looped"]) == (1, False)
    assert "cannot tell their batch size. If they hold several takes, set clips" in notes["unsure"]
    assert [result.report(key)["warning"] for key in ("after a gate", "told")] == [None, None]


@pytest.mark.parametrize(("batch_size", "remedy"), [(1, "one clip"), (2, "2 clips")])
def test_in_the_queue_a_count_that_the_graph_contradicts_is_refused(batch_size, remedy):
    graph = held_batch(batch_size, 9 * batch_size) | {
        "gate": node("MotionGate", **HELD, clips=3),
        "save": node("PreviewImage", images=["gate", 0]),
    }
    with pytest.raises(JobError, match=f"are {remedy}. Set clips to {batch_size}"):
        Client(shared_server().url).run(graph)


def test_an_unset_rate_is_refused_before_anything_runs():
    graph = retrying()
    graph["gate"]["inputs"]["fps"] = 0
    with pytest.raises(ValueError, match=r"fps is 0\. Set it to the rate"):
        Client(shared_server().url).run(graph)
