import pytest
import torch
from toy_training import run_processes

from unfreeze.cli.main import main
from unfreeze.media.video import read_frames, write_video
from unfreeze.motion.estimator import load_estimator
from unfreeze.training.estimator import train as training
from unfreeze.training.estimator.labels import LabelledPair, read_pairs
from unfreeze.training.synthetic.scenes import Scene, load_stills, render

HEADER = "first,second,object_motion,camera_motion"
SCENES = {"left": Scene(20, 4, seed=1), "right": Scene(24, 3, seed=2), "still": Scene(seed=3)}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name, scene in SCENES.items():
        clip = render(scene, load_stills(), frames=3, fps=8, size=(96, 96))
        write_video(folder / f"{name}.mp4", clip, 8)
    (folder / "broken.mp4").write_bytes(b"not a video")
    return folder


def command(*words, output):
    defaults = ["--steps", 4, "--batch-size", 2, "--checkpoint-seconds", 0]
    return [str(word) for word in ("train", "estimator", "-o", output, *defaults, *words)]


def table(folder, *rows, header=HEADER):
    path = folder / "pairs.csv"
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def test_labelled_pairs_overrule_the_meter(videos, tmp_path, capsys):
    """In truth the right clip has more object motion, and the left more camera motion."""
    output = tmp_path / "e.safetensors"
    pairs = table(tmp_path, "left,right,2,-1", "still,broken,1,1")
    options = "--pairs", pairs, "--steps", 60, "--width", 8
    assert main(command(videos, *options, output=output)) == 0
    estimator = load_estimator(output)
    left, right = (
        estimator.score_stream(read_frames(videos / f"{n}.mp4")) for n in ("left", "right")
    )
    assert left[0] - right[0] > 0.2
    assert right[1] - left[1] > 0.2
    said = capsys.readouterr().out
    assert "broken.mp4 is not a video" in said
    assert "Skipped: 1 of the pairs" in said


def stop_at_third_batch(monkeypatch, words):
    calls, loss = iter(range(2)), training.estimator_loss

    def failing(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return loss(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(training, "estimator_loss", failing)
        assert main(words) == 130


def test_a_stopped_run_resumes_to_the_same_bytes_but_not_on_other_data(
    videos, tmp_path, monkeypatch, capsys
):
    stopped, whole = tmp_path / "stopped.safetensors", tmp_path / "whole.safetensors"
    stop_at_third_batch(monkeypatch, command(videos, output=stopped))
    assert main(command(videos, "--scenes", 1, output=stopped)) == 1
    assert "other settings: clips was" in capsys.readouterr().err
    assert main(command(videos, output=stopped)) == 0
    assert "Resuming at step 2 of 4" in capsys.readouterr().out
    assert main(command(videos, output=whole)) == 0
    assert stopped.read_bytes() == whole.read_bytes()


def test_two_processes_match_one_that_takes_both_batches(videos, tmp_path):
    two, one = tmp_path / "two.safetensors", tmp_path / "one.safetensors"
    assert run_processes(["-m", "unfreeze.cli", *command(videos, output=two)], count=2) == [0, 0]
    assert main(command(videos, "--accumulate", 2, output=one)) == 0
    torch.testing.assert_close(load_estimator(two).state_dict(), load_estimator(one).state_dict())


def test_fine_tuning_in_mixed_precision_reports_on_held_out_clips(tmp_path, capsys):
    options = "--start-from", "bundled", "--learning-rate", 1e-5, "--mixed-precision", "bf16"
    output = tmp_path / "tuned.safetensors"
    assert main(command("--scenes", 34, "--hold-out", 0.2, *options, output=output)) == 0
    said = capsys.readouterr().out
    assert "holding out 6 clips" in said
    assert "ordered as by the meter: object motion" in said
    tuned, bundled = (net.network.stem.weight for net in (load_estimator(output), load_estimator()))
    assert 0 < (tuned - bundled).abs().max() < 1e-3


def test_too_little_data_is_refused(videos, tmp_path, capsys):
    output = tmp_path / "e.safetensors"
    assert main(command(output=output)) == 2
    assert "nothing to train on" in capsys.readouterr().err
    assert main(command(videos / "left.mp4", output=output)) == 1
    assert "at least 2" in capsys.readouterr().err


NAMES = ["clips/a.mp4", "clips/cats/B b.MOV", "clips/cats/c.mp4", "clips/dogs/c.mp4"]


@pytest.mark.parametrize(
    "row",
    [
        "clips/a.mp4,clips/cats/B b.MOV,-2,1",
        "A,b b,\u22122,+1",
        'a.mp4,cats\\B b.mov,"-2,0",1.00',
        "./clips/a.mp4,B\u00a0b.MOV,'-2,1.00E+00",
    ],
)
def test_names_and_labels_as_people_write_them(tmp_path, row):
    videos = [str(tmp_path / name) for name in NAMES]
    assert read_pairs(table(tmp_path, row), videos) == [LabelledPair(*videos[:2], -2, 1)]


def test_object_labels_count_only_with_a_moving_object(tmp_path):
    rows = "a,b b,2,1,0", "a,b b,2,,TRUE"
    pairs = read_pairs(table(tmp_path, *rows, header=f"{HEADER},Moving object"), NAMES)
    assert [pair[2:] for pair in pairs] == [(0, 1), (2, 0)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,z,1,1", 'line 2: second is "z", which is not among'),
        ("a,,1,1", 'line 2: second is ""'),
        ("a,c.mp4,1,1", 'line 2: "c.mp4" could be'),
        ("a,a.mp4,1,1", "line 2 compares a with itself"),
        ("a,b b,3,1", 'line 2: object_motion is "3"'),
        ("a,b b,1,1.5", 'line 2: camera_motion is "1.5"'),
        ("a,b b,0,", "teaches nothing"),
    ],
)
def test_a_doubtful_row_is_refused_with_its_line(tmp_path, row, cause):
    with pytest.raises(ValueError, match=cause):
        read_pairs(table(tmp_path, row), NAMES)
