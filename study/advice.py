"""Recommending the arm that raises the goal most, significantly and without harm, and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import comb

from .analysis import METRICS, Analysis, sum_by_unit
from .manifest import StoredArm
from .request import HARM_LIMITS
from .statistics import SIGNIFICANCE_LEVEL, min_units, sign_flip

NO_DIFFERENCE = "No measurable difference"
_MAX_CONFOUNDS_LISTED = 6


@dataclass(frozen=True)
class Advice:
    recommended: str | None  # an arm's name; None if no difference is significant
    headline: str
    reasons: list[str]


def advise(
    analysis: Analysis, names: Sequence[str], limits: Mapping[str, float] = HARM_LIMITS
) -> Advice:
    """`names` are unit_name to call the arms in the text."""
    goal, label = analysis.estimates[analysis.goal], METRICS[analysis.goal].label
    significant = [arm for arm, estimate in enumerate(goal) if estimate.is_significant]
    confounds = confound_warnings(analysis.table.arms, names)
    no_effect = _no_effect_warnings(analysis, names)
    if not significant:
        headline, reasons = _explain_no_difference(analysis, names[0])
        return Advice(None, headline, confounds + reasons + no_effect)

    better = [arm for arm in significant if goal[arm].change > 0]
    harms = {arm: harm for arm in better if (harm := _describe_harm(analysis, arm, limits))}
    ranked = sorted(set(better) - set(harms), key=lambda arm: -goal[arm].change)
    reasons = [
        f"{names[arm]} {'raises' if arm in better else 'lowers'} {label}: "
        f"{_describe_change(analysis, arm, names[0])}."
        + (f" It is passed over: {harms[arm]}." if arm in harms else "")
        for arm in [*ranked[:1], *(arm for arm in significant if arm not in ranked)]
    ] + no_effect
    if not ranked:
        return Advice(names[0], f"Recommended: keep {names[0]}", confounds + reasons)
    if tied := "; ".join(names[arm] for arm in _tied_with_leader(analysis, ranked)):
        reasons.insert(1, f"These also beat {names[0]}, and may be as good: {tied}.")
    return Advice(names[ranked[0]], f"Recommended: {names[ranked[0]]}", confounds + reasons)


def confound_warnings(arms: Sequence[StoredArm], names: Sequence[str]) -> list[str]:
    """Warn where an arm differs from the baseline, arms[0], in an input that its name omits.

    For example, a setting given only to the baseline can explain all of another arm's gain.
    """
    groups = defaultdict(list)  # arms with the identical confounds share a warning
    for arm, name in zip(arms[1:], names[1:], strict=True):
        if confounds := list(dict.fromkeys(_confounds(arm, arms[0]))):
            groups[tuple(confounds)].append(name)
    warnings = []
    for inputs, group in groups.items():
        listed = ", ".join(inputs[:_MAX_CONFOUNDS_LISTED])
        if more := inputs[_MAX_CONFOUNDS_LISTED:]:
            listed += f" and {len(more)} more"
        warnings.append(
            f"Not like for like: {'; '.join(group)} {'differ' if group[1:] else 'differs'} from "
            f"{names[0]} also in {listed}. Any change may come from that. "
            "--set gives all arms one value."
        )
    return warnings


def _confounds(arm: StoredArm, baseline: StoredArm) -> Iterator[str]:
    for node in sorted(arm.values.keys() & baseline.values.keys()):
        for name in arm.values[node] | baseline.values[node]:
            own, other = arm.values[node].get(name), baseline.values[node].get(name)
            if own == other or name in arm.named.get(node, ()):
                continue
            label = f"{node.partition('#')[0]}.{name}"
            if isinstance(own, str) or isinstance(other, str):
                yield label  # text may be private, and this goes into bug reports
            else:
                shown = ["the default" if v is None else str(v).lower() for v in (own, other)]
                yield f"{label} ({shown[0]} against {shown[1]})"


def _describe_change(analysis: Analysis, arm: int, baseline: str) -> str:
    spec = METRICS[analysis.goal].spec
    difference = analysis.estimates[analysis.goal][arm].difference
    assert difference
    mean, low, high, _ = difference
    return f"{mean:+{spec}} against {baseline} (95% interval {low:+{spec}} to {high:+{spec}})"


def _explain_no_difference(analysis: Analysis, baseline: str) -> tuple[str, list[str]]:
    """The headline and the reasons, when no difference is significant."""
    label, spec, _ = METRICS[analysis.goal]
    differences = [e.difference for e in analysis.estimates[analysis.goal][1:] if e.difference]
    if not differences:
        return "Nothing to compare yet", [f"No case is done both in {baseline} and in another arm."]
    _, counts = sum_by_unit(analysis.changes[analysis.goal][:, 1:], analysis.unit_of_row)
    units, needed = (counts > 0).sum(axis=0).max(), min_units(len(differences))
    if units < needed:
        unit_name = "start images" if analysis.by_image else "clips an arm"
        return "Too few clips to tell", [
            f"Telling a difference from chance takes at least {needed} {unit_name} here, and the "
            f"more arms, the more it takes. This study has {units}. Add start images or --seeds, "
            "and repeat the command."
        ]
    largest_gain = max(difference.high or 0 for difference in differences)
    reasons = [f"No arm differs from {baseline} in {label} by more than chance."]
    if largest_gain > 0:
        reasons.append(
            f"A gain of up to {largest_gain:{spec}} is still possible. More clips narrow that."
        )
    return NO_DIFFERENCE, reasons


def _no_effect_warnings(analysis: Analysis, names: Sequence[str]) -> list[str]:
    """Warn of an arm whose clips equal the baseline's, or in which a lever acted in no step."""
    sentences = []
    for arm, name in enumerate(names):
        identical = [
            take.record.pixels == baseline.record.pixels
            for row in analysis.table.rows
            if arm and (take := row.takes[arm]) and (baseline := row.takes[0])
            if take.record.scores and baseline.record.scores
        ]
        if identical and all(identical):
            sentences.append(
                f"{name} made the very same clips as {names[0]}: it does nothing in this workflow."
            )
        takes = [record for record in analysis.table.records(arm) if record.scores]
        idle = {
            "ALG filtered": sum(record.filtered_steps == [] for record in takes),
            "DyMoS biased": sum(record.biased_steps == [] for record in takes),
        }
        sentences += [
            f"{acted} no step in {count} of {len(takes)} takes of {name}."
            for acted, count in idle.items()
            if count
        ]
    return sentences


def _describe_harm(analysis: Analysis, arm: int, limits: Mapping[str, float]) -> str:
    """The limits that the arm exceeds, in words. Empty if there is none."""
    harms = []
    for name, limit in limits.items():
        label, spec, _ = METRICS[name]
        if name in analysis.estimates and (rise := analysis.estimates[name][arm].change) > limit:
            harms.append(f"{label} rises by {rise:{spec}}, over the limit of {limit:{spec}}")
    return ", and ".join(harms)


def _tied_with_leader(analysis: Analysis, ranked: Sequence[int]) -> list[int]:
    """The runners-up that the leader doesn't beat significantly, by Bonferroni over all pairs."""
    leader, *rest = ranked
    if not rest:
        return []
    changes = analysis.changes[analysis.goal]
    sums, _ = sum_by_unit(changes[:, rest] - changes[:, [leader]], analysis.unit_of_row)
    p_values = sign_flip(sums) * comb(len(analysis.names) - 1, 2)
    return [arm for arm, p in zip(rest, p_values, strict=True) if p >= SIGNIFICANCE_LEVEL]
