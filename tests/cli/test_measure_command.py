import csv
import io
import json
import os
import shutil
from dataclasses import replace

import pytest
import torch
from patch_clips import FPS, cut_clip, patch_clip

from unfreeze.cli import scores
from unfreeze.cli.main import main
from unfreeze.media.video import write_video
from unfreeze.motion.meter import measure
from unfreeze.training.synthetic.scenes import Scene, load_stills, render

MOVING = Scene(object_speed=40)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, stills = tmp_path_factory.mktemp("clips"), load_stills()
    moving = render(MOVING, stills, frames=9, size=(128, 128))
    for suffix in ("mp4", "webm", "mov", "gif", "webp"):
        write_video(folder / "formats" / f"moving.{suffix}", moving, 16)
    write_video(folder / "slow.mp4", moving, 8)
    write_video(folder / "mixed/=still.mp4", moving[:1].expand(5, -1, -1, -1), 16)
    write_video(folder / "mixed/one frame.mp4", moving[:1], 16)
    write_video(folder / "mixed/zippy.mp4", moving, 16)
    (folder / "mixed/broken.mp4").write_text("not a video")
    return folder


def test_every_format_gives_the_true_score_and_its_own_times_count(clips, capsys):
    assert main(["measure", str(clips / "formats"), str(clips / "slow.mp4"), "--format=json"]) == 0
    *formats, slow = json.loads(capsys.readouterr().out)["clips"]
    truth = pytest.approx(MOVING.object_motion, abs=0.7)
    assert [clip["object_motion"] for clip in formats] == [truth] * 5
    assert slow["object_motion"] == pytest.approx(Scene(object_speed=20).object_motion, abs=0.7)


def test_bad_files_are_named_and_the_rest_go_on(clips, capsys):
    assert main(["measure", "missing.mp4", str(clips / "mixed"), "--sort", "object"]) == 1
    out, err = capsys.readouterr()
    header, first, second = out.splitlines()
    assert header.split()[:3] == ["object", "camera", "verdict"]
    assert first.endswith("zippy.mp4")
    assert second.split()[:3] == ["1.0", "1.0", "frozen"]
    assert all(name in err for name in ("missing.mp4", "broken.mp4", "one frame.mp4"))


def test_a_path_that_the_system_refuses_and_a_file_given_twice(clips, capsys, monkeypatch):
    monkeypatch.chdir(clips)
    too_long = "x" * 300
    assert main(["measure", too_long, "slow.mp4", str(clips / "slow.mp4"), "--format=paths"]) == 1
    out, err = capsys.readouterr()
    assert out == "slow.mp4\n"
    assert err.startswith(too_long)


