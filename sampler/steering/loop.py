"""Closed-loop steering: draft, measure the prediction, correct it, and let the model finish.

A correction retimes and re-aims the decoded prediction, encodes it as a reference, and adds the
difference to the noisy latent. Its timing is set by noise levels, so that any schedule works.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import comfy.model_management
import torch.nn.functional as F
from torch import Tensor

from ...motion import scale
from ...motion.meter import Measurement
from ...motion.target import Dials, has_valid_scores
from ..drafts.ranking import DraftRanking, Rank
from ..drafts.reader import LatentReader, MeasuredLatent
from ..drafts.segments import SamplingState, SegmentedRun
from .correction import corrected
from .report import Correction

# Noise levels.
DRAFT_NOISE = 0.82  # a draft ends: the motion is decided, and the model can still repaint
LOOK_AHEAD_NOISE = 0.65  # a draft is measured: the prediction is sharp enough to warp
CHECK_NOISES = (0.6, 0.35)  # the prediction is measured again

# Errors, in points of the scale from the aim.
MAX_ERROR = 0.5  # over this, a prediction is corrected
MAX_AXIS_ERROR = 0.25  # up to this, a correction leaves that axis alone
MAX_FINAL_ERROR = 0.7  # over this, a finished clip's last steps run again

FREE_SHARE = 0.1  # of the steps: the last ones, which run uncorrected
MAX_RETRIES = 2  # times that the free steps are retried with a new reference
PUSHES_PER_RETRY = 2  # runs of the free steps in each retry, with no decode between them
MAX_PUSH_GAIN = 3.0  # the factor by which a push may grow, since the free steps undo part of it
SPEED_UP_GAIN = 4  # a correction speeds a subject up by at most 1 + this * noise level ** 2
# Speeding up runs out of frames. Over either of these amounts to invent, another seed is tried.
MAX_INVENTED_SHARE = 2 / 3
MAX_INVENTED_SECONDS = 1.5


class Reference(NamedTuple):
    latent: Tensor  # of the corrected clip
    known: Tensor  # a mask, from 0 where the corrected clip is invented to 1


@dataclass(frozen=True, eq=False)
class SteeredClip:
    state: SamplingState
    motion: Measurement
    corrections: list[Correction]


def _excess_invented(ask: Dials, seconds: float, motion: Measurement) -> float:
    """The share of the clip that speeding it up would have to invent, beyond what is allowed."""
    if ask.object.aim <= motion.object_motion:
        return 0.0
    if ask.object.error(motion.object_motion) <= MAX_ERROR:
        return 0.0
    needed = scale.object_speed(ask.object.aim - MAX_ERROR)
    invented = 1 - scale.object_speed(motion.object_motion) / needed
    return max(0, invented - min(MAX_INVENTED_SHARE, MAX_INVENTED_SECONDS / seconds))


def _rank_draft(ask: Dials, seconds: float, motion: Measurement) -> Rank:
    return _excess_invented(ask, seconds, motion), ask.error(motion)


class SteeringLoop:
    def __init__(self, run: SegmentedRun, reader: LatentReader, ask: Dials) -> None:
        self.run, self.reader, self.ask = run, reader, ask
        self.first_free = run.steps - math.ceil(round(FREE_SHARE * run.steps, 6))
        self.ranking = DraftRanking(run, partial(_rank_draft, ask, reader.seconds))
        self._corrections: list[Correction] = []
        # The uncorrected clip gives the camera's direction, which a correction may obscure.
        self._uncorrected: Measurement | None = None

    def sample(self, drafts: int) -> SteeredClip:
        run = self.run
        if self.ask.accepts_any:
            state = run.advance(run.start(run.call.seed or 0), run.steps)
            return SteeredClip(state, self.reader.measure(state.samples).motion, [])

        state, ahead, measured = self._best_draft(drafts)
        reference = self._reference_if_off(state, measured)
        if reference is None and ahead.step == state.step + 1:  # Reuse the look-ahead's step.
            if ahead.step == run.steps:
                return self._finish(state, (ahead, measured))
            state = ahead if ahead.step <= self.first_free else state
        del measured
        state = self._apply_reference(reference, state)
        for check in sorted({run.step_at_noise(level) for level in CHECK_NOISES}):
            if state.step < check < self.first_free:
                state = run.advance(state, check)
                reference = self._reference_if_off(state, self.reader.measure(state.prediction))
                if reference is None:
                    break
                state = self._apply_reference(reference, state)
        if state.step < self.first_free:
            state = run.advance(state, self.first_free)
            if reference is not None:  # The last check was off target, so undo any drift since.
                drift = reference.latent - self.reader.video_of(state.prediction)
                state = self._push(state, reference.known * drift)
        return self._finish(state)

    def _best_draft(self, count: int) -> tuple[SamplingState, SamplingState, MeasuredLatent]:
        """The best draft, its one-pass look-ahead at less noise, and the latter's measurement."""
        run = self.run
        steps = max(1, min(self.first_free, run.step_at_noise(DRAFT_NOISE)))
        for start in self.ranking.starts(count, steps, self.ask.target):
            state = run.advance(start, steps)
            ahead_step = max(steps, run.step_at_noise(LOOK_AHEAD_NOISE))
            ahead = run.advance(run.jump(state, ahead_step), ahead_step + 1)
            latent = ahead.samples if ahead.step == run.steps else ahead.prediction
            measured = self.reader.measure(latent)
            if self.ranking.add(state, measured) is self.ranking.winner:
                best = state, ahead, measured
            motion = measured.motion
            del measured  # Free its frames before the next draft runs.
            too_slow = _excess_invented(self.ask, self.reader.seconds, motion) > 0
            if has_valid_scores(motion.verdict) and not too_slow:
                break
        return best

    def _reference_if_off(self, state: SamplingState, measured: MeasuredLatent) -> Reference | None:
        is_off = self.ask.error(measured.motion) > MAX_ERROR
        return self._make_reference(state, measured) if is_off else None

    def _apply_reference(self, reference: Reference | None, state: SamplingState) -> SamplingState:
        if reference is None:
            return state
        return self._push(state, reference.latent - self.reader.video_of(state.prediction))

    def _finish(
        self, state: SamplingState, first: tuple[SamplingState, MeasuredLatent] | None = None
    ) -> SteeredClip:
        """Run the free steps. If they undo the correction, overcorrect and run them again."""
        run, video_of = self.run, self.reader.video_of
        done = first[0] if first else run.advance(state, run.steps)
        measured = first[1] if first else self.reader.measure(done.samples)
        results, gain = [SteeredClip(done, measured.motion, [*self._corrections])], 1.0
        for _ in range(MAX_RETRIES):
            passed = self.ask.target.is_met(measured.motion)
            if passed and self.ask.error(measured.motion) <= MAX_FINAL_ERROR:
                break
            if not (reference := self._make_reference(state, measured, redoes_ending=True)):
                break
            for _ in range(PUSHES_PER_RETRY):
                before = video_of(done.samples)
                push = gain * reference.known * (reference.latent - before)
                state = self._push(state, push)
                done = run.advance(state, run.steps)
                # The share of a push that survives the free steps varies by model, so measure it.
                response = ((video_of(done.samples) - before) * push).sum() / push.square().sum()
                gain = float(1 / response.nan_to_num(1).clamp(1 / MAX_PUSH_GAIN, 1))
            measured = self.reader.measure(done.samples)
            results.append(SteeredClip(done, measured.motion, [*self._corrections]))
        return min(results, key=self._rank_result)

    def _rank_result(self, result: SteeredClip) -> tuple[bool, bool, float]:
        motion = result.motion
        passed = self.ask.target.is_met(motion)
        return not has_valid_scores(motion.verdict), not passed, self.ask.error(motion)

    def _make_reference(
        self, state: SamplingState, measured: MeasuredLatent, *, redoes_ending: bool = False
    ) -> Reference | None:
        """The measured clip, corrected and encoded. None if no correction can help."""
        motion, ask, level = measured.motion, self.ask, self.run.noise_levels[state.step]
        tempo, camera_aim = 1.0, None
        can_retime = motion.subject_moves and motion.object_speed > 0
        if can_retime and ask.object.error(motion.object_motion) > MAX_AXIS_ERROR:
            # The less noise is left, the less of an invented ending the model can repaint.
            max_tempo = 1 + SPEED_UP_GAIN * level**2
            tempo = min(scale.object_speed(ask.object.aim) / motion.object_speed, max_tempo)
        if ask.camera.error(motion.camera_motion) > MAX_AXIS_ERROR:
            camera_aim = ask.camera.aim
        if not has_valid_scores(motion.verdict) or (tempo == 1 and camera_aim is None):
            return None

        scores = motion.object_motion, motion.camera_motion
        correction = Correction(state.step, level, *scores, tempo, camera_aim, redoes_ending)
        self._corrections.append(correction)
        self._uncorrected = self._uncorrected or motion
        frames, known = corrected(
            self.reader.decode(measured.latent) if measured.frames is None else measured.frames,
            self.reader.fps,
            motion,
            tempo,
            None if camera_aim is None else scale.camera_speed(camera_aim),
            self._uncorrected,
            comfy.model_management.throw_exception_if_processing_interrupted,
        )
        latent = self.reader.encode(frames).to(measured.latent)
        _, _, length, height, width = latent.shape
        unknown = F.adaptive_max_pool3d(1 - known[None, 1:].float(), (length - 1, height, width))
        return Reference(latent, F.pad(1 - unknown, (0, 0, 0, 0, 1, 0)).to(latent))

    def _push(self, state: SamplingState, change: Tensor) -> SamplingState:
        """Add `change` to the noisy latent, apart from its first frame, guides and audio."""
        call, length = self.run.call, self.reader.length
        video = call.video_of(state.samples).clone()
        video[:, :, 1:length] += change[:, :, 1:]
        return replace(state, samples=call.with_video(state.samples, video))
