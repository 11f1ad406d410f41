"""The two sampler nodes: the host's own set-up, with the steering loop in place of its run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import comfy.model_management
from torch import Tensor

from ...motion.target import Dials
from .. import record
from ..adapter import KEY as ADAPTER
from ..drafts.reader import LatentReader
from ..drafts.scout import KEY as SCOUT
from ..drafts.segments import SegmentedRun
from ..host.graph import running_node
from ..host.sampling import SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY, intensities_in, mark_handled
from ..ksampler import CustomSamplerInputs, KSamplerInputs, Latent
from ..schedule import LAST_SIGMA
from .loop import SteeringLoop
from .report import SamplerReport, advise, merge_segment_entries
from .settings import SteeringSettings
from .takes import SampledTake

KEY = "unfreeze_sampler"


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
        start_time, first, ask = time.perf_counter(), stages[0], self.settings.ask
        reader = LatentReader(first, self.fps, self.vae, self.tiny_vae)
        for call in stages.values():
            _check_wiring(call, ask.dials)
        if not ask.dials.accepts_any:
            mark_handled([(ask.dials.object.value, ask.dials.camera.value)])
            stages = {step: _with_intensities(call, ask.dials) for step, call in stages.items()}
        loop = SteeringLoop(SegmentedRun(stages, first.sigmas), reader, ask, self.settings.drafts)
        take, frames = loop.steer(self.settings.max_runs)

        report = _report(loop, take, seconds=time.perf_counter() - start_time)
        current = record.current()
        current.entries += merge_segment_entries(take.state.entries[len(current.entries) :])
        current.seed = take.state.seed
        record.add(report, running_node())
        preview = loop.ranking.preview(take.draft) if len(report.drafts) > 1 else []
        plain = loop.takes.plain.state.samples.to(comfy.model_management.intermediate_device())
        return _Delivery(take.state.samples, frames, first.unpacked(plain), report, preview)


def _report(loop: SteeringLoop, take: SampledTake, seconds: float) -> SamplerReport:
    ask, run, reader = loop.ask, loop.run, loop.reader
    judgement = ask.judge(take.motion)
    had_to_act = not (ask.accepts_any or ask.judge(loop.takes.plain.motion).passed)
    ruled_out = loop.limits.reasons() if had_to_act else {}
    advice = [] if judgement.passed else [*advise(ask, take.motion, ruled_out, loop.actions)]
    if had_to_act and not judgement.passed and loop.has_ways_left:
        advice.append("A higher max_runs would let it try more.")
    references = [each for each in take.corrections if each.noise_level]
    return SamplerReport(
        asked=ask.dials,
        camera_move=ask.camera_move,
        got=take.motion.as_dict(),
        passed=judgement.passed,
        reason=judgement.reason,
        advice=advice,
        delivered=take.action,
        seed=take.draft.seed,
        alg_strength=take.draft.alg_strength,
        dymos_strength=take.draft.dymos_strength,
        actions=loop.actions,
        ruled_out=ruled_out,
        drafts=loop.ranking.drafts,
        corrections=[*take.corrections],
        free_steps=run.steps - (references[-1].after_step if references else 0),
        steps=run.steps,
        passes=run.passes,
        runs=run.passes / loop.plain_passes,
        decodes=reader.decodes,
        tiny_decodes=reader.tiny_decodes,
        encodes=reader.encodes,
        seconds=seconds,
        fps=reader.fps,
    )


def _with_intensities(call: SamplerCall, dials: Dials) -> SamplerCall:
    """If the model has a motion adapter, condition it on the dials' aims."""
    if ADAPTER not in call.options:
        return call
    asked = {INTENSITY_KEY: (dials.object.aim, dials.camera.aim)}
    return call.replace(conds=call.conds | {"positive": [cond | asked for cond in call.positive]})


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
            "The positive asks for other motion than this node's dials. Bypass Motion Target "
            "(MotionStoneIntensity): the dials reach an adapter too."
        )
    if len(call.sigmas) < 2 or call.sigmas[-1] > LAST_SIGMA:
        raise ValueError(
            "This sampler measures the finished clip, so `sigmas` must run down to 0. Wire "
            "the whole schedule. For Wan 2.2's two models, use the form of this node that has "
            "`low_noise_model`."
        )
