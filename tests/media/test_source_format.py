"""What the writer keeps of a file. FFmpeg's own commands make the files and read them back."""

import json
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

from unfreeze.media.audio import AudioEdit
from unfreeze.media.decoding import VideoFile
from unfreeze.media.encoding import video_writer
from unfreeze.media.source_format import SourceFormat

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")

PICTURE = "-f lavfi -i testsrc=s=64x64:r=16:d=1"
EDITS = {"copied": AudioEdit(), "edited": AudioEdit(cuts=[(0, 0.25)])}
DISPLAY = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    program, *words = command.split()
    return subprocess.check_output([program, "-v", "error", *words])


def probe(name, what="streams"):
    return json.loads(run(f"ffprobe -of json -show_{what} {name}"))[what]


def rewrite(source, target, edit=EDITS["copied"], fps=16):
    """Returns what was lost."""
    video = VideoFile.open(source)
    source_format = SourceFormat.of(video)
    with video_writer(target, fps, source_format, edit) as write:
        for pixels in video.pixels(exact=True):
            write(pixels)
    return source_format.losses(target.suffix)


@pytest.mark.parametrize(
    ("source", "target", "edit"),
    [("a.mp4", "b.mp4", "copied"), ("a.mkv", "b.mp4", "edited"), ("a.mp4", "b.webm", "copied")],
)
def test_tracks_keep_their_language_channels_length_and_default(source, target, edit, tmp_path):
    run(
        f"ffmpeg {PICTURE} -f lavfi -i sine=d=2 -map 0 -map 1 -map 1 -c:a aac -ac:a:1 8 "
        "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fra -metadata:s:v language=deu "
        f"-disposition:a:0 0 -disposition:a:1 default {source}"
    )
    assert rewrite(tmp_path / source, tmp_path / target, EDITS[edit]) == ()
    video, *tracks = probe(target)
    assert video["tags"]["language"] == "deu"
    assert [
        (t["tags"]["language"], t["channels"], t["disposition"]["default"]) for t in tracks
    ] == [
        ("eng", 1, 0),
        ("fra", 8, 1),
    ]
    samples = len(run(f"ffmpeg -i {target} -map a:0 -ar 1000 -f u8 -"))
    assert samples == pytest.approx(1750 if edit == "edited" else 2000, abs=50)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    ("source", "codec"), [("a.mp4", "aac"), ("a.ts", "aac"), ("a.mkv", "flac")]
)
def test_a_sound_that_starts_late_stays_late(source, codec, edit, tmp_path):
    run(f"ffmpeg {PICTURE} -itsoffset 0.5 -f lavfi -i sine=d=0.3 -c:a {codec} {source}")
    rewrite(tmp_path / source, tmp_path / "b.mp4", EDITS[edit])
    data = run("ffmpeg -copyts -i b.mp4 -af aresample=8000:async=1:first_pts=0 -f f32le -")
    onset = np.argmax(np.frombuffer(data, "<f4") > 0.05) / 8000
    assert onset == pytest.approx(0.25 if edit == "edited" else 0.5, abs=1 / 60)


@pytest.mark.parametrize(
    ("options", "source", "target", "channels"),
    [
        ("-c:a pcm_mulaw -ar 8000", "a.mov", "b.mp4", 1),
        ("-c:a ac3 -ac 6", "a.mkv", "b.webm", 6),
        ("-c:a pcm_s16le -ac 3", "a.mkv", "b.mp4", 3),
        ("-c:a libopus -af aformat=channel_layouts=quad", "a.mkv", "b.webm", 4),
        ("-c:a aac -bsf:a noise=amount=400", "a.mp4", "b.mp4", 1),  # some packets are damaged
    ],
)
def test_an_unusual_sound_is_edited_too(options, source, target, channels, tmp_path):
    run(f"ffmpeg {PICTURE} -f lavfi -i sine=d=1 {options} {source}")
    rewrite(tmp_path / source, tmp_path / target, EDITS["edited"])
    assert probe(target)[1]["channels"] == channels
    assert len(run(f"ffmpeg -i {target} -ac 1 -ar 1000 -f u8 -")) == pytest.approx(750, abs=50)


def test_hdr_mastering_data_is_kept_in_an_mp4_and_named_for_a_webm(tmp_path):
    def mastering(name):
        found = probe(f"-read_intervals %+#1 {name}", "frames")[0]["side_data_list"]
        return [data for data in found if "max_luminance" in data or "max_content" in data]

    hdr = f"log-level=0:master-display={DISPLAY}:max-cll=1000,400"
    run(f"ffmpeg {PICTURE} -pix_fmt yuv420p10le -c:v libx265 -x265-params {hdr} a.mp4")
    assert rewrite(tmp_path / "a.mp4", tmp_path / "b.mp4") == ()
    assert len(mastering("a.mp4")) == 2
    assert mastering("b.mp4") == mastering("a.mp4")
    assert rewrite(tmp_path / "a.mp4", tmp_path / "b.webm") == (
        "10-bit colour",
        "HDR mastering data",
    )


def test_what_cannot_be_kept_is_named(tmp_path):
    (tmp_path / "words.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    (tmp_path / "parts").write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/2\nSTART=0\nEND=1\n")
    run(
        f"ffmpeg {PICTURE} -i words.srt -i parts -map 0 -map 0 -map 1 -map_chapters 2 "
        "-vf setsar=3/2 -metadata timecode=01:00:00:00 a.mkv"
    )
    lost = " ".join(rewrite(tmp_path / "a.mkv", tmp_path / "b.mp4"))
    for words in ("non-square pixels", "subtitles", "chapters", "timecode", "video tracks"):
        assert words in lost
    (video,) = probe("b.mp4")
    assert (video["width"], video["height"]) == (96, 64)


def test_the_new_file_can_have_another_frame_rate(tmp_path):
    run(f"ffmpeg {PICTURE} a.mp4")
    rewrite(tmp_path / "a.mp4", tmp_path / "b.mp4", fps=Fraction(24000, 1001))
    (video,) = probe("b.mp4")
    assert (video["avg_frame_rate"], video["nb_frames"]) == ("24000/1001", "16")


@pytest.mark.parametrize(
    ("name", "fits"), [("a.mkv -c:v libx264", True), ("a.gif", False), ("a.mov -c:v prores", False)]
)
def test_it_is_known_whether_the_streams_fit_an_mp4(name, fits, tmp_path):
    name, *options = name.split()
    run(f"ffmpeg {PICTURE} {' '.join(options)} {name}")
    assert SourceFormat.of(VideoFile.open(tmp_path / name)).fits_mp4 == fits
