"""MotionStoneSampler: KSampler's setup, with the steering loop in place of its single run."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from ...motion.gate import judge
from ...motion.target import Dials
from .. import record
from ..adapter import KEY as ADAPTER
from ..drafts.reader import LatentReader
from ..drafts.scout import KEY as SCOUT
from ..drafts.segments import SegmentedRun
from ..families.given import what_fixes_motion
from ..host.graph import running_node
from ..host.sampling import SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY, intensities_in, mark_handled
from ..ksampler import KSamplerInputs, Latent
from ..schedule import LAST_SIGMA
from .loop import SteeringLoop
from .report import SamplerReport, merge_segment_entries

KEY = "unfreeze_sampler"
ADAPTIVE_SAMPLERS = ("dpm_fast", "dpm_adaptive")  # These cannot stop at a given noise level.

Preview = list[dict[str, str]]


class _SteeringOutput(NamedTuple):
    samples: Tensor
    report: SamplerReport
    preview: Preview


@dataclass(frozen=True, eq=False)
class SteeredSampler(KSamplerInputs):
    """MotionStoneSampler's inputs, under their names."""

    model: Any
    vae: Any
    ask: Dials
    drafts: int
    low_noise_model: Any = None
    switch_step: int = 0
    sigmas: Tensor | None = None
    fps: float = 0.0
    tiny_vae: Any = None

    def sample(self) -> tuple[Latent, SamplerReport, Preview]:
        """The latent, the report, and a preview of the drafts if there were several."""
        outputs: list[_SteeringOutput] = []

        def steer(first: SamplerCall, second: SamplerCall | None = None) -> Tensor:
            later = {self._switch_step(first): second} if second else {}
            outputs.append(self._steer({0: first, **later}))
            return outputs[0].samples

        def wrap_first(first: SamplerCall) -> Tensor:
            if self.low_noise_model is None:
                return steer(first)
            # ComfyUI builds a model's call only while it samples, so the second runs in the first.
            second = wrap_sampler(self.low_noise_model, KEY, partial(steer, first), outermost=True)
            self.run(second, first.sigmas)
            return outputs[0].samples

        model = wrap_sampler(self.model, KEY, record.recorded(wrap_first), outermost=True)
        latent = self.run(model, self.sigmas)
        if not outputs:
            raise ValueError("`sigmas` is empty. Raise the scheduler's steps or its denoise.")
        return latent, outputs[0].report, outputs[0].preview

    def _switch_step(self, call: SamplerCall) -> int:
        steps = len(call.sigmas) - 1
        switch = self.switch_step or steps // 2
        if not 0 < switch < steps:
            raise ValueError(
                f"switch_step is {self.switch_step}, which leaves one of the two models none of "
                f"the {steps} steps. Set it to 0 for half of them, or raise steps."
            )
        return switch

    def _steer(self, stages: dict[int, SamplerCall]) -> _SteeringOutput:
        start_time, first, ask = time.perf_counter(), stages[0], self.ask
        reader = LatentReader(first, self.fps, self.vae, self.tiny_vae)
        for call in stages.values():
            _check_wiring(call, ask)
        if not ask.accepts_any:
            _check_steerable(first, self.sampler_name)
            mark_handled([(ask.object.value, ask.camera.value)])
            stages = {step: self._with_intensities(call) for step, call in stages.items()}
        run = SegmentedRun(stages, first.sigmas)
        loop = SteeringLoop(run, reader, ask)
        result = loop.sample(self.drafts)

        state, judgement = result.state, judge(result.motion, ask.target)
        corrections = result.corrections
        report = SamplerReport(
            asked=ask,
            got=result.motion.as_dict(),
            passed=judgement.passed,
            reason=judgement.reason,
            seed=state.seed,
            alg_strength=run.alg_strength(state),
            drafts=loop.ranking.drafts,
            corrections=corrections,
            free_steps=run.steps - (corrections[-1].after_step if corrections else 0),
            steps=run.steps,
            passes=run.passes,
            decodes=reader.decodes,
            tiny_decodes=reader.tiny_decodes,
            encodes=reader.encodes,
            seconds=time.perf_counter() - start_time,
            fps=reader.fps,
        )
        current = record.current()
        current.entries += merge_segment_entries(state.entries[len(current.entries) :])
        current.seed = state.seed
        record.add(report, running_node())
        preview = loop.ranking.preview() if len(report.drafts) > 1 else []
        return _SteeringOutput(state.samples, report, preview)

    def _with_intensities(self, call: SamplerCall) -> SamplerCall:
        """If the model has a motion adapter, condition it on the dials' aims."""
        if ADAPTER not in call.options:
            return call
        asked = {INTENSITY_KEY: (self.ask.object.aim, self.ask.camera.aim)}
        return call.replace(
            conds=call.conds | {"positive": [cond | asked for cond in call.positive]}
        )


def _check_wiring(call: SamplerCall, ask: Dials) -> None:
    if SCOUT in call.options:
        raise ValueError("This sampler makes its own drafts. Take the scout off its model.")
    if set(intensities_in(call.positive)) - {(ask.object.value, ask.camera.value)}:
        raise ValueError(
            "The positive asks for other motion than this node's dials. Bypass Ask for Motion "
            "(MotionStoneIntensity): the dials reach an adapter too."
        )
    if len(call.sigmas) < 2 or call.sigmas[-1] > LAST_SIGMA:
        raise ValueError(
            "This sampler measures the finished clip, so `sigmas` must run down to 0. Wire "
            "the whole schedule, and a second model to `low_noise_model`."
        )


def _check_steerable(call: SamplerCall, sampler_name: str) -> None:
    if sampler_name in ADAPTIVE_SAMPLERS:
        raise ValueError(
            f"{sampler_name} chooses its own steps, so it cannot be steered between them. Choose "
            "another sampler_name, such as euler."
        )
    if len(call.sigmas) < 3:
        raise ValueError("Steering needs 2 steps or more, since the last runs free. Raise steps.")
    if given := what_fixes_motion(call):
        raise ValueError(
            f"This clip has {given}, which a change of speed or of camera would miss. Give it a "
            "start image alone, set both rules to any, or use the scout with KSampler."
        )
