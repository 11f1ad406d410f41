"""The search over the levers, on scripted responses, and the order of takes by the goal."""

import random
from types import SimpleNamespace

import pytest

from unfreeze.motion.target import Dial, Dials
from unfreeze.sampler.steering.goal import Goal
from unfreeze.sampler.steering.levers import Probe, is_gaining, next_probe

CUT = None


def search(score, wanted=(4, 6), runs=4, seeds=3, levels=(-3, 3)):
    """The gap of each probe, until one is on target. `score` takes the seed and the level."""
    gaps, probe = {}, Probe(0, 0.0)
    while probe and len(gaps) < runs and 0 not in gaps.values():
        found = score(*probe)
        gaps[probe] = CUT if found is CUT else found - min(wanted[1], max(wanted[0], found))
        probe = next_probe(gaps, seeds, *levels)
    return gaps


def sweep(*scores):
    """A response that ignores the seed, with a score for each half level from 0."""
    return lambda seed, level: scores[min(len(scores) - 1, round(2 * max(0, level)))]


RESPONSES = {
    "steady": lambda seed, level: 2 + 0.8 * level,
    "wild": lambda seed, level: 8.5 + level,
    "frozen up to a threshold": sweep(1, 1, 1, 1, 1, 1, 5),
    "steep": sweep(2, 5, 8, 10),
    "a cut past the answer": sweep(3, 4.5, CUT),
    "a dip on the way": sweep(3, 3, 2.9, 3.3, 4.4),
    "a peak between two steps": sweep(3.2, 4.2, 2.5, 2),
    "levels off, so only a seed helps": lambda seed, level: min(3.5, 3.1 + level) + (seed == 1),
    "only the third seed moves": lambda seed, level: 5 if seed == 2 else 1,
    "cut until the levers are lowered": lambda seed, level: CUT if level > -1 else 5,
}


@pytest.mark.parametrize("name", RESPONSES)
def test_it_finds_the_goal_in_four_runs(name):
    assert 0 in search(RESPONSES[name]).values()


def test_a_take_that_is_near_keeps_its_seed_and_one_that_is_far_does_not():
    assert list(search(sweep(3.5, 4, 5))) == [(0, 0), (0, 1)]
    assert list(search(sweep(1, 4, 5))) == [(0, 0), (1, 1)]


def test_it_steps_back_after_a_cut_and_never_goes_that_far_again():
    gaps = search(sweep(3, 3.2, CUT), runs=20)
    assert list(gaps)[1:3] == [(0, 1), (0, 0.5)]
    assert max(probe.level for probe in list(gaps)[2:]) < 1


def test_without_strengths_it_tries_each_seed_once():
    assert list(search(sweep(1), runs=9, levels=(0, 0))) == [(0, 0), (1, 0), (2, 0)]


def test_a_step_gains_only_if_it_is_clearly_the_nearest_so_far():
    def gains(*gaps):
        return is_gaining({Probe(0, level): gap for level, gap in enumerate(gaps)})

    assert [gains(-2), gains(-2, -1), gains(CUT, -3)] == [True] * 3
    assert [gains(CUT), gains(-2, -1.9), gains(-1, -3, -2), gains(-2, CUT)] == [False] * 4


@pytest.mark.parametrize("seed", range(5))
def test_whatever_the_responses_it_ends_within_its_limits(seed):
    rng = random.Random(seed)
    for _ in range(100):
        gaps = search(lambda *_: rng.choice([CUT, 1, 2, 3.5, 7, 9]), runs=200, levels=(-1, 2))
        assert len(gaps) < 40
        assert all(0 <= seed < 3 and -1 <= level <= 2 for seed, level in gaps)


def take(subject, camera, verdict="moving"):
    return SimpleNamespace(
        object_motion=subject, camera_motion=camera, verdict=verdict, subject_moves=subject > 1
    )


@pytest.mark.parametrize(
    ("other", "improves"),
    [
        (take(7, 5), True),
        (take(6, 2), True),
        (take(6.1, 5), False),  # no clear gain
        (take(5.5, 1), False),  # a still camera, at the subject's cost
        (take(9.5, 5.5), False),
        (take(10, 1, "cut"), False),
    ],
)
def test_no_take_is_delivered_that_is_further_than_the_plain_one_on_either_dial(other, improves):
    goal = Goal(Dials(Dial(10, "at least"), Dial(1)))
    assert goal.improves_on(take(6, 5), other) == improves
