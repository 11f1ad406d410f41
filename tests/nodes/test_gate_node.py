"""MotionGate, called as the host calls it and through a real server's queue."""

import json

import pytest
import torch
from comfy_execution.graph_utils import ExecutionBlocker
from patch_clips import FPS, cut_clip, patch_clip
from servers import shared_server

from unfreeze.client.errors import JobError
from unfreeze.client.graph import of_class, upstream
from unfreeze.client.queue import Client
from unfreeze.client.workflow import load_workflow, with_setting
from unfreeze.motion.batches import count_clips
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
        (FAST, {"min_camera": 3}, False, "camera motion 1.0 is under 3"),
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


def test_a_broken_take_fails_alone():
    _, passed, index, report = gate(FAST * torch.nan, FROZEN).args
    assert (passed, index) == (False, 1)
    assert "NaN" in json.loads(report)["takes"][0]["reason"]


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


def test_a_batch_is_noticed_and_one_clip_is_not_taken_for_one():
    unlike = patch_clip(backdrop=0)
    assert count_clips(torch.cat([FAST, FROZEN, SLOW, FAST])) == 4
    assert count_clips(torch.cat([SLOW, unlike, FAST.flip(1)])) == 3
    long = patch_clip(2, frames=24)
    for clip in (long, long[::4].repeat_interleave(4, 0), long[:1].repeat(20, 1, 1, 1), cut_clip()):
        assert count_clips(clip) == 1
    assert "Set clips to 2" in gate(torch.cat([FAST, SLOW])).ui["text"][0]


@pytest.mark.parametrize("clips", [1, 2, 3, 4])
def test_a_take_with_parts_of_several_clips_does_not_pass(clips):
    output = gate(torch.cat([SLOW, FAST, SLOW, FAST]), clips=clips)
    assert output.args[1] == (clips == 4)
    assert ("Set clips to 4" in output.ui["text"][0]) == (clips != 4)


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
        assert outputs["gate"]["text"][0].startswith("Kept take 0.")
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


def test_in_the_queue_a_batch_with_no_jump_to_see_is_the_first_thing_that_each_node_says():
    graph = load_workflow("miniature_adapter")
    for target, text in {"batch_size": "2", "steps": "1"}.items():
        graph = with_setting(graph, target, text)
    (decode,) = of_class(graph, "VAEDecode")
    graph = {key: graph[key] for key in upstream(graph, [decode])}
    first = node("ImageFromBatch", image=[decode, 0], batch_index=0, length=1)
    held = {"images": ["held", 0], "fps": 16}
    graph |= {
        "first": first,
        "held": node("RepeatImageBatch", image=["first", 0], amount=18),
        "estimate": node("MotionStoneEstimate", **held),
        "metrics": node("VideoMetrics", **held),
        "gate": node("MotionGate", **held),
        "split": node("MotionGate", **held, clips=2),
        "compare": node("MotionCompare", images_a=["gate", 0], images_b=["split", 0], fps=16),
    }
    notes = dict(Client(shared_server().url).run(graph).notes)
    warning = "These 18 frames look like a batch of 2 clips"
    assert all(notes[key].startswith(warning) for key in ("estimate", "metrics", "gate"))
    assert notes["compare"].startswith(f"A\n{warning}")
    assert (notes["compare"].count("a batch"), "a batch" in notes["split"]) == (1, False)


def test_an_unset_rate_is_refused_before_anything_runs():
    graph = retrying()
    graph["gate"]["inputs"]["fps"] = 0
    with pytest.raises(ValueError, match=r"fps is 0\. Set it to the rate"):
        Client(shared_server().url).run(graph)
