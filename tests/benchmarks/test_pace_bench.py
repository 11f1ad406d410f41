"""`unfreeze bench repair`'s parts `pace` and `flashes`, on a small clip that moves steadily."""

import shutil

import pytest
from repair_scenes import film, sliding

from unfreeze.benchmarks.repair import files, flashes, pace

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")


@pytest.fixture
def run(bench, tmp_path, monkeypatch):
    files.save(film(sliding(1, 27, step=0.04), size=(64, 96), half=0.4), 8, tmp_path / "clip.mp4")
    for part in (pace, flashes):
        monkeypatch.setattr(part, "SIDE", 64)
    return lambda part: bench("repair", "--only", part, "--folder", tmp_path)


def test_the_judge_sees_the_jump_that_was_put_in_and_little_after_the_repair(run):
    printed = run("pace")
    original, chained, ours, _, ours_by_original, _ = printed.numbers("median")
    assert chained == pytest.approx(3, rel=0.25)
    assert max(original, ours, ours_by_original) < 1.4
    assert "Originals left untouched: 1 of 1" in printed


def test_a_flash_and_a_join_are_mended_and_ffmpeg_does_not_mend_the_flash(run):
    printed = run("flashes")
    assert printed.row("flash")[::2] == ["1 of 1, 100.0%", "0 of 1, 0.0%"]
    assert printed.row("join")[0] == "1 of 1, 100.0%"
    assert "Unchanged by a second repair: 2 of 2" in printed
