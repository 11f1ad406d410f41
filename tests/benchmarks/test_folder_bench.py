"""`unfreeze bench meter --only folder`."""

import shutil
from functools import partial

import pytest
import torch

from unfreeze.benchmarks.meter.folder import BASELINE, report_folder_speed
from unfreeze.client.installation import PACK_ROOT
from unfreeze.media.video import write_video


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="its baseline is the ffmpeg program")
def test_the_real_command_is_timed_on_the_480p_clips_only(tmp_path, monkeypatch, bench):
    (tmp_path / "unfreeze").symlink_to(PACK_ROOT, target_is_directory=True)
    monkeypatch.chdir(tmp_path)  # where `python -m` finds the pack
    two_clips = partial(report_folder_speed, count=2)
    monkeypatch.setattr("unfreeze.benchmarks.meter.report_folder_speed", two_clips)
    write_video("clips/small.mp4", torch.rand(2, 64, 64, 3), 8)
    with pytest.raises(ValueError, match="no clip of 480p"):
        two_clips(tmp_path / "clips")

    write_video("clips/480p.mp4", torch.zeros(2, 480, 480, 3), 8)
    printed = bench("meter", "--only", "folder", "--folder", "clips")
    assert "2 clips of 480p, 1 of them distinct" in printed
    assert printed.numbers(BASELINE)[2] == 1
    assert len(printed.numbers("unfreeze measure, on one thread")) == 3
