"""`unfreeze bench repair`'s parts `pace` and `flashes`, on a small clip that moves steadily."""

import shutil

import pytest
from repair_scenes import film, sliding

from unfreeze.benchmarks.repair import flashes, methods, timing

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")


@pytest.fixture
def run(bench, tmp_path, monkeypatch):
    methods.save(film(sliding(1, 27, step=0.04), size=(64, 96), half=0.4), 8, tmp_path / "clip.mp4")
    monkeypatch.setattr(timing, "PACE_SIDE", 64)
    monkeypatch.setattr(flashes, "SIDE", 64)
    return lambda part: bench("repair", "--only", part, "--folder", tmp_path)


def test_the_judge_sees_the_jump_that_was_put_in_and_little_after_the_repair(run):
    printed = run("pace")
    assert printed.number("chained", "median jump of speed") == pytest.approx(3, rel=0.25)
    assert (
        printed.tally("original", "at most 1.4") == printed.tally("ours", "at most 1.4") == (1, 1)
    )
    assert printed.tally("original", "left alone") == (1, 1)


def test_a_flash_and_a_join_are_mended_and_ffmpeg_does_not_mend_the_flash(run):
    printed = run("flashes")
    rows = "flash, ours", "flash, deflicker", "join, ours"
    assert [printed.tally(row, "80% of the error gone") for row in rows] == [(1, 1), (0, 1), (1, 1)]
    assert printed.tally("our result", "left alone") == (2, 2)
