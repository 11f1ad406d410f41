"""The sampler's own picture work: the early reference, and the join of a continuation."""

import pytest
import torch
from scripted_clips import clip

from unfreeze.motion.meter import measure
from unfreeze.sampler.steering.finish import join, why_no_join
from unfreeze.sampler.steering.reference import (
    WAN_480P_VALUES,
    ReferenceChange,
    build_reference,
    noise_limits,
)
from unfreeze.sampler.steering.settings import CAMERA_MOVES

FPS = 16


def reference(frames, tempo=1.0, camera_aim=None, move=None, values=WAN_480P_VALUES):
    change = ReferenceChange(tempo, camera_aim, move)
    return build_reference(frames, FPS, measure(frames, FPS), change, values, torch.device("cpu"))


def test_noise_levels_scale_with_the_root_of_the_latents_size():
    assert noise_limits(WAN_480P_VALUES) == pytest.approx((0.9, 0.8))
    assert noise_limits(4 * WAN_480P_VALUES) == pytest.approx((18 / 19, 8 / 9))
    assert noise_limits(12 * 3 * 16 * 16) == pytest.approx((0.375, 0.21), abs=0.002)


def test_a_faster_reference_plays_forwards_and_leaves_its_end_to_the_model():
    frames = clip(5, 3)
    made = reference(frames, tempo=2)
    assert (made.frames[:5] - frames[::2]).abs().mean() < 0.005
    assert made.known.mean((1, 2)).tolist() == pytest.approx([1] * 5 + [0] * 4, abs=0.02)
    assert torch.equal(made.frames[5], made.frames[8])


@pytest.mark.parametrize("move", CAMERA_MOVES)
def test_the_camera_goes_the_asked_way_and_what_it_uncovers_is_unknown(move):
    made = reference(clip(1, 4), camera_aim=6, move=move)
    found = measure(made.frames, FPS)
    assert (found.camera_move, found.camera_motion) == (move, pytest.approx(6, abs=0.3))
    assert made.known[0].all()
    assert made.known[-1].all() == (move == "zoom in")


@pytest.mark.parametrize(
    ("own", "aim", "move"), [(4, 7, "pan right"), (7, 1, "still"), (1, 5, "zoom in")]
)
def test_a_camera_keeps_its_own_direction_and_the_subject_gets_its_own_speed(own, aim, move):
    found = measure(reference(clip(6, own), tempo=0.5, camera_aim=aim).frames, FPS)
    assert (found.camera_move, found.camera_motion) == (move, pytest.approx(aim, abs=0.4))
    assert found.object_motion == pytest.approx(4.2, abs=0.5)


def test_a_reference_is_drawn_no_larger_than_the_latent_needs():
    made = reference(clip(5, 3), values=9 * 32 * 32)
    assert (made.known.shape, made.frames.shape) == ((9, 32, 32), (9, 128, 128, 3))


def test_a_join_has_no_doubled_frame_and_no_step_in_colour():
    whole = clip(5, 1, frames=17)
    tinted = whole[8:] * 0.9 + torch.tensor([0.08, 0.02, 0.0])
    tinted[1:] += 0.03
    assert not why_no_join(whole[8], tinted, measure(tinted, FPS))
    assert (join(whole[:9], tinted) - whole).abs().max() < 0.01


def test_a_continuation_that_freezes_or_opens_elsewhere_is_refused():
    last, frozen, elsewhere = clip(5, 1)[-1], clip(1, 1), clip(5, 1).flip(2)
    assert "frozen" in why_no_join(frozen[0], frozen, measure(frozen, FPS))
    assert "do not start from" in why_no_join(last, elsewhere, measure(elsewhere, FPS))
