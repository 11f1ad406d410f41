"""The scout: draft several seeds, then sample the nearest again, exactly as a plain run would."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import comfy.samplers
import torch
from torch import Tensor

from ...filters.ranges import check_widgets, widget
from ...motion.meter import Measurement
from ...motion.target import Target, bounds_around, has_valid_scores
from .. import record, reporting
from ..alg.patch import KEY as ALG
from ..alg.settings import MAX_STRENGTH
from ..host.graph import running_node
from ..host.sampling import SamplerCall, wrap_sampler
from ..intensity import Intensities, intensities_in, mark_handled
from ..schedule import Schedule, schedule_of
from . import MAX_DRAFTS, STRENGTH_STEP
from .ranking import Draft, DraftRanking, Rank
from .reader import MAX_FPS, LatentReader
from .segments import SegmentedRun, draft_seeds, noise_follows_seed

KEY = "unfreeze_scout"  # names our wrapper, and our settings in the model's options
MAX_READ_NOISE = 0.85  # a prediction at a higher noise level says little about the final clip


@dataclass(frozen=True, eq=False)
class Scout:
    """MotionStoneScout's inputs, under their names."""

    drafts: int = widget(7, (1, MAX_DRAFTS))
    draft_length: float = widget(0.25, (0.01, 1.0), step=0.01, advanced=True)  # share of the steps
    tolerance: float = widget(1.0, (0.0, 9.0), step=0.1)  # points of the scale
    stop_when_near: bool = widget(True, advanced=True)
    steer_alg: bool = widget(True, advanced=True)
    fps: float = widget(0.0, (0.0, MAX_FPS), step=1.0)
    vae: Any = None

    def __post_init__(self) -> None:
        check_widgets(self)

    def target(self, asked: Intensities) -> Target:
        object_bounds, camera_bounds = (bounds_around(value, self.tolerance) for value in asked)
        return Target(*object_bounds, *camera_bounds)

    def draft_steps(self, run: SegmentedRun) -> int:
        # At least 2, since the first prediction is made from pure noise.
        min_steps = max(2, math.ceil(round(self.draft_length * run.steps, 6)))
        readable = (s for s in range(run.steps) if run.noise_levels[s] <= MAX_READ_NOISE)
        return max(min(min_steps, run.stage_end(0)), next(readable, run.steps - 1) + 1)


@dataclass(frozen=True)
class ScoutReport(record.RunReport):
    kind: ClassVar[str] = "scout"

    asked: Intensities
    tolerance: float
    seed: int
    alg_strength: float | None
    winner: int  # a draft's number
    came_near: bool
    drafts: list[Draft]
    draft_steps: int
    noise_level: float  # at which the drafts were read
    passes: int
    draft_passes: int
    fps: float
    from_preview: bool

    def text(self) -> str:
        winner = self.drafts[self.winner - 1]
        lines = [
            f"Scout: asked for object {self.asked[0]:g}, camera {self.asked[1]:g}. "
            f"Finished draft {self.winner} of {len(self.drafts)}: {winner.settings_text()}."
        ]
        if not has_valid_scores(winner.verdict):
            lines.append("Every draft had a cut or could not be measured. Try another seed.")
        elif not self.came_near:
            lines.append(
                f"No draft came within {self.tolerance:g} of that. The scout only chooses among "
                "seeds: raise drafts, or let Set the Motion (MotionStoneSampler) steer the clip."
            )
        through = "the latent preview, which reads low" if self.from_preview else "the VAE"
        lines.append(
            f"{self.passes} passes: {self.draft_passes} in drafts of {self.draft_steps} steps, "
            f"read at noise {self.noise_level:.2f} and {self.fps:g} fps through {through}."
        )
        lines += [f"Draft {d.number}, {d.settings_text()}: {d.scores_text()}" for d in self.drafts]
        return "\n".join(lines)


def patch_model(model: Any, scout: Scout) -> Any:
    """A clone of the model patcher with this scout, which replaces any earlier one."""
    # Outermost, whatever the order of the nodes, so that ALG and caches start afresh each draft.
    wrapper = reporting.recorded(partial(_sample, running_node()), running_node())
    patched = wrap_sampler(model, KEY, wrapper, outermost=True)
    patched.model_options[KEY] = scout
    return patched


