"""`unfreeze bench repair`'s parts about the trim and the sound, on one clip each."""

import shutil

import pytest
from made_up_sounds import RATE, noise, tones, voice
from scipy.io import wavfile

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")

ALL, NONE = "1 of 1, 100.0%", "0 of 1, 0.0%"


def test_we_keep_and_cut_the_holds_that_ffmpeg_cannot_tell_apart(bench, tmp_path):
    sounds = {"speech": voice(4), "music": tones(4, [220, 277, 330]), "ambience": noise(4)}
    for kind, samples in sounds.items():
        (tmp_path / kind).mkdir()
        wavfile.write(tmp_path / kind / "a.wav", RATE, samples)
    printed = bench("repair", "--only", "holds", "--clips", 1, "--sounds", tmp_path)
    assert printed.row("title or still, kept") == [ALL, NONE, NONE]
    assert printed.row("hold under speech, kept") == [ALL, NONE, ALL]
    assert printed.row("hold under music, kept") == [ALL, NONE, ALL]
    assert printed.row("frozen start under ambience, cut") == [ALL, ALL, NONE]


def test_the_sync_judge_passes_a_repair_and_fails_a_late_sound(bench, monkeypatch):
    from unfreeze.benchmarks.repair import sync

    def with_late_sound(source, *_):
        words = ("-i", source.name, "-af", "adelay=250", "-c:v", "copy", "late.mp4")
        sync.files.ffmpeg(source.parent, *words)
        return source.with_name("late.mp4")

    monkeypatch.setattr(sync, "_by_ffmpeg", with_late_sound)
    printed = bench("repair", "--only", "sync", "--clips", 1)
    assert printed.row("command")[0] == printed.row("node")[0] == ALL
    assert printed.row("setpts and atempo")[0] == NONE
