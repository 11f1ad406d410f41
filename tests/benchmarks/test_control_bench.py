"""`unfreeze bench control`: its judge, its scores on known answers, and each of its reports."""

from statistics import median

import pytest
import torch

from unfreeze.benchmarks.control.arms import Outcome, Rig, Trial
from unfreeze.benchmarks.control.hits import summarise_arm
from unfreeze.benchmarks.control.judge import judge
from unfreeze.benchmarks.control.plain_runs import fast_mode_error
from unfreeze.benchmarks.control.sweeps import score_sweeps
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
def test_a_hit_is_within_1_point_on_both_axes_whatever_the_arm_claims(rig):
    outcome = rig.plain(Trial(0, 0, steps=4))._replace(passed=True)
    got = judge(rig.decode(outcome.latent))
    offsets = [(0, 0), (0.9, -0.9), (1.1, 0), (-1.1, 0), (0, -1.1)]
    trials = [Trial(0, 0, (got.object_motion + a, got.camera_motion + b)) for a, b in offsets]
    summary = summarise_arm(rig, lambda _: outcome, trials)
    assert (summary["hits"], summary["passed but missed"]) == ("40%", "3 of 5, 60.0%")


def test_hits_are_counted_for_each_arm_in_each_condition(bench):
    printed = bench("control", "--hits", "plain", "adapter", "--scenes", "1")
    plain, adapter = printed.rows("plain"), printed.rows("adapter")
    assert [row[1] for row in plain] == ["20.0", "20.0", "4.0", "20.0", "20.0", "20.0", "20.0"]
    assert [row[0] for row in plain[3:]] == ["0%"] * 4
    assert [row[0] for row in adapter].count("100%") >= 4


def test_a_sweep_scores_an_arm_whose_errors_are_known():
    def arm(trial):
        subject, camera = trial.asked
        return Outcome(subject + 1, 11 - camera + subject / 9, passes=3, latent=None)

    subject, camera = (score_sweeps(arm, range(3), axis) for axis in ("object", "camera"))
    assert (subject.m_srcc, subject.error, subject.crosstalk) == pytest.approx((1, 1, 1))
    assert (subject.mses, subject.passes) == pytest.approx((80 / 81, 3))
    assert (camera.m_srcc, camera.crosstalk) == pytest.approx((-1, 0))
    assert set(subject.crosstalk_by_held) == {2, 6, 10}


def test_the_adapter_follows_a_sweep_of_the_camera(bench):
    m_srcc, *_ = bench("control", "adapter", "--scenes=1").rows("camera")[0]
    assert float(m_srcc) >= 0.9


def test_alg_is_compared_with_stock_sampling(bench):
    printed = bench("control", "--alg", "--scenes=2")
    assert printed.numbers("camera") == sorted(printed.numbers("camera"))
    assert all("±" in change for change in printed.row("filtered_only"))
    assert all(0 < share < 1 for share in printed.numbers("50 steps"))


def test_a_late_draft_predicts_the_final_clip(bench):
    printed = bench("control", "--drafts", "--scenes=3")
    assert abs(float(printed.rows("object, offset")[0][-1])) < 0.5
    assert printed.rows("camera, Spearman")[0][-1] == "1.00"


@torch.inference_mode()
def test_on_trained_weights_fast_ends_at_most_a_third_as_far_from_full_as_stock(rig):
    errors = [fast_mode_error(rig, Trial(scene, seed=scene), cfg=1.0) for scene in range(5)]
    assert 0 < median(errors) < 1 / 3


def test_the_released_correction_option_gives_wans_operation_counts(bench):
    printed = bench("control", "--correction")
    counts = [printed.numbers(name)[0] for name in ("pass", "decode", "encode", "tiny decode")]
    assert counts == pytest.approx([1678, 273, 162, 11], abs=0.5)
