"""MotionStoneSampler's report: the ask, the drafts, the corrections, the result and the cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ...motion.target import Dials
from ..drafts.ranking import Draft
from ..lever.report import LeverReport
from ..record import RecordEntry, RunReport


@dataclass(frozen=True)
class Correction:
    after_step: int  # from 1
    noise_level: float
    object_motion: float  # of the clip before it
    camera_motion: float
    tempo: float  # the factor on the subject's speed
    camera_aim: float | None  # an intensity; None leaves the camera as it is
    redoes_ending: bool  # made from the finished clip, whose last steps then run again

    def text(self) -> str:
        changes = []
        if self.tempo != 1:
            changes.append(f"subject at {self.tempo:.2f} times its speed")
        if self.camera_aim is not None:
            changes.append(f"camera to {self.camera_aim:g}")
        return (
            f"{'Again after' if self.redoes_ending else 'After'} step {self.after_step}, from "
            f"object {self.object_motion:.1f}, camera {self.camera_motion:.1f}: "
            f"{', '.join(changes)}"
        )


@dataclass(frozen=True)
class SamplerReport(RunReport):
    kind: ClassVar[str] = "sampler"

    asked: Dials
    got: dict[str, Any]  # the finished clip's measurement
    passed: bool
    reason: str
    seed: int
    alg_strength: float | None
    drafts: list[Draft]
    corrections: list[Correction]  # only those behind the clip that was kept
    free_steps: int  # after the last correction
    steps: int
    passes: int
    decodes: int
    tiny_decodes: int
    encodes: int
    seconds: float
    fps: float

    def summary(self) -> str:
        got = f"object {self.got['object_motion']:.1f}, camera {self.got['camera_motion']:.1f}"
        remedy = " Raise drafts, try another seed, or put the motion in the prompt."
        tiny = f" and {self.tiny_decodes} tiny" if self.tiny_decodes else ""
        return (
            f"Asked for {self.asked}.\nGot {got} at {self.fps:g} fps.\n"
            + (f"Passed: {self.reason}." if self.passed else f"Missed: {self.reason}.{remedy}")
            + f"\nCorrections {len(self.corrections)}, passes {self.passes}, decodes "
            f"{self.decodes}{tiny}, encodes {self.encodes}, {self.seconds:.1f} s."
        )

    def text(self) -> str:
        lines = [self.summary()]
        for draft in self.drafts:
            lines.append(f"{draft.text()} (chosen)" if draft.seed == self.seed else draft.text())
        lines += [correction.text() for correction in self.corrections]
        if self.corrections:
            lines.append(f"The last {self.free_steps} of {self.steps} steps ran free.")
        return "\n".join(lines)


def merge_segment_entries(entries: Sequence[RecordEntry]) -> list[RecordEntry]:
    """Combine the entries that each patch added in each segment, as if there were one run."""
    whole: dict[tuple[str, str | None], RecordEntry] = {}
    for entry in entries:
        key = entry.report.kind, entry.node
        before, now = whole.setdefault(key, entry).report, entry.report
        if before is not now and isinstance(before, LeverReport) and isinstance(now, LeverReport):
            whole[key] = replace(entry, report=before.followed_by(now))
    return list(whole.values())
