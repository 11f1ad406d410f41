"""The sampler's report: the goal, every action, the result, advice for a miss, and the cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from ...motion.meter import Measurement
from ...motion.target import Dials, has_valid_scores
from ..drafts.ranking import Draft
from ..record import RunReport
from .loop import Action, SteeringLoop
from .takes import Correction, SampledTake

WAY_WORDS = {
    "other_seeds": "try other seeds",
    "dymos": "use DyMoS",
    "reference": "follow a reference",
    "retimed_reference": "change a reference's speed",
    "retime": "change a take's speed",
    "continuation": "make more frames",
    "lock": "lock the camera",
}
ACTION_WORDS = {
    "take": "A take",
    "reference": "A take that follows a reference",
    "continuation": "More frames",
    "finish": "A repair",
    "stop": "Stopped",
}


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

    @classmethod
    def of(cls, loop: SteeringLoop, take: SampledTake, seconds: float) -> "SamplerReport":
        goal, run, reader = loop.goal, loop.run, loop.reader
        judgement = goal.judge(take.motion)
        had_to_act = not (goal.accepts_any or goal.judge(loop.takes.plain.motion).passed)
        advice = [] if judgement.passed else [*_advise(loop, take.motion)]
        if had_to_act and not judgement.passed and loop.has_ways_left:
            advice.append("A higher max_runs would let it try more.")
        held_steps = [each.after_step for each in take.corrections if each.noise_level]
        return cls(
            asked=goal.dials,
            camera_move=goal.camera_move,
            got=take.motion.as_dict(),
            passed=judgement.passed,
            reason=judgement.reason,
            advice=advice,
            delivered=take.action,
            seed=take.draft.seed,
            alg_strength=take.draft.alg_strength,
            dymos_strength=take.draft.dymos_strength,
            actions=loop.actions,
            ruled_out={way: why for way, why in vars(loop.limits).items() if why and had_to_act},
            drafts=loop.ranking.drafts,
            corrections=[*take.corrections],
            free_steps=run.steps - max(held_steps, default=0),
            steps=run.steps,
            passes=run.passes,
            runs=run.passes / loop.plain_passes,
            decodes=reader.decodes,
            tiny_decodes=reader.tiny_decodes,
            encodes=reader.encodes,
            seconds=seconds,
            fps=reader.fps,
        )

    def summary(self) -> str:
        move = f", {self.camera_move}" if self.camera_move else ""
        got = f"object {self.got['object_motion']:.1f}, camera {self.got['camera_motion']:.1f}"
        outcome = f"{'Passed' if self.passed else 'Missed'}: {self.reason}."
        cost = "one take" if self.runs == 1 else f"{self.runs:.3g} takes"
        lines = [
            f"Asked for {self.asked}{move}.",
            f"Got {got} at {self.fps:g} fps. A later stage, such as an upscaler, is not measured.",
            " ".join([outcome, *self.advice]),
            *(() if self.passed else self._ruled_out_lines()),
            f"Kept {', '.join(self._how_it_was_made())}.",
            f"It cost {cost}, in {self.seconds:.1f} s.",
        ]
        return "\n".join(lines)

    def text(self) -> str:
        lines = [self.summary()]
        for number, action in enumerate(self.actions, 1):
            line = f"{number}. {ACTION_WORDS[action.kind]}: {action.detail}."
            if action.verdict:
                scores = f"Object {action.object_motion:.1f}, camera {action.camera_motion:.1f}"
                line += f" {scores}, {action.verdict}."
            lines.append(line)
        return "\n".join(lines)

    def _ruled_out_lines(self) -> list[str]:
        ways_by_reason = defaultdict(list)
        for way, reason in self.ruled_out.items():
            ways_by_reason[reason].append(WAY_WORDS[way])
        return [f"Could not {' or '.join(ways)}: {why}." for why, ways in ways_by_reason.items()]

    def _how_it_was_made(self) -> Iterator[str]:
        kept = self.seed, self.alg_strength, self.dymos_strength
        draft = next(d for d in self.drafts if (d.seed, d.alg_strength, d.dymos_strength) == kept)
        if draft.number > 1:
            yield f"another take ({draft.settings_text()})"
        else:
            yield "the first take" if self.corrections else "the plain take"
        if self.free_steps < self.steps:
            yield "made again to follow a rough reference"
        if self.corrections and not (repair := self.corrections[-1]).noise_level:
            if repair.tempo != 1:
                yield f"played at {repair.tempo:.2f} times the speed"
            if repair.camera_aim is not None:
                yield "with its camera locked"


def _advise(loop: SteeringLoop, motion: Measurement) -> Iterator[str]:
    """A remedy for each cause of a miss."""
    goal = loop.goal
    if not has_valid_scores(motion.verdict):
        yield "Ask in the prompt for one calm shot, and lower ALG's or DyMoS's strength."
        return
    if goal.subject_gap(motion) < 0 and not motion.subject_moves:
        yield "Say in the prompt what moves, and try More Motion (ALG) on the model."
        if "no start image" in loop.limits.dymos:
            yield "With a start image, take the prompts and latent from the image-to-video node."
    elif goal.subject_gap(motion) < 0:
        yield "Describe a faster action in the prompt, or ask for less object motion."
    elif goal.subject_gap(motion) > 0:
        yield "Describe a calmer action in the prompt, or allow more object motion."
    if goal.goes_wrong_way(motion):
        cause = "it needs a reference, and none was made"
        if any(action.kind == "reference" for action in loop.actions):
            cause = "the model did not follow its reference"
        yield f'camera_move was not applied: {cause}. Put "{goal.camera_move}" in the prompt.'
    elif goal.camera_gap(motion) > 0:
        yield "Ask in the prompt for a fixed or slow camera, or allow more camera motion."
    elif goal.camera_gap(motion) < 0:
        yield "Name a camera move in the prompt, or ask for less camera motion."
