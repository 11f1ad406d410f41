"""A repair's plan: what each step decided, and from that which input frames make each new one."""

from collections.abc import Container
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from operator import attrgetter

from torch import Tensor

from ...media.audio import AudioEdit
from .. import scale
from ..frames import Bars
from ..meter import Measurement
from .camera import CameraFix
from .flashes import FlashPlan
from .pace import Pace
from .settings import RepairSettings, exact_rate
from .time_map import TimeMap, runs
from .trim import Hold

EVEN = Pace(moments=None, before=1.0, after=1.0)


@dataclass(frozen=True)
class RepairPlan:
    """Every range and index counts the input's frames."""

    settings: RepairSettings
    fps: float  # of the input
    input_count: int  # frames
    before: Measurement
    bars: Bars
    # If given, a changed clip is cut to this many frames, and no retime may leave it fewer.
    length: int | None

    flashes: FlashPlan = field(default_factory=FlashPlan)
    cut: tuple[range, ...] = ()  # frozen frames to remove
    holds: tuple[Hold, ...] = ()  # frozen frames that stay
    shots: tuple[range, ...] = ()
    locks: tuple[CameraFix, ...] = ()  # one for each shot, if `lock_camera` is on
    smoothings: tuple[CameraFix, ...] = ()  # one for each other shot, if `smooth_camera` is on

    repeats: frozenset[int] = frozenset()
    pace: Pace = EVEN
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
    def removed(self) -> frozenset[int]:
        """The frames that go, with their time and their sound."""
        return self.flashes.dropped.union(*self.cut)

    @cached_property
    def time_map(self) -> TimeMap:
        rate_ratio = float(exact_rate(self.fps) / self.new_rate) if self.new_rate else 1.0
        return TimeMap(
            kept=sorted(set(range(self.input_count)) - self.removed),
            step=round(self.speed * rate_ratio, 12),  # so that 1.2 times 25 / 30 is exactly 1
            pace=self.pace.moments,
            repeats=self.repeats,
            replaced=self.flashes.replaced,
            length=self.length,
        )

    @property
    def output_count(self) -> int:
        return self.time_map.output_count

    @property
    def audio_edit(self) -> AudioEdit:
        cuts = [(span.start / self.fps, span.stop / self.fps) for span in runs(self.removed)]
        if self.speed == 1 and self.pace.moments is None:
            return AudioEdit(cuts)
        moments = enumerate(self.time_map.moments / self.speed)
        return AudioEdit(cuts, [(old / self.fps, new / self.fps) for old, new in moments])

    @property
    def alters_picture(self) -> bool:
        """Whether any frame looks different, whatever its time."""
        is_steadied = any(fix.views is not None for fix in (*self.locks, *self.smoothings))
        return is_steadied or any(not reason for _, reason in self.flashes.outcomes)

    @property
    def changes(self) -> bool:
        """Whether the output differs from the input."""
        return bool(self.cut or self.time_map.retimes or self.new_rate or self.alters_picture)

    def renders_like(self, other: "RepairPlan") -> bool:
        """Whether two revisions of one plan make the same frames."""
        choices = attrgetter("cut", "speed", "locks", "smoothings")
        return bool(choices(self) == choices(other))

    def views(self) -> dict[int, Tensor]:
        """For each frame that is warped, the (3, 3) transform from output to input coordinates."""
        views = dict(self.flashes.views)  # A lock or a smoothing takes out a join's step by itself.
        for fix in (*self.locks, *self.smoothings):
            if fix.views is not None:
                views.update(zip(fix.shot, fix.views, strict=True))
        return views

    def camera_score(self, shot: range, after: Measurement | None = None) -> float:
        """A shot's camera motion in the input, or `after` the repair as if at the input's speed."""
        kept = {frame for frame in self.time_map.kept if frame in shot}
        if after is None:
            travel = _travel(self.before, kept, self.fps)
        else:
            made = {n for n, frame in enumerate(self.time_map.nearest_inputs) if frame in shot}
            travel = _travel(after, made, self.output_fps)
        return scale.camera_intensity(travel * self.fps / max(1, len(kept)))


def _travel(motion: Measurement, frames: Container[int], fps: float) -> float:
    """How far the camera moves within these frames, in percent of the short side."""
    return sum(
        pair.camera_speed * pair.seconds
        for pair in motion.pairs
        if not pair.across_cut and all(round(t * fps) in frames for t in (pair.start, pair.end))
    )
