"""The ways of making a clip that `bench control` compares, all through the host's own nodes."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import comfy.utils
import nodes
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfy_extras.nodes_wan import WanImageToVideo
from torch import Tensor

from ...miniature.loader import ADAPTER, conditioning, load_miniature
from ...miniature.network import FPS, FRAMES, SIZE
from ...miniature.scenes import start_image
from ...motion.meter import measure
from ...nodes.sampler import MotionStoneSampler
from ...sampler import record
from ...sampler.adapter import apply_adapter
from ...sampler.drafts.legs import draft_seeds
from ...sampler.drafts.scout import Scout, ScoutFacts, patch_model
from ...sampler.intensity import with_intensity
from .protocol import Arm, Outcome, Request


class Rig:
    """The miniature, wired as in its workflows."""

    def __init__(self, weights: Path, cfg: float) -> None:
        comfy.utils.set_progress_bar_enabled(False)
        self.model, self.vae = load_miniature(weights)
        self.model.model.diffusion_model.register_forward_pre_hook(self._count)
        self.cfg, self.passes = cfg, 0
        self._shifted = cache(lambda model, shift: ModelSamplingSD3().patch(model, shift)[0])
        self._plain = cache(partial(self.make, self.model))

    def _count(self, _network: Any, inputs: tuple[Tensor, ...]) -> None:
        self.passes += len(inputs[0])

    def inputs(self, model: Any, request: Request) -> dict[str, Any]:
        """KSampler's."""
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
        return {
            "model": self._shifted(model, request.shift),
            "seed": request.seed,
            "steps": request.steps,
            "cfg": self.cfg,
            "sampler_name": "euler",
            "scheduler": "simple",
            "positive": positive,
            "negative": negative,
            "latent_image": latent,
        }

    def sample(self, model: Any, request: Request) -> Tensor:
        inputs = self.inputs(model, request)
        if request.asked:
            inputs["positive"] = with_intensity(inputs["positive"], *request.asked)
        samples: Tensor = nodes.KSampler().sample(**inputs)[0]["samples"]
        return samples

    def decode(self, latent: Tensor) -> Tensor:
        frames: Tensor = nodes.VAEDecode().decode(self.vae, {"samples": latent})[0]
        return frames

    def score(self, latent: Tensor) -> tuple[float, float]:
        found = measure(self.decode(latent), FPS)
        return found.object_motion, found.camera_motion

    def make(self, model: Any, request: Request) -> Outcome:
        self.passes = 0
        latent = self.sample(model, request)
        return Outcome(*self.score(latent), self.passes, latent)

    def plain(self, request: Request) -> Outcome:
        return self._plain(replace(request, asked=None, drafts=None))


def sampler_arm(rig: Rig) -> Arm:
    def arm(request: Request) -> Outcome:
        assert request.asked
        rig.passes = 0
        inputs = rig.inputs(rig.model, request) | {"vae": rig.vae}
        inputs["object_motion"], inputs["camera_motion"] = request.asked
        if request.drafts:
            inputs["drafts"] = request.drafts
        latent, _, passed, report = MotionStoneSampler.execute(**inputs).result
        facts = json.loads(report)
        scores = facts["got"]["object_motion"], facts["got"]["camera_motion"]
        spent = facts["decodes"], facts["encodes"]
        return Outcome(*scores, rig.passes, latent["samples"], *spent, passed)

    return arm


def adapter_arm(rig: Rig, path: Path = ADAPTER) -> Arm:
    return partial(rig.make, apply_adapter(rig.model, path))


def scout_arm(rig: Rig) -> Arm:
    model = patch_model(rig.model, Scout(vae=rig.vae))

    def arm(request: Request) -> Outcome:
        made = rig.make(model, request)
        (facts,) = record.find(made.latent).facts(ScoutFacts)
        return made._replace(decodes=len(facts.drafts))

    return arm


def best_of(runs: int, rig: Rig) -> Arm:
    """Rerolling: whole runs of the scout's own seeds, of which the meter picks the nearest."""

    def arm(request: Request) -> Outcome:
        made = [rig.plain(replace(request, seed=seed)) for seed in draft_seeds(request.seed, runs)]
        best = min(made, key=lambda clip: math.dist(clip[:2], request.asked or ()))
        return best._replace(passes=sum(clip.passes for clip in made), decodes=runs - 1)

    return arm


ARMS: dict[str, Callable[[Rig], Arm]] = {
    "sampler": sampler_arm,
    "adapter": adapter_arm,
    "scout": scout_arm,
    "plain": partial(best_of, 1),
    "best-of-8": partial(best_of, 8),
}


def named_arms(rig: Rig, names: Sequence[str]) -> dict[str, Arm]:
    """A name is one of `ARMS` or an adapter's file. With no name, all of `ARMS`."""
    for name in names:
        if name not in ARMS and not Path(name).is_file():
            raise ValueError(f"There is no arm {name}. Name {', '.join(ARMS)} or an adapter file.")
    return {
        name: ARMS[name](rig) if name in ARMS else adapter_arm(rig, Path(name))
        for name in names or ARMS
    }
