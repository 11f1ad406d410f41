"""Putting ALG on a model: a wrapper around each run of a sampler, which holds that run's state."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import comfy.conds
from torch import Tensor

from .. import record
from ..families import find_start_images
from ..host.conds import ID_KEY, Cond
from ..host.graph import running_node
from ..host.sampling import SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY
from ..schedule import Schedule, StepPosition, schedule_of
from .first_frame import restorable_frame, run_restoring
from .grounding_cache import stride
from .guidance import ALGGuidance
from .report import ALGReport, ReplacedReport, format_steps
from .settings import ALGSettings
from .window import Window

KEY = "unfreeze_alg"  # of our wrapper, and of the ALGSettings in the model's options
_NODES = "unfreeze_alg_nodes"  # the ALG nodes on this model's wire, of which the last acts


def patch_model(model: Any, settings: ALGSettings) -> Any:
    """A clone of the model patcher that samples with ALG, in place of any ALG it had."""
    nodes = (*model.model_options.get(_NODES, ()), running_node())
    patched = wrap_sampler(model, KEY, record.recorded(partial(_sample, nodes)))
    patched.model_options |= {KEY: settings, _NODES: nodes}
    return patched


def _sample(nodes: tuple[str | None, ...], call: SamplerCall) -> Tensor:
    """This runs before the model is loaded, so most errors cost no GPU time."""
    *replaced, node = nodes
    for other in replaced:
        record.add(ReplacedReport(), other, early=True)
    settings: ALGSettings = call.options[KEY]
    runs = [report for report in record.current().reports(ALGReport) if report.total_steps]
    earlier = runs[-1] if runs else None
    stopped_at = StepPosition(earlier.last_step, earlier.total_steps) if earlier else None
    schedule = schedule_of(call, settings.sigmas, stopped_at)
    if (reason := _why_off(settings, call)) or schedule is None:
        why = reason or "this sampler takes no step"
        report = ALGReport(settings.strength, settings.mode, str(settings.filter), why_idle=why)
        record.add(report, node, early=True)
        return call.run()

    continues = stopped_at == (schedule.steps[0], schedule.total)
    window = Window.of(settings, call, schedule, earlier if continues else None)
    return _sample_with_alg(call, schedule, window, node)


def _sample_with_alg(
    call: SamplerCall, schedule: Schedule, window: Window, node: str | None
) -> Tensor:
    settings: ALGSettings = call.options[KEY]
    in_window = any(map(window.filter_at, schedule.steps))
    images = []
    # A sampler outside the window needs no start image: it may be an upscaler on the same model.
    with nullcontext() if in_window else suppress(ValueError):
        images = find_start_images(call)
    # If ALG was off in the earlier samplers, as on Wan 2.2's first expert, the clip is stock's,
    # so the first frame is not restored either.
    earlier = record.current().reports(ALGReport)
    stays_off = earlier and not in_window and not any(report.total_steps for report in earlier)
    restores = settings.restore_first_frame and schedule.finishes and not stays_off
    frame = restorable_frame(call, images) if restores else None
    mode, notes = (
        _usable_mode(settings, call, schedule, window) if in_window else (settings.mode, [])
    )
    report = ALGReport(
        strength=settings.strength,
        mode=mode,
        filter=str(settings.filter),
        why_idle=_why_idle(call, schedule, window, in_window),
        start_image=" and ".join(image.name for image in images),
        last_step=schedule.steps[-1] + 1,
        total_steps=schedule.total,
        estimated=schedule.estimated,
        first_frame_restored=frame is not None and call.is_stock_sampler,
        notes=tuple(window.notes),
    )
    if not in_window:
        record.log_early(report.text(), node)
    elif notes:
        record.log_early(f"ALG will run as {mode}: {'; '.join(notes)}.", node)

    guidance = ALGGuidance(call, images, schedule, window, mode)
    with call.temporary_options() as options:
        if in_window:
            guidance.add_hooks(options)
        samples, restored = (
            (call.run(), False) if frame is None else run_restoring(call, frame, schedule)
        )
    if in_window:
        guidance.check_hook_ran()
    report = replace(
        report,
        why_idle="" if guidance.filtered_steps else report.why_idle,
        filtered_steps=sorted(step + 1 for step in guidance.filtered_steps),
        steps_left=[
            step + 1 for step in window.steps if schedule.steps[-1] < step < schedule.total
        ],
        postponed=window.postponed,
        extra_passes=guidance.extra_passes,
        first_frame_restored=restored,
        notes=(*window.notes, *notes),
    )
    record.add(report, node)
    return samples


def _why_off(settings: ALGSettings, call: SamplerCall) -> str | None:
    height, width = call.video.shape[-2:]
    if not (settings.strength and settings.duration):
        return f"{'duration' if settings.strength else 'strength'} is 0"
    if not settings.filter.changes(height, width):
        return f"{settings.filter} leaves a {width}x{height} latent as it is, so raise it"
    return None


def _why_idle(call: SamplerCall, schedule: Schedule, window: Window, in_window: bool) -> str:
    """The reason to give, should no step be filtered."""
    wanted = [step + 1 for step in window.steps]
    if any(report.filtered_steps for report in record.current().reports(ALGReport)):
        outcome = "and an earlier sampler has filtered its part"
    elif in_window:
        outcome = "so lower delay, raise duration, or use another sampler"
    elif min(window.steps) > schedule.steps[-1]:
        outcome = "which is a later sampler's"
    elif call.adds_noise:
        outcome = "so raise denoise to 1, or put ALG on the first stage's model"
    else:
        outcome = "so the model that runs there needs ALG"
    runs = f"runs {format_steps({step + 1 for step in schedule.steps})} of {schedule.total}"
    which = "kept none of the window's steps" if in_window else runs
    return f"which {which}; the window is {format_steps(wanted)}, {outcome}"


def _usable_mode(
    settings: ALGSettings, call: SamplerCall, schedule: Schedule, window: Window
) -> tuple[str, list[str]]:
    """The mode that can run, and why it is not the one that was asked for."""
    if settings.mode != "filtered_only" and (reason := _why_no_negative(call)):
        return "filtered_only", [f"{reason}, so only this mode is possible"]
    filtered_here = sum(step in schedule.steps for step in window.steps)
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
