"""Putting the scout on a model: the outermost wrapper around each sampler run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...filters.lowpass import LowPass, check_range
from ...motion.meter import measure
from ..alg.patch import KEY as ALG
from ..alg.settings import Settings
from ..host import SamplerCall as Inputs
from ..host import wrap_sampler
from ..intensity import INTENSITY_KEY, asked_of, honour
from ..record import recorded
from ..schedule import Schedule, schedule_of
from .attempts import Attempts, draft_seeds
from .choice import UNFIT, Choice, Draft
from .reader import Reader

KEY = "unfreeze_scout"
MAX_DRAFTS = 256
MAX_FPS = 240

# Given the report, and the choice if one was made.
Show = Callable[[str, Choice | None], None]


@dataclass(frozen=True, eq=False)
class Scout:
    drafts: int = 7
    draft_length: float = 0.25
    tolerance: float = 1.0
    stop_when_near: bool = True
    steer_alg: bool = True
    fps: float = 0.0
    vae: Any = None

    def __post_init__(self) -> None:
        check_range("drafts", self.drafts, 1, MAX_DRAFTS)
        check_range("draft_length", self.draft_length, 0.01, 1)
        check_range("tolerance", self.tolerance, 0, 9)
        check_range("fps", self.fps, 0, MAX_FPS)

    def draft_steps(self, schedule: Schedule) -> int:
        # The first prediction is made from pure noise, so it is much the same for every seed.
        wanted = max(2, math.ceil(round(self.draft_length * schedule.total, 6)))
        return min(wanted, len(schedule.steps))


def patch_model(model: Any, scout: Scout, show: Show) -> Any:
    """A clone of the model patcher that scouts, in place of any scout it had."""
    return wrap_sampler(model, KEY, recorded(partial(_sample, scout, show)), outermost=True)


def _sample(scout: Scout, show: Show, inputs: Inputs) -> Tensor:
    noise, seed, callback, disable_pbar = (
        inputs.noise,
        inputs.seed,
        inputs.callback,
        inputs.disable_pbar,
    )
    alg: Settings | None = inputs.options.get(ALG)
    schedule = schedule_of(inputs, alg.sigmas if alg else None)
    honour(asked_of(inputs.positive))
    if schedule is None or schedule.steps[0] > 0 or not noise.any():
        show("Scout: no drafts in this sampler; the one that starts from noise settles it.", None)
        return inputs.run()

    attempts = Attempts(
        inputs.executor,
        inputs.latent_image,
        inputs.sampler,
        inputs.sigmas,
        inputs.denoise_mask,
        inputs.latent_shapes,
        inputs.later,
    )
    _check_latent(inputs)
    if seed is None or not torch.equal(noise.cpu(), attempts.noise(seed)):
        raise ValueError(
            "The scout tries other seeds, but this sampler's noise does not come from its seed "
            "alone. Use KSampler or RandomNoise on a new latent, or take the scout off the model."
        )
    choice = Choice(_asked(inputs), scout.tolerance)
    reader = Reader(inputs, scout.vae, scout.fps)
    steps = scout.draft_steps(schedule)

    def progress(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
        # One bar for the drafts and the final run.
        if callback is not None:
            before = len(choice.drafts) * steps
            callback(before + step, denoised, x, planned * steps + total)

    planned = scout.drafts
    low_pass = alg.filter if alg and alg.duration else None
    steers = scout.steer_alg and alg is not None and _can_steer(alg, schedule, steps)
    for number, tried in enumerate(draft_seeds(seed, scout.drafts), 1):
        frames, fps = reader.read(attempts.draft(tried, low_pass, steps, progress))
        motion = measure(frames, fps)
        draft = Draft(
            number, tried, low_pass, motion.object_motion, motion.camera_motion, motion.verdict
        )
        choice.add(draft, frames, fps)
        del frames  # Before the next draft's are decoded.
        if scout.stop_when_near and choice.came_near:
            break
        if steers and low_pass is not None:
            low_pass = _steered(low_pass, draft, choice)

    planned, in_drafts = len(choice.drafts), attempts.passes
    samples = attempts.run(choice.winner.seed, choice.winner.filter, progress, disable_pbar)
    spent = f"{attempts.passes} passes: {in_drafts} in drafts of {steps} steps, the rest to finish."
    show("\n".join(choice.lines(spent, reader.describe())), choice)
    return samples


def _check_latent(inputs: Inputs) -> None:
    if inputs.video.ndim != 5:
        raise ValueError("The scout needs a video's latent. Take it off this picture model.")
    if len(inputs.video) > 1:
        raise ValueError("The scout picks one seed for one clip. Set batch_size to 1.")


def _asked(inputs: Inputs) -> tuple[float, float]:
    asked: set[tuple[float, float]] = {
        cond[INTENSITY_KEY] for cond in inputs.positive if INTENSITY_KEY in cond
    }
    if not asked:
        raise ValueError(
            "The scout was asked for no motion in particular. Put Set Object and Camera Motion "
            "(MotionStoneIntensity) on the positive of this sampler."
        )
    if len(asked) > 1:
        raise ValueError(
            "The scout scores the whole clip, so it cannot aim at several intensities. Give the "
            "positive one pair of intensities, or use an adapter for regions."
        )
    return asked.pop()


def _can_steer(alg: Settings, schedule: Schedule, draft_steps: int) -> bool:
    """A draft must feel ALG, and no later sampler may go on with the filter that the user set."""
    window = alg.window(schedule.total)
    return min(window) < draft_steps and max(window) <= schedule.steps[-1]


def _steered(low_pass: LowPass, draft: Draft, choice: Choice) -> LowPass:
    """More blur after too little motion; less after too much, or after a cut, its known harm."""
    excess = sum(draft.errors(choice.asked))
    if draft.verdict in UNFIT or excess > choice.tolerance:
        return low_pass.stepped(-1)
    return low_pass.stepped(+1) if excess < -choice.tolerance else low_pass
