"""Putting ALG on a model: one keyed wrapper around each sampler run, with state made per run."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import comfy.conds
from torch import Tensor

from .. import record
from ..families import find_start_images
from ..host import Cond, SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY
from ..job import running_node
from ..schedule import Place, Schedule, schedule_of
from .carry import stride
from .facts import ALGFacts, Replaced, span
from .first_frame import restorable_frame, run_restoring
from .guidance import Guidance
from .settings import Settings
from .window import Window

KEY = "unfreeze_alg"  # names our wrapper, and our Settings in the model's options
_NODES = "unfreeze_alg_nodes"  # the ALG nodes on this model's wire, of which the last acts


def patch_model(model: Any, settings: Settings) -> Any:
    """A clone of the model patcher that samples with ALG, in place of any ALG it had."""
    nodes = (*model.model_options.get(_NODES, ()), running_node())
    patched = wrap_sampler(model, KEY, record.recorded(partial(_sample, nodes)))
    patched.model_options |= {KEY: settings, _NODES: nodes}
    return patched


def _sample(nodes: tuple[str | None, ...], call: SamplerCall) -> Tensor:
    """Runs before the model is loaded, so most refusals cost no GPU time at all."""
    *replaced, node = nodes
    for other in replaced:
        record.note(Replaced(), other, early=True)
    settings: Settings = call.options[KEY]
    earlier = next((f for f in reversed(record.so_far().facts(ALGFacts)) if f.total_steps), None)
    left_off = Place(earlier.last_step, earlier.total_steps) if earlier else None
    schedule = schedule_of(call, settings.sigmas, left_off)
    if (reason := _why_off(settings, call)) or schedule is None:
        why = reason or "this sampler takes no step"
        facts = ALGFacts(settings.strength, settings.mode, str(settings.filter), why_idle=why)
        record.note(facts, node, early=True)
        return call.run()

    goes_on = left_off == (schedule.steps[0], schedule.total)
    window = Window.of(settings, call, schedule, earlier if goes_on else None)
    return _guided(call, schedule, window, node)


def _guided(call: SamplerCall, schedule: Schedule, window: Window, node: str | None) -> Tensor:
    settings: Settings = call.options[KEY]
    acts = any(map(window.filter_at, schedule.steps))
    images = []
    # A later stage needs no start image: it may be an upscaler on the same model.
    with nullcontext() if acts else suppress(ValueError):
        images = find_start_images(call)
    # Turning ALG off on Wan 2.2's first model must give stock's clip.
    before = record.so_far().facts(ALGFacts)
    stays_off = before and not acts and not any(facts.total_steps for facts in before)
    restores = settings.restore_first_frame and schedule.finishes and not stays_off
    frame = restorable_frame(call, images) if restores else None
    mode, notes = _mode(settings, call, schedule, window) if acts else (settings.mode, [])
    facts = ALGFacts(
        strength=settings.strength,
        mode=mode,
        filter=str(settings.filter),
        why_idle=_why_idle(call, schedule, window, acts),
        start_image=" and ".join(image.name for image in images),
        last_step=schedule.steps[-1] + 1,
        total_steps=schedule.total,
        estimated=schedule.estimated,
        first_frame_restored=frame is not None and call.is_stock_sampler,
        notes=tuple(window.notes),
    )
    if not acts:
        record.foretell(facts.text(), node)
    elif notes:
        record.foretell(f"ALG will run as {mode}: {'; '.join(notes)}.", node)

    guidance = Guidance(call, images, schedule, window, mode)
    with call.own_options() as options:
        if acts:
            guidance.hook(options)
        samples, restored = (
            (call.run(), False) if frame is None else run_restoring(call, frame, schedule)
        )
    if acts:
        guidance.check_was_asked()
    facts = replace(
        facts,
        why_idle="" if guidance.filtered_steps else facts.why_idle,
        filtered_steps=sorted(step + 1 for step in guidance.filtered_steps),
        steps_left=[
            step + 1 for step in window.steps if schedule.steps[-1] < step < schedule.total
        ],
        postponed=window.postponed,
        extra_passes=guidance.extra_passes,
        first_frame_restored=restored,
        notes=(*window.notes, *notes),
    )
    record.note(facts, node)
    return samples


def _why_off(settings: Settings, call: SamplerCall) -> str | None:
    height, width = call.video.shape[-2:]
    if not (settings.strength and settings.duration):
        return f"{'duration' if settings.strength else 'strength'} is 0"
    if not settings.filter.changes(height, width):
        return f"{settings.filter} leaves a {width}x{height} latent as it is, so raise it"
    return None


def _why_idle(call: SamplerCall, schedule: Schedule, window: Window, acts: bool) -> str:
    """The reason to give, should no step be filtered."""
    wanted = [step + 1 for step in window.steps]
    if any(facts.filtered_steps for facts in record.so_far().facts(ALGFacts)):
        outcome = "and an earlier sampler has filtered its part"
    elif acts:
        outcome = "so lower delay, raise duration, or use another sampler"
    elif min(window.steps) > schedule.steps[-1]:
        outcome = "which is a later sampler's"
    elif call.adds_noise:
        outcome = "so raise denoise to 1, or put ALG on the first stage's model"
    else:
        outcome = "so the model that runs there needs ALG"
    runs = f"runs {span({step + 1 for step in schedule.steps})} of {schedule.total}"
    which = "kept none of the window's steps" if acts else runs
    return f"which {which}; the window is {span(wanted)}, {outcome}"


def _mode(
    settings: Settings, call: SamplerCall, schedule: Schedule, window: Window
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
    ignored = (
        {"uuid"} if any(INTENSITY_KEY in c for c in call.negative) else {"uuid", INTENSITY_KEY}
    )

    def content(conds: list[Cond]) -> list[Cond]:
        return [{key: value for key, value in c.items() if key not in ignored} for c in conds]

    if not any("cross_attn" in cond for cond in call.negative):
        return "there is no negative"
    # With equal prompts the steering term is zero, and the formula gives stock sampling.
    if comfy.conds.is_equal(content(call.positive), content(call.negative)):
        return "the negative equals the positive"
    return None
