"""The meter on real generations of the tuning half, as made and altered to a known answer."""

import json
from functools import cache

import pytest
import torch
import torch.nn.functional as F

from unfreeze.benchmarks.clips import LabelledClip, labelled_clips
from unfreeze.benchmarks.meter.cases import LARGE_WIDE, OVERLAYS, WIDE, MeterCase
from unfreeze.motion.meter import VERSION, measure
from unfreeze.training.synthetic.camera import SteadyMove

SOURCES = {source.name.removesuffix("-1"): source for source in labelled_clips("tuning")}
PRESENTER, DANCER, LANDSCAPE = (
    "api_heygen_avatar_video",
    "image_to_video_wan",
    "video_wan2.1_fun_camera_v1.1_1.3B",
)
load = cache(LabelledClip.load)


def as_made(name):
    clip = load(SOURCES[name])
    return measure(clip.frames, clip.fps)


def altered(name, **changes):
    case = MeterCase("", SOURCES[name], (SOURCES[LANDSCAPE], SOURCES[DANCER]), 1, **changes)
    clip = case.render(load)
    return measure(clip.frames, clip.fps), clip.frozen


@pytest.mark.parametrize(
    "name", ["api_pixverse_i2v", "api_runway_gen3a_turbo_image_to_video", "video_wan2_2_14B_flf2v"]
)
def test_slow_action_under_a_moving_camera_is_seen(name):
    assert as_made(name).verdict == "moving"


def test_a_dolly_over_a_landscape_is_camera_only_and_shows_parallax():
    dolly = as_made(LANDSCAPE)
    zoom, _ = altered(LANDSCAPE, plays=False, move=SteadyMove("zoom", 4, 0))
    assert dolly.verdict == zoom.verdict == "camera only"
    assert all(pair.rigid for pair in dolly.pairs)
    assert not any(pair.rigid for pair in zoom.pairs)


@pytest.mark.parametrize("name", ["video_wan2.1_alpha_t2v_14B", "api_kling_avatar2"])
def test_a_talking_head_before_a_blank_is_no_camera_move_and_the_doubt_is_told(name):
    found = as_made(name)
    assert (found.verdict, found.camera_move, found.ambiguous) == ("moving", "still", True)
    assert "whether the subject or the camera" in found.summary()


@pytest.mark.parametrize("name", ["api_veo3", "api_wan_image_to_video", "templates-car_product"])
def test_a_real_logo_or_panel_does_not_hold_the_camera(name):
    assert as_made(name).camera_motion > 6


@pytest.mark.parametrize("name", ["api_sonilo_v2m", "api_runway_aleph2_video_edit"])
def test_a_camera_over_blurred_grass_or_waves_is_not_taken_for_a_fixed_one(name):
    clip = load(SOURCES[name])
    assert measure(clip.frames.flip(0, 2), clip.fps).camera_motion > 4


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_is_neither_camera_nor_subject(overlay):
    found, _ = altered(LANDSCAPE, plays=False, move=SteadyMove("pan", 7, 1), overlay=overlay)
    assert (found.verdict, found.ambiguous) == ("camera only", False)
    assert found.camera_speed == pytest.approx(7, rel=0.05)


@pytest.mark.parametrize(
    ("name", "inset"), [(PRESENTER, 1), ("templates-photo_to_product_vid", 0.25)]
)
def test_a_face_or_a_small_subject_moves(name, inset):
    found, _ = altered(name, inset=inset, size=LARGE_WIDE)
    assert (found.verdict, found.camera_move, found.ambiguous) == ("moving", "still", False)


@pytest.mark.parametrize(
    ("freeze", "move", "verdict"),
    [
        ((0, 1.5), SteadyMove("zoom", 1.2, 0), "starts late"),
        ((0.5, 2), None, "stalls"),
        ((0.5, 1), None, "stalls"),
        ((1, 1), None, "stalls"),
    ],
)
def test_a_frozen_stretch_is_timed(freeze, move, verdict):
    found, frozen = altered(DANCER, freeze=freeze, move=move, crf=23)
    assert (found.verdict, found.subject_moves) == (verdict, True)
    (stretch,) = found.frozen
    assert stretch == pytest.approx(frozen, abs=0.2)
    assert f"{stretch.end:.1f} s" in found.headline()
    data = json.loads(json.dumps(found.as_dict(), allow_nan=False))
    stalls = [{"start": stretch.start, "end": stretch.end}] * (verdict == "stalls")
    assert (data["meter"], data["stalls"]) == (VERSION, stalls)
    assert data["onset"] == (None if stalls else stretch.end)


@pytest.mark.parametrize(
    "spoilt", [{"flash": True}, {"fade": True}, {"grain": 0.04, "crf": 26}, {"shimmer": 0.01}]
)
def test_light_and_noise_leave_a_still_frozen(spoilt):
    found, _ = altered(DANCER, plays=False, **spoilt)
    assert (found.verdict, found.subject_moves) == ("frozen", False)
    assert found.object_motion < 1.1


def test_a_long_clip_is_one_timeline_across_the_meters_batches():
    frames = F.avg_pool2d(load(SOURCES[DANCER]).frames[::2].movedim(-1, 1), 2).movedim(1, -1)
    there_and_back = [*range(17), *range(15, 0, -1)]
    order = [*there_and_back, 0, 1, 2, 3, *[4] * 13, *range(5, 17), *range(15, -1, -1)]
    found = measure(frames[order], 8)
    assert [pair.end for pair in found.pairs] == [(n + 1) / 8 for n in range(len(order) - 1)]
    assert found.stalls == ((36 / 8, 48 / 8),)


@pytest.mark.parametrize("kind", ["pan", "zoom", "roll"])
def test_the_camera_path_lays_every_frame_on_the_first(kind):
    case = MeterCase(
        "", SOURCES[LANDSCAPE], (), 1, plays=False, move=SteadyMove(kind, 4, 1), size=WIDE
    )
    clip = case.render(load)
    frames = F.pad(clip.frames.movedim(-1, 1), (0, 0, 20, 20))
    found = measure(frames.movedim(1, -1), clip.fps)
    path = found.camera_path(torch.arange(len(frames)) / clip.fps)
    points = F.affine_grid(torch.eye(2, 3)[None], frames[:1].shape, align_corners=False)
    points = F.pad(points, (0, 1), value=1.0) @ path.mT[:, None]
    locked = F.grid_sample(frames, points[..., :2] / points[..., 2:], align_corners=False)
    left, before = (
        (f - frames[0])[..., 60:-60, 70:-70].abs().mean((1, 2, 3)) for f in (locked, frames)
    )
    assert left.max() < 0.2 * before.max()
