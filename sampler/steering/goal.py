"""The motion that the user set, and how far a take is from it. Gaps are in points of the scale."""

from dataclasses import dataclass

from ...motion import scale
from ...motion.gate import Judgement
from ...motion.meter import Measurement
from ...motion.target import ANY, ANY_MOTION, Dial, Dials, has_valid_scores, is_within

MIN_GAIN = 0.25  # points: a take that is nearer by less is no better
SAFE_ERROR = 0.7  # points from the aim: over this, a take passes by less than the meter can err
SLOWNESS_WEIGHT = 4  # Too slow a subject is this many times harder to cure than any other miss.
WRONG_WAY = 2.0  # the points that a camera in another direction counts as
VISIBLE_MOVE = 3.0  # the least camera motion at which the meter is sure to name a direction
DEFAULT_MOVE = 4.0  # the least camera motion for a direction whose speed is left open


@dataclass(frozen=True)
class Goal:
    dials: Dials
    camera_move: str | None = None  # a direction, as the meter names it

    def __post_init__(self) -> None:
        if self.camera_move and self.dials.target.max_camera < VISIBLE_MOVE:
            raise ValueError(
                f"camera_move is {self.camera_move}, but a camera motion of {self.dials.camera} "
                f"is too slow to show it. Raise camera_motion to {VISIBLE_MOVE:g} or more, or "
                "leave camera_move to the model."
            )

    @property
    def accepts_any(self) -> bool:
        return self.dials.accepts_any and not self.camera_move

    def judge(self, motion: Measurement) -> Judgement:
        judgement = Judgement(motion, tuple(self.dials.target.misses(motion)))
        if self.goes_wrong_way(motion):
            found = f"the camera's move is {motion.camera_move}"
            return judgement.failing(f"{found}, not {self.camera_move}")
        return judgement

    def goes_wrong_way(self, motion: Measurement) -> bool:
        return self.camera_move is not None and self.camera_move not in motion.camera_move

    def subject_gap(self, motion: Measurement) -> float:
        """From the range that passes to the score: under 0 if too slow, and 0 inside it."""
        low, high = self.dials.object.bounds
        if low > scale.LOWEST and not motion.subject_moves:
            return scale.LOWEST - low
        return _gap(motion.object_motion, low if low > ANY_MOTION else scale.LOWEST, high)

    def camera_gap(self, motion: Measurement) -> float:
        return _gap(motion.camera_motion, *self.dials.camera.bounds)

    def camera_distance(self, motion: Measurement) -> float:
        return abs(self.camera_gap(motion)) + WRONG_WAY * self.goes_wrong_way(motion)

    def distance(self, motion: Measurement) -> float:
        return abs(self.subject_gap(motion)) + self.camera_distance(motion)

    def rank(self, motion: Measurement) -> tuple[float, ...]:
        """Lower is nearer. A take with a cut, or that the meter lost, comes after all others."""
        return not has_valid_scores(motion.verdict), self.distance(motion), self.dials.error(motion)

    def work_left(self, motion: Measurement) -> tuple[float, ...]:
        """Like `rank`, but lower is easier to bring to the goal."""
        is_broken, distance, error = self.rank(motion)
        slowness = max(0.0, -self.subject_gap(motion))
        return is_broken, distance + (SLOWNESS_WEIGHT - 1) * slowness, error

    def improves_on(self, plain: Measurement, motion: Measurement) -> bool:
        """Whether a take is clearly nearer than the plain one, and no further on either dial."""
        if not has_valid_scores(motion.verdict):
            return False
        if not has_valid_scores(plain.verdict) or not self.distance(motion):
            return True
        return (
            abs(self.subject_gap(motion)) <= abs(self.subject_gap(plain))
            and self.camera_distance(motion) <= self.camera_distance(plain)
            and self.distance(motion) <= self.distance(plain) - MIN_GAIN
        )

    def tempo(self, motion: Measurement) -> float:
        """The factor on playback that would bring a moving subject to the aim."""
        if not (motion.subject_moves and self.dials.object.error(motion.object_motion)):
            return 1.0
        return scale.object_speed(self.dials.object.aim) / max(motion.object_speed, 1e-3)

    def camera_aim(self, motion: Measurement) -> float | None:
        """The camera motion that a take should be given. None if any will do."""
        dial, own = self.dials.camera, motion.camera_motion
        if dial.rule == ANY:
            return max(own, DEFAULT_MOVE) if self.camera_move else None
        aim = dial.aim if dial.error(own) else own
        return max(aim, VISIBLE_MOVE) if self.camera_move else aim


def is_safe(dial: Dial, score: float) -> bool:
    """Whether a score meets a dial with room to spare."""
    return is_within(score, *dial.bounds) and dial.error(score) <= SAFE_ERROR


def _gap(score: float, low: float, high: float) -> float:
    shown = round(score, 1)  # as a target compares it
    return round(shown - min(high, max(low, shown)), 6)
