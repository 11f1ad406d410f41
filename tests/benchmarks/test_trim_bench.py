"""`unfreeze bench repair`'s parts about the trim and the sound, on one clip each."""

import shutil

import pytest
from made_up_sounds import RATE, noise, tones, voice
from scipy.io import wavfile

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")

ALL, NONE = (1, 1), (0, 1)


def test_we_keep_and_cut_the_holds_that_ffmpeg_cannot_tell_apart(bench, tmp_path):
    sounds = {"speech": voice(4), "music": tones(4, [220, 277, 330]), "ambience": noise(4)}
    for kind, samples in sounds.items():
        (tmp_path / kind).mkdir()
        wavfile.write(tmp_path / kind / "a.wav", RATE, samples)
    printed = bench("repair", "--only", "holds", "--clips", 1, "--sounds", tmp_path)

    def row(name):
        return [printed.tally(name, method) for method in ("ours", "freezedetect", "silent too")]

    assert row("title or still, kept") == [ALL, NONE, NONE]
    assert row("hold under speech, kept") == [ALL, NONE, ALL]
    assert row("hold under music, kept") == [ALL, NONE, ALL]
    assert row("frozen start under ambience, cut") == [ALL, ALL, NONE]


def test_the_sync_judge_passes_a_repair_and_fails_a_late_sound(bench, monkeypatch):
    from unfreeze.benchmarks.repair import sync

    def with_late_sound(source, *_):
        words = ("-i", source.name, "-af", "adelay=250", "-c:v", "copy", "late.mp4")
        sync.ffmpeg(source.parent, *words)
        return source.with_name("late.mp4")

    monkeypatch.setattr(sync, "_by_ffmpeg", with_late_sound)
    printed = bench("repair", "--only", "sync", "--clips", 1)
    assert (
        printed.tally("command", "within a frame") == printed.tally("node", "within a frame") == ALL
    )
    assert printed.tally("our plans", "cut") == ALL
    assert printed.tally("setpts and atempo", "within a frame") == NONE
