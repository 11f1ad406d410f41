"""The first way: the seeds and strengths that the search's probes stand for."""

from typing import NamedTuple

from ..alg import settings as alg
from ..drafts import STRENGTH_STEP
from ..drafts.segments import SamplingState, SegmentedRun, draft_seeds
from ..dymos import settings as dymos
from ..dymos.patch import KEY as DYMOS
from .search import Gaps, Probe, next_probe

DYMOS_STEP = dymos.DyMoSSettings.strength  # the paper's gamma for Wan 2.2
MAX_LEVEL = 3.0  # steps to either side of the user's own strengths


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
