"""The faults that the benchmarks put in have the size that they claim."""

import pytest
import torch
from patch_clips import patch_clip

from unfreeze.training.synthetic import camera, faults

HEIGHT, WIDTH = 60, 80


def coordinate_clip(count):
    """Each pixel holds its own x and y in hundreds of pixels, so a warp shows where it read."""
    y, x = torch.meshgrid(torch.arange(HEIGHT), torch.arange(WIDTH), indexing="ij")
    return torch.stack([x, y, 0 * x], -1).expand(count, -1, -1, -1) / 100


def test_a_freeze_adds_frames_and_a_stutter_does_not():
    assert faults.freeze(torch.arange(4), at=1, count=2).tolist() == [0, 1, 1, 1, 2, 3]
    assert faults.stutter(torch.arange(5), hold=2).tolist() == [0, 0, 2, 2, 4]


def test_a_frame_between_two_is_their_blend():
    frames = torch.tensor([0.0, 1, 3]).view(-1, 1, 1, 1)
    assert faults.play_at(frames, torch.tensor([0.25, 1.5, 2])).flatten().tolist() == [0.25, 2, 3]


@pytest.mark.parametrize("kind", ["pan", "zoom", "roll"])
def test_a_steady_move_has_its_speed(kind):
    move, times = camera.SteadyMove(kind, speed=4, heading=1), torch.tensor([0, 0.5])
    first, last = 100 * camera.crop(coordinate_clip(2), (40, 40), move, times)
    pixels_per_second = (last - first).norm(dim=-1).mean() / 0.5
    assert 100 * pixels_per_second / 40 == pytest.approx(4, rel=0.05)


def test_a_drift_has_its_size_and_never_leaves_the_picture():
    read_at = 100 * camera.add_drift(coordinate_clip(5), camera.CameraDrift(pan=1), 7)[..., 0]
    first, last = read_at[0, 0], read_at[-1, 0]
    window = (first[-1] - first[0]) / (WIDTH - 1)
    assert (last - first).mean() / window == pytest.approx(0.07 * HEIGHT, rel=0.05)
    assert (first[0], last[-1]) == pytest.approx((0, WIDTH - 1), abs=0.05)
    assert read_at.diff(dim=-1).min() > 0.5  # A repeated border would have no slope.


def test_compression_gives_the_same_pictures_each_time():
    frames = patch_clip(frames=12)
    first, *others = (faults.compress(frames, 8, crf=28) for _ in range(4))
    assert all(torch.equal(first, other) for other in others)
    assert 0 < (first - frames).abs().mean() < 0.05
