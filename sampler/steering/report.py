"""The sampler's report: the target, every action, the result, advice for a miss, and the cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ...motion.meter import Measurement
from ...motion.target import Dials, has_valid_scores
from ..drafts.ranking import Draft
from ..lever.report import LeverReport
from ..record import RecordEntry, RunReport
from .ask import Ask

WAY_NAMES = {"dymos": "DyMoS"}
ACTION_NAMES = {
    "take": "A take",
    "reference": "A take that follows a reference",
    "continuation": "More frames",
    "finish": "A repair",
    "stop": "Stopped",
}


@dataclass(frozen=True)
class Action:
    """One thing that the sampler did, and the scores of what came of it, if anything did."""

    kind: str  # "take", "reference", "continuation", "finish", or "stop" for a failed one
    noise_level: float  # at which it acted: 0 is after the last step
    held_to: float | None  # a reference's last noise level
    passes: int
    detail: str
    object_motion: float | None = None
    camera_motion: float | None = None
    verdict: str | None = None

    def with_scores(self, motion: Measurement) -> "Action":
        return replace(
            self,
            object_motion=motion.object_motion,
            camera_motion=motion.camera_motion,
            verdict=motion.verdict,
        )

    def text(self) -> str:
        line = f"{ACTION_NAMES[self.kind]}: {self.detail}."
        if self.verdict is None:
            return line
        scores = f"Object {self.object_motion:.1f}, camera {self.camera_motion:.1f}"
        return f"{line} {scores}, {self.verdict}."


@dataclass(frozen=True)
class Correction:
    """A reference or a finish that led to the delivered take."""

    after_step: int  # the last before it acted, from 1
    noise_level: float  # the lowest at which it acted
    object_motion: float  # of the take before it
    camera_motion: float
    tempo: float  # the factor on playback
    camera_aim: float | None  # an intensity; None leaves the camera as it is
    redoes_ending: bool = False  # Never true. Version 0.2's reports have the key.

    @classmethod
    def of(
        cls, before: Measurement, step: int, noise: float, tempo: float, camera_aim: float | None
    ) -> "Correction":
        return cls(step, noise, before.object_motion, before.camera_motion, tempo, camera_aim)


@dataclass(frozen=True)
class SamplerReport(RunReport):
    kind: ClassVar[str] = "sampler"

    asked: Dials
    camera_move: str | None
    got: dict[str, Any]  # the measurement of the delivered frames
    passed: bool
    reason: str
    advice: list[str]
    delivered: int  # the action that made the delivered take, from 1
    seed: int
    alg_strength: float | None
    dymos_strength: float | None
    actions: list[Action]
    ruled_out: dict[str, str]  # each way that could not act, with the reason; empty if none had to
    drafts: list[Draft]  # the takes of the levers
    corrections: list[Correction]
    free_steps: int  # after the last reference
    steps: int
    passes: int
    runs: float  # the passes, over those of the plain take
    decodes: int
    tiny_decodes: int
    encodes: int
    seconds: float
    fps: float

    def summary(self) -> str:
        move = f", {self.camera_move}" if self.camera_move else ""
        got = f"object {self.got['object_motion']:.1f}, camera {self.got['camera_motion']:.1f}"
        outcome = f"{'Passed' if self.passed else 'Missed'}: {self.reason}."
        kept = "the plain take" if self.delivered == 1 else f"the result of action {self.delivered}"
        lines = [
            f"Asked for {self.asked}{move}.",
            f"Got {got} at {self.fps:g} fps. A later stage, such as an upscaler, is not measured.",
            " ".join([outcome, *self.advice]),
            *self._ruled_out_lines(),
            f"Kept {kept}. It cost {self.runs:.3g} times one take, in {self.seconds:.1f} s.",
        ]
        return "\n".join(lines)

    def text(self) -> str:
        actions = [f"{number}. {action.text()}" for number, action in enumerate(self.actions, 1)]
        return "\n".join([self.summary(), *actions])

    def _ruled_out_lines(self) -> list[str]:
        ways: dict[str, list[str]] = {}
        for way, reason in self.ruled_out.items():
            ways.setdefault(reason, []).append(WAY_NAMES.get(way, way.replace("_", " ")))
        return [f"No {' or '.join(names)}: {reason}." for reason, names in ways.items()]


def advise(
    ask: Ask, motion: Measurement, ruled_out: dict[str, str], actions: Sequence[Action]
) -> Iterator[str]:
    """A remedy for each cause of a miss."""
    if not has_valid_scores(motion.verdict):
        yield "Ask in the prompt for one calm shot, and lower ALG's or DyMoS's strength."
        return
    if ask.subject_gap(motion) < 0 and not motion.subject_moves:
        yield "Say in the prompt what moves, and try More Motion (ALG) on the model."
        if "no start image" in ruled_out.get("dymos", ""):
            yield "With a start image, take the prompts and latent from the image-to-video node."
    elif ask.subject_gap(motion) < 0:
        yield "Describe a faster action in the prompt, or ask for less object motion."
    elif ask.subject_gap(motion) > 0:
        yield "Describe a calmer action in the prompt, or allow more object motion."
    if ask.goes_wrong_way(motion):
        cause = "it needs a reference, and none was made"
        if any(action.kind == "reference" for action in actions):
            cause = "the model did not follow its reference"
        yield f'camera_move was not applied: {cause}. Put "{ask.camera_move}" in the prompt.'
    elif ask.camera_gap(motion) > 0:
        yield "Ask in the prompt for a fixed or slow camera, or allow more camera motion."
    elif ask.camera_gap(motion) < 0:
        yield "Name a camera move in the prompt, or ask for less camera motion."


def merge_segment_entries(entries: Sequence[RecordEntry]) -> list[RecordEntry]:
    """Combine the entries that each patch added in each segment, as if there were one run."""
    whole: dict[tuple[str, str | None], RecordEntry] = {}
    for entry in entries:
        key = entry.report.kind, entry.node
        before, now = whole.setdefault(key, entry).report, entry.report
        if before is not now and isinstance(before, LeverReport) and isinstance(now, LeverReport):
            whole[key] = replace(entry, report=before.followed_by(now))
    return list(whole.values())
