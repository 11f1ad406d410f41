"""What ALG did in a sampler, or why it did nothing. Steps count from 1 here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ...filters.lowpass import DownUp
from ..record import RunReport


def format_steps(steps: Collection[int]) -> str:
    """Such as "step 2", "steps 2-5" or "steps 2, 5"."""
    first, last = min(steps), max(steps)
    if first == last:
        return f"step {first}"
    if last - first + 1 == len(steps):
        return f"steps {first}-{last}"
    return "steps " + ", ".join(map(str, sorted(steps)))


@dataclass(frozen=True)
class ALGReport(RunReport):
    kind: ClassVar[str] = "alg"

    strength: float
    mode: str
    filter: str
    why_idle: str = ""  # why no step was filtered
    start_image: str = ""
    filtered_steps: list[int] = field(default_factory=list)
    steps_left: list[int] = field(default_factory=list)  # of the window, for a later sampler
    last_step: int = 0  # of this sampler
    total_steps: int = 0  # of the whole schedule; 0 if ALG is off
    estimated: bool = False  # whether the step numbers are a guess
    postponed: int = 0  # steps by which the window was moved later; see window.py
    extra_passes: int = 0
    first_frame_restored: bool = False
    notes: tuple[str, ...] = ()

    def text(self) -> str:
        notes = list(self.notes)
        if self.filtered_steps and self.steps_left:
            notes.append(
                f"the window goes on over {format_steps(self.steps_left)}, in the next sampler"
            )
        if self.estimated:
            notes.append("the steps are estimated, so wire the whole schedule to `sigmas`")
        if self.first_frame_restored:
            notes.append("first frame restored at the end")
        if not self.total_steps:
            return f"ALG is off: {self.why_idle}."
        if not self.filtered_steps:
            return f"ALG: no filtered step in this sampler, {'; '.join([self.why_idle, *notes])}."
        parts = [
            self.start_image,
            f"filtered {format_steps(self.filtered_steps)} of {self.total_steps}",
            f"{self.extra_passes} extra pass{'' if self.extra_passes == 1 else 'es'}",
            *notes,
        ]
        settings = [self.mode]
        if self.strength != 1:
            settings.append(f"strength {self.strength:g}")
        if self.filter != str(DownUp()):
            settings.append(self.filter)
        return f"ALG ({', '.join(settings)}): {'; '.join(parts)}."


def unfinished_window(runs: Sequence[ALGReport]) -> list[str]:
    """A warning if the window reaches past the last sampler that had ALG. Else nothing."""
    if not (runs and runs[-1].steps_left):
        return []
    return [
        f"ALG did not filter {format_steps(runs[-1].steps_left)} of its window. Put it on the "
        "model of the next sampler too."
    ]


@dataclass(frozen=True)
class ReplacedReport(RunReport):
    kind: ClassVar[str] = "replaced"

    def text(self) -> str:
        return "One ALG node did not act: a later one on the same model wire replaces it."
