"""In-between frames and warps, against frames rendered at that moment or from there."""

import pytest
import torch
from repair_scenes import drift, error, film
from retimed_clips import frames_at

from unfreeze.motion.vision.interpolate import InBetweens, interpolate_frame
from unfreeze.motion.vision.warp import warp


@pytest.mark.parametrize("share", [0.1, 0.25, 0.5, 0.8])
def test_a_made_frame_is_twice_as_near_the_truth_as_a_blend(share):
    times = torch.tensor([0, 1, share])
    first, second, truth = film(0.12 * times, drift(times, pan=-0.02))
    blend = first.lerp(second, share)
    assert error(interpolate_frame(first, second, share), truth) < 0.5 * error(blend, truth)


@pytest.mark.parametrize("shape", [(16, 16, 3), (33, 301, 4), (250, 201, 1)])
def test_equal_frames_give_that_frame_at_any_size(shape):
    frame = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    assert (interpolate_frame(frame, frame, 0.3) - frame).abs().max() < 0.01


def test_a_warp_stays_sharp_between_pixels():
    half_a_pixel = drift([1], pan=0.5 / 128)
    moved = warp(film([0], y=9)[0], half_a_pixel[0].inverse())
    truth = film([0], half_a_pixel, y=9)[0]
    bilinear = film([0], y=9)[0].unfold(1, 2, 1).mean(-1)
    assert error(moved[:, 2:-2], truth[:, 2:-2]) < 0.35 * error(bilinear[:, 1:-2], truth[:, 2:-2])


def test_one_flow_serves_any_number_of_shares():
    first, second = film([0, 0.12])
    between = InBetweens(first, second)
    for share in (0.75, 0.25, 0.5):
        assert torch.equal(between.at(share), interpolate_frame(first, second, share))


def test_whole_frame_numbers_give_the_real_frames_and_the_last_is_held():
    frames = film(torch.linspace(-0.3, 0.3, 7))
    made = frames_at(frames, [0, 1.5, 3, 6, 6.5])
    assert torch.equal(made[[0, 2, 3, 4]], frames[[0, 3, 6, 6]])
    truth = film([-0.15])[0]
    assert error(made[1], truth) < 0.5 * error(frames[1], truth)


def test_a_colour_as_bright_as_its_backdrop_leaves_no_ghost():
    first = torch.tensor([0.2, 0.5, 0.2]).repeat(128, 128, 1)
    second = first.clone()
    second[48:80, 48:80] = torch.tensor([0.79, 0.2, 0.2])
    assert error(interpolate_frame(first, second, 0.4)[56:72, 56:72], first[56:72, 56:72]) < 0.02


def test_what_only_the_further_frame_has_leaves_no_outline():
    texture = torch.rand(256, 256, 1, generator=torch.Generator().manual_seed(0))
    first = torch.tensor([0.3, 0.3, 0.1]) + 0.2 * texture
    second, contrast = first.clone(), 0.35
    second[100:124, 100:124] += torch.tensor([contrast, -contrast / 2, 0])
    assert (interpolate_frame(first, second, 0.45) - first).abs().max() < contrast / 10
