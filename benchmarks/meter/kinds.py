"""The 22 kinds of test case, and the random draw of each kind's clips and settings."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from ...motion import scale
from ...training.synthetic.camera import SteadyMove
from ...training.synthetic.rooms import MOVES
from ..clips import LEVELS, LabelledClip
from .cases import LARGE_WIDE, OVERLAYS, PORTRAIT, SQUARE, WIDE, MeterCase

MOVE_KINDS: tuple[Literal["pan", "zoom", "roll"], ...] = ("pan", "pan", "zoom", "roll")
SLOWEST_MOVE, FASTEST_PAN, FASTEST_ZOOM_OR_ROLL = 2.5, 9, 5.5  # camera scores
OTHER_CLIPS = 4  # that a case may take pictures from
SLOW_ZOOM = SteadyMove("zoom", 3 * 0.383, 0)  # 3% a second, times a unit square's mean radius


class _NoSuitableClipError(Exception):
    pass


class _CaseDrawer:
    """Draws the cases of one kind. No clip is used again until every suitable one has been."""

    def __init__(self, kind: str, clips: Sequence[LabelledClip], seed: int) -> None:
        self.kind, self.rng = kind, random.Random(f"{kind} {seed}")
        self.queue = self.rng.sample(list(clips), len(clips))
        self.index = 0  # of the case that is being drawn

    def _next_case(self, suits: Callable[[LabelledClip], object]) -> MeterCase:
        source = next(filter(suits, self.queue), None)
        others = [c for c in self.queue if c != source and not c.tags & {"blank", "cut", "overlay"}]
        if source is None or len(others) < OTHER_CLIPS:
            raise _NoSuitableClipError
        self.queue.remove(source)
        self.queue.append(source)
        seed = self.rng.getrandbits(31)
        return MeterCase(self.kind, source, tuple(self.rng.sample(others, OTHER_CLIPS)), seed)

    def alternate(self, *choices: Callable[[], MeterCase]) -> MeterCase:
        return choices[self.index % len(choices)]()

    def action(self, *tags: str, without: str = "", level: str | None = None) -> MeterCase:
        """A clip whose subject moves throughout."""
        return self._next_case(
            lambda clip: (
                clip.object_level
                and (level is None or clip.object_level == LEVELS[level])
                and clip.tags.issuperset(tags)
                and not clip.tags & {"pauses", without}
            )
        )

    def still(self) -> MeterCase:
        return replace(self._next_case(lambda clip: "blank" not in clip.tags), plays=False)

    def move_on_a_still(self) -> MeterCase:
        return self.with_move(self.still())

    def action_under_a_move(self) -> MeterCase:
        return self.with_move(self.action("fixed", without="blank"))

    def any_motion(self) -> MeterCase:
        return self.alternate(
            self.still, self.move_on_a_still, self.action, self.action_under_a_move
        )

    def large_subject(self) -> MeterCase:
        return self.alternate(
            lambda: self.action("fixed", "large"),
            lambda: self.with_move(self.action("fixed", "large", without="blank")),
            lambda: replace(self.action("large"), close_up=True),
            lambda: self.with_move(replace(self.action("large"), close_up=True)),
        )

    def small_subject(self) -> MeterCase:
        return self.alternate(
            lambda: replace(self.action(level="strong"), inset=0.25, size=LARGE_WIDE),
            lambda: replace(self.action(level="slight"), inset=0.5, size=LARGE_WIDE),
        )

    def stall(self) -> MeterCase:
        freezes = (0.5, 2), (1, 2), (0.5, 1), (1, 1)  # in the middle or at the end, for 2 s or 1 s
        return replace(self.action(), freeze=freezes[self.index % len(freezes)])

    def mixture(self) -> MeterCase:
        """Two faults at once. Every fifth case also freezes."""
        with_freeze = replace(self.action(), freeze=(self.rng.choice([0, 0.5, 1]), 1.5))
        case = with_freeze if self.index % 5 == 4 else self.any_motion()
        alterations: list[Callable[[MeterCase], MeterCase]] = [
            self.with_overlay,
            self.with_grain,
            self.with_h264,
            self.as_animation,
            lambda case: replace(case, fade=True),
            lambda case: replace(case, size=PORTRAIT),
        ]
        first, second = self.rng.sample(alterations, 2)
        return second(first(case))

    def with_move(self, case: MeterCase) -> MeterCase:
        kind = self.rng.choice(MOVE_KINDS)
        fastest = FASTEST_PAN if kind == "pan" else FASTEST_ZOOM_OR_ROLL
        speed = scale.camera_speed(self.rng.uniform(SLOWEST_MOVE, fastest))
        return replace(case, move=SteadyMove(kind, speed, self.rng.uniform(0, math.tau)))

    def with_overlay(self, case: MeterCase) -> MeterCase:
        return replace(case, overlay=self.rng.choice(OVERLAYS))

    def with_grain(self, case: MeterCase) -> MeterCase:
        return replace(case, grain=self.rng.uniform(0.015, 0.04))

    def with_h264(self, case: MeterCase) -> MeterCase:
        return replace(case, crf=self.rng.randint(19, 28))

    def as_animation(self, case: MeterCase) -> MeterCase:
        return replace(case, drawings_per_second=self.rng.choice([12, 12, 8]))


# A kind's name seeds its draw, so renaming one changes its cases.
KINDS: dict[str, Callable[[_CaseDrawer], MeterCase]] = {
    "held frame": lambda d: replace(d.still(), shimmer=d.rng.uniform(0, 0.01)),
    "camera move on a still": lambda d: replace(
        d.move_on_a_still(), size=d.rng.choice([SQUARE, WIDE])
    ),
    "action under a camera move": _CaseDrawer.action_under_a_move,
    "large subject": _CaseDrawer.large_subject,
    "logo, subtitle or panel": lambda d: d.with_overlay(
        d.alternate(d.move_on_a_still, d.action_under_a_move)
    ),
    "small subject": _CaseDrawer.small_subject,
    "slight action in 16:9": lambda d: replace(
        d.action("fixed", level="slight"), inset=1, size=LARGE_WIDE
    ),
    "frozen start": lambda d: replace(d.action(), freeze=(0, d.rng.uniform(1, 2))),
    "frozen start under a zoom": lambda d: replace(d.action(), freeze=(0, 1.5), move=SLOW_ZOOM),
    "stall": _CaseDrawer.stall,
    "white frame": lambda d: replace(d.alternate(d.still, d.still, d.action), flash=True),
    "parallax": lambda d: replace(d.still(), room=MOVES[d.index % len(MOVES)]),
    "32 pixels": lambda d: replace(d.any_motion(), shrunk_height=32),
    "grain": lambda d: d.with_grain(d.any_motion()),
    "H.264": lambda d: d.with_h264(d.any_motion()),
    "slow motion": lambda d: replace(d.action(), speed=d.rng.uniform(0.25, 0.5)),
    "held frames of animation": lambda d: d.as_animation(d.any_motion()),
    "fade": lambda d: replace(d.any_motion(), fade=True),
    "water, smoke and hair": lambda d: d.action("fluid"),
    "portrait frame": lambda d: replace(d.any_motion(), size=PORTRAIT),
    "cut": lambda d: replace(d.action(), cut=True),
    "two kinds mixed": _CaseDrawer.mixture,
}


def draw_cases(clips: Sequence[LabelledClip], each: int, seed: int = 0) -> Iterator[MeterCase]:
    """`each` cases of every kind, but for those that none of the `clips` suits."""
    for kind, draw in KINDS.items():
        drawer = _CaseDrawer(kind, clips, seed)
        for index in range(each):
            drawer.index = index
            with suppress(_NoSuitableClipError):
                yield draw(drawer)
