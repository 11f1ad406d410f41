import pytest
import torch
from patch_clips import patch_clip

from unfreeze.benchmarks.clips import load_clip
from unfreeze.benchmarks.smoothness import score_drops, smoothness
from unfreeze.motion.metrics import Smoothness


@pytest.mark.parametrize("name", ["api_veo3-1", "api_kling_motion_control-1"])
def test_a_real_clip_ranks_above_itself_with_jitter_or_repeated_frames(name):
    clip = load_clip(name, side=128, fps=15)
    assert all(drop > 0 for drop in score_drops(clip.frames[8:21], clip.fps))


def test_a_steady_pan_is_followed_and_not_just_blended():
    pan = patch_clip(0, pan=2, frames=5)
    blended = float(((pan[0] + pan[2]) / 2 - pan[1]).abs().mean())
    assert 1 - smoothness(pan, 8) < blended / 5


def test_a_flicker_costs_its_own_size():
    levels = torch.tensor([0.5, 0.6, 0.5, 0.8, 0.5]).view(5, 1, 1, 1).expand(5, 32, 32, 3)
    assert smoothness(levels, 8) == pytest.approx(1 - (0.1 + 0.3) / 2, abs=1e-4)


def test_uneven_timestamps_are_not_jitter():
    pan, tally = patch_clip(0, pan=1, frames=4), Smoothness()
    for index in (0, 1, 3):
        tally.add(index / 8, pan[index])
    assert tally.result() > smoothness(pan[[0, 1, 3]], 8)
