"""What MotionStoneSampler was asked, what it did, and what came out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ...motion.target import Dials
from ..alg.facts import ALGFacts
from ..drafts.choice import Draft
from ..record import Entry, Facts


@dataclass(frozen=True)
class Correction:
    after_step: int  # from 1
    noise_level: float
    object_motion: float  # of the clip before it
    camera_motion: float
    tempo: float  # the factor on the subject's speed
    camera_aim: float | None
    redoes_ending: bool  # it comes from a finished clip, whose last steps are then run again

    def text(self) -> str:
        changes = [f"subject at {self.tempo:.2f} times its speed"] * (self.tempo != 1)
        changes += [] if self.camera_aim is None else [f"camera to {self.camera_aim:g}"]
        return (
            f"{'Again after' if self.redoes_ending else 'After'} step {self.after_step}, from "
            f"object {self.object_motion:.1f}, camera {self.camera_motion:.1f}: "
            f"{', '.join(changes)}"
        )


@dataclass(frozen=True)
class SamplerFacts(Facts):
    kind: ClassVar[str] = "sampler"

    asked: Dials
    got: dict[str, Any]  # the finished clip's measurement
    passed: bool
    reason: str
    seed: int
    alg_strength: float | None
    drafts: list[Draft]
    corrections: list[Correction]  # those that the result went through
    free_steps: int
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
        tiny = f" and {self.tiny_decodes} tiny" * bool(self.tiny_decodes)
        return (
            f"Asked for {self.asked}.\nGot {got} at {self.fps:g} fps.\n"
            + (f"Passed: {self.reason}." if self.passed else f"Missed: {self.reason}.{remedy}")
            + f"\nCorrections {len(self.corrections)}, passes {self.passes}, decodes "
            f"{self.decodes}{tiny}, encodes {self.encodes}, {self.seconds:.1f} s."
        )

    def text(self) -> str:
        lines = [self.summary()]
        lines += [draft.text() + " (chosen)" * (draft.seed == self.seed) for draft in self.drafts]
        lines += [correction.text() for correction in self.corrections]
        if self.corrections:
            lines.append(f"The last {self.free_steps} of {self.steps} steps ran free.")
        return "\n".join(lines)


def merged(entries: Sequence[Entry]) -> list[Entry]:
    """What the patches noted leg by leg, as if there had been one run."""
    whole: dict[tuple[str, str | None], Entry] = {}
    for entry in entries:
        key = entry.facts.kind, entry.node
        before, now = whole.setdefault(key, entry).facts, entry.facts
        if before is not now and isinstance(before, ALGFacts) and isinstance(now, ALGFacts):
            whole[key] = replace(entry, facts=_joined(before, now))
    return list(whole.values())


def _joined(before: ALGFacts, now: ALGFacts) -> ALGFacts:
    return replace(
        now if now.filtered_steps or not before.filtered_steps else before,
        filtered_steps=[*before.filtered_steps, *now.filtered_steps],
        last_step=now.last_step,
        steps_left=now.steps_left,
        extra_passes=before.extra_passes + now.extra_passes,
        first_frame_restored=now.first_frame_restored,
        notes=tuple(dict.fromkeys(before.notes + now.notes)),
    )
