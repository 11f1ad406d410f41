"""`unfreeze bench meter --only folder`."""

import shutil
import sys

import pytest
import torch

from unfreeze.benchmarks.meter import cost
from unfreeze.client.installation import PACK_ROOT
from unfreeze.media.video import write_video


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="its baseline is the ffmpeg program")
def test_the_real_command_is_timed_on_the_480p_clips_only(tmp_path, monkeypatch, bench):
    (tmp_path / "unfreeze").symlink_to(PACK_ROOT, target_is_directory=True)
    monkeypatch.chdir(tmp_path)  # where `python -m` finds the pack
    monkeypatch.setattr(sys, "orig_argv", ["python", "-m", "unfreeze.cli", "bench"])
    monkeypatch.setattr(cost, "FOLDER_CLIPS", 2)
    write_video("clips/small.mp4", torch.rand(2, 64, 64, 3), 8)
    with pytest.raises(ValueError, match="no clip of 480p"):
        next(cost.folder_speed(tmp_path / "clips"))

    write_video("clips/480p.mp4", torch.zeros(2, 480, 480, 3), 8)
    printed = bench("meter", "--only", "folder", "--folder", "clips")
    assert printed.number("ffmpeg", "wall, over the first's") == 1
    assert printed.number("on one thread", "CPU seconds") > 0
