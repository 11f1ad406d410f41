"""The ways of making a clip that `bench control` compares, all through the host's own nodes."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import comfy.utils
import nodes
from comfy.patcher_extension import WrappersMP
from comfy_extras.nodes_wan import WanImageToVideo
from torch import Tensor

from ...miniature.loader import ADAPTER, conditioning, load_miniature
from ...miniature.network import FPS, FRAMES, SIZE
from ...miniature.scenes import start_image
from ...motion.meter import measure
from ...sampler.adapter import apply_adapter
from ...sampler.drafts.attempts import draft_seeds
from ...sampler.drafts.scout import Scout, patch_model
from ...sampler.intensity import with_intensity
from .protocol import Arm, Outcome, Request

STEPS = 20


class Rig:
    """The miniature, wired as in its workflows."""

    def __init__(self, weights: Path, cfg: float) -> None:
        comfy.utils.set_progress_bar_enabled(False)
        self.model, self.vae = load_miniature(weights)
        self.model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, __name__, self._count)
        self.cfg, self.passes = cfg, 0
        # With nothing asked, a scene and a seed settle the clip.
        self.unasked = cache(lambda scene, seed: self.make(self.model, Request(scene, seed)))

    def _count(self, executor: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        self.passes += len(x)
        return executor(x, *args, **kwargs)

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
            start_image=start_image(request.scene),
        ).result
        if request.asked and model is not self.model:
            positive = with_intensity(positive, *request.asked)
        (latent,) = nodes.KSampler().sample(
            model, request.seed, STEPS, self.cfg, "euler", "simple", positive, negative, latent
        )
        samples: Tensor = latent["samples"]
        return samples

    def score(self, latent: Tensor) -> tuple[float, float]:
        found = measure(nodes.VAEDecode().decode(self.vae, {"samples": latent})[0], FPS)
        return found.object_motion, found.camera_motion

    def make(self, model: Any, request: Request) -> Outcome:
        self.passes = 0
        return Outcome(*self.score(self.sample(model, request)), self.passes)


def adapter_arm(rig: Rig, path: Path = ADAPTER) -> Arm:
    return partial(rig.make, apply_adapter(rig.model, path))


def scout_arm(rig: Rig) -> Arm:
    return partial(rig.make, patch_model(rig.model, Scout(vae=rig.vae), lambda *_: None))


def best_of(runs: int, rig: Rig) -> Arm:
    """Rerolling: whole runs of the scout's own seeds, of which the meter picks the nearest."""

    def arm(request: Request) -> Outcome:
        made = [rig.unasked(request.scene, seed) for seed in draft_seeds(request.seed, runs)]
        best: Outcome = min(made, key=lambda clip: math.dist(clip[:2], request.asked or ()))
        return best._replace(passes=sum(clip.passes for clip in made))

    return arm


ARMS: dict[str, Callable[[Rig], Arm]] = {
    "adapter": adapter_arm,
    "scout": scout_arm,
    "plain": partial(best_of, 1),
    "best-of-8": partial(best_of, 8),
}
