"""The loop: draft, measure, correct, and let the model finish. It goes by noise levels alone."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import comfy.model_management
import torch.nn.functional as F
from torch import Tensor

from ...motion import scale
from ...motion.gate import judge
from ...motion.meter import Measurement
from ...motion.target import Dials
from ..drafts.choice import UNFIT, Choice, Draft
from ..drafts.reader import Reader
from ..drafts.segments import SegmentedRun, State
from .correction import corrected
from .facts import Correction

# Noise levels.
SETTLED = 0.82  # the seed has chosen the motion, and the model can still repaint
CLEAR = 0.65  # a prediction is sharp enough to be warped
CHECKS = (0.6, 0.35)

# Points of the scale from the aim.
OFF = 0.5  # a prediction is corrected
CLOSE = 0.25  # and of its two axes, one this near is left alone
NEAR_MISS = 0.7  # a finished clip's last steps are run again

FREE_SHARE = 0.1
ENDINGS = 2  # how often at most
PUSHES = 2  # in each of those, with no decode between them
MOST_GAIN = 3.0  # on a push, of which the free steps undo a part
# Another seed is tried when speeding this one up would leave more to make up than either.
MADE_UP_SHARE = 2 / 3
MADE_UP_SECONDS = 1.5


@dataclass(frozen=True, eq=False)
class Look:
    """A measured latent. Its frames are kept if they are the VAE's own."""

    latent: Tensor
    motion: Measurement
    frames: Tensor | None


class Reference(NamedTuple):
    latent: Tensor  # of the corrected clip
    known: Tensor  # from 0 where that is made up, to 1


@dataclass(frozen=True, eq=False)
class Result:
    state: State
    motion: Measurement
    corrections: list[Correction]


def _rank(ask: Dials, seconds: float, draft: Draft) -> tuple[float, float]:
    """Slowing down and moving the camera always work. Speeding up runs out of frames."""
    made_up = 0.0
    if ask.object.error(draft.object_motion) > OFF and draft.object_motion < ask.object.aim:
        needed = scale.object_speed(ask.object.aim - OFF)
        made_up = 1 - scale.object_speed(draft.object_motion) / needed
    return max(0, made_up - min(MADE_UP_SHARE, MADE_UP_SECONDS / seconds)), max(
        ask.object.error(draft.object_motion), ask.camera.error(draft.camera_motion)
    )


