from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from made_up_studies import made_up_study, results_of

from unfreeze.study.advice import NO_DIFFERENCE, advise
from unfreeze.study.analysis import analyse
from unfreeze.study.folder import JobRecord
from unfreeze.study.request import HARM_LIMITS
from unfreeze.study.results import collect_results
from unfreeze.study.statistics import SIGNIFICANCE_LEVEL, bootstrap, holm, min_units, sign_flip


def motion(gains, blocks=20, seed=0):
    """Start images differ far more than arms do, as in life."""
    random = np.random.default_rng(seed)
    noise = random.normal(0, 0.3, (blocks, len(gains)))
    return random.uniform(2, 8, (blocks, 1)) + noise + gains


def analysed(manifest, records, goal="object_motion"):
    return analyse(results_of(manifest, records), goal)


def advised(analysis):
    return advise(analysis, analysis.table.names, HARM_LIMITS)


def advice(*arguments, **scores):
    return advised(analysed(*made_up_study(*arguments, **scores)))


@pytest.mark.parametrize(("units", "slack"), [(9, 1e-12), (16, 0.01)])
def test_p_values_match_a_count_of_every_way_to_swap_the_arms(units, slack):
    differences = np.random.default_rng(0).integers(-2, 5, (units, 3))  # whole, so ties are exact
    swapped = np.array(list(product((1, -1), repeat=units))) @ differences
    exact = (abs(swapped) >= abs(differences.sum(0))).mean(0)
    assert sign_flip(differences / 10) == pytest.approx(exact, abs=slack)


def test_intervals_match_the_normal_ones_and_leave_out_units_with_no_clip():
    values, counts = np.random.default_rng(0).normal(5, 1, (400, 2)), np.ones((400, 2))
    values[100:, 1] = counts[100:, 1] = 0
    for bounds, column in zip(
        bootstrap(values, counts), (values[:, 0], values[:100, 1]), strict=True
    ):
        half = 1.96 * column.std() / len(column) ** 0.5
        assert bounds == pytest.approx([column.mean() - half, column.mean() + half], abs=half / 10)


def test_holm_on_a_worked_example():
    assert holm(np.array([0.04, 0.005, 0.03, 0.6])) == pytest.approx([0.09, 0.02, 0.09, 0.6])


@pytest.mark.parametrize("rivals", [1, 3, 13])
def test_the_stated_smallest_study_is_the_smallest_that_can_find_anything(rivals):
    needed = min_units(rivals)
    assert advice(motion([0] + [3] * rivals, needed)).recommended is not None
    too_small = advice(motion([0] + [3] * rivals, needed - 1))
    assert too_small.headline == "Too few clips to tell"
    assert f"at least {needed} " in too_small.reasons[0]


def test_among_thirteen_equal_arms_chance_seldom_wins():
    studies = [motion([0] * 14, blocks=12, seed=seed) for seed in range(400)]
    raw = np.split(sign_flip(np.hstack([v[:, 1:] - v[:, :1] for v in studies])), 400)
    assert np.mean([p.min() < SIGNIFICANCE_LEVEL for p in raw]) > 0.25
    assert np.mean([holm(p).min() < SIGNIFICANCE_LEVEL for p in raw]) <= SIGNIFICANCE_LEVEL
    lucky = next(v for v, p in zip(studies, raw, strict=True) if 0.01 < p.min() < 0.02)
    assert advice(lucky).headline == NO_DIFFERENCE


def test_pairing_finds_a_gain_far_smaller_than_the_spread_of_images():
    analysis = analysed(*made_up_study(motion([0, 0, 0.5])))
    baseline, _, better = analysis.estimates["object_motion"]
    assert better.value.low < baseline.value.high
    assert 0 < better.difference.low < 0.5 < better.difference.high
    assert advised(analysis).recommended == "2"


def test_every_arm_that_differs_is_listed_with_its_interval_the_best_first():
    result = advice(motion([0, 2, 0.6, 3, 0]))
    assert [reason.split()[0] for reason in result.reasons] == ["3", "1", "2"]
    assert all("95% interval" in reason for reason in result.reasons)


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


def test_a_mean_has_every_take_and_a_change_only_the_pairs():
    manifest, records = made_up_study([[1, 2], [8, 9], [3, 4]])
    records["1-1"] = JobRecord(error="out of memory")
    baseline, arm = analysed(manifest, records).estimates["object_motion"]
    assert (baseline.value.mean, arm.value.mean, arm.change, arm.difference.clips) == (4, 3, 1, 2)


def test_an_arm_with_few_takes_takes_no_evidence_from_the_others():
    manifest, records = made_up_study(motion([0, 1, 0.2]))
    records |= {f"{row}-2": JobRecord() for row in range(2, 20)}
    assert advised(analysed(manifest, records)).recommended == "1"


