"""KSampler's job, with the loop in place of its one run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.utils
import latent_preview
from torch import Tensor

from ...motion.gate import judge
from .. import record
from ..adapter import KEY as ADAPTER
from ..drafts.legs import Legs
from ..drafts.reader import Reader
from ..host import SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY, honour
from ..job import running_node
from .ask import Ask
from .facts import SamplerFacts, merged
from .loop import Loop
from .refusals import check_steerable, check_wiring

KEY = "unfreeze_sampler"


@dataclass(frozen=True, eq=False)
class Steering:
    """MotionStoneSampler's inputs, under their names."""

    model: Any
    positive: Any
    negative: Any
    latent_image: dict[str, Any]
    vae: Any
    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str
    ask: Ask
    drafts: int = 3
    low_noise_model: Any = None
    switch_step: int = 0
    sigmas: Tensor | None = None
    fps: float = 0.0
    tiny_vae: Any = None

    def sample(self) -> tuple[dict[str, Any], SamplerFacts, list[dict[str, str]]]:
        """The latent, what was done, and a preview of the drafts if there were several."""
        noted: list[tuple[SamplerFacts, list[dict[str, str]]]] = []

        def with_first(first: SamplerCall) -> Tensor:
            if self.low_noise_model is None:
                return steer({0: first})
            # The host prepares each model's call, so the second is asked for inside the first.
            both = lambda second: steer({0: first, self._switch(first): second})  # noqa: E731
            samples = self._through_host(self.low_noise_model, both, first.sigmas)
            packed: Tensor = (
                comfy.utils.pack_latents(samples.unbind())[0] if samples.is_nested else samples
            )
            return packed

        def steer(stages: dict[int, SamplerCall]) -> Tensor:
            samples, facts, preview = self._steer(stages)
            noted.append((facts, preview))
            return samples

        samples = self._through_host(self.model, record.recorded(with_first), self.sigmas)
        if not noted:
            raise ValueError("`sigmas` is empty. Raise the scheduler's steps or its denoise.")
        kept = {k: v for k, v in self.latent_image.items() if not k.startswith("downscale_ratio")}
        return kept | {"samples": samples}, *noted[0]

    def _switch(self, call: SamplerCall) -> int:
        steps = len(call.sigmas) - 1
        switch = self.switch_step or steps // 2
        if not 0 < switch < steps:
            raise ValueError(
                f"switch_step is {self.switch_step}, which leaves one of the two models none of "
                f"the {steps} steps. Set it to 0 for half of them, or raise steps."
            )
        return switch

    def _through_host(
        self, model: Any, wrapper: Callable[[SamplerCall], Tensor], sigmas: Tensor | None
    ) -> Any:
        """As KSampler calls the host, with `wrapper` round the sampling."""
        latent = self.latent_image
        ratios = latent.get("downscale_ratio_spacial"), latent.get("downscale_ratio_temporal")
        empty = comfy.sample.fix_empty_latent_channels(model, latent["samples"], *ratios)
        return comfy.sample.sample(
            wrap_sampler(model, KEY, wrapper, outermost=True),
            comfy.sample.prepare_noise(empty, self.seed, latent.get("batch_index")),
            self.steps,
            self.cfg,
            self.sampler_name,
            self.scheduler,
            self.positive,
            self.negative,
            empty,
            noise_mask=latent.get("noise_mask"),
            sigmas=sigmas,
            callback=latent_preview.prepare_callback(model, self.steps),
            disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
            seed=self.seed,
        )

    def _steer(
        self, stages: dict[int, SamplerCall]
    ) -> tuple[Tensor, SamplerFacts, list[dict[str, str]]]:
        began, first, ask = time.perf_counter(), stages[0], self.ask
        reader = Reader(first, self.fps, self.vae, self.tiny_vae)
        for call in stages.values():
            check_wiring(call, ask)
        if not ask.is_free:
            check_steerable(first, self.sampler_name)
            honour([(ask.object.value, ask.camera.value)])
            stages = {step: self._asking(call) for step, call in stages.items()}
        legs = Legs(stages, first.sigmas)
        loop = Loop(legs, reader, ask)
        result = loop.run(self.drafts)

        state, verdict = result.state, judge(result.motion, ask.limits)
        corrections = result.corrections
        facts = SamplerFacts(
            asked=ask,
            got=result.motion.as_dict(),
            passed=verdict.passed,
            reason=verdict.reason,
            seed=state.seed,
            alg_strength=legs.alg_strength(state),
            drafts=loop.choice.drafts,
            corrections=corrections,
            free_steps=legs.steps - (corrections[-1].after_step if corrections else 0),
            steps=legs.steps,
            passes=legs.passes,
            decodes=reader.spent["decodes"],
            tiny_decodes=reader.spent["tiny_decodes"],
            encodes=reader.spent["encodes"],
            seconds=time.perf_counter() - began,
            fps=reader.fps,
        )
        take = record.so_far()
        take.entries += merged(state.entries[len(take.entries) :])
        take.seed = state.seed
        record.note(facts, running_node())
        return state.samples, facts, loop.choice.preview() if len(facts.drafts) > 1 else []

    def _asking(self, call: SamplerCall) -> SamplerCall:
        """An adapter is given the same ask."""
        if ADAPTER not in call.options:
            return call
        asked = {INTENSITY_KEY: (self.ask.object.aim, self.ask.camera.aim)}
        return call.but(conds=call.conds | {"positive": [cond | asked for cond in call.positive]})
