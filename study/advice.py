"""The recommendation: the arm with the most motion, if that is neither chance nor damage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb

from .analysis import METRICS, Analysis, by_unit
from .differences import unnamed_differences
from .inference import LEVEL, fewest_units, sign_flip
from .request import HARM_LIMITS

NO_DIFFERENCE = "No measurable difference"


@dataclass(frozen=True)
class Advice:
    recommended: str | None  # an arm; None for no measurable difference
    headline: str
    reasons: list[str]


def advise(
    analysis: Analysis, names: Sequence[str], limits: Mapping[str, float] = HARM_LIMITS
) -> Advice:
    """`names` are what to call the arms."""
    goal, label = analysis.estimates[analysis.goal], METRICS[analysis.goal].label
    different = [arm for arm, estimate in enumerate(goal) if estimate.differs]
    unlike = unnamed_differences(analysis.results.arms, names)
    if not different:
        headline, why = _why_none(analysis, names[0])
        return Advice(None, headline, [*unlike, *why, *_idle(analysis, names)])

    gains = [arm for arm in different if goal[arm].change > 0]
    harms = {arm: harm for arm in gains if (harm := _harm(analysis, arm, limits))}
    sound = sorted(set(gains) - set(harms), key=lambda arm: -goal[arm].change)
    reasons = [
        f"{names[arm]} {'raises' if arm in gains else 'lowers'} {label}: "
        f"{_change(analysis, arm, names[0])}."
        + (f" It is passed over: {harms[arm]}." if arm in harms else "")
        for arm in [*sound[:1], *(arm for arm in different if arm not in sound)]
    ] + _idle(analysis, names)
    if not sound:
        return Advice(names[0], f"Recommended: keep {names[0]}", unlike + reasons)
    if rivals := "; ".join(names[arm] for arm in _as_good(analysis, sound)):
        reasons.insert(1, f"These also beat {names[0]}, and may be as good: {rivals}.")
    return Advice(names[sound[0]], f"Recommended: {names[sound[0]]}", unlike + reasons)


def _change(analysis: Analysis, arm: int, baseline: str) -> str:
    spec = METRICS[analysis.goal].spec
    difference = analysis.estimates[analysis.goal][arm].difference
    assert difference
    mean, low, high, _ = difference
    return f"{mean:+{spec}} against {baseline} (95% interval {low:+{spec}} to {high:+{spec}})"


def _why_none(analysis: Analysis, baseline: str) -> tuple[str, list[str]]:
    """The headline and the reasons, when no arm differs."""
    label, spec, _ = METRICS[analysis.goal]
    rivals = [e.difference for e in analysis.estimates[analysis.goal][1:] if e.difference]
    if not rivals:
        return "Nothing to compare yet", [f"No case is done both in {baseline} and in another arm."]
    _, counts = by_unit(analysis.changes[analysis.goal][:, 1:], analysis.unit_of)
    units, needed = (counts > 0).sum(axis=0).max(), fewest_units(len(rivals))
    if units < needed:
        what = "start images" if analysis.by_image else "clips an arm"
        return "Too few clips to tell", [
            f"Telling a difference from chance takes at least {needed} {what} here, and the more "
            f"arms, the more it takes. This study has {units}. Add start images or --seeds, and "
            "repeat the command."
        ]
    most = max(difference.high or 0 for difference in rivals)
    reasons = [f"No arm differs from {baseline} in {label} by more than chance."]
    if most > 0:
        reasons.append(f"A gain of up to {most:{spec}} is still possible. More clips narrow that.")
    return NO_DIFFERENCE, reasons


def _idle(analysis: Analysis, names: Sequence[str]) -> list[str]:
    """A sentence for each arm that did not do what its name says."""
    sentences = []
    for arm, name in enumerate(names):
        same = [
            take.record.pixels == baseline.record.pixels
            for row in analysis.results.rows
            if arm and (take := row.takes[arm]) and (baseline := row.takes[0])
            if take.record.scores and baseline.record.scores
        ]
        if same and all(same):
            sentences.append(
                f"{name} made the very same clips as {names[0]}: it does nothing in this workflow."
            )
        takes = [record for record in analysis.results.records(arm) if record.scores]
        if unfiltered := sum(record.filtered_steps == [] for record in takes):
            sentences.append(
                f"ALG filtered no step in {unfiltered} of {len(takes)} takes of {name}."
            )
    return sentences


def _harm(analysis: Analysis, arm: int, limits: Mapping[str, float]) -> str:
    rises = {name: arms[arm].change for name, arms in analysis.estimates.items()}
    return ", and ".join(
        f"{label} rises by {rises[name]:{spec}}, over the limit of {limit:{spec}}"
        for name, limit in limits.items()
        for label, spec, _ in [METRICS[name]]
        if rises.get(name, 0) > limit
    )


def _as_good(analysis: Analysis, ranked: Sequence[int]) -> list[int]:
    """The runners-up that the leader does not beat, allowing for every pair it could have led."""
    leader, *rest = ranked
    if not rest:
        return []
    changes = analysis.changes[analysis.goal]
    sums, _ = by_unit(changes[:, rest] - changes[:, [leader]], analysis.unit_of)
    p_values = sign_flip(sums) * comb(len(analysis.names) - 1, 2)
    return [arm for arm, p in zip(rest, p_values, strict=True) if p >= LEVEL]
