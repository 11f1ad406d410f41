import argparse
import signal

import pytest
import torch
import toy_training
from torch.optim.optimizer import register_optimizer_step_post_hook
from toy_training import run_processes, train

from unfreeze.cli.main import main
from unfreeze.cli.train.options import add_run_arguments, from_args
from unfreeze.media.weights import load_weights
from unfreeze.motion.embedding import EMBEDDINGS
from unfreeze.motion.estimator import WIDTH
from unfreeze.training.estimator.data import MIN_CLIPS_TO_HOLD_OUT
from unfreeze.training.loop import training, warmup_cosine
from unfreeze.training.run import RunOptions


@pytest.fixture
def output(tmp_path):
    return tmp_path / "toy.safetensors"


@pytest.fixture
def other(tmp_path):
    return tmp_path / "other" / "toy.safetensors"


def interrupt(output, at=5, **options):
    def watch(step):
        if step.index == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(output, watch=watch, **options)


def test_it_learns_and_leaves_only_the_output(output):
    losses = train(output, steps=40)
    assert sum(losses[-5:]) < sum(losses[:5]) / 4
    assert list(output.parent.iterdir()) == [output]


def test_a_killed_run_resumes_to_the_same_bytes(output, other):
    assert run_processes([toy_training.__file__, output, 7]) == [9]
    assert not output.exists()
    seen = []
    resumed = train(output, watch=lambda step: seen.append(step.index))
    assert seen == [7, 8, 9, 10, 11]
    assert resumed == train(other)
    assert output.read_bytes() == other.read_bytes()


@pytest.mark.parametrize("precision", ["no", "fp16"])
def test_ctrl_c_saves_long_before_a_checkpoint_is_due(output, other, precision, capsys):
    interrupt(output, at=5, checkpoint_seconds=3600, mixed_precision=precision)
    assert "Saved step 5 of 12" in capsys.readouterr().out
    seen = []
    train(output, watch=lambda step: seen.append(step.index), mixed_precision=precision)
    train(other, mixed_precision=precision)
    assert seen[0] == 5
    assert output.read_bytes() == other.read_bytes()


def test_ctrl_c_between_two_optimisers_saves_a_whole_step(output, other, capsys):
    calls = iter(range(100))

    def press(*_):
        if next(calls) == 6:  # the first optimiser of the fourth step
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    with register_optimizer_step_post_hook(press), pytest.raises(KeyboardInterrupt):
        train(output, checkpoint_seconds=3600)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert "Saved step 4 of 12" in capsys.readouterr().out
    assert train(output) == train(other)
    assert output.read_bytes() == other.read_bytes()


def test_a_second_trainer_on_one_output_is_refused_and_harms_nothing(output, other):
    def second(step):
        if step.index == 3:
            with pytest.raises(FileExistsError, match="Another command is writing"):
                train(output, watch=pytest.fail, restart=True, overwrite=True)

    assert train(output, watch=second) == train(other)


def test_two_processes_resume_and_match_one_that_takes_both_batches(output, other):
    interrupt(output, at=3, accumulate=2)
    assert run_processes([toy_training.__file__, output, -1], count=2) == [0, 0]
    train(other, accumulate=2)
    two, one = (load_weights(path, kind="toy", version=1).tensors for path in (output, other))
    torch.testing.assert_close(two, one)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"accumulate": 2},
        {"steps": 13},
        {"mixed_precision": "bf16"},
        {"mixed_precision": "fp16"},
    ],
    ids=str,
)
def test_each_setting_changes_the_result(output, other, change):
    train(output)
    train(other, **change)
    assert output.read_bytes() != other.read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"data": "more"}, "data was toy and is now more"), ({"seed": 3}, "seed was 0 and is now 3")],
)
def test_resuming_with_other_settings_is_refused_and_loses_nothing(output, change, cause):
    interrupt(output)
    checkpoint = output.with_suffix(".checkpoint").read_bytes()
    with pytest.raises(ValueError, match=f"{cause}.*--restart"):
        train(output, **change)
    assert output.with_suffix(".checkpoint").read_bytes() == checkpoint
    assert len(train(output, restart=True, **change)) == 12


def test_a_damaged_checkpoint_is_named(output):
    output.with_suffix(".checkpoint").write_bytes(b"half a file")
    with pytest.raises(ValueError, match=r"toy\.checkpoint is damaged.*--restart"):
        train(output)


def test_an_output_is_replaced_only_when_asked_and_only_at_the_end(output):
    output.write_bytes(b"precious")
    with pytest.raises(FileExistsError, match="--overwrite"):
        train(output)
    interrupt(output, overwrite=True)
    assert output.read_bytes() == b"precious"
    train(output, overwrite=True)
    assert "0.weight" in load_weights(output, kind="toy", version=1).tensors


def test_an_output_that_appears_during_the_run_is_kept(output):
    with pytest.raises(FileExistsError):
        train(output, watch=lambda step: output.write_bytes(b"precious"))
    assert output.read_bytes() == b"precious"


def test_a_diverged_run_stops_and_writes_nothing(output):
    net = torch.nn.Linear(1, 1)
    with (
        pytest.raises(ValueError, match="nan at step 1"),
        training(RunOptions(output, 3)) as trainer,
    ):
        trainer.fit(
            net,
            [torch.optim.SGD(net.parameters())],
            lambda step: net.weight.sum() * torch.nan,
            settings={},
            save=output.touch,
        )
    assert not output.exists()


def test_the_schedule_rises_then_falls():
    factors = [warmup_cosine(done) for done in (0.025, 0.05, 0.525, 1)]
    assert factors == pytest.approx([0.5, 1, 0.5, 0])


def parse(*words):
    parser = argparse.ArgumentParser()
    add_run_arguments(parser, steps=10, batch_size=2, learning_rate=0.1)
    return from_args(RunOptions, parser.parse_args(map(str, words)))


def test_options_become_a_run(output):
    options = parse("-o", output, "--seed", 4, "--restart")
    assert options == RunOptions(output, 10, seed=4, restart=True)
    with pytest.raises(ValueError, match=r"ends in \.safetensors"):
        parse("-o", "weights.pt")


@pytest.mark.parametrize("words", ["--steps 0", "--learning-rate nan", "--batch-size 1.5"])
def test_bad_numbers_are_refused(output, words, capsys):
    with pytest.raises(SystemExit):
        parse("-o", output, *words.split())
    assert "above 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trainer", "text"),
    [
        ("adapter", "{" + ",".join(EMBEDDINGS) + "}"),
        ("estimator", f"first layer (default: {WIDTH})"),
        ("estimator", f"share of {MIN_CLIPS_TO_HOLD_OUT} or more"),
    ],
)
def test_help_repeats_the_trainers_own_constants(trainer, text, capsys):
    """It cannot import them, since that would load torch."""
    with pytest.raises(SystemExit):
        main(["train", trainer, "--help"])
    assert text in " ".join(capsys.readouterr().out.split())
