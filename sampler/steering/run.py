"""KSampler's job, with the loop in place of its one run."""

import time
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...motion.gate import judge
from ...motion.target import Dials
from .. import record
from ..adapter import KEY as ADAPTER
from ..drafts.reader import Reader
from ..drafts.segments import SegmentedRun
from ..host import SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY, honour
from ..job import running_node
from ..ksampler import KSampler, Latent
from .facts import SamplerFacts, merged
from .loop import Loop
from .refusals import check_steerable, check_wiring

KEY = "unfreeze_sampler"

Preview = list[dict[str, str]]


@dataclass(frozen=True, eq=False)
class Steering(KSampler):
    """MotionStoneSampler's inputs, under their names."""

    model: Any
    vae: Any
    ask: Dials
    drafts: int = 3
    low_noise_model: Any = None
    switch_step: int = 0
    sigmas: Tensor | None = None
    fps: float = 0.0
    tiny_vae: Any = None

    def sample(self) -> tuple[Latent, SamplerFacts, Preview]:
        """The latent, what was done, and a preview of the drafts if there were several."""
        made: list[tuple[Tensor, SamplerFacts, Preview]] = []

        def with_first(first: SamplerCall) -> Tensor:
            def with_second(second: SamplerCall) -> Tensor:
                made.append(self._steer({0: first, self._switch(first): second}))
                return made[0][0]

            if self.low_noise_model is None:
                made.append(self._steer({0: first}))
            else:  # The host prepares each model's call, so the second is made inside the first.
                second = wrap_sampler(self.low_noise_model, KEY, with_second, outermost=True)
                self.run(second, first.sigmas)
            return made[0][0]

        model = wrap_sampler(self.model, KEY, record.recorded(with_first), outermost=True)
        latent = self.run(model, self.sigmas)
        if not made:
            raise ValueError("`sigmas` is empty. Raise the scheduler's steps or its denoise.")
        return latent, *made[0][1:]

    def _switch(self, call: SamplerCall) -> int:
        steps = len(call.sigmas) - 1
        switch = self.switch_step or steps // 2
        if not 0 < switch < steps:
            raise ValueError(
                f"switch_step is {self.switch_step}, which leaves one of the two models none of "
                f"the {steps} steps. Set it to 0 for half of them, or raise steps."
            )
        return switch

    def _steer(self, stages: dict[int, SamplerCall]) -> tuple[Tensor, SamplerFacts, Preview]:
        began, first, ask = time.perf_counter(), stages[0], self.ask
        reader = Reader(first, self.fps, self.vae, self.tiny_vae)
        for call in stages.values():
            check_wiring(call, ask)
        if not ask.accepts_any:
            check_steerable(first, self.sampler_name)
            honour([(ask.object.value, ask.camera.value)])
            stages = {step: self._asking(call) for step, call in stages.items()}
        legs = SegmentedRun(stages, first.sigmas)
        loop = Loop(legs, reader, ask)
        result = loop.run(self.drafts)

        state, verdict = result.state, judge(result.motion, ask.target)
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
