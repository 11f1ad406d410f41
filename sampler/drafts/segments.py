"""Sampling one schedule in legs, from any seed. Between legs the VAE may have the GPU."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import comfy.model_management
import comfy.nested_tensor
import comfy.sample
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from .. import host, record
from ..alg.patch import KEY as ALG
from ..host import SamplerCall
from ..schedule import TOLERANCE

SEEDS = 2**48  # above this a seed would lose digits in a browser
_NOTHING = torch.empty(0)


def draft_seeds(first: int, count: int) -> list[int]:
    """The sampler's own seed, then others that it alone decides."""
    draw = random.Random(first)
    return [first, *(draw.randrange(SEEDS) for _ in range(count - 1))]


def noise_of(call: SamplerCall, seed: int) -> Tensor:
    """What the host's samplers draw from this seed."""
    parts = comfy.utils.unpack_latents(call.latent_image, call.latent_shapes)
    noise: Tensor
    if len(parts) == 1:
        noise = comfy.sample.prepare_noise(call.latent_image, seed)
    else:
        nested = comfy.sample.prepare_noise(comfy.nested_tensor.NestedTensor(parts), seed)
        noise, _ = comfy.utils.pack_latents(nested.unbind())
    return noise


@dataclass(frozen=True, eq=False)
class State:
    """How far one seed has come. Its tensors are packed, and scaled as a sampler's output is.

    On that scale `samples` is `prediction` plus noise, whatever the model. So adding a change to
    `samples` changes the clip that is being sampled by just that much.
    """

    seed: int
    alg_strength: float | None = None  # in place of the one on the model
    step: int = 0  # the next one, from 0
    samples: Tensor = _NOTHING
    prediction: Tensor = _NOTHING  # the latest
    entries: Sequence[record.Entry] = ()  # what other patches have noted on the way


class _Seen(Exception):  # noqa: N818
    """Ends a run early."""


class SegmentedRun:
    """`stages` gives the sampler's call that takes over at each step, from 0."""

    def __init__(self, stages: dict[int, SamplerCall], sigmas: Tensor) -> None:
        self.stages, self.sigmas, self.call = stages, sigmas, stages[0]
        self.steps = len(sigmas) - 1
        self.levels = [self._noise_level(sigma) for sigma in sigmas.float().cpu()]
        self.passes = self._steps_run = 0

    def _noise_level(self, sigma: Tensor) -> float:
        """The noise's share of a noisy latent. In a flow model that is sigma itself."""
        scaled = self.call.patcher.get_model_object("model_sampling").noise_scaling
        noise, signal = scaled(sigma, torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0])).tolist()
        return float(noise / (noise + signal))

    def step_under(self, level: float) -> int:
        """The first step that starts at this noise level or under it, or else the last."""
        return next((s for s in range(self.steps) if self.levels[s] <= level), self.steps - 1)

    def stage_end(self, step: int) -> int:
        return min((first for first in self.stages if first > step), default=self.steps)

    def start(self, seed: int, alg_strength: float | None = None) -> State:
        return State(seed, alg_strength, entries=tuple(record.so_far().entries))

    def alg_strength(self, state: State) -> float | None:
        """The one that this state is sampled with. None without ALG."""
        alg = self.call.options.get(ALG)
        return state.alg_strength or (alg and alg.strength)

    def advance(self, state: State, stop: int) -> State:
        """Go on until step `stop` is the next."""
        while state.step < stop:
            state = self._leg(state, min(stop, self.stage_end(state.step)))
        return state

    def foresee(self, state: State, steps: int) -> Tensor:
        """What the first `steps` steps of a plain run predict."""
        if steps >= self.stage_end(0):
            return self.advance(state, steps).prediction
        # Fewer sigmas would give some samplers other noise, or other first steps.
        return self._leg(state, self.stage_end(0), seen_at=steps - 1).prediction

    def skip(self, state: State, step: int) -> State:
        """As if the steps until `step` would not change the prediction. It costs no pass."""
        if step == state.step:
            return state
        now, then = (self.levels[s] / (1 - self.levels[s]) for s in (state.step, step))
        return replace(state, step=step, samples=state.prediction.lerp(state.samples, then / now))

    def _leg(self, state: State, stop: int, seen_at: int | None = None) -> State:
        comfy.model_management.throw_exception_if_processing_interrupted()
        call, before = self._call(state, stop), self._steps_run
        samples = prediction = state.samples
        is_part = len(call.sigmas) < len(self.call.sigmas) or state.step > 0
        # What a patch knows before the first pass is said once, and only of a whole run.
        told = None if is_part or self.passes else record.so_far().told
        level = float("inf")

        def show(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
            self._steps_run = before + step + 1  # One bar for all the legs.
            if self.call.callback:
                later = self.stage_end(state.step) - stop
                self.call.callback(before + step, denoised, x, before + total + later)

        def note_level(x: Tensor, sigma: Tensor, predict: Any) -> Any:
            nonlocal level
            level = float(sigma.flatten()[0])
            return predict()

        def keep(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
            nonlocal prediction
            prediction = denoised
            if seen_at is not None and level <= self.sigmas[seen_at] * (1 + TOLERANCE):
                raise _Seen

        with record.aside() as take, call.own_options() as options, suppress(_Seen):
            take.entries, take.told = list(state.entries), told
            host.on_prediction(options, __name__, note_level)
            host.on_step(options, __name__, keep)
            host.on_pass(options, __name__, self._count)
            if alg := options.get(ALG):
                options[ALG] = replace(
                    alg,
                    strength=alg.strength if state.alg_strength is None else state.alg_strength,
                    sigmas=self.sigmas if is_part and alg.sigmas is None else alg.sigmas,
                )
            samples = call.but(callback=show).run()
        if prediction is not state.samples:
            prediction = call.patcher.model.process_latent_out(prediction.float())
        return State(state.seed, state.alg_strength, stop, samples, prediction, take.entries)

    def _call(self, state: State, stop: int) -> SamplerCall:
        call = self.stages[max(first for first in self.stages if first <= state.step)]
        if (state.step, stop) != (0, len(call.sigmas) - 1):
            call = call.but(sigmas=self.sigmas[state.step : stop + 1].clone())
            if stop - state.step == 1 and "unipc" in getattr(call.sampler_function, "__name__", ""):
                call = call.but(sampler=comfy.samplers.sampler_object("euler"))  # It needs two.
        if state.step == 0:
            noise = call.noise if state.seed == call.seed else noise_of(call, state.seed)
            return call.but(noise=noise, seed=state.seed)
        # With the same seed, an ancestral sampler would add its first leg's noise again.
        seed = (state.seed + state.step) % SEEDS
        resumed = call.sampler_from(state.samples)
        return call.but(noise=torch.zeros_like(call.noise), sampler=resumed, seed=seed)

    def _count(self, batch: host.Pass) -> Tensor:
        self.passes += len(batch.x)
        return batch.run()
