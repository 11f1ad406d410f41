"""The scout: draft several seeds, and run the nearest from the start, exactly as a plain run."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import comfy.samplers
import torch
from torch import Tensor

from ...filters.ranges import check_range
from .. import record
from ..alg.patch import KEY as ALG
from ..host import SamplerCall, wrap_sampler
from ..intensity import Intensities, asked_of, honour
from ..job import running_node
from ..schedule import Schedule, schedule_of
from .choice import MAX_DRAFTS, Choice, Draft
from .reader import MAX_FPS, Reader
from .segments import SegmentedRun, noise_of

KEY = "unfreeze_scout"  # names our wrapper, and our settings in the model's options
MAX_READ_NOISE = 0.85  # a prediction made at more noise than this says little about the clip


@dataclass(frozen=True, eq=False)
class Scout:
    drafts: int = 7
    draft_length: float = 0.25
    tolerance: float = 1.0
    stop_when_near: bool = True
    steer_alg: bool = True
    fps: float = 0.0
    vae: Any = None

    def __post_init__(self) -> None:
        check_range("drafts", self.drafts, 1, MAX_DRAFTS)
        check_range("draft_length", self.draft_length, 0.01, 1)
        check_range("tolerance", self.tolerance, 0, 9)
        check_range("fps", self.fps, 0, MAX_FPS)

    def draft_steps(self, legs: SegmentedRun) -> int:
        # The first prediction has seen nothing of the seed but its noise.
        least = max(2, math.ceil(round(self.draft_length * legs.steps, 6)))
        return max(min(least, legs.stage_end(0)), legs.step_under(MAX_READ_NOISE) + 1)


@dataclass(frozen=True)
class ScoutReport(record.Facts):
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
            f"Finished draft {self.winner} of {len(self.drafts)}: {winner.settings()}."
        ]
        if not winner.is_fit:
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
        return "\n".join([*lines, *(draft.text() for draft in self.drafts)])


def patch_model(model: Any, scout: Scout) -> Any:
    """A clone of the model patcher that scouts, in place of any scout it had."""
    # Outermost, whatever the order of the nodes, so that ALG and caches start afresh each draft.
    wrapper = record.recorded(partial(_sample, running_node()))
    patched = wrap_sampler(model, KEY, wrapper, outermost=True)
    patched.model_options[KEY] = scout
    return patched


def _sample(node: str | None, call: SamplerCall) -> Tensor:
    scout: Scout = call.options[KEY]
    alg = call.options.get(ALG)
    schedule = schedule_of(call, alg and alg.sigmas)
    take = record.so_far()
    is_settled = take.facts(ScoutReport) and take.honoured.issuperset(asked_of(call.positive))
    if schedule is None or is_settled:
        return call.run()

    reader = Reader(call, scout.fps, scout.vae)
    asked = _asked(call)
    _check_seed_decides(call, schedule)
    honour([asked])
    legs = _legs(call, schedule)
    steps = scout.draft_steps(legs)

    def errors(draft: Draft) -> Intensities:
        return abs(draft.object_motion - asked[0]), abs(draft.camera_motion - asked[1])

    def is_near(draft: Draft) -> bool:
        return draft.is_fit and max(errors(draft)) <= scout.tolerance

    choice = Choice(legs, lambda draft: (not is_near(draft), math.hypot(*errors(draft))))
    subject = (asked[0] - scout.tolerance, asked[0] + scout.tolerance) if scout.steer_alg else None
    for start in choice.starts(scout.drafts, steps, subject):
        prediction = legs.foresee(start, steps)
        if not prediction.numel():
            raise ValueError("This sampler shows no prediction while it runs. Choose a stock one.")
        if is_near(choice.add(start, reader.read(prediction))) and scout.stop_when_near:
            break

    winner, draft_passes = choice.winner, legs.passes
    finished = legs.advance(legs.start(winner.seed, winner.alg_strength), legs.stage_end(0))
    take.entries, take.seed = list(finished.entries), winner.seed
    facts = ScoutReport(
        asked=asked,
        tolerance=scout.tolerance,
        seed=winner.seed,
        alg_strength=winner.alg_strength,
        winner=winner.number,
        came_near=is_near(winner),
        drafts=choice.drafts,
        draft_steps=steps,
        noise_level=legs.levels[steps - 1],
        passes=legs.passes,
        draft_passes=draft_passes,
        fps=reader.fps,
        from_preview=scout.vae is None,
    )
    record.note(facts, node, choice.preview())
    return finished.samples


def _legs(call: SamplerCall, schedule: Schedule) -> SegmentedRun:
    """Where the sampler hands over to another, a draft can run on, in even steps of Euler's."""
    if schedule.finishes:
        return SegmentedRun({0: call}, call.sigmas)
    left = max(2, schedule.total - schedule.numbers[-1])
    onward = torch.linspace(schedule.sigmas[-1], 0, left + 1)[1:].to(call.sigmas)
    later = call.but(sampler=comfy.samplers.sampler_object("euler"))
    return SegmentedRun({0: call, len(call.sigmas) - 1: later}, torch.cat([call.sigmas, onward]))


def _asked(call: SamplerCall) -> Intensities:
    asked = asked_of(call.positive)
    if not asked:
        raise ValueError(
            "The scout was asked for no motion in particular. Put Ask for Motion "
            "(MotionStoneIntensity) on the positive of this sampler, or bypass the scout."
        )
    if len(asked) > 1:
        raise ValueError(
            "The scout scores the whole clip, so it cannot aim at several intensities. Give the "
            "positive one pair of intensities, or use an adapter for regions."
        )
    return asked[0]


def _check_seed_decides(call: SamplerCall, schedule: Schedule) -> None:
    if not call.adds_noise:
        raise ValueError(
            "The scout chooses a seed, but this sampler adds no noise. Put the scout on the model "
            "of the first sampler, the one with add_noise."
        )
    if call.seed is None or not torch.equal(call.noise.cpu(), noise_of(call, call.seed).cpu()):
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


ScoutFacts, FORETELLS = ScoutReport, MAX_READ_NOISE
