"""The meter's result for a clip, with its text and JSON forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ..vision.camera import chain_steps
from .pairs import Pair

Verdict = Literal["frozen", "camera only", "starts late", "stalls", "cut", "moving", "unreliable"]
EventKind = Literal["cut", "dissolve", "stall", "flash", "join", "reversal"]

# The method's version. Scores of two versions share a scale, but must not be compared or mixed.
VERSION = 5
MAX_LISTED = 5  # items in a line of text
HEADLINES = {  # where a verdict alone would not do
    "moving": "moving subject",
    "unreliable": "unreliable: too fast or too changeable to follow, so do not trust the scores",
}
KIND_IN_HEADLINE = {"cut": "cut", "starts late": "stall", "stalls": "stall"}  # by verdict
CAMERA_WORDS = {  # which cannot be taken for words about the subject
    "still": "the camera is fixed",
    "drift": "the camera drifts, too little to see",
    "unsteady": "the camera is unsteady",
}
AMBIGUITY = (
    "The picture does not show whether the subject or the camera moves, so the two scores may be "
    "swapped. A subject mask settles it."
)


class Stretch(NamedTuple):
    start: float  # seconds
    end: float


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


@dataclass(frozen=True)
class Measurement:
    object_motion: float  # intensity, 1 to 10
    camera_motion: float
    object_speed: float  # percent of the short side per second
    camera_speed: float
    verdict: Verdict
    subject_moves: bool  # whatever the verdict, and even if too small or slow to raise its score
    camera_move: str  # "still", "drift", "unsteady", or such as "zoom in and pan left"
    cuts: tuple[float, ...]  # seconds; for a dissolve, its middle
    frozen: tuple[Stretch, ...]  # in order; none if the subject never moves
    ambiguous: bool  # subject and camera cannot be told apart
    dynamic_degree: float  # VBench-style; over 1 is dynamic
    pairs: tuple[Pair, ...]
    events: tuple[Event, ...] = ()  # in order, with the cuts and the stalls among them
    notes: tuple[str, ...] = ()  # for the user, about the masks

    @property
    def dynamic(self) -> bool:
        return self.dynamic_degree > 1

    @property
    def onset(self) -> float | None:
        """When motion begins, in seconds. None unless the clip opens frozen."""
        opens_frozen = self.frozen and self.frozen[0].start <= self.pairs[0].start
        return self.frozen[0].end if opens_frozen else None

    @property
    def stalls(self) -> tuple[Stretch, ...]:
        """The frozen stretches in the middle and at the end."""
        return self.frozen if self.onset is None else self.frozen[1:]

    def headline(self) -> str:
        """The verdict, with its times."""
        stalls = listed([f"{start:.1f} to {end:.1f} s" for start, end in self.stalls])
        if self.verdict == "cut":
            return f"cut at {listed([f'{cut:.1f}' for cut in self.cuts], ' s')}"
        if self.verdict == "starts late":
            also = f", and stalls from {stalls}" if stalls else ""
            return f"starts late, at {self.onset:.1f} s{also}"
        if self.verdict == "stalls":
            return f"stalls from {stalls}"
        return HEADLINES.get(self.verdict, self.verdict)

    def short_headline(self) -> str:
        """For a caption or a table's cell."""
        return self.verdict if self.verdict == "unreliable" else self.headline()

    def other_events(self) -> str:
        """The events that the headline leaves out, such as "join at 2.56 s". Empty if none."""
        named = KIND_IN_HEADLINE.get(self.verdict)
        return listed([event.describe() for event in self.events if event.kind != named])

    def summary(self) -> str:
        camera = CAMERA_WORDS.get(self.camera_move, self.camera_move)
        lines = [
            f"Verdict: {self.headline()}",
            f"Object motion: {self.object_motion:.1f} of 10",
            f"Camera motion: {self.camera_motion:.1f} of 10 ({camera})",
        ]
        if events := self.other_events():
            lines.append(f"Events: {events}")
        if self.ambiguous:
            lines.append(AMBIGUITY)
        return "\n".join([*lines, *self.notes])

    def as_dict(self) -> dict[str, object]:
        """Everything but the pairs, ready for JSON."""
        return {
            "meter": VERSION,
            "verdict": self.verdict,
            "subject_moves": self.subject_moves,
            "object_motion": self.object_motion,
            "camera_motion": self.camera_motion,
            "object_speed": self.object_speed,
            "camera_speed": self.camera_speed,
            "camera_move": self.camera_move,
            "ambiguous": self.ambiguous,
            "cuts": list(self.cuts),
            "onset": self.onset,
            "stalls": [stretch._asdict() for stretch in self.stalls],
            "events": [event._asdict() for event in self.events],
            "dynamic_degree": self.dynamic_degree,
            "dynamic": self.dynamic,
        }

    def camera_path(self, times: Sequence[float] | Tensor) -> Tensor:
        """(times, 3, 3) homographies: where a point of the first frame's backdrop is at each time.

        Points are columns (x, y, 1), with x and y from -1 to 1 between the frame's outer edges, as
        in `grid_sample` with `align_corners=False`. The camera rests across a cut. Steps are
        chained, so their errors add up: refine against a frame where a pixel matters.
        """
        steps = torch.tensor([pair.step for pair in self.pairs], dtype=torch.float64)
        poses = chain_steps(steps.view(-1, 3, 3))
        pair_times = steps.new_tensor([self.pairs[0].start, *(pair.end for pair in self.pairs)])
        wanted = torch.as_tensor(times, dtype=torch.float64, device="cpu")
        index = (torch.bucketize(wanted, pair_times) - 1).clamp(0, len(self.pairs) - 1)
        share = (wanted - pair_times[index]) / (pair_times[index + 1] - pair_times[index])
        return poses[index].lerp(poses[index + 1], share[:, None, None]).float()
