"""Asks of MotionStoneSampler on real clips, and what the footage says of each result.

The meter sets the unit: it scores the plain take, from which an ask for "twice as fast" is made.
It never sees a result. A result's scores follow from its place in the footage.
"""

from dataclasses import replace
from pathlib import Path

import nodes
import numpy as np
import torch
from torch import Tensor

from ....media.decoding import VideoFile
from ....media.video import find_videos
from ....motion.meter import measure
from ....motion.repair import RepairSettings, repair
from ....motion.scale import camera_intensity, camera_speed, object_intensity
from ....motion.target import ABOUT, ANY, AT_LEAST, Dial, Dials
from ....nodes.sampler import MotionStoneSampler
from ....training.synthetic.camera import CameraDrift, add_drift
from ....training.synthetic.faults import to_bytes
from ...clips import RealClip
from ...opencv import ByteFrames, find_backdrop, subject_speed
from ...tables import Row, Rows
from ..hits import HIT_TOLERANCE
from .footage import LENGTH, as_footage
from .judge import FootageJudge, FootageMatch
from .model import STEPS, Replay

SPEEDS = {"1.5x": 1.5, "2x": 2.0, "0.6x": 0.6}
FREE, STILL = Dial(1, ANY), Dial(1, ABOUT)
FIXED_ASKS = {
    "still": Dials(FREE, STILL),
    "drift": Dials(FREE, STILL),
    "move": Dials(FREE, Dial(7, ABOUT)),
    "7-and-1": Dials(Dial(7, ABOUT), STILL),
    "at-least-3": Dials(Dial(3, AT_LEAST), FREE),
}
ASKS = (*SPEEDS, *FIXED_ASKS)
DRIFT = CameraDrift(zoom=1, pan=0.5, tilt=0.2)
DRIFT_SIZE = 8  # percent of the short side over the footage, of which a take shows half
LOCK_TOLERANCE = 0.5  # percent of the short side that a backdrop may wander beyond the repair's
SAME_WITHIN = 1  # level of 255, in every pixel
MOST_RUNS = 3.25  # plain runs that a change of speed may cost


def replay_folder(folder: Path) -> Rows:
    """Each ask that suits each clip. "move" needs a fixed camera."""
    for footage in [as_footage(_load(path)) for path in find_videos([folder])]:
        as_it_is = ReplayedClip(footage)
        is_fixed = as_it_is.plain_motion.camera_motion <= STILL.value + HIT_TOLERANCE
        for ask in ASKS:
            if ask != "move" or is_fixed:
                clip = ReplayedClip(with_drift(footage)) if ask == "drift" else as_it_is
                yield from clip.judged(ask, *clip.sample(ask))


def with_drift(footage: RealClip) -> RealClip:
    return replace(footage, pixels=to_bytes(add_drift(footage.frames, DRIFT, DRIFT_SIZE)))


