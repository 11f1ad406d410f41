"""The ways of making a clip that `bench control` compares, all through ComfyUI's own nodes."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import nodes
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfy_extras.nodes_wan import WanImageToVideo
from torch import Tensor

from ...miniature.loader import ADAPTER, conditioning, load_miniature
from ...miniature.network import FPS, FRAMES, PROMPTS
from ...miniature.scenes import start_image
from ...nodes.sampler import MotionStoneSampler
from ...sampler import record
from ...sampler.adapter import apply_adapter
from ...sampler.drafts.scout import Scout, ScoutReport, patch_model
from ...sampler.drafts.segments import draft_seeds
from ...sampler.intensity import with_intensity
from ..meter.synthetic import meter_scores


@dataclass(frozen=True)
class Trial:
    """The settings of one clip."""

    scene: int  # picks the start image and the prompt
    seed: int
    asked: tuple[float, float] | None = None  # object and camera motion
    steps: int = 20
    shift: float = 1.0
    drafts: int | None = None  # in place of the node's default
    cfg: float | None = None  # in place of the rig's

    @property
    def prompt(self) -> str:
        return PROMPTS[self.scene % len(PROMPTS)]


class Outcome(NamedTuple):
    """The meter's scores of a clip, and what making it cost."""

    object_motion: float
    camera_motion: float
    passes: int  # of the diffusion model
    latent: Tensor
    decodes: int = 0  # by the VAE, not counting the final one
    encodes: int = 0
    passed: bool | None = None  # whether the arm itself reported a hit


ArmFunction = Callable[[Trial], Outcome]


def ksampler_inputs(
    model: Any, vae: Any, prompts: Sequence[Any], image: Tensor, frames: int, steps: int
) -> dict[str, Any]:
    """KSampler's keyword arguments, for a take from a (1, H, W, 3) image and both prompts."""
    height, width = image.shape[1:3]
    positive, negative, latent = WanImageToVideo.execute(
        *prompts, vae, width, height, frames, batch_size=1, start_image=image
    ).result
    return {
        "model": model,
        "seed": 0,
        "steps": steps,
        "cfg": 1.0,
        "sampler_name": "euler",
        "scheduler": "simple",
        "positive": positive,
        "negative": negative,
        "latent_image": latent,
    }


class Rig:
    """The miniature model, wired as in its workflows, with a count of its passes."""

    def __init__(self, weights: Path, cfg: float) -> None:
        self.model, self.vae = load_miniature(weights)
        self.model.model.diffusion_model.register_forward_pre_hook(self._count_passes)
        self.cfg, self.passes = cfg, 0
        self._shifted = cache(lambda model, shift: ModelSamplingSD3().patch(model, shift)[0])
        self._plain = cache(partial(self.make, self.model))

    def _count_passes(self, _network: Any, inputs: tuple[Tensor, ...]) -> None:
        self.passes += len(inputs[0])

    def inputs(self, model: Any, trial: Trial) -> dict[str, Any]:
        """The keyword arguments for KSampler."""
        model = self._shifted(model, trial.shift)
        prompts = conditioning(trial.prompt), conditioning("")
        image = start_image(trial.scene)
        inputs = ksampler_inputs(model, self.vae, prompts, image, FRAMES, trial.steps)
        return inputs | {"seed": trial.seed, "cfg": trial.cfg or self.cfg}

    def sample(self, model: Any, trial: Trial) -> Tensor:
        inputs = self.inputs(model, trial)
        if trial.asked:
            inputs["positive"] = with_intensity(inputs["positive"], *trial.asked)
        samples: Tensor = nodes.KSampler().sample(**inputs)[0]["samples"]
        return samples

    def decode(self, latent: Tensor) -> Tensor:
        frames: Tensor = nodes.VAEDecode().decode(self.vae, {"samples": latent})[0]
        return frames

    def score(self, latent: Tensor) -> tuple[float, float]:
        return meter_scores(self.decode(latent), FPS)

    def make(self, model: Any, trial: Trial) -> Outcome:
        self.passes = 0
        latent = self.sample(model, trial)
        return Outcome(*self.score(latent), self.passes, latent)

    def plain(self, trial: Trial) -> Outcome:
        """Stock sampling of the trial, with nothing asked. Cached."""
        return self._plain(replace(trial, asked=None, drafts=None))


def sampler_arm(rig: Rig) -> ArmFunction:
    def arm(trial: Trial) -> Outcome:
        assert trial.asked
        rig.passes = 0
        inputs = rig.inputs(rig.model, trial) | {"vae": rig.vae}
        inputs["object_motion"], inputs["camera_motion"] = trial.asked
        if trial.drafts:
            inputs["drafts"] = trial.drafts
        latent, _, passed, text = MotionStoneSampler.execute(**inputs).result[:4]
        report = json.loads(text)
        got = report["got"]["object_motion"], report["got"]["camera_motion"]
        spent = report["decodes"], report["encodes"]
        return Outcome(*got, rig.passes, latent["samples"], *spent, passed)

    return arm


def adapter_arm(rig: Rig, path: Path = ADAPTER) -> ArmFunction:
    return partial(rig.make, apply_adapter(rig.model, path))


def scout_arm(rig: Rig) -> ArmFunction:
    model = patch_model(rig.model, Scout(vae=rig.vae))

    def arm(trial: Trial) -> Outcome:
        outcome = rig.make(model, trial)
        (report,) = record.find(outcome.latent).reports(ScoutReport)
        return outcome._replace(decodes=len(report.drafts))

    return arm


def best_of(runs: int, rig: Rig) -> ArmFunction:
    """Best-of-N: full runs of the seeds that the scout would try. The nearest score wins."""

    def arm(trial: Trial) -> Outcome:
        outcomes = [rig.plain(replace(trial, seed=seed)) for seed in draft_seeds(trial.seed, runs)]
        best = min(outcomes, key=lambda clip: math.dist(clip[:2], trial.asked or ()))
        return best._replace(passes=sum(clip.passes for clip in outcomes), decodes=runs - 1)

    return arm


ARMS: dict[str, Callable[[Rig], ArmFunction]] = {
    "sampler": sampler_arm,
    "adapter": adapter_arm,
    "scout": scout_arm,
    "plain": partial(best_of, 1),
    "best-of-8": partial(best_of, 8),
}
