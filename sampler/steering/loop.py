"""The loop: which of the three ways acts next, within the budget of passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import comfy.model_management
from torch import Tensor

from ...motion.frames import ClipError
from ...motion.meter import Measurement
from ...motion.scale import HIGHEST, LOWEST
from ...motion.target import has_valid_scores
from ..drafts.ranking import DraftRanking
from ..drafts.reader import LatentReader
from ..drafts.segments import PassLimitError, SegmentedRun
from .finish import FASTEST, Finish, continue_take, describe_repair, join, why_no_join
from .goal import MIN_GAIN, SAFE_ERROR, Goal, is_safe
from .levers import Gaps, Levers, Probe, is_gaining
from .limits import Limits, first_sentence
from .reference import (
    ReferenceChange,
    build_reference,
    first_step,
    follow_reference,
    reference_steps,
)
from .takes import SampledTake, SampledTakes

MAX_REFERENCES = 4  # in a row, each made from the take that followed the last


@dataclass(frozen=True)
class Action:
    """One thing that the loop did, and the scores of what came of it. The fields are its JSON."""

    kind: str  # "take", "reference", "continuation", "finish", or "stop" for a failed one
    noise_level: float  # at which it acted: 0 is after the last step
    held_to: float | None  # a reference's last noise level
    passes: int
    detail: str
    object_motion: float | None
    camera_motion: float | None
    verdict: str | None


class _Option(NamedTuple):
    """A way that could act now."""

    act: Callable[[], None]
    passes: float  # expected


class SteeringLoop:
    def __init__(self, run: SegmentedRun, reader: LatentReader, goal: Goal, drafts: int) -> None:
        self.run, self.reader, self.goal = run, reader, goal
        self.limits = Limits(run, reader)
        self.takes = SampledTakes(goal, reader)
        self.ranking = DraftRanking(reader, goal.rank)
        self.actions: list[Action] = []
        self.plain_passes = 0
        seeds = 1 if self.limits.other_seeds else drafts
        self._levers = Levers(run, seeds, with_dymos=not self.limits.dymos)
        self._probes: dict[Probe, Measurement] = {}
        self._gave_nan = False

    def steer(self, max_runs: int) -> SampledTake:
        """The take to deliver."""
        self._turn_levers(Probe(seed=0, level=0.0))
        self.plain_passes = max(1, self.run.passes)  # Another pack's sampler may bypass the count.
        self.run.max_passes = max_runs * self.plain_passes
        while option := self._next_option():
            try:
                option.act()
            except (PassLimitError, ClipError) as error:
                # A run cost more than the plain one, as it can with a cache, or gave NaN.
                self._log("stop", 0.0, first_sentence(error))
                self._gave_nan |= isinstance(error, ClipError)
                self.run.max_passes = self.run.passes  # A finish that needs no pass may still act.
        return self.takes.deliver()

    @property
    def has_ways_left(self) -> bool:
        """After a miss: whether only the budget ended the loop."""
        return not self._gave_nan and bool(self._lever_option() or self._reference_option())

    def _next_option(self) -> _Option | None:
        """The first that the budget allows. The way that can cure what is off keeps its passes."""
        goal, left = self.goal, self.run.max_passes - self.run.passes
        if self._is_done():
            return None
        source, plan = self.takes.source, self._finish_plan()
        levers, reference = self._lever_option(), self._reference_option()
        finish = self._finish_option(plan) if plan else None
        finish_may_meet = plan is not None and plan.may_meet(goal, source.motion)
        order = [finish, reference, levers] if finish_may_meet else [reference, finish, levers]
        if self._levers_come_first(source, finish_may_meet=finish_may_meet):
            order.insert(0, levers)
        if goal.judge(self.takes.nearest.motion).passed:  # It only lacks a margin.
            order = [finish, reference]

        cure = reference if goal.camera_distance(source.motion) else finish
        for option in filter(None, order):
            reserved = cure.passes if cure and option not in (cure, finish) else 0
            if option.passes + reserved <= left:
                return option
        return None

    def _is_done(self) -> bool:
        """A take that followed a reference must also pass with a margin, which is cheap to gain."""
        goal, nearest = self.goal, self.takes.nearest
        lacks_margin = goal.dials.error(nearest.motion) > SAFE_ERROR
        if lacks_margin and nearest.corrections and not nearest.is_repaired:
            return False
        return goal.accepts_any or goal.judge(nearest.motion).passed

    def _levers_come_first(self, source: SampledTake, *, finish_may_meet: bool) -> bool:
        """They do where nothing else can cure a take, and for a subject while they gain."""
        goal, motion = self.goal, source.motion
        gap = goal.subject_gap(motion)
        if not has_valid_scores(motion.verdict) or (gap < 0 and not motion.subject_moves):
            return True
        if gap < 0 and goal.tempo(motion) > FASTEST and not finish_may_meet:
            return True
        only_subject_is_off = gap != 0 and not goal.camera_distance(motion)
        return only_subject_is_off and not source.corrections and is_gaining(self._gaps())

    # The first way.

    def _gaps(self) -> Gaps:
        """The subject's gaps or, once it is right, the camera's, which the levers move too."""
        goal = self.goal
        gap = goal.subject_gap if goal.subject_gap(self.takes.source.motion) else goal.camera_gap
        return {
            probe: gap(motion) if has_valid_scores(motion.verdict) else None
            for probe, motion in self._probes.items()
        }

    def _lever_option(self) -> _Option | None:
        probe = self._levers.next_probe(self._gaps())
        return _Option(partial(self._turn_levers, probe), self.plain_passes) if probe else None

    def _turn_levers(self, probe: Probe) -> None:
        run, start = self.run, self._levers.start(probe)
        try:
            state = run.advance(start, run.steps)
        except ValueError as error:
            if start.dymos_strength is None:
                raise
            # The plain take ran, so DyMoS has found in its first pass that it cannot act.
            self.limits.dymos, self._levers.dymos = first_sentence(error), None
            self._log("take", run.noise_levels[0], "stopped, since DyMoS cannot act")
            return
        measured = self.reader.measure(state.samples, exact=not self._probes)
        self._probes[probe] = motion = measured.motion
        draft = self.ranking.add(state, measured)
        action = self._log("take", run.noise_levels[0], draft.settings_text(), motion)
        self.takes.add(SampledTake(state, motion, draft, action), measured)

    # The second way.

    def _reference_option(self) -> _Option | None:
        run, source = self.run, self._reference_source()
        if source is None or (change := self._reference_change(source)) is None:
            return None
        steps = run.steps - first_step(run, reference_steps(run, self.reader))
        passes = math.ceil(steps * self.plain_passes / run.steps)
        return _Option(partial(self._follow, source, change), passes)

    def _reference_source(self) -> SampledTake | None:
        source = self.takes.source
        # A take that came out no nearer still shows what to correct next.
        while source.follower:
            if _look_alike(source.motion, source.follower.motion):
                return None  # The model does not follow this reference.
            source = source.follower
        is_usable = has_valid_scores(source.motion.verdict) and not self.limits.reference
        return source if is_usable and len(source.corrections) < MAX_REFERENCES else None

    def _reference_change(self, source: SampledTake) -> ReferenceChange | None:
        """None if a reference could change nothing that is off."""
        goal, motion = self.goal, source.motion
        tempo = 1.0 if self.limits.retimed_reference else min(FASTEST, goal.tempo(motion))
        subject_is_safe = is_safe(goal.dials.object, motion.object_motion)
        camera_is_safe = is_safe(goal.dials.camera, motion.camera_motion)
        if (tempo == 1 or subject_is_safe) and camera_is_safe and not goal.goes_wrong_way(motion):
            return None
        camera_aim = goal.camera_aim(motion)
        if camera_aim and source.corrections and (last_aim := source.corrections[-1].camera_aim):
            # Make up for half of what the model left of the last reference's camera.
            camera_aim += (last_aim - motion.camera_motion) / 2
            camera_aim = min(HIGHEST, max(LOWEST, camera_aim))
        return ReferenceChange(tempo, camera_aim, goal.camera_move)

    def _follow(self, source: SampledTake, change: ReferenceChange) -> None:
        run, reader, motion = self.run, self.reader, source.motion
        device = comfy.model_management.get_torch_device()
        reference = build_reference(
            self.takes.frames_of(source), reader.fps, motion, change, reader.values, device
        )
        number = sum(action.kind == "reference" for action in self.actions)
        state = follow_reference(run, reader, source.state, reference, number)
        del reference  # Free its frames before the next are decoded.
        measured, steps = reader.measure(state.samples), reference_steps(run, reader)
        entry, release = run.noise_levels[steps[0]], run.noise_levels[steps[-1]]
        action = self._log("reference", entry, change.text(), measured.motion, held_to=release)
        corrections = source.corrected(steps[-1], release, change.tempo, change.camera_aim)
        source.follower = SampledTake(state, measured.motion, source.draft, action, corrections)
        self.takes.add(source.follower, measured)

    # The third way.

    def _finish_plan(self) -> Finish | None:
        source = self.takes.source
        if source.finish_was_tried:
            return None
        has_a_run_left = self.run.passes + self.plain_passes <= self.run.max_passes
        can_continue = has_a_run_left and not self.limits.continuation
        return Finish.plan(self.goal, source.motion, self.limits, can_continue=can_continue)

    def _finish_option(self, plan: Finish) -> _Option:
        return _Option(partial(self._finish, plan), self.plain_passes if plan.tempo > 1 else 0)

    def _finish(self, plan: Finish) -> None:
        source, reader = self.takes.source, self.reader
        source.finish_was_tried = True
        frames = self.takes.frames_of(source)
        length = len(frames)
        if plan.tempo > 1:
            frames = self._continued(source, frames)
            if len(frames) == length and not plan.locks:
                return
        frames, repair = plan.apply(self.goal, frames, reader.fps, length)
        if not repair.plan.changes:
            self._log("finish", 0.0, describe_repair(repair))
            return
        # Later nodes get the latent, so it is that which is decoded and measured.
        state = replace(source.state, samples=reader.with_frames(source.state.samples, frames))
        del frames
        measured = reader.measure(state.samples, exact=True)
        action = self._log("finish", 0.0, describe_repair(repair), measured.motion)
        speed, camera_aim = repair.plan.speed, LOWEST if repair.plan.views() else None
        corrections = source.corrected(self.run.steps, 0.0, speed, camera_aim)
        take = SampledTake(state, measured.motion, source.draft, action, corrections)
        self.takes.add(take, measured)

    def _continued(self, source: SampledTake, frames: Tensor) -> Tensor:
        """`frames` and their continuation, or `frames` alone if that would spoil them."""
        later = continue_take(self.run, self.reader, source.state, frames[-1])
        motion = self.reader.measure_frames(later)
        refusal = why_no_join(frames[-1], later, motion)
        detail = refusal or "from the take's last frame"
        self._log("continuation", self.run.noise_levels[0], detail, motion)
        return frames if refusal else join(frames, later)

    def _log(
        self,
        kind: str,
        noise_level: float,
        detail: str,
        motion: Measurement | None = None,
        held_to: float | None = None,
    ) -> int:
        """Add an action that has just ended, and return its number."""
        action = Action(
            kind,
            noise_level,
            held_to,
            passes=self.run.passes - sum(action.passes for action in self.actions),
            detail=detail,
            object_motion=motion.object_motion if motion else None,
            camera_motion=motion.camera_motion if motion else None,
            verdict=motion.verdict if motion else None,
        )
        self.actions.append(action)
        return len(self.actions)


def _look_alike(first: Measurement, second: Measurement) -> bool:
    return (
        abs(first.object_motion - second.object_motion) < MIN_GAIN
        and abs(first.camera_motion - second.camera_motion) < MIN_GAIN
        and first.camera_move == second.camera_move
    )
