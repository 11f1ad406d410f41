"""What a lever did in a sampler, or why it did nothing. Steps count from 1 here."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, TypeVar

from ..record import RecordEntry, RunReport

L = TypeVar("L", bound="LeverReport")


def format_steps(steps: Collection[int]) -> str:
    """Such as "step 2", "steps 2-5" or "steps 2, 5"."""
    first, last = min(steps), max(steps)
    if first == last:
        return f"step {first}"
    if last - first + 1 == len(steps):
        return f"steps {first}-{last}"
    return "steps " + ", ".join(map(str, sorted(steps)))


@dataclass(frozen=True, kw_only=True)
class LeverReport(RunReport):
    lever: ClassVar[str]  # its name, such as "ALG"
    verb: ClassVar[str]  # what it does to a step, such as "filter"
    json_names: ClassVar[dict[str, str]]  # of `steps` and `passes`

    strength: float
    steps: list[int] = field(default_factory=list)  # that it acted in
    passes: int = 0  # of the model, that it added or changed
    why_idle: str = ""  # why it acted in no step
    start_image: str = ""
    steps_left: list[int] = field(default_factory=list)  # of the window, for a later sampler
    last_step: int = 0  # of this sampler
    total_steps: int = 0  # of the whole schedule; 0 if the lever is off
    estimated: bool = False  # whether the step numbers are a guess
    postponed: int = 0  # steps by which the window was moved later; see window.py
    notes: tuple[str, ...] = ()

    def json_fields(self) -> dict[str, Any]:
        return {self.json_names.get(name, name): value for name, value in asdict(self).items()}

    def followed_by(self: L, later: L) -> L:
        """One report for this segment of a run and the next."""
        return replace(
            later if later.steps or not self.steps else self,
            steps=self.steps + later.steps,
            passes=self.passes + later.passes,
            last_step=later.last_step,
            steps_left=later.steps_left,
            notes=tuple(dict.fromkeys(self.notes + later.notes)),
        )

    def _sentence(self, settings: list[str], cost: str, last_notes: Sequence[str] = ()) -> str:
        if not self.total_steps:
            return f"{self.lever} is off: {self.why_idle}."
        notes = list(self.notes)
        if self.steps and self.steps_left:
            notes.append(
                f"leaves {format_steps(self.steps_left)} to the next sampler's {self.lever}"
            )
        if self.estimated:
            notes.append("the steps are estimated, so wire the whole schedule to `sigmas`")
        notes += last_notes
        if not self.steps:
            reasons = "; ".join([self.why_idle, *notes])
            return f"{self.lever}: no {self.verb}ed step in this sampler, {reasons}."
        acted = f"{self.verb}ed {format_steps(self.steps)} of {self.total_steps}"
        parts = "; ".join([acted, cost, *notes])
        return f"{self.lever} ({', '.join(settings)}): {parts}."


def unfinished_windows(entries: Sequence[RecordEntry]) -> list[str]:
    """A warning for each lever whose window reaches past the last sampler that had it."""
    last_runs = {e.report.lever: e.report for e in entries if isinstance(e.report, LeverReport)}
    return [
        f"{lever} did not {run.verb} {format_steps(run.steps_left)}. Put it on the "
        "model of the next sampler too."
        for lever, run in last_runs.items()
        if run.steps_left
    ]


@dataclass(frozen=True)
class ReplacedReport(RunReport):
    kind: ClassVar[str] = "replaced"

    lever: str

    def text(self) -> str:
        return f"One {self.lever} node did not act: a later one on the same model wire replaces it."
