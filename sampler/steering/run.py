"""The two sampler nodes: the host's own set-up, with the steering loop in place of its run."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import comfy.model_management
from torch import Tensor

from ...motion.target import Dials
from .. import record, reporting
from ..adapter import KEY as ADAPTER
from ..drafts.reader import LatentReader
from ..drafts.scout import KEY as SCOUT
from ..drafts.segments import SegmentedRun
from ..host.graph import running_node
from ..host.sampling import SamplerCall, wrap_sampler
from ..intensity import INTENSITY_KEY, intensities_in, mark_handled
from ..ksampler import Latent
from ..lever.report import LeverReport
from ..schedule import LAST_SIGMA
from ..vae import check_is_full
from .loop import SteeringLoop
from .report import SamplerReport
from .settings import SteeringSettings

KEY = "unfreeze_sampler"


class SteeredClip(NamedTuple):
    samples: Tensor  # packed
    frames: Tensor  # (T, H, W, 3): those, decoded
    plain_samples: Any  # as in a LATENT
    report: SamplerReport
    preview: list[dict[str, str]]  # of the drafts, if there were several


@dataclass(frozen=True, eq=False)
class SteeredSampler:
    """The nodes' inputs that the host's samplers lack, under their names."""

    settings: SteeringSettings
    vae: Any
    fps: float = 0.0
    tiny_vae: Any = None
    low_noise_model: Any = None
    switch_step: int = 0

    def sample(self, run_host: Callable[..., Latent], model: Any) -> tuple[Latent, SteeredClip]:
        """`run_host` samples a model as the host's node does. A second one also gets `sigmas`."""
        clips: list[SteeredClip] = []

        def steer(first: SamplerCall, second: SamplerCall | None = None) -> Tensor:
            clips.append(self._steer(first, second))
            return clips[0].samples

        def start_second(first: SamplerCall) -> Tensor:
            # ComfyUI builds a model's call only while it samples, so the second runs in the first.
            second = wrap_sampler(self.low_noise_model, KEY, partial(steer, first), outermost=True)
            run_host(second, sigmas=first.sigmas)
            return clips[0].samples

        wrapper = reporting.recorded(steer if self.low_noise_model is None else start_second)
        latent = run_host(wrap_sampler(model, KEY, wrapper, outermost=True))
        if not clips:  # The host then returns its input, and calls no wrapper.
            raise ValueError("`sigmas` is empty. Raise the scheduler's steps or its denoise.")
        return latent, clips[0]

    def _steer(self, first: SamplerCall, second: SamplerCall | None) -> SteeredClip:
        start_time, goal = time.perf_counter(), self.settings.goal
        stages = {0: first}
        if second:
            stages[_switch_step(self.switch_step, first)] = second
        check_is_full(self.vae)
        reader = LatentReader(first, self.fps, self.vae, self.tiny_vae)
        for call in stages.values():
            _check_wiring(call, goal.dials)
        if not goal.dials.accepts_any:
            mark_handled([(goal.dials.object.value, goal.dials.camera.value)])
            stages = {step: _with_intensities(call, goal.dials) for step, call in stages.items()}
        loop = SteeringLoop(SegmentedRun(stages, first.sigmas), reader, goal, self.settings.drafts)
        take = loop.steer(self.settings.max_runs)

        report = SamplerReport.of(loop, take, seconds=time.perf_counter() - start_time)
        current = record.current()
        current.entries += _merge_segments(take.state.entries[len(current.entries) :])
        current.seed = take.state.seed
        reporting.add(report, running_node())
        preview = loop.ranking.preview(take.draft) if len(report.drafts) > 1 else []
        plain = loop.takes.plain.state.samples.to(comfy.model_management.intermediate_device())
        frames = loop.takes.frames_of(take)
        return SteeredClip(take.state.samples, frames, first.unpacked(plain), report, preview)


def _with_intensities(call: SamplerCall, dials: Dials) -> SamplerCall:
    """If the model has a motion adapter, condition it on the dials' aims."""
    if ADAPTER not in call.options:
        return call
    asked = {INTENSITY_KEY: (dials.object.aim, dials.camera.aim)}
    return call.replace(conds=call.conds | {"positive": [cond | asked for cond in call.positive]})


def _merge_segments(entries: Sequence[record.RecordEntry]) -> list[record.RecordEntry]:
    """Combine the entries that each patch added in each segment, as if there were one run."""
    whole: dict[tuple[str, str | None], record.RecordEntry] = {}
    for entry in entries:
        key = entry.report.kind, entry.node
        before, now = whole.setdefault(key, entry).report, entry.report
        if before is not now and isinstance(before, LeverReport) and isinstance(now, LeverReport):
            whole[key] = replace(entry, report=before.followed_by(now))
    return list(whole.values())


def _switch_step(asked: int, call: SamplerCall) -> int:
    steps = len(call.sigmas) - 1
    switch = asked or steps // 2
    if not 0 < switch < steps:
        raise ValueError(
            f"switch_step is {asked}, which leaves one of the two models none of "
            f"the {steps} steps. Set it to 0 for half of them, or raise steps."
        )
    return switch


def _check_wiring(call: SamplerCall, dials: Dials) -> None:
    if SCOUT in call.options:
        raise ValueError("This sampler makes its own drafts. Take the scout off its model.")
    if set(intensities_in(call.positive)) - {(dials.object.value, dials.camera.value)}:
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
