"""The meter with a subject mask or an ignore mask."""

import math
from dataclasses import replace
from functools import cache

import pytest
import torch
import torch.nn.functional as F

from unfreeze.motion.frames import ClipError
from unfreeze.motion.meter import measure
from unfreeze.motion.scale import object_intensity
from unfreeze.training.synthetic.scenes import load_stills

stills = cache(load_stills)
STEP = 100 * 8 / 128  # the speed of one pixel a frame


def clip(box, step, pan=0, length=7):
    """A box of gravel slides right over a photo, and a mask of it for each frame."""
    top, left, height, width = box
    frames = torch.stack([stills()[0][40:168, 100 + pan * t :][:, :192] for t in range(length)])
    masks = torch.zeros(length, 128, 192)
    for t in range(length):
        place = t, slice(top, top + height), slice(left + step * t, left + step * t + width)
        frames[place], masks[place] = stills()[6][:height, :width], 1
    return frames, masks


def test_a_small_marked_subject_reads_its_own_speed():
    frames, masks = clip((50, 60, 16, 16), 2)
    truth = object_intensity(2 * STEP)
    assert measure(frames, 8).object_motion < truth - 1
    assert measure(frames, 8, subject_mask=masks).object_motion == pytest.approx(truth, abs=0.4)


def test_the_camera_is_read_outside_a_subject_that_fills_the_corners():
    frames, masks = clip((0, 0, 128, 150), 1)
    assert measure(frames, 8).camera_speed == pytest.approx(STEP, rel=0.1)
    found = measure(frames, 8, subject_mask=masks)
    assert (found.camera_move, found.ambiguous) == ("still", False)
    assert found.object_motion == pytest.approx(object_intensity(STEP), abs=0.4)


def test_motion_outside_the_subject_mask_does_not_count():
    frames, _ = clip((10, 10, 40, 40), 3)
    elsewhere = torch.zeros(32, 32)
    elsewhere[20:, 20:] = 1
    assert measure(frames, 8).verdict == "moving"
    assert measure(frames, 8, subject_mask=elsewhere).verdict == "frozen"


@pytest.mark.parametrize(("pan", "verdict"), [(0, "frozen"), (1, "camera only")])
def test_what_is_ignored_does_not_count(pan, verdict):
    frames, masks = clip((40, 40, 48, 48), 3, pan)
    for mask in (masks, masks.amax(0), masks.amax(0)[None, ::4, ::4]):
        found = measure(frames, 8, ignore_mask=mask)
        assert (found.verdict, found.camera_speed) == (verdict, pytest.approx(pan * STEP, rel=0.05))
        assert not found.notes


def test_an_empty_ignore_mask_changes_nothing_and_that_is_said():
    frames, _ = clip((40, 40, 48, 48), 3)
    found = measure(frames, 8, ignore_mask=torch.zeros(64, 64))
    assert replace(found, notes=()) == measure(frames, 8)
    assert "ignore_mask marks nothing" in found.summary()


@pytest.mark.parametrize("padding", [(0, 0, 32, 32), (96, 96, 0, 0)])
def test_a_mask_of_another_shape_is_cropped_about_its_centre(padding):
    frames, masks = clip((4, 8, 16, 16), 2)
    exact = measure(frames, 8, subject_mask=masks)
    assert measure(frames, 8, subject_mask=F.pad(masks, padding)) == exact


def test_a_subject_that_leaves_a_single_mask_is_named_as_the_cause_of_a_stall():
    frames, masks = clip((50, 0, 24, 24), 8, length=18)
    single = measure(frames, 8, subject_mask=masks[0])
    assert single.verdict == "stalls"
    assert "give a mask for each frame" in single.summary()
    each = measure(frames, 8, subject_mask=masks)
    assert (each.verdict, each.notes) == ("moving", ())


def test_each_mask_goes_with_its_frame_when_frames_are_thinned():
    frames, masks = (part.repeat_interleave(3, 0) for part in clip((40, 10, 30, 30), 12))
    assert measure(frames, 24, ignore_mask=masks).verdict == "frozen"
    assert measure(frames, 24, ignore_mask=masks.flip(0)).subject_moves


def test_a_box_that_slides_over_a_still_is_not_a_picture_between_panels():
    frames, _ = clip((20, 90, 48, 48), 8)
    found = measure(frames, 8)
    assert (found.camera_move, found.object_speed) == ("still", pytest.approx(8 * STEP, rel=0.1))


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ({"subject_mask": torch.zeros(64, 64)}, "subject_mask marks nothing"),
        ({"subject_mask": torch.ones(64, 64)}, "subject_mask covers the whole"),
        ({"ignore_mask": torch.ones(1, 8, 8)}, "ignore_mask covers the whole"),
        ({"ignore_mask": torch.zeros(3, 8, 8)}, "holds 3 masks"),
        ({"ignore_mask": torch.zeros(9, 8, 8)}, "holds 9 masks"),
        ({"ignore_mask": torch.zeros(7, 8, 8, 3)}, "has the shape"),
        ({"ignore_mask": torch.full((8, 8), math.nan)}, "NaN"),
        ({"subject_mask": torch.eye(8), "ignore_mask": torch.eye(8)}, "ignore_mask hides all"),
        ({"subject_mask": F.pad(torch.ones(8, 4), (0, 28))}, "cropped to the clip's shape"),
    ],
)
def test_a_bad_mask_is_named(masks, cause):
    with pytest.raises(ClipError, match=cause):
        measure(torch.zeros(7, 32, 32, 3), 8, **masks)
