import csv
import io
import json

import pytest

from unfreeze.cli.main import main
from unfreeze.media.video import write_video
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


def test_a_file_name_is_no_formula_in_the_csv(clips, capsys, monkeypatch):
    monkeypatch.chdir(clips / "mixed")
    assert main(["measure", "=still.mp4", "--format", "csv"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["file"], row["verdict"], row["dynamic"]) == ("'=still.mp4", "frozen", "False")
