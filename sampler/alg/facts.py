"""What ALG did in a sampler, or why it did nothing. Steps count from 1 here, as people count."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ...filters.lowpass import DownUp
from ..record import Facts


def span(steps: Collection[int]) -> str:
    """Such as "step 2", "steps 2-5" or "steps 2, 5"."""
    first, last = min(steps), max(steps)
    if first == last:
        return f"step {first}"
    if last - first + 1 == len(steps):
        return f"steps {first}-{last}"
    return "steps " + ", ".join(map(str, sorted(steps)))


@dataclass(frozen=True)
class ALGFacts(Facts):
    kind: ClassVar[str] = "alg"

    strength: float
    mode: str
    filter: str
    why_idle: str = ""  # why no step was filtered
    start_image: str = ""
    filtered_steps: list[int] = field(default_factory=list)
    steps_left: list[int] = field(default_factory=list)  # of the window, for a later sampler
    last_step: int = 0  # of this sampler
    total_steps: int = 0
    estimated: bool = False  # whether those numbers are
    postponed: int = 0  # steps by which the window was moved, to lie on steps that count
    extra_passes: int = 0
    first_frame_restored: bool = False
    notes: tuple[str, ...] = ()

    def text(self) -> str:
        notes = list(self.notes)
        if self.filtered_steps and self.steps_left:
            notes.append(f"the window goes on over {span(self.steps_left)}, in the next sampler")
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
            f"filtered {span(self.filtered_steps)} of {self.total_steps}",
            f"{self.extra_passes} extra pass{'' if self.extra_passes == 1 else 'es'}",
            *notes,
        ]
        strength = f", strength {self.strength:g}" * (self.strength != 1)
        blur = f", {self.filter}" * (self.filter != str(DownUp()))
        return f"ALG ({self.mode}{strength}{blur}): {'; '.join(parts)}."


def unfinished_window(runs: Sequence[ALGFacts]) -> list[str]:
    """A line if the last sampler with ALG left a part of its window to one without."""
    if not (runs and runs[-1].steps_left):
        return []
    return [
        f"ALG did not filter {span(runs[-1].steps_left)} of its window. Put it on the model of "
        "the next sampler too."
    ]


@dataclass(frozen=True)
class Replaced(Facts):
    kind: ClassVar[str] = "replaced"

    def text(self) -> str:
        return "One ALG node did not act: a later one on the same model wire replaces it."
