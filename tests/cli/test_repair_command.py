"""`unfreeze repair`, on files that FFmpeg's own command makes and reads back."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image
from repair_scenes import SIZE, drift, error, film, heard, sliding

from unfreeze.cli.main import main
from unfreeze.media.video import write_video
from unfreeze.training.synthetic.faults import beeps

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")

FPS, RATE = 16, 48_000
LATE = film(sliding(24, 30))
WORKFLOW = json.dumps({"nodes": [{"title": "猫 = a;b\n"}]}, ensure_ascii=False)


def ffmpeg(*words, data=None):
    command = ["ffmpeg", "-v", "error", *map(str, words)]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def make(path, *options, frames=LATE):
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{frames.shape[2]}x{frames.shape[1]}")
    pixels = frames.mul(255).round().byte().numpy().tobytes()
    ffmpeg(*raw, "-r", FPS, "-i", "-", *options, "-crf", 10, path, data=pixels)
    return path


def played(path, size=SIZE):
    data = ffmpeg("-i", path, "-an", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return torch.frombuffer(bytearray(data), dtype=torch.uint8).view(-1, *size, 3) / 255


def stored(path):
    """(T, 3, pixels): Y, U and V, in levels of 255."""
    data = ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "yuv444p16le", "-")
    return torch.from_numpy(np.frombuffer(data, "<u2") / 256).view(-1, 3, SIZE[0] * SIZE[1])


def probe(path):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", path]
    return json.loads(subprocess.check_output(command))


def tags(path):
    return {name.lower(): tag for name, tag in probe(path)["format"]["tags"].items()}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("pixels", "colour_range", "matrix", "primaries", "transfer"),
    [
        ("yuv420p", "tv", "bt709", "bt709", "bt709"),
        ("yuv444p", "pc", "smpte170m", "smpte170m", "iec61966-2-1"),
        ("yuv420p10le", "tv", "bt2020nc", "bt2020", "arib-std-b67"),
    ],
)
def test_colour_and_the_workflow_are_kept(pixels, colour_range, matrix, primaries, transfer):
    source = make(
        "a.mp4",
        *("-pix_fmt", pixels, "-color_range", colour_range, "-colorspace", matrix),
        *("-color_primaries", primaries, "-color_trc", transfer),
        *("-movflags", "use_metadata_tags", "-metadata", f"workflow={WORKFLOW}"),
    )
    assert main(["repair", source]) == 0
    result = "output/repaired/a.mp4"
    old, new = (probe(path)["streams"][0] for path in (source, result))
    for name in ("pix_fmt", "color_range", "color_space", "color_primaries", "color_transfer"):
        assert new[name] == old[name]
    assert tags(result)["workflow"] == WORKFLOW
    difference = stored(result) - stored(source)[23:]
    assert difference.abs().mean() < 2.5
    assert difference.mean((0, 2)).abs().max() < 0.5  # the quick decoder is a level dark


def test_a_turned_video_plays_the_same_way_up():
    source = make("flat.mp4", frames=LATE.rot90(-1, (1, 2)))
    ffmpeg("-i", source, "-c", "copy", "-metadata:s:v", "rotate=90", "old.mp4")
    if "side_data_list" not in probe("old.mp4")["streams"][0]:  # FFmpeg 7 has another option
        ffmpeg("-display_rotation", 90, "-i", source, "-c", "copy", "-y", "old.mp4")
    assert main(["repair", "old.mp4"]) == 0
    assert error(played("output/repaired/old.mp4"), LATE[23:]) < 0.02


@pytest.mark.parametrize(
    ("name", "ask", "speed"),
    [
        ("a.mp4", ["--speed", "3"], 3),
        ("a.webm", ["--frame-rate", "8"], 1),
        ("a.mkv", ["--object-motion", "1"], 0.5),
    ],
)
def test_every_sound_track_stays_in_step(name, ask, speed, tmp_path):
    times = [0.5, 1.8, 2.4, 3.0]
    (tmp_path / "beeps").write_bytes(beeps(times, 3.2, RATE).numpy().tobytes())
    sound = ("-f", "f32le", "-ar", RATE, "-i", "beeps")
    maps = ("-map", 0, "-map", 1, "-map", 2, "-deadline", "realtime")
    make(name, *sound, "-itsoffset", 0.2, *sound, *maps)
    assert main(["repair", name, *ask, "--cut-sound", "-o", "new"]) == 0
    (result,) = (tmp_path / "new").iterdir()
    for track, delay in enumerate((0, 0.2)):
        samples = np.frombuffer(ffmpeg("-i", result, "-map", f"a:{track}", "-f", "f32le", "-"), "f")
        found, pitch = heard(samples, RATE)
        assert found == pytest.approx(
            [(t + delay - 23 / FPS) / speed for t in times[1:]], abs=1 / 30
        )
        assert pitch == pytest.approx(880, abs=15)


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_a_lock_leaves_the_sound_exactly_as_it_was(name):
    frames = film(sliding(1, 16), drift(torch.arange(17) / FPS, zoom=0.08))
    make(name, "-f", "lavfi", "-i", "sine=d=1", "-deadline", "realtime", frames=frames)
    assert main(["repair", name, "--lock-camera", "-o", "new"]) == 0
    old, new = (ffmpeg("-i", path, "-f", "f32le", "-") for path in (name, f"new/{name}"))
    assert new[: len(old)] == old
    assert error(played(f"new/{name}"), film(sliding(1, 16))) < 0.6 * error(frames, frames[:1])


def test_a_subject_mask_tells_the_lock_what_not_to_hold():
    times, still = torch.arange(17) / FPS, torch.zeros(17)
    frames = film(still, drift(times, pan=0.06))
    frames[:, 36:] = film(still, drift(times, pan=-0.06), seed=3)[:, 36:]
    mask = Image.new("L", (48, 32))
    mask.paste(255, (0, 9, 48, 32))
    mask.save("mask.png")
    write_video("a.mp4", frames, FPS)
    assert main(["repair", "a.mp4", "--lock-camera", "--subject-mask", "mask.png"]) == 0
    backdrop = played("output/repaired/a.mp4")[:, :20]
    assert error(backdrop[-1], backdrop[0]) < 0.3 * error(frames[-1, :20], frames[0, :20])


def test_a_typed_ntsc_rate_is_written_as_its_fraction():
    write_video("a.mp4", LATE[:5], 30)
    assert main(["repair", "a.mp4", "--frame-rate", "29.97"]) == 0
    assert probe("output/repaired/a.mp4")["streams"][0]["r_frame_rate"] == "30000/1001"


def test_an_animation_of_odd_size_becomes_an_mp4_with_its_workflow():
    first, *rest = (Image.fromarray(f.mul(255).byte().numpy()[1:]) for f in LATE)
    exif = Image.Exif()
    exif[0x010F] = 'workflow:{"nodes": []}'
    first.save("a.webp", save_all=True, append_images=rest, duration=62, exif=exif, method=0)
    assert main(["repair", "a.webp"]) == 0
    assert error(played("output/repaired/a.mp4", (127, 192))[-20:], LATE[-20:, 1:]) < 0.03
    assert tags("output/repaired/a.mp4")["workflow"] == '{"nodes": []}'


def test_a_folder_loses_nothing_and_every_file_is_accounted_for(tmp_path, capsys):
    folder = tmp_path / "takes"
    write_video(folder / "day 2" / "late.mp4", LATE, FPS)
    write_video(folder / "fine.mov", LATE[23:], FPS)
    write_video(folder / "frozen.mp4", LATE[:20], FPS)
    write_video(folder / "one frame.mp4", LATE[:1], FPS)
    (folder / "bad.mp4").write_bytes(b"<html>")
    before = {file: file.read_bytes() for file in folder.rglob("*.m*")}

    assert main(["repair", "takes", "missing.mp4", "-o", "takes", "--format", "json"]) == 1
    out, err = capsys.readouterr()
    data = json.loads(out)
    assert {file: file.read_bytes() for file in before} == before
    new = {file for file in folder.rglob("*") if file.is_file()} - set(before)
    assert new == {folder / "day 2" / "late_2.mp4", folder / "fine_2.mov"}
    assert (folder / "fine_2.mov").read_bytes() == before[folder / "fine.mov"]
    assert [clip["changed"] for clip in data["clips"] if "late" in clip["file"]] == [True]
    assert [clip["output"] for clip in data["clips"] if "ALG" in clip["text"]] == [None]
    assert len(data["errors"]) == 3
    assert all(name in err for name in ("bad.mp4", "one frame.mp4", "missing.mp4"))


def test_results_inside_the_searched_folder_are_not_repaired_again(tmp_path):
    write_video("a.mp4", LATE[23:], FPS)
    assert main(["repair", "."]) == main(["repair", "."]) == 0
    assert sorted(file.name for file in tmp_path.rglob("*.mp4")) == ["a.mp4", "a.mp4", "a_2.mp4"]


@pytest.mark.parametrize(
    ("words", "cause", "code"),
    [
        (["--object-motion", "nan"], "--object-motion is nan. Ask for a score of 1 to 10", 2),
        (["--no-trim-frozen"], "No repair", 2),
        (
            ["--speed", "2", "--object-motion", "5"],
            "Set --speed back to 1, or --object-",
            2,
        ),
        (["--speed", "9"], "--speed is 9", 2),
        (["--subject-mask", "missing.png"], "missing.png", 1),
        (["-o", "new.mp4"], "folder", 2),
    ],
)
def test_a_bad_option_is_refused_by_name(words, cause, code, capsys):
    assert main(["repair", "a.mp4", *words]) == code
    assert cause in capsys.readouterr().err


def test_advice_names_the_option_to_type(capsys):
    frames = LATE[23:40].clone()
    frames[8] = 1
    write_video("fix_flashes.mp4", frames, FPS)
    assert main(["repair", "fix_flashes.mp4", "--object-motion", "1.5"]) == 0
    printed = capsys.readouterr().out
    assert "Turn on --fix-flashes" in printed
    assert "--object-motion is a score" in printed
    assert "set --speed to 1.5" in printed
    assert printed.rstrip().endswith("fix_flashes.mp4")
