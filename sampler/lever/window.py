"""The steps in which a lever acts. They move later when the sampler throws one of them away."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .. import record, reporting
from ..families.start_image import StartImage
from ..host import hooks, step_caches
from ..host.conds import model_inputs
from ..host.hooks import ModelPass, Options
from ..host.sampling import SamplerCall
from ..schedule import StepPosition, is_part_of, schedule_of, takes_a_step
from .report import L, LeverReport, format_steps
from .settings import LeverSettings

# ALG's window for Wan 2.1 ends at this noise level in its paper. Above it the motion is still open.
MOTION_UNDECIDED = 0.95


def why_off(settings: LeverSettings, call: SamplerCall) -> str | None:
    if not (settings.strength and settings.duration):
        return f"{'duration' if settings.strength else 'strength'} is 0"
    return None if takes_a_step(call) else "this sampler takes no step"


class Window:
    """A lever's window in one run of a sampler, and what it did there.

    Steps count from 0, over the whole schedule.
    """

    def __init__(
        self,
        call: SamplerCall,
        node: str | None,
        settings: LeverSettings,
        kind: type[LeverReport],
        has_effect: Callable[[float], bool] = bool,
    ) -> None:
        """For a lever that is on. Steps at a level without `has_effect` are left out."""
        self.call, self.node, self._kind = call, node, kind
        # The lever fills in these four.
        self.images: list[StartImage] = []
        self.acted: set[int] = set()
        self.passes = 0
        self.notes: list[str] = []

        reports = record.current().reports(kind)
        self._earlier = [run for run in reports if run.total_steps]
        self.was_off = bool(reports) and not self._earlier  # in each earlier sampler that had it
        last = self._earlier[-1] if self._earlier else None
        stopped_at = StepPosition(last.last_step, last.total_steps) if last else None
        schedule = schedule_of(call, settings.sigmas, stopped_at)
        assert schedule is not None
        self.schedule = schedule
        levels = settings.window(schedule.total)
        self.levels = {step: level for step, level in levels.items() if has_effect(level)}
        self.postponed = 0  # steps by which the window now lies later than `levels` has it
        if last and stopped_at == (schedule.steps[0], schedule.total):
            self.postponed = last.postponed
            if call.adds_noise and max(self.steps) + 1 < last.last_step:
                self._restart()
        # Whether this sampler takes any step of the window.
        self.is_reached = any(map(self.level_at, schedule.steps))
        if self.is_reached and not (settings.sigmas is None or is_part_of(call, settings.sigmas)):
            raise ValueError(
                f"The schedule on {kind.lever}'s `sigmas` has {schedule.total} steps, and this "
                f"sampler's {len(schedule.steps)} are no part of it. Wire the schedule that the "
                "sampler uses, before any split, or nothing."
            )

    @property
    def steps(self) -> list[int]:
        return [step + self.postponed for step in self.levels]

    def level_at(self, step: int) -> float:
        """0 outside the window."""
        return self.levels.get(step - self.postponed, 0.0)

    def holds(self, sigma: Tensor) -> bool:
        return bool(self.level_at(self.schedule.step_at(sigma)))

    def add_hooks(self, options: Options) -> None:
        """In one run's options: guard against all that would cancel the lever without a word."""
        key = f"{__name__}.{self._kind.kind}"
        hooks.on_pass(options, key, self._guard_pass)
        step_caches.pause_lazycache(options, self._holds_or_follows)
        hooks.on_prediction(options, key, self._postpone_if_discarded)

    def refusal(self, message: str) -> ValueError:
        """The error with which one of the lever's hooks stops the job."""
        return reporting.shown(ValueError(message), self.node)

    def describe(self, report: L) -> L:
        """`report`, with what is known of the window now."""
        last_step, total = self.schedule.steps[-1], self.schedule.total
        return replace(
            report,
            steps=sorted(step + 1 for step in self.acted),
            passes=self.passes,
            why_idle="" if self.acted else self._why_idle(),
            start_image=" and ".join(image.name for image in self.images),
            steps_left=[step + 1 for step in self.steps if last_step < step < total],
            last_step=last_step + 1,
            total_steps=total,
            estimated=self.schedule.estimated,
            postponed=self.postponed,
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def _restart(self) -> None:
        """For a sampler that adds new noise to an earlier one's prediction, after the window."""
        effect = f"weakened the earlier {self._kind.verb}ed steps"
        if self.schedule.sigmas[0] >= MOTION_UNDECIDED:
            self.postponed = self.schedule.steps[0] - min(self.levels)
            effect = f"erased the earlier {self._kind.verb}ed steps, so it acts again"
        self.notes.append(f"this sampler's new noise {effect}")

    def _postpone_if_discarded(
        self, x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]
    ) -> Tensor:
        """Zero-init patches discard a prediction: they return the noisy latent, or zeros."""
        denoised, step = predict(), self.schedule.step_at(sigma)
        if self.level_at(step) and (torch.equal(denoised, x) or not denoised.any()):
            self.acted.discard(step)
            self.postponed += 1
            self.notes.append(
                f"another patch threw away step {step + 1}, as zero-init does, so "
                f"{self._kind.lever} acts a step later"
            )
        return denoised

    def _holds_or_follows(self, sigma: Tensor) -> bool:
        """One more step without a cache flushes the outputs that it kept from the window."""
        step = self.schedule.step_at(sigma)
        return bool(self.level_at(step) or self.level_at(step - 1))

    def _guard_pass(self, model_pass: ModelPass) -> Tensor:
        """Refuse a start image that the model is never given, and let no cache skip the lever."""
        given = {name for c in self.call.encoded_conds("positive") for name in model_inputs(c)}
        for image in self.images:
            if not image.frames and image.model_inputs[0] not in given:
                raise self.refusal(
                    f"{self._kind.lever} found a start image, but this model ignores it. Load the "
                    "image-to-video checkpoint that goes with this conditioning."
                )
        if self.holds(model_pass.sigma):
            step_caches.pause_easycache(model_pass)
        if self._holds_or_follows(model_pass.sigma):
            step_caches.pause_teacache(model_pass)
        return model_pass.run()

    def _why_idle(self) -> str:
        lever, own = self._kind.lever, self.schedule.steps
        if any(run.steps for run in self._earlier):
            outcome = "and acted in an earlier sampler"
        elif self.is_reached:
            outcome = "so raise duration, lower any delay, or use another sampler"
        elif min(self.steps) > own[-1]:
            outcome = "in a later sampler"
        elif self.call.adds_noise:
            outcome = f"so raise denoise to 1, or put {lever} on the first stage's model"
        else:
            outcome = f"so the model that runs there needs {lever}"
        runs = f"runs {format_steps({step + 1 for step in own})} of {self.schedule.total}"
        which = f"skipped or threw away {lever}'s steps" if self.is_reached else runs
        wanted = format_steps([step + 1 for step in self.steps])
        return f"which {which}; {lever} is set for {wanted}, {outcome}"
