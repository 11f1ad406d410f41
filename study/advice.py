"""The recommendation: the arm with the most motion, if that is neither chance nor damage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb

from .analysis import METRICS, Analysis
from .inference import LEVEL, fewest_units, sign_flip

NO_DIFFERENCE = "No measurable difference"
# How far above the baseline's an arm's mean may rise. Any motion costs some drift.
HARM_LIMITS = {"identity_drift": 0.15, "colour_drift": 5.0, "broken": 0.15}


@dataclass(frozen=True)
class Advice:
    recommended: str | None  # an arm; None for no measurable difference
    headline: str
    reasons: list[str]


def advise(analysis: Analysis, limits: Mapping[str, float] = HARM_LIMITS) -> Advice:
    names, goal = analysis.arms, analysis.estimates[analysis.goal]
    label = METRICS[analysis.goal].label
    different = [arm for arm, estimate in enumerate(goal) if estimate.differs]
    inert = [
        f"{name} made the very same clips as {names[0]}: it does nothing in this workflow."
        for name in analysis.inert
    ]
    if not different:
        headline, why = _why_none(analysis)
        return Advice(None, headline, [*why, *inert])

    gains = [arm for arm in different if goal[arm].difference.mean > 0]
    harms = {arm: harm for arm in gains if (harm := _harm(analysis, arm, limits))}
    sound = sorted(set(gains) - set(harms), key=lambda arm: -goal[arm].difference.mean)
    reasons = [
        f"{names[arm]} {'raises' if arm in gains else 'lowers'} {label}: {_change(analysis, arm)}."
        + (f" It is passed over: {harms[arm]}." if arm in harms else "")
        for arm in [*sound[:1], *(arm for arm in different if arm not in sound)]
    ]
    if not sound:
        return Advice(names[0], f"Recommended: keep {names[0]}", [*reasons, *inert])
    if rivals := _as_good(analysis, sound):
        reasons.insert(1, f"These also beat {names[0]}, and may be as good: {'; '.join(rivals)}.")
    return Advice(names[sound[0]], f"Recommended: {names[sound[0]]}", [*reasons, *inert])


def _change(analysis: Analysis, arm: int) -> str:
    spec = METRICS[analysis.goal].spec
    mean, low, high = analysis.estimates[analysis.goal][arm].difference
    return (
        f"{mean:+{spec}} against {analysis.arms[0]} (95% interval {low:+{spec}} to {high:+{spec}})"
    )


def _why_none(analysis: Analysis) -> tuple[str, list[str]]:
    """The headline and the reasons, when no arm differs."""
    label, spec, _ = METRICS[analysis.goal]
    rivals = analysis.estimates[analysis.goal][1:]
    units, needed = len(analysis.units[analysis.goal]), fewest_units(len(rivals))
    if units < needed:
        what = "start images" if analysis.by_image else "clips an arm"
        return f"{NO_DIFFERENCE}: too few clips to tell", [
            f"This study is too small to show one: it needs at least {needed} {what}, and has "
            f"{units}. Add start images or --seeds, and repeat the command."
        ]
    most = max(estimate.difference.high for estimate in rivals)
    reasons = [f"No arm's {label} differs from that of {analysis.arms[0]} by more than chance."]
    if most > 0:
        reasons.append(f"A gain of up to {most:{spec}} is still possible. More clips narrow that.")
    return NO_DIFFERENCE, reasons


def _harm(analysis: Analysis, arm: int, limits: Mapping[str, float]) -> str:
    rises = {name: arms[arm].difference.mean for name, arms in analysis.estimates.items()}
    return ", and ".join(
        f"{label} rises by {rises[name]:{spec}}, over the limit of {limit:{spec}}"
        for name, limit in limits.items()
        for label, spec, _ in [METRICS[name]]
        if rises.get(name, 0) > limit
    )


def _as_good(analysis: Analysis, ranked: Sequence[int]) -> list[str]:
    """The runners-up that the leader does not beat, allowing for every pair it could have led."""
    values, (leader, *rest) = analysis.units[analysis.goal], ranked
    p_values = sign_flip(values[:, rest] - values[:, [leader]]) * comb(len(analysis.arms) - 1, 2)
    return [analysis.arms[arm] for arm, p in zip(rest, p_values, strict=True) if p >= LEVEL]