class ReplayedClip:
    """A clip's model, plain take and judge, which all of its asks share."""

    def __init__(self, footage: RealClip, length: int = LENGTH) -> None:
        self.footage, self.replay = footage, Replay(footage, length)
        self.plain = self.replay.decode(nodes.KSampler().sample(**self.replay.inputs())[0])
        self.plain_motion = measure(self.plain, footage.fps)
        self.judge = FootageJudge(footage.pixels.numpy())

    def sample(self, ask: str) -> tuple[Tensor, bool]:
        """The frames of the node's latent, and whether it says that they pass."""
        dials = self._dials(ask)
        latent, _, passed, *_ = MotionStoneSampler.execute(
            object_motion=dials.object.value,
            camera_motion=dials.camera.value,
            object_rule=dials.object.rule,
            camera_rule=dials.camera.rule,
            vae=self.replay.vae,
            fps=self.footage.fps,
            **self.replay.inputs(),
        ).result
        frames = self.replay.decode(latent)
        self.replay.codec.decodes -= 1  # That one is the user's.
        return frames, passed

    def judged(self, ask: str, frames: Tensor, passed: bool) -> Rows:
        """Of the latest `sample`, whose costs it reads."""
        dials, pixels = self._dials(ask), to_bytes(frames).numpy()
        runs, codec = self.replay.passes / STEPS, self.replay.codec
        match = self.judge.match(pixels, may_be_locked=dials.camera == STILL)
        is_plain = frames.shape == self.plain.shape and torch.allclose(
            frames, self.plain, atol=SAME_WITHIN / 255
        )
        would_do = _meets(dials, self.plain_motion.object_motion, self.plain_motion.camera_motion)
        is_on_target = would_do if is_plain else _meets(dials, *self._scores(pixels, match))
        is_met = is_on_target and not match.is_spoiled
        figures = {
            "met": is_met,
            "plain would do": would_do,
            "false pass": passed and not is_met,
            "mean runs": runs,
            "most runs": runs,
        }
        yield Row(ask, {flaw: bool(found) for flaw, found in match.flaws.items()})
        yield Row(ask, figures, f"{self.footage.name} at speed {match.speed:g}")

        claims = {}
        if ask in SPEEDS:
            claims[f"a speed is met in {MOST_RUNS} runs"] = is_met and runs <= MOST_RUNS
            if not would_do:
                claims["the same, where the plain take misses"] = is_met and runs <= MOST_RUNS
        if would_do:
            is_free = is_plain and (runs, codec.decodes, codec.encodes) == (1, 1, 0)
            claims["a take on target costs one run, one decode and no encode"] = is_free
        elif dials == Dials(FREE, STILL):
            settings = RepairSettings(trim_frozen=False, lock_camera=True)
            locked, report = repair(self.plain, self.footage.fps, settings)
            if report.plan.changes:
                most_wander = find_backdrop(to_bytes(locked).numpy()).wander() + LOCK_TOLERANCE
                is_locked = match.is_warped and find_backdrop(pixels).wander() <= most_wander
                claims["locked, where the repair locks"] = is_locked
            else:
                claims["the plain take and a miss, where it refuses"] = is_plain and not passed
        yield from (Row(claim, {"holds in": holds}) for claim, holds in claims.items())

    def _dials(self, ask: str) -> Dials:
        if ask not in SPEEDS:
            return FIXED_ASKS[ask]
        score = object_intensity(SPEEDS[ask] * self.plain_motion.object_speed)
        return Dials(Dial(round(score, 1), ABOUT), FREE)

    def _scores(self, pixels: ByteFrames, match: FootageMatch) -> tuple[float, float]:
        """The plain take's speeds, times the true speed, and for the subject times how much more
        it moves in the footage that is shown than in the plain take's."""
        footage, fps, length = self.footage.pixels.numpy(), self.footage.fps, len(self.plain)
        start = round(match.places[0])
        stop = max(round(match.places[-1]) + 1, start + length // 2)
        start = min(start, len(footage) - length // 2)
        activity = subject_speed(footage[start:stop], fps) / subject_speed(footage[:length], fps)
        camera = match.speed * camera_speed(self.plain_motion.camera_motion)
        if match.is_warped:
            camera = find_backdrop(pixels).wander() * fps / (len(pixels) - 1)
        subject = match.speed * activity * self.plain_motion.object_speed
        return object_intensity(subject), camera_intensity(camera)


def _meets(dials: Dials, *scores: float) -> bool:
    """Not the product's own check of an ask, so that an error in that would show here."""
    for dial, score in zip((dials.object, dials.camera), scores, strict=True):
        error = round(score, 1) - dial.value
        if dial.rule == ABOUT and round(abs(error), 6) > HIT_TOLERANCE:
            return False
        if dial.rule == AT_LEAST and error < 0:
            return False
    return True


def _load(path: Path) -> RealClip:
    file = VideoFile.open(path)
    return RealClip(torch.from_numpy(np.stack(list(file.pixels()))), float(file.fps), path.name)