def test_a_file_name_is_no_formula_in_the_csv(clips, capsys, monkeypatch):
    monkeypatch.chdir(clips / "mixed")
    assert main(["measure", "=still.mp4", "--format", "csv"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["file"], row["verdict"], row["dynamic"]) == ("'=still.mp4", "frozen", "False")


def test_released_fields_keep_their_names_and_places(clips, capsys):
    released = (
        "file object_motion camera_motion verdict camera_move onset cuts dynamic dynamic_degree "
        "temporal_flickering colour_drift subject_consistency background_consistency "
        "i2v_subject_consistency identity_drift"
    )
    main(["measure", str(clips / "slow.mp4"), "--format", "json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["version"], result["errors"]) == (1, [])
    assert " ".join(result["clips"][0]).startswith(released)


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    takes = {"cut": cut_clip(), "fast": patch_clip(6), "frozen": patch_clip(0)}
    for name, frames in (takes | {"pan": patch_clip(0, pan=3), "slow": patch_clip(2)}).items():
        write_video(folder / f"{name}.mp4", frames, FPS)
    return folder


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("--passed", "fast slow"),
        ("--failed", "cut frozen pan"),
        ("--passed --min-object 5", "fast"),
        ("--passed --min-object 1 --sort camera --min-camera 3", "pan"),
        ("--verdict Frozen,camera-only", "frozen pan"),
        ("--verdict cut --verdict camera_only", "cut pan"),
        ("--max-object 2 --max-camera 2", "frozen"),
        ("--verdict stalls", ""),
    ],
)
def test_filters_print_the_paths_that_match_and_touch_no_file(night, capsys, options, names):
    before = {file: file.stat().st_mtime_ns for file in night.iterdir()}
    assert main(["measure", str(night), "--format", "paths", *options.split()]) == 0
    out, err = capsys.readouterr()
    assert out == "".join(f"{night / name}.mp4\n" for name in names.split())
    assert err == f"{len(names.split())} of 5 clips match.\n"
    assert {file: file.stat().st_mtime_ns for file in night.iterdir()} == before


def test_a_failed_clip_says_why(night, capsys):
    for form in ("table", "csv", "json"):
        main(["measure", str(night / "slow.mp4"), "--failed", "--min-object=6", "--format", form])
        assert "is under 6" in capsys.readouterr().out


def test_with_all_the_table_marks_each_clip_pass_or_fail(night, capsys):
    files = [str(night / "fast.mp4"), str(night / "slow.mp4")]
    assert main(["measure", *files, "--min-object=5"]) == 0
    out, err = capsys.readouterr()
    assert (err, "gate" in out) == ("1 of 2 clips match.\n", False)  # the gate was not asked
    assert main(["measure", *files, "--min-object=5", "--all"]) == 0
    out, err = capsys.readouterr()
    assert err == "1 of 2 clips pass.\n"
    _, fast, slow = out.splitlines()
    assert (" pass " in fast, " fail: the subject moves too little" in slow) == (True, True)


def test_advice_names_the_option_that_is_typed(night, capsys, monkeypatch):
    barely = replace(measure(patch_clip(2), FPS), object_motion=1.0)
    monkeypatch.setattr(scores, "measure_stream", lambda _: barely)
    assert main(["measure", str(night / "slow.mp4"), "--passed"]) == 0
    assert "set --min-object to 2" in capsys.readouterr().out


def test_events_are_in_the_table_the_csv_and_the_json(tmp_path, capsys):
    # The verdict names the cut, and leaves the stall to the events.
    stalling = patch_clip(8, frames=8)[torch.arange(18).clamp(max=7)]
    write_video(tmp_path / "a.mp4", torch.cat([patch_clip(backdrop=0).flip(1), stalling]), FPS)
    printed = {}
    for form in ("table", "csv", "json"):
        assert main(["measure", str(tmp_path), "--format", form]) == 0
        printed[form] = capsys.readouterr().out
    cut, stall = json.loads(printed["json"])["clips"][0]["events"]
    assert (cut["kind"], stall["kind"]) == ("cut", "stall")
    stall_text = f"stall from {stall['start']:.2f} to {stall['end']:.2f} s"
    (row,) = csv.DictReader(io.StringIO(printed["csv"]))
    assert row["events"] == f"cut at {cut['start']:.2f} s, {stall_text}"
    assert stall_text in printed["table"]
    assert stall_text in row["reason"]


def test_a_report_has_the_listed_clips_and_leaves_the_output_as_it_is(night, tmp_path, capsys):
    page, files = tmp_path / "night.html", [str(night / "frozen.mp4"), str(night / "slow.mp4")]
    page.write_text("earlier")
    options = ["--passed", "--format=paths", "--report", str(page), "--overwrite"]
    assert main(["measure", *files, *options]) == 0
    out, err = capsys.readouterr()
    assert (out, err) == (f"{files[1]}\n", f"1 of 2 clips match.\nReport: {page}\n")
    assert [name in page.read_text("utf-8") for name in ("frozen.mp4", "slow.mp4")] == [False, True]


@pytest.mark.parametrize(
    ("name", "code", "remedy"),
    [
        ("earlier.html", 1, "Choose another --report, or add --overwrite."),
        ("take.mp4", 2, "Give --report a file name that ends in .html."),
        ("earlier.html/night.html", 1, "Choose another --report."),
    ],
)
def test_a_bad_report_path_is_refused_before_any_file_is_read(tmp_path, capsys, name, code, remedy):
    (tmp_path / "earlier.html").write_text("earlier")
    assert main(["measure", "absent", "--report", str(tmp_path / name)]) == code
    (message,) = capsys.readouterr().err.splitlines()
    assert message.endswith(remedy)
    assert (tmp_path / "earlier.html").read_text() == "earlier"


def test_no_page_is_left_in_the_way_when_no_clip_could_be_read(tmp_path):
    assert main(["measure", "absent", "--report", str(tmp_path / "night.html")]) == 1
    assert not list(tmp_path.iterdir())


def test_bad_filters_are_refused_before_any_file_is_read(capsys):
    with pytest.raises(SystemExit):
        main(["measure", "absent", "--verdict", "frozn"])
    assert "'frozn' is not one of frozen" in capsys.readouterr().err
    assert main(["measure", "absent", "--min-camera", "5", "--max-camera", "2"]) == 2
    assert "No clip can pass: --min-camera is 5 and --max-camera is 2" in capsys.readouterr().err
    assert main(["measure", "absent", "--format", "paths", "--encoder", "mine"]) == 2
    assert "Leave --encoder out" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no line breaks in names")
def test_a_printed_path_is_never_an_option_or_two_paths(night, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("-rf.mp4", "a\nb.mp4", "猫 1.mp4"):
        shutil.copy(night / "frozen.mp4", name)
    assert main(["measure", ".", "--format", "paths0"]) == 0
    assert capsys.readouterr().out == "./-rf.mp4\0a\nb.mp4\0猫 1.mp4\0"
    assert main(["measure", ".", "--format", "paths"]) == 1
    out, err = capsys.readouterr()
    assert (out, "Use --format paths0" in err) == ("./-rf.mp4\n猫 1.mp4\n", True)
