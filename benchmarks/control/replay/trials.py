"""One ask of MotionStoneSampler on one real clip, and what the footage says of the result.

The meter sets the unit: it scores the plain take, from which an ask for "twice as fast" is made.
It never sees a result. A result's scores follow from its place in the footage.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import nodes
import numpy as np
import torch
from torch import Tensor

from ....motion.meter import measure
from ....motion.repair import RepairSettings, repair
from ....motion.scale import camera_intensity, camera_speed, object_intensity
from ....motion.target import ABOUT, ANY, AT_LEAST, Dial, Dials
from ....nodes.sampler import MotionStoneSampler
from ....training.synthetic.faults import CameraDrift, add_drift, to_bytes
from ...clips import RealClip
from ...repair.judge import ByteFrames, find_backdrop, subject_speed
from ..hits import HIT_TOLERANCE
from .footage import LENGTH
from .judge import FootageJudge, FootageMatch
from .model import Replay

SPEEDS = {"1.5x": 1.5, "2x": 2.0, "0.6x": 0.6}
FREE, STILL = Dial(1, ANY), Dial(1, ABOUT)
FIXED_ASKS = {
    "still": Dials(FREE, STILL),
    "drift": Dials(FREE, STILL),
    "move": Dials(FREE, Dial(7, ABOUT)),
    "7-and-1": Dials(Dial(7, ABOUT), STILL),
    "at-least-3": Dials(Dial(3, AT_LEAST), FREE),
}
DRIFT = CameraDrift(zoom=1, pan=0.5, tilt=0.2)
DRIFT_SIZE = 8  # percent of the short side over the footage, of which a take shows half
LOCK_TOLERANCE = 0.5  # percent of the short side that a backdrop may wander beyond the repair's
SAME_WITHIN = 1  # level of 255, in every pixel


class Scores(NamedTuple):
    object_motion: float
    camera_motion: float


@dataclass(frozen=True)
class JudgedTake:
    dials: Dials
    match: FootageMatch
    scores: Scores  # by the footage
    plain_scores: Scores
    is_plain: bool  # whether the plain take was delivered
    passed: bool  # the node's own claim
    runs: float  # passes, in plain runs
    decodes: int
    encodes: int
    # For an ask of the camera alone that the plain take misses: what the repair does, and whether
    # the result is as still as the repair's.
    repair_locks: bool | None = None
    is_locked: bool = False

    @property
    def is_met(self) -> bool:
        return meets(self.dials, self.scores)

    @property
    def plain_would_do(self) -> bool:
        return meets(self.dials, self.plain_scores)


def meets(dials: Dials, scores: Scores) -> bool:
    """Not the product's own check of an ask, so that an error in that would show here."""
    for dial, score in zip((dials.object, dials.camera), scores, strict=True):
        error = round(score, 1) - dial.value
        if dial.rule == ABOUT and round(abs(error), 6) > HIT_TOLERANCE:
            return False
        if dial.rule == AT_LEAST and error < 0:
            return False
    return True


