"""Adaptive Low-Pass Guidance: what happens at each call of the model during one run."""

from dataclasses import dataclass, field
from typing import Any

import comfy.samplers
import torch
from torch import Tensor

from ...filters.lowpass import LowPass
from ..families.start_image import Cond
from ..schedule import Schedule
from .caches import without_easycache
from .carry import Carry
from .filtered_inputs import Run, SoftInputs

Call = dict[str, Any]  # The host's arguments: conds, input, sigma, model, model_options.


def guide(soft_cond: Tensor, soft_uncond: Tensor, grounding: Tensor) -> list[Tensor]:
    """Algorithm 1, line 6: the sharp image grounds the prediction, the filtered one steers it.

    With `grounding = clean_uncond - soft_uncond`, plain CFG on the returned pair is
    `clean_uncond + cfg * (soft_cond - soft_uncond)`, so every other CFG node composes with it.
    """
    return [soft_cond + grounding, soft_uncond + grounding]


def stock_passes(call: Call) -> list[Tensor]:
    predictions: list[Tensor] = comfy.samplers.calc_cond_batch(
        call["model"], call["conds"], call["input"], call["sigma"], call["model_options"]
    )
    return predictions


@dataclass
class Tally:
    """What really happened, for the report."""

    calls: int = 0
    filtered_steps: set[int] = field(default_factory=set)
    extra_passes: int = 0


class Guidance:
    """The host's `sampler_calc_cond_batch_function` for one run, chained onto any other."""

    def __init__(
        self,
        run: Run,
        schedule: Schedule,
        filters: dict[int, LowPass],
        strengths: dict[int, float],
        mode: str,
    ) -> None:
        self.run, self.schedule, self.filters, self.mode = run, schedule, filters, mode
        self.passes = run.guider.model_options.get("sampler_calc_cond_batch_function", stock_passes)
        self.carry = Carry(strengths) if mode == "fast" else None
        self.sharp = self.soft = SoftInputs(run, None)
        self.tally = Tally()

    def __call__(self, call: Call) -> list[Tensor]:
        if not self.tally.calls:
            self._check_model_takes_image()
        self.tally.calls += 1
        step = self.schedule.step_at(call["sigma"])
        if step not in self.filters:
            self.soft = self.sharp  # Frees the filtered copies.
            return list(self.passes(call))

        if self.soft.low_pass != self.filters[step]:
            self.soft = SoftInputs(self.run, self.filters[step])
        self.tally.filtered_steps.add(step)
        call = call | {"model_options": without_easycache(call["model_options"])}
        cond, uncond = call["conds"]
        if self.mode == "filtered_only":
            return self._predict(call, self.soft, cond, uncond)

        if uncond is None:
            # At cfg 1 the host leaves the negative out, but the formula does not collapse there.
            uncond = self.run.guider.conds["negative"]
            if self.carry and not self.carry.is_due(step):
                soft_cond, _ = self._predict(call, self.soft, cond, None)
                return guide(soft_cond, torch.zeros_like(soft_cond), self._carried(call, step))
            self.tally.extra_passes += 1
            soft_cond, soft_uncond = self._predict_apart(call, cond, uncond)
        else:
            soft_cond, soft_uncond = self._predict(call, self.soft, cond, uncond)
        return guide(soft_cond, soft_uncond, self._grounding(call, step, uncond, soft_uncond))

    def _grounding(self, call: Call, step: int, uncond: list[Cond], soft_uncond: Tensor) -> Tensor:
        if self.carry and not self.carry.is_due(step):
            return self._carried(call, step)
        # A call of its own: a batch of three costs memory, and breaks TeaCache and NAG.
        _, clean_uncond = self._predict(call, self.sharp, None, uncond)
        self.tally.extra_passes += 1
        grounding = clean_uncond - soft_uncond
        if self.carry:
            self.carry.record(step, grounding / _denoised(call, output=1))
            return self._carried(call, step)
        return grounding

    def _carried(self, call: Call, step: int) -> Tensor:
        assert self.carry
        return self.carry.at(step) * _denoised(call, output=1)

    def _predict(
        self, call: Call, inputs: SoftInputs, cond: list[Cond] | None, uncond: list[Cond] | None
    ) -> list[Tensor]:
        x = call["input"]
        conds = [inputs.conds(cond, x, lend=False), inputs.conds(uncond, x, lend=True)]
        nudge = inputs.nudge(x, call["sigma"], call["model_options"])
        if nudge is None:
            return list(self.passes(call | {"conds": conds}))
        predictions = self.passes(call | {"conds": conds, "input": x + nudge})
        # The velocity is the filtered input's, but it must move the real one.
        echo = nudge * _denoised(call, noisy=1)
        return [p if c is None else p - echo for p, c in zip(predictions, conds, strict=True)]

    def _predict_apart(self, call: Call, cond: list[Cond], uncond: list[Cond]) -> list[Tensor]:
        """One at a time, so that no batch outgrows stock's; together where GPUs can share them."""
        if "multigpu_clones" in call["model_options"]:
            return self._predict(call, self.soft, cond, uncond)
        soft_cond, _ = self._predict(call, self.soft, cond, None)
        _, soft_uncond = self._predict(call, self.soft, None, uncond)
        return [soft_cond, soft_uncond]

    def _check_model_takes_image(self) -> None:
        model_inputs = {
            name for c in self.run.guider.conds["positive"] for name in c["model_conds"]
        }
        for image in self.run.images:
            if not image.frames and image.feeds[0] not in model_inputs:
                raise ValueError(
                    f"ALG found a {image.name}, but this model ignores it. Load the "
                    "image-to-video checkpoint that goes with this conditioning."
                )


def _denoised(call: Call, *, noisy: float = 0, output: float = 0) -> float:
    """A prediction is linear in the noisy input and the model's output: one of the two weights."""
    sigma = call["sigma"][:1]
    unit = torch.ones_like(sigma)
    return float(
        call["model"].model_sampling.calculate_denoised(sigma, unit * output, unit * noisy)
    )
