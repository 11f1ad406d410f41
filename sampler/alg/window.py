"""The steps that ALG filters. They move later when the sampler throws a filtered step away."""

from dataclasses import dataclass, field

from ...filters.lowpass import ScaledFilter
from ..host.sampling import SamplerCall
from ..schedule import Schedule
from .report import ALGReport, format_steps
from .settings import ALGSettings

# The paper's window for Wan 2.1 ends at this noise level. Above it the motion is still open.
MOTION_UNDECIDED = 0.95


@dataclass
class Window:
    levels: dict[int, float]  # the filter's level by step, from 0, before any postponing
    filters: dict[int, ScaledFilter]
    postponed: int = 0  # steps
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, settings: ALGSettings, call: SamplerCall, schedule: Schedule, earlier: ALGReport | None
    ) -> "Window":
        """`earlier` is what ALG did in the sampler that this one continues."""
        levels = {
            step: level
            for step, level in settings.window(schedule.total).items()
            if settings.filter.at_level(level).changes(*call.video.shape[-2:])
        }
        filters = {
            s: ScaledFilter(settings.filter.at_level(v), settings.strength)
            for s, v in levels.items()
        }
        window = cls(levels, filters, earlier.postponed if earlier else 0)
        if earlier and call.adds_noise and max(window.steps) + 1 < earlier.last_step:
            window._restart(schedule)
        return window

    @property
    def steps(self) -> list[int]:
        return [step + self.postponed for step in self.levels]

    def filter_at(self, step: int) -> ScaledFilter | None:
        return self.filters.get(step - self.postponed)

    def postpone(self, step: int) -> None:
        """Move a step later, because the prediction of `step` was thrown away."""
        self.postponed += 1
        self.notes.append(
            f"another patch threw away {format_steps([step + 1])}, as zero-init does, so the "
            "window is a step later"
        )

    def _restart(self, schedule: Schedule) -> None:
        """For a sampler that adds new noise to an earlier one's prediction, after the window."""
        cause = "this sampler noises the last prediction again, which"
        if schedule.sigmas[0] >= MOTION_UNDECIDED:
            self.postponed = schedule.steps[0] - min(self.levels)
            self.notes.append(f"{cause} erased the earlier filtered steps, so the window is here")
        else:
            self.notes.append(f"{cause} keeps of the filtered steps only what they did to it")
