"""`unfreeze bench repair`, on one clip for each part."""

import shutil

import pytest

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")


@needs_ffmpeg
def test_the_judge_finds_the_drift_that_was_put_in_and_little_after_the_lock(bench, tmp_path):
    printed = bench("repair", "--only", "lock", "--clips", 1, "--keep", tmp_path)
    before, ours, vidstab = map(float, printed.row("median")[:3])
    assert before == pytest.approx(7, abs=0.5)
    assert 0 < ours < 0.3 < vidstab
    assert len(list(tmp_path.glob("lock/*.mp4"))) == 3


def test_a_freeze_is_trimmed_and_an_intact_clip_is_not(bench):
    printed = bench("repair", "--only", "trim", "--clips", 1)
    assert "Both points within 0.2 s: 1 of 1" in printed
    assert "Left untouched without the fault: 1 of 1" in printed


@needs_ffmpeg
def test_a_slowed_clip_is_sped_up_with_its_sound(bench):
    printed = bench("repair", "--only", "retime", "--clips", 1)
    assert float(printed.row("score by OpenCV")[-1]) < 0.5  # Left slow, it would be off by 0.8.
    assert printed.row("sound, in frames")[1] == "1 of 1, 100.0%"


@needs_ffmpeg
def test_interpolation_beats_blending(bench):
    ours, blend, minterpolate = bench("repair", "--only", "between", "--clips", 1).numbers("mean")
    assert 20 < blend < min(ours, minterpolate)
