"""`unfreeze bench control`: its judge, its scores on known answers, and each of its reports."""

from statistics import median

import pytest
import torch

from unfreeze.benchmarks.control.arms import Outcome, Rig, Trial
from unfreeze.benchmarks.control.hits import judge_arms
from unfreeze.benchmarks.control.judge import judge
from unfreeze.benchmarks.control.plain_runs import fast_mode_error
from unfreeze.benchmarks.control.sweeps import sweeps
from unfreeze.miniature.loader import WEIGHTS
from unfreeze.miniature.scenes import draw_scenes, render


@pytest.fixture(scope="module")
def rig():
    return Rig(WEIGHTS, cfg=1.0)


@pytest.fixture(scope="module")
def scenes():
    return draw_scenes(16, torch.Generator().manual_seed(5))


@pytest.fixture(scope="module")
def clips(scenes):
    return render(scenes, 128).movedim(2, -1)


def test_the_judge_reads_rendered_scenes(scenes, clips):
    found = [judge(clip) for clip in clips]
    assert [f.object_motion for f in found] == pytest.approx(scenes.object_motion, abs=0.3)
    assert [f.camera_motion for f in found] == pytest.approx(scenes.camera_motion, abs=0.3)
    assert all(f.one_ball and f.out_of_round < 0.002 and f.seam < 0.08 for f in found)


def test_the_judge_sees_each_flaw(clips):
    clip, whole = clips[0], judge(clips[0])
    small = clip[:, ::4, ::4]
    twins, patched = clip.clone(), clip.clone()
    twins[:, :32, :32] = small
    patched[:, :, :16] = clip[:, :, 16:17]
    squashed = clip[:, (torch.arange(128) * 0.8 + 13).long()]
    blurred = torch.nn.functional.avg_pool2d(clip.movedim(-1, 1), 5, 1, 2).movedim(1, -1)
    assert not judge(twins).one_ball
    assert judge(patched).seam > 2 * whole.seam
    assert judge(squashed).out_of_round > 0.05
    assert judge(blurred).sharpness < 0.8 * whole.sharpness


@torch.inference_mode()
def test_a_hit_is_within_1_point_on_both_axes_whatever_the_arm_claims(rig, tabulate):
    outcome = rig.plain(Trial(0, 0, steps=4))._replace(passed=True)
    got = judge(rig.decode(outcome.latent))
    offsets = [(0, 0), (0.9, -0.9), (1.1, 0), (-1.1, 0), (0, -1.1)]
    trials = [Trial(0, 0, (got.object_motion + a, got.camera_motion + b)) for a, b in offsets]
    printed = tabulate(judge_arms(rig, {"arm": lambda _: outcome}, trials))
    assert printed.tally("arm", "hits") == (2, 5)
    assert printed.tally("arm", "passed, but no hit") == (3, 5)


def test_hits_are_counted_for_each_arm_in_each_condition(bench):
    printed = bench("control", "--hits", "plain", "adapter", "--scenes", "1")
    assert printed.cells("plain", "mean passes") == ["20", "20", "4", "20", "20"]
    assert printed.cells("plain", "hits")[3:] == ["0 of 1, 0.0%"] * 2
    assert printed.cells("adapter", "hits").count("1 of 1, 100.0%") >= 4


def test_a_sweep_scores_an_arm_whose_errors_are_known():
    asks = []

    def arm(trial):
        asks.append(trial.asked)
        subject, camera = trial.asked
        return Outcome(subject + 1, 11 - camera + subject / 9, passes=3, latent=None)

    subject, *_, camera = (row.figures for row in sweeps({"arm": arm}, range(3)))
    assert list(subject.values()) == pytest.approx([1, 1, 80 / 81, 1, 3])
    assert (camera["mean SRCC"], camera["mean range of the other score"]) == pytest.approx((-1, 0))
    assert {held for _, held in asks[:30]} == {2, 6, 10}


def test_the_adapter_follows_a_sweep_of_the_camera(bench):
    assert bench("control", "adapter", "--scenes=1").number("adapter, camera", "mean SRCC") >= 0.9


def test_alg_is_compared_with_stock_sampling(bench):
    printed = bench("control", "--alg", "--scenes=2")
    low, middle, high = (printed.number(f"centile {n}", "stock: camera") for n in (5, 50, 95))
    assert low < middle < high
    assert "±" in printed.cell("filtered_only", "change: object")
    for cfg in (1, 2):
        assert 0 < printed.number(f"50 steps at cfg {cfg}", "median distance of fast from full") < 1


def test_a_late_draft_predicts_the_final_clip(bench):
    printed = bench("control", "--drafts", "--scenes=3")
    assert abs(printed.number("object, shift 1, offset", "0.65")) < 0.5
    assert printed.number("camera, shift 1, Spearman", "0.65") == 1


@torch.inference_mode()
def test_on_trained_weights_fast_ends_at_most_a_third_as_far_from_full_as_stock(rig):
    errors = [fast_mode_error(rig, Trial(scene, seed=scene)) for scene in range(5)]
    assert 0 < median(errors) < 1 / 3


def test_the_released_correction_option_gives_wans_operation_counts(bench):
    printed = bench("control", "--correction")
    counts = [printed.number(name, "TFLOP") for name in ("pass", "decode", "encode", "tiny decode")]
    assert counts == pytest.approx([1678, 273, 162, 11], abs=0.5)
