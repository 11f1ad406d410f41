"""The ways of making a clip that `bench control` compares, all through the host's own nodes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import comfy.utils
import nodes
from comfy_extras.nodes_wan import WanImageToVideo
from torch import Tensor

from ...miniature.loader import ADAPTER, conditioning, load_miniature
from ...miniature.network import FRAMES, SIZE
from ...sampler.adapter import apply_adapter
from ...sampler.intensity import HONOURS_INTENSITY, with_intensity
from .control_protocol import Arm, Request

STEPS = 20


class Rig:
    """The miniature, wired as in its workflows."""

    def __init__(self, weights: Path, cfg: float) -> None:
        comfy.utils.set_progress_bar_enabled(False)
        self.model, self.vae = load_miniature(weights)
        self.cfg = cfg

    def sample(self, model: Any, request: Request) -> Tensor:
        """The latent. `model` is asked for the intensities if anything on it honours them."""
        positive, negative, latent = WanImageToVideo.execute(
            positive=conditioning(request.prompt),
            negative=conditioning(""),
            vae=self.vae,
            width=SIZE,
            height=SIZE,
            length=FRAMES,
            batch_size=1,
            start_image=request.start_image,
        ).result
        if model.model_options.get(HONOURS_INTENSITY):
            positive = with_intensity(model, positive, request.object_motion, request.camera_motion)
        (latent,) = nodes.KSampler().sample(
            model, request.seed, STEPS, self.cfg, "euler", "simple", positive, negative, latent
        )
        samples: Tensor = latent["samples"]
        return samples

    def decode(self, latent: Tensor) -> Tensor:
        frames: Tensor = nodes.VAEDecode().decode(self.vae, {"samples": latent})[0]
        return frames

    def clip(self, model: Any, request: Request) -> Tensor:
        return self.decode(self.sample(model, request))


def adapter_arm(rig: Rig, path: Path = ADAPTER) -> Arm:
    return partial(rig.clip, apply_adapter(rig.model, path))


def plain_arm(rig: Rig) -> Arm:
    """One run of the base, which cannot be asked for anything."""
    return partial(rig.clip, rig.model)


# To add an arm, add its maker here.
ARMS: dict[str, Callable[[Rig], Arm]] = {"adapter": adapter_arm, "plain": plain_arm}