class ReplayedClip:
    """A clip's model, plain take and judge, which all of its asks share."""

    def __init__(self, footage: RealClip, steps: int, length: int = LENGTH) -> None:
        self.footage, self.steps = footage, steps
        self.replay = Replay(footage, length)
        self.inputs = self.replay.inputs(steps=steps)
        self.plain = self.replay.decode(nodes.KSampler().sample(**self.inputs)[0])
        self.plain_motion = measure(self.plain, footage.fps)
        self.judge = FootageJudge(footage.pixels.numpy())
        self._subject_speed: Callable[[int, int], float] = cache(
            lambda start, stop: subject_speed(footage.pixels[start:stop].numpy(), footage.fps)
        )

    def dials(self, ask: str) -> Dials:
        if ask not in SPEEDS:
            return FIXED_ASKS[ask]
        score = object_intensity(SPEEDS[ask] * self.plain_motion.object_speed)
        return Dials(Dial(round(score, 1), ABOUT), FREE)

    def sample(self, dials: Dials) -> tuple[Tensor, bool]:
        """The frames of the node's latent, and whether it says that they pass."""
        self.replay.reset_counts()
        latent, _, passed, *_ = MotionStoneSampler.execute(
            object_motion=dials.object.value,
            camera_motion=dials.camera.value,
            object_rule=dials.object.rule,
            camera_rule=dials.camera.rule,
            vae=self.replay.vae,
            fps=self.footage.fps,
            **self.inputs,
        ).result
        frames = self.replay.decode(latent)
        self.replay.codec.decodes -= 1  # That one is the user's.
        return frames, passed

    def judged(self, dials: Dials, frames: Tensor, *, passed: bool) -> JudgedTake:
        """Of the latest `sample`, whose costs it reads."""
        pixels = to_bytes(frames).numpy()
        match = self.judge.match(pixels, may_be_locked=dials.camera == STILL)
        plain_scores = Scores(self.plain_motion.object_motion, self.plain_motion.camera_motion)
        is_plain = frames.shape == self.plain.shape and torch.allclose(
            frames, self.plain, atol=SAME_WITHIN / 255
        )
        repair_locks, is_locked = None, False
        if dials == Dials(FREE, STILL) and not meets(dials, plain_scores):
            repair_locks = self._repairs_wander is not None
            most_wander = (self._repairs_wander or 0) + LOCK_TOLERANCE
            is_locked = match.is_warped and _wander(pixels) <= most_wander
        return JudgedTake(
            dials=dials,
            match=match,
            scores=plain_scores if is_plain else self._scores(pixels, match),
            plain_scores=plain_scores,
            is_plain=is_plain,
            passed=passed,
            runs=self.replay.passes / self.steps,
            decodes=self.replay.codec.decodes,
            encodes=self.replay.codec.encodes,
            repair_locks=repair_locks,
            is_locked=is_locked,
        )

    def _scores(self, pixels: ByteFrames, match: FootageMatch) -> Scores:
        """The plain take's speeds, times the true speed, and for the subject times how much more
        it moves in the footage that is shown than in the plain take's."""
        start = round(match.places[0])
        stop = max(round(match.places[-1]) + 1, start + len(self.plain) // 2)
        start = min(start, len(self.footage.pixels) - len(self.plain) // 2)
        activity = self._subject_speed(start, stop) / self._subject_speed(0, len(self.plain))
        camera = match.speed * camera_speed(self.plain_motion.camera_motion)
        if match.is_warped:
            camera = _wander(pixels) * self.footage.fps / (len(pixels) - 1)
        subject = match.speed * activity * self.plain_motion.object_speed
        return Scores(object_intensity(subject), camera_intensity(camera))

    @cached_property
    def _repairs_wander(self) -> float | None:
        """What is left of the drift once the repair locks the plain take. None if it refuses."""
        settings = RepairSettings(trim_frozen=False, lock_camera=True)
        locked, report = repair(self.plain, self.footage.fps, settings)
        return _wander(to_bytes(locked).numpy()) if report.plan.changes else None


def run_asks(
    footage: RealClip, asks: Sequence[str], steps: int
) -> Iterator[tuple[str, Tensor, JudgedTake]]:
    """Each ask that suits the clip, with the delivered frames. "move" needs a fixed camera."""
    as_it_is = ReplayedClip(footage, steps)
    is_fixed = as_it_is.plain_motion.camera_motion <= STILL.value + HIT_TOLERANCE
    for ask in asks:
        if ask == "move" and not is_fixed:
            continue
        clip = ReplayedClip(with_drift(footage), steps) if ask == "drift" else as_it_is
        dials = clip.dials(ask)
        frames, passed = clip.sample(dials)
        yield ask, frames, clip.judged(dials, frames, passed=passed)


def with_drift(footage: RealClip) -> RealClip:
    return RealClip(to_bytes(add_drift(footage.frames, DRIFT, DRIFT_SIZE)), footage.fps)


def _wander(pixels: ByteFrames) -> float:
    """How far the backdrop gets from where it starts, in percent of the short side."""
    backdrop = find_backdrop(pixels)
    return backdrop.wander([np.eye(3)] * len(backdrop.path), min(pixels.shape[1:3]))
