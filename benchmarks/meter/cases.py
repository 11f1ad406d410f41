"""The kinds of case with a known answer, and which real clips each is made from."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from ...motion import scale
from ...training.synthetic.rooms import MOVES
from .alter import LARGE_WIDE, OVERLAYS, PORTRAIT, SQUARE, WIDE, Case, Move
from .labelled import Source, sources

MOVE_KINDS: tuple[Literal["pan", "zoom", "roll"], ...] = ("pan", "pan", "zoom", "roll")
SLOW_ZOOM = Move("zoom", 3 * 0.383, 0)  # 3% a second, at a square's mean radius


class _Draw:
    """Draws the cases of one kind. Each pool of sources is dealt out before any returns."""

    def __init__(self, kind: str, pool: Sequence[Source], seed: int) -> None:
        self.kind, self.random = kind, random.Random(f"{kind} {seed}")
        self.pool = self.random.sample(list(pool), len(pool))
        self.turn = 0

    def _case(self, suits: Callable[[Source], object]) -> Case:
        source = next(filter(suits, self.pool))
        self.pool.remove(source)
        others = [other for other in self.pool if not other.tags & {"blank", "cut", "overlay"}]
        self.pool.append(source)
        seed = self.random.getrandbits(31)
        return Case(self.kind, source, tuple(self.random.sample(others, 4)), seed)

    def live(self, *tags: str, without: str = "", level: int | None = None) -> Case:
        """A subject that moves throughout."""
        return self._case(
            lambda source: (
                source.object_level
                and level in (None, source.object_level)
                and source.tags.issuperset(tags)
                and not source.tags & {"pauses", without}
            )
        )

    def still(self) -> Case:
        return replace(self._case(lambda source: "blank" not in source.tags), live=False)

    def filmed(self, case: Case) -> Case:
        """Under a known move, from 2.5 on the scale to 9 for a pan and 5.5 for the others."""
        kind = self.random.choice(MOVE_KINDS)
        speed = scale.camera_speed(self.random.uniform(2.5, 9 if kind == "pan" else 5.5))
        return replace(case, move=Move(kind, speed, self.random.uniform(0, math.tau)))

    def move_on_a_still(self) -> Case:
        return self.filmed(self.still())

    def action_under_a_move(self) -> Case:
        return self.filmed(self.live("fixed", without="blank"))

    def any_state(self) -> Case:
        """In turn: frozen, camera only, moving, and moving under a known move."""
        return self.in_turn(self.still, self.move_on_a_still, self.live, self.action_under_a_move)

    def in_turn(self, *choices: Callable[[], Case]) -> Case:
        return choices[self.turn % len(choices)]()


def _overlay(draw: _Draw, case: Case) -> Case:
    return replace(case, overlay=draw.random.choice(OVERLAYS))


def _grain(draw: _Draw, case: Case) -> Case:
    return replace(case, grain=draw.random.uniform(0.015, 0.04))


def _h264(draw: _Draw, case: Case) -> Case:
    return replace(case, crf=draw.random.randint(19, 28))


def _animation(draw: _Draw, case: Case) -> Case:
    return replace(case, drawn_at=draw.random.choice([12, 12, 8]))


def _fade(_: _Draw, case: Case) -> Case:
    return replace(case, fade=True)


def _portrait(_: _Draw, case: Case) -> Case:
    return replace(case, shape=PORTRAIT)


def _mixture(draw: _Draw) -> Case:
    late = replace(draw.live(), freeze=(draw.random.choice([0, 0.5, 1]), 1.5))
    case = late if draw.turn % 5 == 4 else draw.any_state()
    for alter in draw.random.sample([_overlay, _grain, _h264, _animation, _fade, _portrait], 2):
        case = alter(draw, case)
    return case


def _large(draw: _Draw) -> Case:
    return draw.in_turn(
        lambda: draw.live("fixed", "large"),
        lambda: draw.filmed(draw.live("fixed", "large", without="blank")),
        lambda: replace(draw.live("large"), figure=True),
        lambda: draw.filmed(replace(draw.live("large"), figure=True)),
    )


def _small(draw: _Draw) -> Case:
    level, inset = ((2, 0.25), (1, 0.5))[draw.turn % 2]
    return replace(draw.live(level=level), inset=inset, shape=LARGE_WIDE)


KINDS: dict[str, Callable[[_Draw], Case]] = {
    "held frame": lambda d: replace(d.still(), shimmer=d.random.uniform(0, 0.01)),
    "camera move on a still": lambda d: replace(
        d.move_on_a_still(), shape=d.random.choice([SQUARE, WIDE])
    ),
    "action under a camera move": _Draw.action_under_a_move,
    "large subject": _large,
    "logo, subtitle or panel": lambda d: _overlay(
        d, d.in_turn(d.move_on_a_still, d.action_under_a_move)
    ),
    "small subject": _small,
    "slight action in 16:9": lambda d: replace(d.live("fixed", level=1), inset=1, shape=LARGE_WIDE),
    "frozen start": lambda d: replace(d.live(), freeze=(0, d.random.uniform(1, 2))),
    "frozen start under a zoom": lambda d: replace(d.live(), freeze=(0, 1.5), move=SLOW_ZOOM),
    "stall": lambda d: replace(d.live(), freeze=((0.5, 1)[d.turn % 2], (2, 2, 1, 1)[d.turn % 4])),
    "white frame": lambda d: replace(d.in_turn(d.still, d.still, d.live), flash=True),
    "parallax": lambda d: replace(d.still(), room=MOVES[d.turn % len(MOVES)]),
    "32 pixels": lambda d: replace(d.any_state(), side=32),
    "grain": lambda d: _grain(d, d.any_state()),
    "H.264": lambda d: _h264(d, d.any_state()),
    "slow motion": lambda d: replace(d.live(), pace=d.random.uniform(0.25, 0.5)),
    "held frames of animation": lambda d: _animation(d, d.any_state()),
    "fade": lambda d: _fade(d, d.any_state()),
    "water, smoke and hair": lambda d: d.live("fluid"),
    "portrait frame": lambda d: _portrait(d, d.any_state()),
    "cut": lambda d: replace(d.live(), cut=True),
    "two kinds mixed": _mixture,
}


def draw_cases(half: str, each: int, seed: int = 0) -> Iterator[Case]:
    """`each` cases of every kind, made only of the sources of one half."""
    for kind, case in KINDS.items():
        draw = _Draw(kind, sources(half), seed)
        for draw.turn in range(each):
            yield case(draw)
