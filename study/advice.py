"""Recommending the arm that raises the goal most, significantly and without harm, and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .analysis import METRICS, Analysis
from .arms import OUR_INPUT_NAMES
from .manifest import StoredArm
from .statistics import min_units

NO_DIFFERENCE = "No measurable difference"
_MAX_CONFOUNDS_LISTED = 6


@dataclass(frozen=True)
class Advice:
    recommended: str | None  # an arm's name; None if no difference is significant
    headline: str
    reasons: list[str]


def advise(analysis: Analysis, names: Sequence[str], limits: Mapping[str, float]) -> Advice:
    """`names` are what to call the arms in the text."""
    goal, (label, spec) = analysis.estimates[analysis.goal], METRICS[analysis.goal]
    changes = {arm: e.difference for arm, e in enumerate(goal) if e.difference and e.is_significant}
    harms = {arm: _describe_harm(analysis, arm, limits) for arm in changes}
    ranked = sorted(changes, key=lambda arm: (bool(harms[arm]), -changes[arm].mean))
    reasons = []
    for arm in ranked:
        mean, low, high, _ = changes[arm]
        reasons.append(
            f"{names[arm]} {'raises' if mean > 0 else 'lowers'} {label}: {mean:+{spec}} against "
            f"{names[0]} (95% interval {low:+{spec}} to {high:+{spec}})."
        )
        if mean > 0 and harms[arm]:
            reasons[-1] += f" It is passed over: {harms[arm]}."

    recommended = None
    if not ranked:
        headline, reasons = _explain_no_difference(analysis, names[0])
    elif changes[ranked[0]].mean > 0 and not harms[ranked[0]]:
        recommended, headline = names[ranked[0]], f"Recommended: {names[ranked[0]]}"
    else:
        recommended, headline = names[0], f"Recommended: keep {names[0]}"
    confounds = confound_warnings(analysis.table.arms, names)
    return Advice(recommended, headline, [*confounds, *reasons, *_caveats(analysis, names)])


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
    for node, name, own, other in _input_pairs(arm, baseline):
        if own == other or name in arm.named.get(node, ()):
            continue
        label = f"{node.partition('#')[0]}.{name}"
        if isinstance(own, str) or isinstance(other, str):
            yield label  # text may be private, and this goes into bug reports
        else:
            shown = ["the default" if v is None else str(v).lower() for v in (own, other)]
            yield f"{label} ({shown[0]} against {shown[1]})"


def _input_pairs(arm: StoredArm, baseline: StoredArm) -> Iterator[tuple[str, str, Any, Any]]:
    """(node, input, the arm's value, the baseline's) for each input that the two have in common.

    A node that only the arm has, such as the sampler in KSampler's place, is compared by input
    name with those that only the baseline has. Our own dials are left out of that: ALG's strength
    is not DyMoS's.
    """
    replaced = [inputs for node, inputs in baseline.values.items() if node not in arm.values]
    for node, inputs in sorted(arm.values.items()):
        if node in baseline.values:
            for name in inputs | baseline.values[node]:
                yield node, name, inputs.get(name), baseline.values[node].get(name)
            continue
        for name in sorted(inputs.keys() - OUR_INPUT_NAMES):
            others = [other[name] for other in replaced if name in other]
            if others and inputs[name] not in others:
                yield node, name, inputs[name], others[0]


def _explain_no_difference(analysis: Analysis, baseline: str) -> tuple[str, list[str]]:
    """The headline and the reasons, when no difference is significant."""
    label, spec = METRICS[analysis.goal]
    differences = [e.difference for e in analysis.estimates[analysis.goal][1:] if e.difference]
    if not differences:
        return "Nothing to compare yet", [f"No case is done both in {baseline} and in another arm."]
    if analysis.units < (needed := min_units(len(differences))):
        unit_name = "start images" if analysis.by_image else "clips an arm"
        remedy = "" if analysis.table.unfinished else " Add start images or --seeds."
        return "Too few clips to tell", [
            f"Telling a difference from chance takes at least {needed} {unit_name} here, and the "
            f"more arms, the more it takes. This study has {analysis.units}.{remedy}"
        ]
    largest_gain = max(difference.high or 0 for difference in differences)
    reasons = [f"No arm differs from {baseline} in {label} by more than chance."]
    if largest_gain > 0:
        reasons.append(
            f"A gain of up to {largest_gain:{spec}} is still possible. More clips narrow that."
        )
    return NO_DIFFERENCE, reasons


def _caveats(analysis: Analysis, names: Sequence[str]) -> Iterator[str]:
    """Each arm that did not do what its name says, and any jobs that are left."""
    table = analysis.table
    for arm, name in enumerate(names):
        pairs = [(row.takes[arm], row.takes[0]) for row in table.rows]
        identical = [a.pixels == b.pixels for a, b in pairs if arm and a.scores and b.scores]
        if identical and all(identical):
            yield f"{name} made the very same clips as {names[0]}: it does nothing here."
        takes = table.scored(arm)
        counts = {
            "ALG filtered no step": sum(take.steps("alg") == [] for take in takes),
            "DyMoS biased no step": sum(take.steps("dymos") == [] for take in takes),
        }
        if all(inputs.get("mode") != "filtered_only" for inputs in table.arms[arm].values.values()):
            modes = ([run.get("mode") for run in take.runs("alg")] for take in takes)
            fell_back = sum("filtered_only" in used for used in modes)
            counts["ALG had no negative prompt, so it ran as filtered_only"] = fell_back
        for what, count in counts.items():
            if count:
                yield f"{what} in {count} of {len(takes)} takes of {name}."
    if table.unfinished:
        yield (
            f"Unfinished jobs: {table.unfinished}. Run it again to finish, with the command that "
            "asked for them."
        )


def _describe_harm(analysis: Analysis, arm: int, limits: Mapping[str, float]) -> str:
    """The limits that the arm exceeds, in words. Empty if there is none."""
    harms = []
    for name, limit in limits.items():
        label, spec = METRICS[name]
        if name in analysis.estimates and (rise := analysis.estimates[name][arm].change) > limit:
            harms.append(f"{label} rises by {rise:{spec}}, over the limit of {limit:{spec}}")
    return ", and ".join(harms)
