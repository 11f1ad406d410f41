"""The first way: a line search over the seed and the strengths of DyMoS and ALG.

A level counts steps of all the levers together: 0 is as the user set them, and higher gives more
motion. Real responses level off, aren't monotonic and can end in a cut. So the search bisects
towards the first level that went wrong. It changes the seed too, unless it is near the goal.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ..alg import settings as alg
from ..drafts import STRENGTH_STEP
from ..drafts.segments import SamplingState, SegmentedRun, draft_seeds
from ..dymos import settings as dymos
from ..dymos.patch import KEY as DYMOS
from .goal import MIN_GAIN

DYMOS_STEP = dymos.DyMoSSettings.strength  # the paper's gamma for Wan 2.2
MAX_LEVEL = 3.0  # steps to either side of the user's own strengths
MIN_STEP = 0.25  # levels: a smaller change is not worth a run
NEAR = 1.0  # points: a gap that one more step may close
STEP_BACK = 0.5  # levels, while no take is whole


class Probe(NamedTuple):
    seed: int  # its place among the seeds, from 0
    level: float


# In the order tried. A gap is under 0 for too little motion, and None for a take with a cut.
Gaps = Mapping[Probe, float | None]


class StrengthRange(NamedTuple):
    own: float  # at level 0
    step: float  # for each level
    lowest: float
    highest: float

    def at(self, level: float) -> float:
        return round(min(self.highest, max(self.lowest, self.own + level * self.step)), 6)

    def level_of(self, strength: float) -> float:
        return (strength - self.own) / self.step


class Levers:
    """A strength is None if this job has none to turn."""

    def __init__(self, run: SegmentedRun, seeds: int, *, with_dymos: bool) -> None:
        self._run, self._seeds = run, draft_seeds(run.call.seed or 0, seeds)
        self.alg = self.dymos = None
        if own := run.adjustable_alg_strength(run.steps):
            self.alg = StrengthRange(own, STRENGTH_STEP, min(own, STRENGTH_STEP), alg.MAX_STRENGTH)
        if with_dymos:
            own = run.call.options[DYMOS].strength if DYMOS in run.call.options else 0.0
            self.dymos = StrengthRange(own, DYMOS_STEP, -dymos.MAX_STRENGTH, dymos.MAX_STRENGTH)

    def next_probe(self, gaps: Gaps) -> Probe | None:
        ranges = [each for each in (self.alg, self.dymos) if each]
        lowest = min((each.level_of(each.lowest) for each in ranges), default=0.0)
        highest = max((each.level_of(each.highest) for each in ranges), default=0.0)
        return next_probe(gaps, len(self._seeds), max(lowest, -MAX_LEVEL), min(highest, MAX_LEVEL))

    def start(self, probe: Probe) -> SamplingState:
        """At level 0 the model stays exactly as the user wired it."""
        alg_strength, dymos_strength = (
            each.at(probe.level) if each and probe.level else None
            for each in (self.alg, self.dymos)
        )
        return self._run.start(self._seeds[probe.seed], alg_strength, dymos_strength)


def next_probe(gaps: Gaps, seeds: int, lowest: float, highest: float) -> Probe | None:
    """The probe to try next, or None if nothing is left. Levels stay from `lowest` to `highest`."""
    last = [*gaps][-1]
    whole = {probe: gap for probe, gap in gaps.items() if gap is not None}
    best = min(whole, key=lambda probe: abs(whole[probe]), default=last)
    level = _next_level(gaps, best, whole[best]) if whole else last.level - STEP_BACK
    level = min(highest, max(lowest, level))

    unused = max(probe.seed for probe in gaps) + 1
    same_seed, new_seed = Probe(best.seed, level), Probe(unused, level)
    is_near = whole and abs(whole[best]) <= NEAR and is_gaining(gaps)
    keeps_seed = is_near or (whole and _went_too_far(gaps[last], whole[best]))
    choices = (same_seed, new_seed) if keeps_seed else (new_seed, same_seed)
    return next((probe for probe in choices if probe.seed < seeds and probe not in gaps), None)


def is_gaining(gaps: Gaps) -> bool:
    """Whether the last probe came clearly nearer than all before it. A whole first one did."""
    *earlier, last = gaps.values()
    return last is not None and all(
        gap is None or abs(last) <= abs(gap) - MIN_GAIN for gap in earlier
    )


def _went_too_far(gap: float | None, best_gap: float) -> bool:
    return gap is None or gap * best_gap < 0


def _next_level(gaps: Gaps, best: Probe, best_gap: float) -> float:
    """One step past the levels that did as well as the best, or halfway to one that did worse."""
    if not best_gap:
        return best.level
    direction = 1 if best_gap < 0 else -1
    reached = best.level
    beyond = [probe for probe in gaps if direction * (probe.level - best.level) > 0]
    for probe in sorted(beyond, key=lambda probe: direction * probe.level):
        gap = gaps[probe]
        if gap is None or _went_too_far(gap, best_gap) or abs(gap) >= abs(best_gap) + MIN_GAIN:
            halfway = (reached + probe.level) / 2
            return halfway if abs(halfway - reached) >= MIN_STEP else best.level
        reached = probe.level
    return reached + direction
