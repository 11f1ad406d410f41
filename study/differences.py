"""Where an arm differs from the baseline without its name saying so.

A baseline's own setting, say, leaves the other arms at the workflow's value, and that can be all
of their gain.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .contents import ArmEntry

_MOST_LISTED = 6


def unnamed_differences(arms: Sequence[ArmEntry], names: Sequence[str]) -> list[str]:
    """A sentence for each set of them. The first arm is the baseline."""
    alike = defaultdict(list)
    for arm, name in zip(arms[1:], names[1:], strict=True):
        if found := tuple(dict.fromkeys(_differences(arm, arms[0]))):
            alike[found].append(name)
    return [
        f"Not like for like: {'; '.join(group)} {'differ' if group[1:] else 'differs'} from "
        f"{names[0]} also in {_listed(found)}. Any change may come from that. "
        "--set gives all arms one value."
        for found, group in alike.items()
    ]


def _differences(arm: ArmEntry, baseline: ArmEntry) -> Iterator[str]:
    for node in sorted(arm.values.keys() & baseline.values.keys()):
        own, other = arm.values[node], baseline.values[node]
        for name in own | other:
            if own.get(name) != other.get(name) and name not in arm.named.get(node, ()):
                yield f"{node.partition('#')[0]}.{name}{_values(own.get(name), other.get(name))}"


def _values(own: object, other: object) -> str:
    """Never a text, which may be someone's own words and so cannot go into a bug report."""
    if isinstance(own, str) or isinstance(other, str):
        return ""
    words = ("the default" if value is None else str(value).lower() for value in (own, other))
    return " ({} against {})".format(*words)


def _listed(found: Sequence[str]) -> str:
    more = f" and {len(found) - _MOST_LISTED} more" if found[_MOST_LISTED:] else ""
    return ", ".join(found[:_MOST_LISTED]) + more
