"""Sampling one schedule in segments, from any seed. Between segments the VAE can use the GPU."""

import math
import random
from collections.abc import Callable, Sequence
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

from .. import record
from ..alg.patch import KEY as ALG
from ..dymos.patch import KEY as DYMOS
from ..dymos.patch import sample_with_dymos
from ..dymos.settings import DyMoSSettings
from ..host import hooks
from ..host.memory import clean_up
from ..host.sampling import SamplerCall
from ..lever.patch import give_whole_schedule
from ..schedule import TOLERANCE

SEED_LIMIT = 2**48  # Seeds stay well under 2**53, where a browser's numbers lose digits.
_EMPTY = torch.empty(0)


def draft_seeds(first: int, count: int) -> list[int]:
    """The sampler's own seed, then pseudo-random seeds derived from it."""
    rng = random.Random(first)
    return [first, *(rng.randrange(SEED_LIMIT) for _ in range(count - 1))]


def initial_noise(call: SamplerCall, seed: int) -> Tensor:
    """The packed noise that ComfyUI's sampler nodes draw from this seed."""
    parts = comfy.utils.unpack_latents(call.latent_image, call.latent_shapes)
    noise: Tensor
    if len(parts) == 1:
        noise = comfy.sample.prepare_noise(call.latent_image, seed)
    else:
        nested = comfy.sample.prepare_noise(comfy.nested_tensor.NestedTensor(parts), seed)
        noise, _ = comfy.utils.pack_latents(nested.unbind())
    return noise


def noise_follows_seed(call: SamplerCall) -> bool:
    """Whether another seed, typed into the sampler, would give `initial_noise` of that seed."""
    return call.seed is not None and torch.equal(
        call.noise.cpu(), initial_noise(call, call.seed).cpu()
    )


@dataclass(frozen=True, eq=False)
class SamplingState:
    """One seed's latent between two steps. Tensors are packed, and scaled as a sampler's output."""

    seed: int
    alg_strength: float | None = None  # overrides the strength on the model
    dymos_strength: float | None = None  # likewise, and it needs no DyMoS on the model
    edit_call: Callable[[SamplerCall], SamplerCall] | None = None  # applied to each stage's call
    step: int = 0  # the next step to run, from 0
    samples: Tensor = _EMPTY  # the noisy latent
    prediction: Tensor = _EMPTY  # the last step's denoised latent
    entries: Sequence[record.RecordEntry] = ()  # the record of this seed so far


class PassLimitError(RuntimeError):
    """The next pass would exceed a run's `max_passes`."""


class _StopEarly(Exception):  # noqa: N818
    """Raised from a step's callback to leave the sampler."""


