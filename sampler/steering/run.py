"""The two sampler nodes: the host's own set-up, with the steering loop in place of its run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import comfy.nested_tensor
import comfy.utils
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
from ..ksampler import CustomSamplerInputs, KSamplerInputs, Latent
from ..schedule import LAST_SIGMA
from .loop import SteeringLoop
from .report import SamplerReport, merge_segment_entries
from .settings import SteeringSettings

KEY = "unfreeze_sampler"
ADAPTIVE_SAMPLERS = ("dpm_fast", "dpm_adaptive")  # These cannot stop at a given noise level.


class SteeredClip(NamedTuple):
    latent: Latent
    frames: Tensor  # (T, H, W, 3): `latent`, decoded
    plain_latent: Latent
    report: SamplerReport
    preview: list[dict[str, str]]  # of the drafts, if there were several


class _Delivery(NamedTuple):
    """A `SteeredClip` before the host has made a LATENT of it."""

    samples: Tensor  # packed
    frames: Tensor
    plain_samples: Any  # unpacked
    report: SamplerReport
    preview: list[dict[str, str]]


@dataclass(frozen=True, eq=False)
class SteeredSampler:
    """The inputs that both nodes have, under their names."""

    settings: SteeringSettings
    vae: Any
    fps: float = 0.0
    tiny_vae: Any = None

    def as_ksampler(
        self,
        inputs: KSamplerInputs,
        model: Any,
        low_noise_model: Any = None,
        switch_step: int = 0,
        sigmas: Tensor | None = None,
    ) -> SteeredClip:
        if not inputs.negative and inputs.cfg != 1:
            raise ValueError(f"cfg {inputs.cfg:g} needs a `negative`. Wire one, or set cfg to 1.")
        deliveries: list[_Delivery] = []

        def steer(first: SamplerCall, second: SamplerCall | None = None) -> Tensor:
            later = {_switch_step(switch_step, first): second} if second else {}
            deliveries.append(self._steer({0: first, **later}))
            return deliveries[0].samples

        def start_second(first: SamplerCall) -> Tensor:
            # ComfyUI builds a model's call only while it samples, so the second runs in the first.
            second = wrap_sampler(low_noise_model, KEY, partial(steer, first), outermost=True)
            inputs.run(second, first.sigmas)
            return deliveries[0].samples

        wrapped = _wrapped(model, steer if low_noise_model is None else start_second)
        return _as_clip(inputs.run(wrapped, sigmas), deliveries)

    def as_custom_sampler(self, inputs: CustomSamplerInputs) -> SteeredClip:
        deliveries: list[_Delivery] = []

        def steer(call: SamplerCall) -> Tensor:
            deliveries.append(self._steer({0: call}))
            return deliveries[0].samples

        return _as_clip(inputs.run(_wrapped(inputs.guider.model_patcher, steer)), deliveries)

    def _steer(self, stages: dict[int, SamplerCall]) -> _Delivery:
        start_time, first, ask = time.perf_counter(), stages[0], self.settings.dials
        reader = LatentReader(first, self.fps, self.vae, self.tiny_vae)
        for call in stages.values():
            _check_wiring(call, ask)
        if not ask.accepts_any:
            _check_steerable(first)
            mark_handled([(ask.object.value, ask.camera.value)])
            stages = {step: self._with_intensities(call) for step, call in stages.items()}
        run = SegmentedRun(stages, first.sigmas)
        loop = SteeringLoop(run, reader, ask)
        result = loop.sample(self.settings.drafts)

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
        plain = state.samples
        parts = comfy.utils.unpack_latents(plain, first.latent_shapes)
        unpacked = comfy.nested_tensor.NestedTensor(parts) if len(parts) > 1 else plain
        return _Delivery(state.samples, reader.decode(state.samples), unpacked, report, preview)

    def _with_intensities(self, call: SamplerCall) -> SamplerCall:
        """If the model has a motion adapter, condition it on the dials' aims."""
        if ADAPTER not in call.options:
            return call
        asked = {INTENSITY_KEY: (self.settings.dials.object.aim, self.settings.dials.camera.aim)}
        return call.replace(
            conds=call.conds | {"positive": [cond | asked for cond in call.positive]}
        )


def _wrapped(model: Any, wrapper: Callable[[SamplerCall], Tensor]) -> Any:
    return wrap_sampler(model, KEY, record.recorded(wrapper), outermost=True)


def _as_clip(latent: Latent, deliveries: list[_Delivery]) -> SteeredClip:
    if not deliveries:  # The host then returns its input, and calls no wrapper.
        raise ValueError("`sigmas` is empty. Raise the scheduler's steps or its denoise.")
    _, frames, plain_samples, report, preview = deliveries[0]
    return SteeredClip(latent, frames, latent | {"samples": plain_samples}, report, preview)


def _switch_step(asked: int, call: SamplerCall) -> int:
    steps = len(call.sigmas) - 1
    switch = asked or steps // 2
    if not 0 < switch < steps:
        raise ValueError(
            f"switch_step is {asked}, which leaves one of the two models none of "
            f"the {steps} steps. Set it to 0 for half of them, or raise steps."
        )
    return switch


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


def _check_steerable(call: SamplerCall) -> None:
    sampler_name = getattr(call.sampler_function, "__name__", "").removesuffix("_function")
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
