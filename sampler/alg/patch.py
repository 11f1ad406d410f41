"""Putting ALG on a model: one keyed wrapper around each sampler run, with state made per run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import comfy.conds
import comfy.model_patcher
import torch
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from ..families import find_start_images
from ..families.start_image import Cond, Inputs
from ..intensity import INTENSITY_KEY
from ..schedule import locate
from . import report
from .caches import pause_lazycache, pause_teacache
from .filtered_inputs import Run
from .first_frame import Callback, restorable_frame, restoring, with_first_frame
from .guidance import Guidance
from .settings import Settings

# Names our wrappers, and our Settings in the model's options.
KEY = "unfreeze_alg"

BYPASSED = (
    "ALG cannot work with {guider}: it, or the sampler, calls the model without ComfyUI's "
    "guidance hook. Use CFGGuider, BasicGuider or ALGGuider with a stock sampler, or take ALG off "
    "this model."
)


def patch_model(model: Any, settings: Settings, say: Callable[[str], None]) -> Any:
    """A clone of the model patcher that samples with ALG, in place of any ALG it had."""
    patched = model.clone()
    patched.model_options[KEY] = settings
    patched.remove_wrappers_with_key(WrappersMP.OUTER_SAMPLE, KEY)
    patched.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, KEY, partial(_sample, say))
    return patched


def _sample(
    say: Callable[[str], None],
    executor: Any,
    noise: Tensor,
    latent: Tensor,
    sampler: Any,
    sigmas: Tensor,
    denoise_mask: Tensor | None,
    callback: Callback | None,
    disable_pbar: bool,
    seed: int | None,
    *,
    latent_shapes: list[torch.Size],
    **later: Any,
) -> Tensor:
    """Runs before the model is loaded, so most refusals cost no GPU time at all."""

    def sample(on_step: Callback | None) -> Tensor:
        arguments = (noise, latent, sampler, sigmas, denoise_mask, on_step, disable_pbar, seed)
        samples: Tensor = executor(*arguments, latent_shapes=latent_shapes, **later)
        return samples

    guider = executor.class_obj
    patcher, settings = guider.model_patcher, guider.model_options[KEY]
    inputs = Inputs.of(guider, latent, denoise_mask, latent_shapes)
    size = inputs.video.shape[-2:]
    if reason := _why_off(settings, sigmas, size):
        say(f"ALG is off: {reason}.")
        return sample(callback)

    schedule = locate(sigmas, patcher.get_model_object("model_sampling"), settings.sigmas)
    window = settings.window(schedule.total)
    strengths = {
        step: strength
        for step, strength in window.items()
        if step in schedule.numbers and settings.filter.at(strength).changes(*size)
    }
    acts = any(step in strengths for step in schedule.steps)
    images = []
    # A later stage needs no start image: it may be an upscaler on the same model.
    with nullcontext() if acts else suppress(ValueError):
        images = find_start_images(inputs)
    run = Run(guider, inputs, images, latent, denoise_mask, latent_shapes, seed)

    notes, mode = [], settings.mode
    if mode != "filtered_only" and (reason := _why_no_negative(inputs)):
        mode = "filtered_only"
        notes += [f"{reason}, so only this mode is possible"] * acts
    if schedule.estimated:
        notes.append("the steps are estimated, so wire the whole schedule to `sigmas`")
    frame = restorable_frame(run) if settings.restore_first_frame and schedule.finishes else None
    if frame is not None:
        callback = callback and restoring(callback, frame, patcher.model)
        notes.append("first frame restored")

    if acts:
        filters = {step: settings.filter.at(strength) for step, strength in strengths.items()}
        guidance = Guidance(run, schedule, filters, strengths, mode)
        with _hooked(guider, guidance):
            samples = sample(callback)
        say(report.acted(guidance, notes))
    else:
        samples = sample(callback)
        say(report.outside_window(schedule, window, notes))
    return samples if frame is None else with_first_frame(samples, frame)


def _why_off(settings: Settings, sigmas: Tensor, size: torch.Size) -> str | None:
    if settings.duration == 0:
        return "duration is 0"
    if len(sigmas) < 2:
        return "this sampler takes no step"
    if not settings.filter.changes(*size):
        return f"{settings.filter} leaves a {size[1]}x{size[0]} latent as it is, so raise it"
    return None


def _why_no_negative(inputs: Inputs) -> str | None:
    # A negative without intensities of its own follows the positive's.
    ignored = (
        {"uuid"} if any(INTENSITY_KEY in c for c in inputs.negative) else {"uuid", INTENSITY_KEY}
    )

    def content(conds: list[Cond]) -> list[Cond]:
        return [{key: value for key, value in c.items() if key not in ignored} for c in conds]

    if not any("cross_attn" in cond for cond in inputs.negative):
        return "there is no negative"
    # With equal prompts the steering term is zero, and the formula gives stock sampling.
    if comfy.conds.is_equal(content(inputs.positive), content(inputs.negative)):
        return "the negative equals the positive"
    return None


@contextmanager
def _hooked(guider: Any, guidance: Guidance) -> Iterator[None]:
    """Hook into a copy of this run's options. Set at node time, other nodes would overwrite us."""
    bypassed = ValueError(BYPASSED.format(guider=type(guider).__name__))

    def is_cache_paused(sigma: Tensor) -> bool:
        # One step past the window too, which replaces what a cache kept from inside it.
        step = guidance.schedule.step_at(sigma)
        return step in guidance.filters or step - 1 in guidance.filters

    def before_pass(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not guidance.tally.calls:
            raise bypassed
        if is_cache_paused(sigma):
            pause_teacache(args[3])
        return executor(x, sigma, *args, **kwargs)

    original = guider.model_options
    options = guider.model_options = comfy.model_patcher.create_model_options_clone(original)
    options["sampler_calc_cond_batch_function"] = guidance
    add_wrapper_with_key(WrappersMP.APPLY_MODEL, KEY, before_pass, options, is_model_options=True)
    pause_lazycache(options, is_cache_paused)
    try:
        yield
    finally:
        guider.model_options = original
    if not guidance.tally.calls:
        raise bypassed