class SegmentedRun:
    """`stages` maps a step, from 0, to the call that takes over there, as Wan 2.2's second does."""

    def __init__(self, stages: dict[int, SamplerCall], sigmas: Tensor) -> None:
        self.stages, self.sigmas, self.call = stages, sigmas, stages[0]
        self.steps = len(sigmas) - 1
        self.noise_levels = [self._noise_level(sigma) for sigma in sigmas.float().cpu()]
        self.passes = self._steps_run = 0
        self.max_passes = math.inf
        self._last_model = self.call.patcher

    def _noise_level(self, sigma: Tensor) -> float:
        """The noise's share of a noisy latent, from 0 to 1. In a flow model it equals sigma."""
        scaled = self.call.patcher.get_model_object("model_sampling").noise_scaling
        noise, signal = scaled(sigma, torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0])).tolist()
        return float(noise / (noise + signal))

    def stage_end(self, step: int) -> int:
        """The first step after the stage that runs `step`."""
        return min((first for first in self.stages if first > step), default=self.steps)

    def start(
        self, seed: int, alg_strength: float | None = None, dymos_strength: float | None = None
    ) -> SamplingState:
        entries = tuple(record.current().entries)
        return SamplingState(seed, alg_strength, dymos_strength, entries=entries)

    def adjustable_alg_strength(self, steps: int) -> float | None:
        """ALG's own strength, if another would show within the first `steps` steps."""
        alg = self.call.options.get(ALG)
        window = alg.window(self.steps) if alg and alg.strength and alg.duration else ()
        # The window must also end before a later stage, which may apply its own strength.
        is_adjustable = window and min(window) < steps and max(window) < self.stage_end(0)
        return alg.strength if alg and is_adjustable else None

    def advance(self, state: SamplingState, stop: int) -> SamplingState:
        """Run the steps from `state.step` up to, but not including, `stop`."""
        while state.step < stop:
            state = self._run_segment(state, min(stop, self.stage_end(state.step)))
        return state

    def predict_after(self, state: SamplingState, steps: int) -> Tensor:
        """The denoised latent after the first `steps` steps of an unsegmented run."""
        if steps >= self.stage_end(0):
            return self.advance(state, steps).prediction
        # Interrupt the whole stage: given fewer sigmas, some samplers take other first steps.
        return self._run_segment(state, self.stage_end(0), interrupt_at=steps - 1).prediction

    def noised(self, video: Tensor, seed: int, step: int) -> Tensor:
        """A clean video latent under the seed's noise, as a state's video is before `step`."""
        sampling, latent_format = map(
            self.call.patcher.get_model_object, ("model_sampling", "latent_format")
        )
        sigma, noise = self.sigmas[step].to(video), self.call.video_of(self._noise(seed)).to(video)
        noisy = sampling.noise_scaling(sigma, noise, latent_format.process_in(video))
        scaled: Tensor = latent_format.process_out(sampling.inverse_noise_scaling(sigma, noisy))
        return scaled

    def _noise(self, seed: int) -> Tensor:
        return self.call.noise if seed == (self.call.seed or 0) else initial_noise(self.call, seed)

    def _run_segment(
        self, state: SamplingState, stop: int, interrupt_at: int | None = None
    ) -> SamplingState:
        comfy.model_management.throw_exception_if_processing_interrupted()
        call, steps_before = self._segment_call(state, stop), self._steps_run
        if call.patcher is not self._last_model:
            clean_up()
            self._last_model = call.patcher
        samples = prediction = state.samples
        is_partial = len(call.sigmas) < len(self.call.sigmas) or state.step > 0
        # Patches log early only in the first segment, and only if it is the whole run.
        logged = None if is_partial or self.passes else record.current().logged
        last_sigma = float("inf")

        def report_progress(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
            self._steps_run = steps_before + step + 1  # All the segments share one progress bar.
            if self.call.callback:
                later = self.stage_end(state.step) - stop
                self.call.callback(steps_before + step, denoised, x, steps_before + total + later)

        def keep_sigma(x: Tensor, sigma: Tensor, predict: Any) -> Any:
            nonlocal last_sigma
            last_sigma = float(sigma.flatten()[0])
            return predict()

        def keep_prediction(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
            nonlocal prediction
            prediction = denoised
            if interrupt_at is None:
                return
            if last_sigma <= self.sigmas[interrupt_at] * (1 + TOLERANCE):
                raise _StopEarly

        with record.scratch_copy() as scratch, call.temporary_options() as options:
            scratch.entries, scratch.logged = list(state.entries), logged
            hooks.on_prediction(options, __name__, keep_sigma)
            hooks.on_step(options, __name__, keep_prediction)
            hooks.on_pass(options, __name__, self._count_passes)
            if ALG in options and state.alg_strength is not None:
                options[ALG] = replace(options[ALG], strength=state.alg_strength)
            if is_partial:
                give_whole_schedule(options, self.sigmas)
            with suppress(_StopEarly):
                samples = self._sample(call.replace(callback=report_progress), state.dymos_strength)
        if prediction is not state.samples:
            prediction = call.patcher.model.process_latent_out(prediction.float())
        return replace(
            state, step=stop, samples=samples, prediction=prediction, entries=scratch.entries
        )

    def _sample(self, call: SamplerCall, dymos_strength: float | None) -> Tensor:
        """Run a call whose options are temporary."""
        if dymos_strength is None:
            return call.run()
        if DYMOS in call.options:
            call.options[DYMOS] = replace(call.options[DYMOS], strength=dymos_strength)
            return call.run()
        call.options[DYMOS] = DyMoSSettings(dymos_strength, sigmas=self.sigmas)
        return sample_with_dymos(call, None)

    def _segment_call(self, state: SamplingState, stop: int) -> SamplerCall:
        call = self.stages[max(first for first in self.stages if first <= state.step)]
        if state.edit_call:
            call = state.edit_call(call)
        if (state.step, stop) != (0, len(call.sigmas) - 1):
            call = call.replace(sigmas=self.sigmas[state.step : stop + 1].clone())
            needs_two_steps = "unipc" in getattr(call.sampler_function, "__name__", "")
            if needs_two_steps and stop - state.step == 1:
                call = call.replace(sampler=comfy.samplers.sampler_object("euler"))
        if state.step == 0:
            return call.replace(noise=self._noise(state.seed), seed=state.seed)
        # With the same seed, an ancestral sampler would add the first segment's noise again.
        seed = (state.seed + state.step) % SEED_LIMIT
        resumed = call.resuming_sampler(state.samples)
        return call.replace(noise=torch.zeros_like(call.noise), sampler=resumed, seed=seed)

    def _count_passes(self, batch: hooks.ModelPass) -> Tensor:
        if self.passes + len(batch.x) > self.max_passes:
            raise PassLimitError("The next pass would exceed max_runs.")
        self.passes += len(batch.x)
        return batch.run()
