"""A repair's plan: what each step decided, and from that which input frames make each new one."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from torch import Tensor

from ...media.audio import AudioEdit
from ..frames import NO_BARS, Bars
from ..meter import Measurement
from .camera import CameraFix
from .settings import RepairSettings, exact_rate
from .time_map import TimeMap
from .trim import Hold


@dataclass(frozen=True)
class RepairPlan:
    """Every range and index counts the input's frames."""

    settings: RepairSettings
    fps: float  # of the input
    input_count: int  # frames
    before: Measurement
    bars: Bars = NO_BARS
    length: int | None = None  # of the output, if its end is cut to keep it at this many frames

    cut: tuple[range, ...] = ()  # frozen frames to remove
    holds: tuple[Hold, ...] = ()  # frozen frames that stay
    shots: tuple[range, ...] = ()
    locks: tuple[CameraFix, ...] = ()  # one for each shot, if `lock_camera` is on
    smoothings: tuple[CameraFix, ...] = ()  # one for each other shot, if `smooth_camera` is on

    repeats: frozenset[int] = frozenset()
    speed: float = 1.0
    at_speed_limit: bool = False  # of the search for an `object_motion`
    unretimed: Measurement | None = None  # what that search began from: all other steps' result

    @property
    def new_rate(self) -> Fraction | None:
        """The output's frame rate, or None if that is the input's."""
        wanted = exact_rate(self.settings.frame_rate or self.fps)
        return None if wanted == exact_rate(self.fps) else wanted

    @property
    def output_fps(self) -> float:
        return float(self.new_rate or self.fps)

    @cached_property
    def time_map(self) -> TimeMap:
        removed = {index for span in self.cut for index in span}
        rate_ratio = float(exact_rate(self.fps) / self.new_rate) if self.new_rate else 1.0
        return TimeMap(
            kept=[index for index in range(self.input_count) if index not in removed],
            step=round(self.speed * rate_ratio, 12),  # so that 1.2 times 25 / 30 is exactly 1
            repeats=self.repeats,
            length=self.length,
        )

    @property
    def output_count(self) -> int:
        return self.time_map.output_count

    @property
    def audio_edit(self) -> AudioEdit:
        cuts = [(span.start / self.fps, span.stop / self.fps) for span in self.cut]
        return AudioEdit(cuts, [(0, 0), (self.speed, 1)] if self.speed != 1 else ())

    @property
    def alters_picture(self) -> bool:
        """Whether any frame looks different, whatever its time."""
        return any(fix.views is not None for fix in (*self.locks, *self.smoothings))

    @property
    def changes(self) -> bool:
        """Whether the output differs from the input."""
        return bool(self.cut or self.speed != 1 or self.new_rate or self.alters_picture)

    def renders_like(self, other: "RepairPlan") -> bool:
        """Whether two revisions of one plan make the same frames."""

        def choices(plan: RepairPlan) -> object:
            return plan.cut, plan.speed, [fix.reason for fix in (*plan.locks, *plan.smoothings)]

        return choices(self) == choices(other)

    def views(self) -> dict[int, Tensor]:
        """For each locked or smoothed frame, the (3, 3) transform from output to input."""
        return {
            index: view
            for fix in (*self.locks, *self.smoothings)
            if fix.views is not None
            for index, view in zip(fix.shot, fix.views, strict=True)
        }