def test_an_arm_that_often_fails_is_passed_over_and_a_failed_baseline_loses_to_none():
    manifest, records = made_up_study(motion([0, 2]))
    flaky = records | {f"{row}-1": JobRecord(error="blank") for row in range(8)}
    assert "Failed jobs rises by 40%" in advised(analysed(manifest, flaky)).reasons[0]
    broken = records | {f"{row}-0": JobRecord(error="blank") for row in range(20)}
    assert advised(analysed(manifest, broken)).headline == "Nothing to compare yet"


def test_run_times_are_compared_only_on_one_machine_after_its_warm_up():
    manifest, records = made_up_study([[1, 1]] * 3)
    records["0-0"] = replace(records["0-0"], seconds=None)
    records["1-1"] = replace(records["1-1"], seconds=100.0, server="slow")
    _, arm = analysed(manifest, records).estimates["seconds"]
    assert (arm.value.mean, arm.change, arm.difference.clips) == (40, 0, 1)


def test_a_usable_take_costs_the_time_of_the_unusable_ones_too():
    passed = [[False, True], [False, False], [False, False], [False, False]] * 4 + [
        [False] * 2
    ] * 32
    analysis = analysed(*made_up_study([[1, 1]] * 48, passed=passed))
    assert [analysis.describe_arm(arm, ()) for arm in (0, 1)] == [
        "0 of 48 takes usable (0%)",
        "4 of 48 takes usable (8%), 2 min 0 s for each usable take",
    ]


def test_an_ask_is_scored_by_its_hits_against_the_baselines_luck():
    # The second arm moves most, and the first hits what it asked for.
    manifest, records = made_up_study([[3.5, 3, 9]] * 2 + [[6, 3, 9]] * 10)
    manifest.arms[1].ask = {"object_motion": [2, 4]}
    manifest.arms[2].ask = {"object_motion": [6.5, 8.5]}
    analysis = analysed(manifest, records, "hits")
    assert [analysis.tally(arm)["hits"] for arm in range(3)] == [None, 12, 0]
    assert analysis.estimates["hits"][1].change == pytest.approx(10 / 12)
    assert advised(analysis).recommended == "1"


def test_a_cut_clip_is_no_hit():
    verdicts = [["moving", "moving"], ["moving", "cut"]]
    manifest, records = made_up_study([[6, 3]] * 2, verdict=verdicts)
    manifest.arms[1].ask = {"object_motion": [2, 4]}
    assert analysed(manifest, records, "hits").changes["hits"][:, 1].tolist() == [1, 0]


def test_an_arm_that_changes_nothing_is_called_out():
    manifest, records = made_up_study([[1, 1]] * 8)
    records["3-1"] = replace(records["3-1"], report={"alg": [{"filtered_steps": []}]})
    records["4-1"] = replace(records["4-1"], report={"dymos": [{"biased_steps": []}]})
    same = {key: replace(record, pixels="same") for key, record in records.items()}
    *_, clips, steps, biased = advised(analysed(manifest, same)).reasons
    assert "does nothing" in clips
    assert steps == "ALG filtered no step in 1 of 8 takes of 1."
    assert biased == "DyMoS biased no step in 1 of 8 takes of 1."


def test_alg_that_fell_back_to_another_mode_is_called_out():
    manifest, records = made_up_study([[1, 1, 1]] * 8)
    report = {"alg": [{"filtered_steps": [1], "mode": "filtered_only"}]}
    for arm, mode in ((1, "full"), (2, "filtered_only")):
        manifest.arms[arm].values = {"ALGPatchModel#1": {"mode": mode}}
        records[f"0-{arm}"] = replace(records[f"0-{arm}"], report=report)
    reasons = advised(analysed(manifest, records)).reasons
    assert reasons[-1].endswith("ran as filtered_only in 1 of 8 takes of 1.")


def test_an_interrupted_study_is_told_to_finish_and_not_to_add_seeds():
    manifest, records = made_up_study(motion([0, 1], 8))
    records |= {f"{row}-{arm}": JobRecord() for row in range(3, 8) for arm in (0, 1)}
    done = {key for key, record in records.items() if record.scores}
    for requested in (set(records), done):  # the same command, and then a shorter one
        table = collect_results(manifest, records.get, [0, 1], requested)
        text = " ".join(advised(analyse(table, "object_motion")).reasons)
        assert "Unfinished jobs: 10. Run it again to finish" in text
        assert "--seeds" not in text
    assert "--seeds" in advice(motion([0, 1], 3)).reasons[0]
