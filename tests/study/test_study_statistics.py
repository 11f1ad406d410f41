from dataclasses import replace

import numpy as np
import pytest
from made_up_studies import made_up_study
from scipy import stats

from unfreeze.study.advice import NO_DIFFERENCE, advise
from unfreeze.study.analysis import analyse
from unfreeze.study.folder import Record
from unfreeze.study.inference import LEVEL, bootstrap, fewest_units, holm, sign_flip


def motion(gains, blocks=20, seed=0):
    """Start images differ far more than arms do, as in life."""
    random = np.random.default_rng(seed)
    noise = random.normal(0, 0.3, (blocks, len(gains)))
    return random.uniform(2, 8, (blocks, 1)) + noise + gains


def advice(*arguments, **scores):
    return advise(analyse(*made_up_study(*arguments, **scores), "object_motion"))


@pytest.mark.parametrize("units", [9, 16])
def test_p_values_match_scipys_exact_test(units):
    differences = np.random.default_rng(0).normal(0.4, 1, (units, 3))
    exact = stats.permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert sign_flip(differences) == pytest.approx(exact.pvalue, abs=0.01)


def test_intervals_match_scipys_bootstrap():
    values = np.random.default_rng(0).exponential(1, (30, 3))
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=1)
    assert np.array(bootstrap(values)) == pytest.approx(
        np.array(expected.confidence_interval), abs=0.03
    )


def test_holm_on_a_worked_example():
    assert holm(np.array([0.04, 0.005, 0.03, 0.6])) == pytest.approx([0.09, 0.02, 0.09, 0.6])


@pytest.mark.parametrize("rivals", [1, 3, 13])
def test_the_stated_smallest_study_is_the_smallest_that_can_find_anything(rivals):
    needed = fewest_units(rivals)
    assert advice(motion([0] + [3] * rivals, needed)).recommended is not None
    assert "too small" in advice(motion([0] + [3] * rivals, needed - 1)).reasons[0]


def test_among_thirteen_equal_arms_chance_seldom_wins():
    studies = [motion([0] * 14, blocks=12, seed=seed) for seed in range(400)]
    raw = [sign_flip(values[:, 1:] - values[:, :1]) for values in studies]
    assert np.mean([p.min() < LEVEL for p in raw]) > 0.25
    assert np.mean([holm(p).min() < LEVEL for p in raw]) <= LEVEL
    lucky = next(v for v, p in zip(studies, raw, strict=True) if 0.01 < p.min() < 0.02)
    assert advice(lucky).headline == NO_DIFFERENCE


def test_pairing_finds_a_gain_far_smaller_than_the_spread_of_images():
    analysis = analyse(*made_up_study(motion([0, 0, 0.5])), "object_motion")
    baseline, _, better = analysis.estimates["object_motion"]
    assert better.value.low < baseline.value.high
    assert 0 < better.difference.low < 0.5 < better.difference.high
    assert advise(analysis).recommended == "2"


def test_arms_that_cannot_be_told_from_the_leader_are_named():
    result = advice(motion([0, 2, 0.6, 2.02]))
    rival = {"1": "3", "3": "1"}[result.recommended]
    assert result.reasons[1].endswith(f"as good: {rival}.")


def test_an_arm_that_lowers_motion_leaves_the_baseline():
    assert advice(motion([0, -1])).headline == "Recommended: keep 0"


@pytest.mark.parametrize(
    "harm",
    [
        {"identity_drift": [[0.1, 0.15, 0.5]] * 20},
        {"colour_drift": [[2, 3, 12]] * 20},
        {"verdict": [["moving", "moving", "cut"]] * 20},
    ],
)
def test_motion_bought_with_damage_is_passed_over(harm):
    result = advice(motion([0, 1, 3]), **harm)
    assert result.recommended == "1"
    assert "passed over" in result.reasons[-1]


def test_many_seeds_of_few_images_are_not_evidence_about_all_images():
    # The arm helps six images and hurts four, the same way on each of 20 seeds.
    images = list(range(10)) * 20
    values = [[5, 6 if image < 6 else 4] for image in images]
    assert advice(values, images).headline == NO_DIFFERENCE
    assert advice(values).recommended == "1"


def test_a_block_with_a_missing_clip_counts_in_no_arm():
    blocks, records = made_up_study([[1, 2], [9, 9], [3, 4]])
    records["1-1"] = Record(error="out of memory")
    baseline, _ = analyse(blocks, records, "object_motion").estimates["object_motion"]
    assert baseline.value.mean == 2


def test_run_times_from_warm_up_or_from_two_machines_are_left_out():
    blocks, records = made_up_study([[1, 1]] * 3)
    records["0-0"] = replace(records["0-0"], seconds=None)
    records["1-1"] = replace(records["1-1"], seconds=99.0, server="slow")
    assert analyse(blocks, records, "object_motion").units["seconds"].tolist() == [[10, 10]]


def test_an_arm_that_changes_nothing_is_called_out():
    blocks, records = made_up_study([[1, 1]] * 8)
    same = {key: replace(record, pixels="same") for key, record in records.items()}
    assert "does nothing" in advise(analyse(blocks, same, "object_motion")).reasons[-1]
