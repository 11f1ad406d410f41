"""`unfreeze bench repair`, on one clip for each part."""

import shutil

import pytest

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")


@needs_ffmpeg
def test_the_judge_finds_the_drift_that_was_put_in_and_little_after_the_lock(bench, tmp_path):
    printed = bench("repair", "--only", "lock", "--clips", 1, "--keep", tmp_path)
    wander = "median wander, % of the short side"
    before, ours, vidstab = (printed.number(row, wander) for row in ("before", "ours", "vid.stab"))
    assert before == pytest.approx(7, abs=0.5)
    assert 0 < ours < 0.3 < vidstab
    assert len(list(tmp_path.glob("lock/*.mp4"))) == 3


def test_a_freeze_is_trimmed_and_an_intact_clip_is_not(bench):
    printed = bench("repair", "--only", "trim", "--clips", 1)
    assert printed.tally("a silent freeze", "both ends in time") == (1, 1)
    assert printed.tally("no freeze", "left alone") == (1, 1)


@needs_ffmpeg
def test_a_slowed_clip_is_sped_up_with_its_sound(bench):
    printed = bench("repair", "--only", "retime", "--clips", 1)
    assert (
        printed.number("ours, by OpenCV", "median error") < 0.5
    )  # Left slow, it would be off by 0.8.
    assert printed.tally("ours", "sound within a frame") == (1, 1)


@needs_ffmpeg
def test_interpolation_beats_blending(bench):
    printed = bench("repair", "--only", "between", "--clips", 1)
    blend, *others = (printed.number(n, "mean PSNR, dB") for n in ("blend", "ours", "minterpolate"))
    assert 20 < blend < min(others)