class Loop:
    def __init__(self, legs: SegmentedRun, reader: Reader, ask: Dials) -> None:
        self.legs, self.reader, self.ask = legs, reader, ask
        self.free = legs.steps - math.ceil(round(FREE_SHARE * legs.steps, 6))  # first free step
        self.choice = Choice(legs, partial(_rank, ask, reader.seconds))
        self._corrections: list[Correction] = []
        # The clip as the model had it. What a correction leaves of its camera may go any way.
        self._course: Measurement | None = None

    def run(self, drafts: int) -> Result:
        legs = self.legs
        if self.ask.accepts_any:
            state = legs.advance(legs.start(legs.call.seed or 0), legs.steps)
            return Result(state, self.reader.read(state.samples).motion, [])

        state, ahead, look = self._draft(drafts)
        reference = self._reference(state, look) if self._is_off(look) else None
        if reference is None and ahead.step == state.step + 1:  # The look was the next step.
            if ahead.step == legs.steps:
                return self._finish(state, (ahead, look))
            state = ahead if ahead.step <= self.free else state
        del look
        state = self._drawn_to(reference, state)
        for check in sorted({legs.step_under(level) for level in CHECKS}):
            if state.step < check < self.free:
                state = legs.advance(state, check)
                reference = self._check(state)
                if reference is None:
                    break
                state = self._drawn_to(reference, state)
        if state.step < self.free:
            state = legs.advance(state, self.free)
            if reference is not None:  # The last look was off, so make good what has slipped since.
                slip = reference.latent - self.reader.video_of(state.prediction)
                state = self._pushed(state, reference.known * slip)
        return self._finish(state)

    def _draft(self, most: int) -> tuple[State, State, Look]:
        """The best draft, and a look one pass ahead of it, at less noise."""
        legs = self.legs
        steps = max(1, min(self.free, legs.step_under(SETTLED)))
        for start in self.choice.starts(most, steps, self.ask.object.bounds):
            state = legs.advance(start, steps)
            clear = max(steps, legs.step_under(CLEAR))
            ahead = legs.advance(legs.skip(state, clear), clear + 1)
            latent = ahead.samples if ahead.step == legs.steps else ahead.prediction
            reading = self.reader.read(latent)
            draft = self.choice.add(state, reading)
            if draft is self.choice.winner:
                best = state, ahead, Look(latent, reading.motion, self._own(reading.frames))
            del reading  # before the next is decoded
            if draft.is_fit and not _rank(self.ask, self.reader.seconds, draft)[0]:
                break
        return best

    def _look(self, latent: Tensor) -> Look:
        reading = self.reader.read(latent)
        return Look(latent, reading.motion, self._own(reading.frames))

    def _own(self, frames: Tensor) -> Tensor | None:
        return frames if self.reader.tiny_vae is None else None

    def _is_off(self, look: Look) -> bool:
        return self.ask.error(look.motion) > OFF

    def _check(self, state: State) -> Reference | None:
        look = self._look(state.prediction)
        return self._reference(state, look) if self._is_off(look) else None

    def _drawn_to(self, reference: Reference | None, state: State) -> State:
        if reference is None:
            return state
        return self._pushed(state, reference.latent - self.reader.video_of(state.prediction))

    def _finish(self, state: State, first: tuple[State, Look] | None = None) -> Result:
        """Run the free steps. If they undo the correction, lean against that and run them again."""
        legs, video_of = self.legs, self.reader.video_of
        done = first[0] if first else legs.advance(state, legs.steps)
        look = first[1] if first else self._look(done.samples)
        results, gain = [Result(done, look.motion, [*self._corrections])], 1.0
        for _ in range(ENDINGS):
            passes = judge(look.motion, self.ask.target).passed
            if passes and self.ask.error(look.motion) <= NEAR_MISS:
                break
            if not (reference := self._reference(state, look, redoes_ending=True)):
                break
            target, known = reference
            for _ in range(PUSHES):
                before = video_of(done.samples)
                push = gain * known * (target - before)
                state = self._pushed(state, push)
                done = legs.advance(state, legs.steps)
                # How much of a push comes through differs from model to model, so it is measured.
                response = ((video_of(done.samples) - before) * push).sum() / push.square().sum()
                gain = float(1 / response.nan_to_num(1).clamp(1 / MOST_GAIN, 1))
            look = self._look(done.samples)
            results.append(Result(done, look.motion, [*self._corrections]))
        return min(results, key=self._shortfall)

    def _shortfall(self, result: Result) -> tuple[bool, bool, float]:
        motion = result.motion
        passed = judge(motion, self.ask.target).passed
        return motion.verdict in UNFIT, not passed, self.ask.error(motion)

    def _reference(
        self, state: State, look: Look, *, redoes_ending: bool = False
    ) -> Reference | None:
        """None if nothing can help."""
        motion, ask, level = look.motion, self.ask, self.legs.levels[state.step]
        tempo, camera_aim = 1.0, None
        can_retime = motion.subject_moves and motion.object_speed > 0
        if can_retime and ask.object.error(motion.object_motion) > CLOSE:
            # The less noise is left, the less the model can mend of a made-up ending.
            tempo = min(scale.object_speed(ask.object.aim) / motion.object_speed, 1 + 4 * level**2)
        if ask.camera.error(motion.camera_motion) > CLOSE:
            camera_aim = ask.camera.aim
        if motion.verdict in UNFIT or (tempo == 1 and camera_aim is None):
            return None

        scores = motion.object_motion, motion.camera_motion
        correction = Correction(state.step, level, *scores, tempo, camera_aim, redoes_ending)
        self._corrections.append(correction)
        self._course = self._course or motion
        frames, known = corrected(
            self.reader.decode(look.latent) if look.frames is None else look.frames,
            self.reader.fps,
            motion,
            tempo,
            None if camera_aim is None else scale.camera_speed(camera_aim),
            self._course,
            comfy.model_management.throw_exception_if_processing_interrupted,
        )
        target = self.reader.encode(frames).to(look.latent)
        _, _, length, height, width = target.shape
        unknown = F.adaptive_max_pool3d(1 - known[None, 1:].float(), (length - 1, height, width))
        return Reference(target, F.pad(1 - unknown, (0, 0, 0, 0, 1, 0)).to(target))

    def _pushed(self, state: State, change: Tensor) -> State:
        """The first frame, the guides and the sound are left alone."""
        call, length = self.legs.call, self.reader.length
        video = call.video_of(state.samples).clone()
        video[:, :, 1:length] += change[:, :, 1:]
        return replace(state, samples=call.with_video(state.samples, video))
