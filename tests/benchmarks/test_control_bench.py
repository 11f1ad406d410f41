"""The judge of `bench control`, checked on rendered scenes, and the command's table."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from unfreeze.benchmarks.control.judge import judge
from unfreeze.miniature.scenes import draw_scenes, render

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def scenes():
    return draw_scenes(16, torch.Generator().manual_seed(5))


@pytest.fixture(scope="module")
def clips(scenes):
    return render(scenes, 128).movedim(2, -1)


def test_the_judge_reads_rendered_scenes(scenes, clips):
    found = [judge(clip) for clip in clips]
    assert [f.object_motion for f in found] == pytest.approx(scenes.object_motion, abs=0.3)
    assert [f.camera_motion for f in found] == pytest.approx(scenes.camera_motion, abs=0.3)
    assert all(f.one_ball and f.out_of_round < 0.002 and f.seam < 0.08 for f in found)


def test_the_judge_sees_each_flaw(clips):
    clip, whole = clips[0], judge(clips[0])
    small = clip[:, ::4, ::4]
    twins, patched = clip.clone(), clip.clone()
    twins[:, :32, :32] = small
    patched[:, :, :16] = clip[:, :, 16:17]
    squashed = clip[:, (torch.arange(128) * 0.8 + 13).long()]
    blurred = torch.nn.functional.avg_pool2d(clip.movedim(-1, 1), 5, 1, 2).movedim(1, -1)
    assert not judge(twins).one_ball
    assert judge(patched).seam > 2 * whole.seam
    assert judge(squashed).out_of_round > 0.05
    assert judge(blurred).sharpness < 0.8 * whole.sharpness


def test_hits_are_counted_for_each_case():
    command = [sys.executable, ROOT / "scripts/dev.py", "bench", "control", "--hits", "plain"]
    printed = subprocess.run(
        [*command, "--scenes", "1"], capture_output=True, text=True, check=True
    )
    rows = [line.split()[1:3] for line in printed.stdout.splitlines() if line.startswith("  plain")]
    assert [passes for _, passes in rows] == ["20.0", "20.0", "4.0", "20.0", "20.0", "20.0", "20.0"]
    assert [hits for hits, _ in rows[3:]] == ["0%"] * 4