def _sample(node: str | None, call: SamplerCall) -> Tensor:
    scout: Scout = call.options[KEY]
    alg = call.options.get(ALG)
    schedule = schedule_of(call, alg and alg.sigmas)
    if schedule is None or _seed_is_already_chosen(call):
        return call.run()

    reader = LatentReader(call, scout.fps, scout.vae)
    asked = _asked_intensities(call)
    _check_seed_determines_clip(call, schedule)
    mark_handled([asked])
    run = _segmented_run(call, schedule)
    steps = scout.draft_steps(run)
    target, came_near = scout.target(asked), False

    def rank(motion: Measurement) -> Rank:
        distance = math.dist((motion.object_motion, motion.camera_motion), asked)
        return not has_valid_scores(motion.verdict), not target.is_met(motion), distance

    ranking, strength = DraftRanking(reader, rank), run.adjustable_alg_strength(steps)
    for seed in draft_seeds(call.seed or 0, scout.drafts):
        start = run.start(seed, strength)
        prediction = run.predict_after(start, steps)
        if not prediction.numel():
            raise ValueError("This sampler shows no prediction while it runs. Choose a stock one.")
        measured = reader.measure(prediction)
        draft = ranking.add(start, measured)
        came_near = came_near or target.is_met(measured.motion)
        del measured  # Free its frames before the next draft runs.
        if came_near and scout.stop_when_near:
            break
        if strength and scout.steer_alg:
            strength = _next_strength(strength, draft, target)

    winner, draft_passes = ranking.winner, run.passes
    finished = run.advance(run.start(winner.seed, winner.alg_strength), run.stage_end(0))
    current = record.current()
    current.entries, current.seed = list(finished.entries), winner.seed
    report = ScoutReport(
        asked=asked,
        tolerance=scout.tolerance,
        seed=winner.seed,
        alg_strength=winner.alg_strength,
        winner=winner.number,
        came_near=came_near,
        drafts=ranking.drafts,
        draft_steps=steps,
        noise_level=run.noise_levels[steps - 1],
        passes=run.passes,
        draft_passes=draft_passes,
        fps=reader.fps,
        from_preview=scout.vae is None,
    )
    reporting.add(report, node, ranking.preview(winner))
    return finished.samples


def _next_strength(strength: float, last: Draft, target: Target) -> float:
    """Higher after a slow subject. Lower after a fast one, or a cut, which strong ALG can cause."""
    if not has_valid_scores(last.verdict) or last.object_motion > target.max_object:
        return round(max(strength - STRENGTH_STEP, min(strength, STRENGTH_STEP)), 6)
    if last.object_motion < target.min_object:
        return round(min(strength + STRENGTH_STEP, MAX_STRENGTH), 6)
    return strength


def _seed_is_already_chosen(call: SamplerCall) -> bool:
    """Whether this sampler continues a latent that was scouted, or that may have been."""
    current = record.current()
    if current.reports(ScoutReport) and current.handled.issuperset(intensities_in(call.positive)):
        return True
    return not call.adds_noise and not current.origin_known


def _segmented_run(call: SamplerCall, schedule: Schedule) -> SegmentedRun:
    """If the sampler leaves noise for a later one, add evenly spaced Euler steps for the drafts."""
    if schedule.finishes:
        return SegmentedRun({0: call}, call.sigmas)
    steps_left = max(2, schedule.total - schedule.numbers[-1])
    extra_sigmas = torch.linspace(schedule.sigmas[-1], 0, steps_left + 1)[1:].to(call.sigmas)
    later = call.replace(sampler=comfy.samplers.sampler_object("euler"))
    stages = {0: call, len(call.sigmas) - 1: later}
    return SegmentedRun(stages, torch.cat([call.sigmas, extra_sigmas]))


def _asked_intensities(call: SamplerCall) -> Intensities:
    asked = intensities_in(call.positive)
    if not asked:
        raise ValueError(
            "The scout has no motion to aim for. Put Motion Target "
            "(MotionStoneIntensity) on the positive of this sampler, or bypass the scout."
        )
    if len(asked) > 1:
        raise ValueError(
            "The scout scores the whole clip, so it cannot aim at several intensities. Give the "
            "positive one pair of intensities, or use an adapter for regions."
        )
    return asked[0]


def _check_seed_determines_clip(call: SamplerCall, schedule: Schedule) -> None:
    if not call.adds_noise:
        raise ValueError(
            "The scout chooses a seed, but this sampler adds no noise. Put the scout on the model "
            "of the first sampler, the one with add_noise."
        )
    if not noise_follows_seed(call):
        raise ValueError(
            "The scout tries other seeds, but this sampler's noise does not come from its seed "
            "alone. Use KSampler or RandomNoise on a new latent, or take the scout off the model."
        )
    if schedule.cut_short:
        raise ValueError(
            f"This sampler removes all noise after step {schedule.numbers[-1]} of "
            f"{schedule.total}, so a later stage would add noise from its own seed, and the clip "
            "would not be the winner's. Enable return_with_leftover_noise on a KSamplerAdvanced, "
            "or use Set the Motion (MotionStoneSampler), which takes both of Wan 2.2's models."
        )
