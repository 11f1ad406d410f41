"""The steps that ALG filters. They move later when the sampler throws a filtered step away."""

from dataclasses import dataclass, field

from ...filters.lowpass import Scaled
from ..host import SamplerCall
from ..schedule import Schedule
from .facts import ALGFacts, span
from .settings import Settings

# The paper's window for Wan 2.1 ends at this noise level. Above it a clip is still unsettled.
UNSETTLED = 0.95


@dataclass
class Window:
    levels: dict[int, float]  # the filter's, by step from 0, as the settings have them
    filters: dict[int, Scaled]
    postponed: int = 0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, settings: Settings, call: SamplerCall, schedule: Schedule, earlier: ALGFacts | None
    ) -> "Window":
        """`earlier` is what ALG did in the sampler that this one goes on from."""
        levels = {
            step: level
            for step, level in settings.window(schedule.total).items()
            if settings.filter.at(level).changes(*call.video.shape[-2:])
        }
        filters = {s: Scaled(settings.filter.at(v), settings.strength) for s, v in levels.items()}
        window = cls(levels, filters, earlier.postponed if earlier else 0)
        if earlier and call.adds_noise and max(window.steps) + 1 < earlier.last_step:
            window._restart(schedule)
        return window

    @property
    def steps(self) -> list[int]:
        return [step + self.postponed for step in self.levels]

    def filter_at(self, step: int) -> Scaled | None:
        return self.filters.get(step - self.postponed)

    def discard(self, step: int) -> None:
        self.postponed += 1
        self.notes.append(
            f"another patch threw away {span([step + 1])}, as zero-init does, so the window is "
            "a step later"
        )

    def _restart(self, schedule: Schedule) -> None:
        """Noising the last prediction again keeps nothing else of the steps before it."""
        cause = "this sampler noises the last prediction again, which"
        if schedule.sigmas[0] >= UNSETTLED:
            self.postponed = schedule.steps[0] - min(self.levels)
            self.notes.append(f"{cause} erased the earlier filtered steps, so the window is here")
        else:
            self.notes.append(f"{cause} keeps of the filtered steps only what they did to it")
