"""Putting ALG on a model: what happens around each run of a sampler."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import comfy.conds
from torch import Tensor

from .. import record
from ..families import find_start_images
from ..host.conds import ID_KEY, Cond
from ..host.sampling import SamplerCall
from ..intensity import INTENSITY_KEY
from ..lever.patch import add_lever
from ..lever.window import Window, why_off
from .first_frame import restorable_frame, run_restoring
from .grounding_cache import stride
from .guidance import ALGGuidance
from .report import ALGReport
from .settings import ALGSettings

KEY = "unfreeze_alg"  # of our wrapper, and of the ALGSettings in the model's options


def patch_model(model: Any, settings: ALGSettings) -> Any:
    """A clone of the model patcher that samples with ALG, in place of any ALG it had."""
    return add_lever(model, KEY, ALGReport.lever, settings, _sample)


def _sample(call: SamplerCall, node: str | None) -> Tensor:
    """This runs before the model is loaded, so most errors cost no GPU time."""
    settings: ALGSettings = call.options[KEY]
    report = ALGReport(strength=settings.strength, mode=settings.mode, filter=str(settings.filter))
    height, width = call.video.shape[-2:]
    reason = why_off(settings, call)
    if not (reason or settings.filter.changes(height, width)):
        reason = f"{settings.filter} leaves a {width}x{height} latent as it is, so raise it"
    if reason:
        record.add(replace(report, why_idle=reason), node, early=True)
        return call.run()

    def blurs(level: float) -> bool:
        return settings.filter.at_level(level).changes(height, width)

    return _sample_with_alg(call, Window(call, settings, ALGReport, blurs), report, node)


def _sample_with_alg(
    call: SamplerCall, window: Window, report: ALGReport, node: str | None
) -> Tensor:
    settings: ALGSettings = call.options[KEY]
    images = []
    # A sampler outside the window needs no start image: it may be an upscaler on the same model.
    with nullcontext() if window.is_reached else suppress(ValueError):
        images = find_start_images(call, report.lever)
    # If ALG was off in the earlier samplers, as on Wan 2.2's first expert, the clip is stock's,
    # so the first frame is not restored either.
    earlier = record.current().reports(ALGReport)
    stays_off = earlier and not window.is_reached and not any(run.total_steps for run in earlier)
    restores = settings.restore_first_frame and window.schedule.finishes and not stays_off
    frame = restorable_frame(call, images) if restores else None
    report = replace(
        report,
        start_image=" and ".join(image.name for image in images),
        first_frame_restored=frame is not None and call.is_stock_sampler,
    )
    if window.is_reached:
        mode, notes = _usable_mode(settings, call, window)
        report = replace(report, mode=mode, notes=tuple(notes))
        if notes:
            record.log_early(f"ALG will run as {mode}: {'; '.join(notes)}.", node)
    else:
        record.log_early(window.describe(report).text(), node)

    guidance = ALGGuidance(call, images, settings, window, report.mode)
    with call.temporary_options() as options:
        if window.is_reached:
            guidance.add_hooks(options)
        samples, restored = (
            (call.run(), False) if frame is None else run_restoring(call, frame, window.schedule)
        )
    if window.is_reached:
        guidance.check_hook_ran()
    report = replace(
        report,
        filtered_steps=sorted(step + 1 for step in window.acted),
        extra_passes=guidance.extra_passes,
        first_frame_restored=restored,
    )
    record.add(window.describe(report), node)
    return samples


def _usable_mode(settings: ALGSettings, call: SamplerCall, window: Window) -> tuple[str, list[str]]:
    """The mode that can run, and why it is not the one that was asked for."""
    if settings.mode != "filtered_only" and (reason := _why_no_negative(call)):
        return "filtered_only", [f"{reason}, so only this mode is possible"]
    filtered_here = sum(step in window.schedule.steps for step in window.steps)
    if settings.mode == "fast" and min(filtered_here, stride(len(window.steps))) == 1:
        return "full", ["the window is too short for fast to save a pass"]
    return settings.mode, []


def _why_no_negative(call: SamplerCall) -> str | None:
    # A negative without intensities of its own follows the positive's.
    has_intensities = any(INTENSITY_KEY in cond for cond in call.negative)
    ignored = {ID_KEY} if has_intensities else {ID_KEY, INTENSITY_KEY}

    def content(conds: list[Cond]) -> list[Cond]:
        return [{key: value for key, value in c.items() if key not in ignored} for c in conds]

    if not any("cross_attn" in cond for cond in call.negative):
        return "there is no negative"
    # With equal prompts the steering term is zero, and the formula gives stock sampling.
    if comfy.conds.is_equal(content(call.positive), content(call.negative)):
        return "the negative equals the positive"
    return None
