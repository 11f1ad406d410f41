"""Putting DyMoS on a model, and its report."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from torch import Tensor

from .. import reporting
from ..families import FAMILIES, family_of, find_start_images
from ..families.start_image import StartImage
from ..families.tokens import patch_size
from ..host.sampling import SamplerCall
from ..lever.patch import add_lever
from ..lever.report import LeverReport
from ..lever.window import Window, why_off
from .passes import BiasedRun
from .settings import DyMoSSettings

KEY = "unfreeze_dymos"  # of our wrapper, and of the DyMoSSettings in the model's options
BYPASSED = (
    "DyMoS cannot work with {guider}: it, or the sampler, calls the model without ComfyUI's hooks "
    "or without the positive. Use a stock guider and sampler, or take DyMoS off this model."
)


@dataclass(frozen=True, kw_only=True)
class DyMoSReport(LeverReport):
    kind, lever, verb = "dymos", "DyMoS", "bias"
    json_names: ClassVar[dict[str, str]] = {"steps": "biased_steps", "passes": "biased_passes"}

    def text(self) -> str:
        direction = "more" if self.strength > 0 else "less"
        return self._sentence(
            [f"strength {self.strength:g}, for {direction} motion"], "no extra pass"
        )


def patch_model(model: Any, settings: DyMoSSettings) -> Any:
    """A clone of the model patcher that samples with DyMoS, in place of any DyMoS it had."""
    return add_lever(model, KEY, DyMoSReport.lever, settings, sample_with_dymos)


def check_supported(call: SamplerCall) -> list[StartImage]:
    """The start images that DyMoS would loosen. Raises, with the remedy, if it can't."""
    images = [image for image in find_start_images(call, "DyMoS") if image.opens_clip]
    family = family_of(call.patcher)
    if family.attention is None:
        names = ", ".join(each.name for each in FAMILIES if each.attention and not each.refusal)
        raise ValueError(
            f"DyMoS does not support {family.name}, only {names}. Use More Motion (ALG) instead."
        )
    if not images:
        raise ValueError(
            "DyMoS needs a start image, and this clip is given only later frames. "
            "Connect one, or use More Motion (ALG) instead."
        )
    if call.video.shape[2] < 2:
        raise ValueError("DyMoS needs a clip, and this latent has one frame. Raise its length.")
    if call.video.shape[2] <= patch_size(call.patcher.model.diffusion_model)[0]:
        raise ValueError(
            "DyMoS has no later frames to act on, since this model sees the whole clip as one. "
            "Take DyMoS off this model."
        )
    return images


def sample_with_dymos(call: SamplerCall, node: str | None) -> Tensor:
    """This runs before the model is loaded, so most errors cost no GPU time."""
    settings: DyMoSSettings = call.options[KEY]
    report = DyMoSReport(strength=settings.strength)
    if reason := why_off(settings, call):
        reporting.add(replace(report, why_idle=reason), node, early=True)
        return call.run()
    window = Window(call, node, settings, DyMoSReport)
    if not window.is_reached:  # It needs no start image then: it may be an upscaler's sampler.
        reporting.add(window.describe(report), node, early=True)
        return call.run()

    window.images = check_supported(call)
    with call.temporary_options() as options:
        window.add_hooks(options)
        BiasedRun(window, settings.strength).add_hooks(options)
        samples = call.run()
    if not window.passes:
        raise ValueError(BYPASSED.format(guider=type(call.guider).__name__))
    reporting.add(window.describe(report), node)
    return samples
