"""One thing that happens in a clip, and its words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

EventKind = Literal["cut", "dissolve", "stall", "flash", "join", "reversal"]

MAX_LISTED = 5  # items in a line of text


class Event(NamedTuple):
    """Times are in seconds. A cut, a join and a reversal are instants: they end where they start.

    A flash lasts from its first bad frame to the first good one after it, or to the clip's end.
    A join is at the first frame after it, and a reversal at the frame where the clip turns round.
    """

    kind: EventKind
    start: float
    end: float

    def describe(self) -> str:
        """Such as "join at 2.56 s". Two decimals are enough to find the frame."""
        if self.start == self.end:
            return f"{self.kind} at {self.start:.2f} s"
        return f"{self.kind} from {self.start:.2f} to {self.end:.2f} s"


def listed(items: Sequence[str], unit: str = "") -> str:
    more = f" and {len(items) - MAX_LISTED} more" if len(items) > MAX_LISTED else ""
    return ", ".join(items[:MAX_LISTED]) + unit + more
