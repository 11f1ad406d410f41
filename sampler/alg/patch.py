"""Putting ALG on a model, and its report."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import comfy.conds
from torch import Tensor

from ...filters.lowpass import DownUp
from .. import reporting
from ..families import find_start_images
from ..host.conds import ID_KEY, Cond
from ..host.sampling import SamplerCall
from ..intensity import INTENSITY_KEY
from ..lever.patch import add_lever
from ..lever.report import LeverReport
from ..lever.window import Window, why_off
from .first_frame import restorable_frame, run_restoring
from .grounding_cache import stride
from .guidance import ALGGuidance
from .settings import ALGSettings

KEY = "unfreeze_alg"  # of our wrapper, and of the ALGSettings in the model's options


@dataclass(frozen=True, kw_only=True)
class ALGReport(LeverReport):
    kind, lever, verb = "alg", "ALG", "filter"
    json_names: ClassVar[dict[str, str]] = {"steps": "filtered_steps", "passes": "extra_passes"}

    mode: str
    filter: str
    first_frame_restored: bool = False

    def followed_by(self, later: "ALGReport") -> "ALGReport":
        return replace(super().followed_by(later), first_frame_restored=later.first_frame_restored)

    def text(self) -> str:
        settings = [self.mode]
        if self.strength != 1:
            settings.append(f"strength {self.strength:g}")
        if self.filter != str(DownUp()):
            settings.append(self.filter)
        cost = f"{self.passes} extra pass{'' if self.passes == 1 else 'es'}"
        restored = ["first frame restored at the end"] if self.first_frame_restored else []
        return self._sentence(settings, cost, restored)


def patch_model(model: Any, settings: ALGSettings) -> Any:
    """A clone of the model patcher that samples with ALG, in place of any ALG it had."""
    return add_lever(model, KEY, ALGReport.lever, settings, _sample)


def _sample(call: SamplerCall, node: str | None) -> Tensor:
    """This runs before the model is loaded, so most errors cost no GPU time."""
    settings: ALGSettings = call.options[KEY]
    report = ALGReport(strength=settings.strength, mode=settings.mode, filter=str(settings.filter))
    height, width = call.video.shape[-2:]

    def blurs(level: float) -> bool:
        return settings.filter.at_level(level).changes(height, width)

    reason = why_off(settings, call)
    if not reason and not blurs(1):
        reason = f"{settings.filter} leaves a {width}x{height} latent as it is, so raise it"
    if reason:
        reporting.add(replace(report, why_idle=reason), node, early=True)
        return call.run()

    window = Window(call, node, settings, ALGReport, blurs)
    # A sampler outside the window needs no start image: it may be an upscaler on the same model.
    with nullcontext() if window.is_reached else suppress(ValueError):
        window.images = find_start_images(call, "ALG")
    frame = restorable_frame(window) if settings.restore_first_frame else None
    if window.is_reached:
        report = replace(report, mode=_usable_mode(settings, window))
        with ALGGuidance(window, settings, report.mode).hooked():
            samples, restored = run_restoring(window, frame)
    else:
        will_restore = frame is not None and call.is_stock_sampler
        expected = replace(window.describe(report), first_frame_restored=will_restore)
        reporting.log_early(expected.text(), node)
        samples, restored = run_restoring(window, frame)
    reporting.add(replace(window.describe(report), first_frame_restored=restored), node)
    return samples


def _usable_mode(settings: ALGSettings, window: Window) -> str:
    """The mode that can run. If it is not the one that was set, the user is told why."""
    filtered_here = sum(step in window.schedule.steps for step in window.steps)
    if settings.mode != "filtered_only" and (reason := _why_no_negative(window.call)):
        mode, note = "filtered_only", f"{reason}, so only this mode is possible"
    elif settings.mode == "fast" and min(filtered_here, stride(len(window.steps))) == 1:
        mode, note = "full", "its duration in this sampler is too short for fast to save a pass"
    else:
        return settings.mode
    window.notes.append(note)
    reporting.log_early(f"ALG will run as {mode}: {note}.", window.node)
    return mode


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
