"""What a repair is asked to do. The two nodes, the command and a study all read these fields."""

from dataclasses import dataclass
from fractions import Fraction

from ...filters.ranges import check_widgets, widget
from ...media.timing import MAX_FPS, as_frame_rate
from .. import scale

MIN_SPEED, MAX_SPEED = 0.25, 4.0
MIN_FRAME_RATE = 1.0
NTSC_RATES = tuple(Fraction(1000 * rate, 1001) for rate in (24, 30, 48, 60, 120))
NTSC_TOLERANCE = 0.005  # frames a second: these rates are typed with two or three decimals


@dataclass(frozen=True)
class RepairSettings:
    """At 0, `object_motion` keeps the clip's speed, and `frame_rate` its rate."""

    trim_frozen: bool = widget(True)
    lock_camera: bool = widget(False)
    object_motion: float = widget(0.0, (0.0, scale.HIGHEST), step=0.1)
    speed: float = widget(1.0, (MIN_SPEED, MAX_SPEED), step=0.05, round=0.001)
    frame_rate: float = widget(0.0, (0.0, float(MAX_FPS)), step=1, round=0.001)
    even_pace: bool = widget(False)
    smooth_camera: bool = widget(False)
    fix_flashes: bool = widget(False)
    cut_sound: bool = widget(False, advanced=True)

    def __post_init__(self) -> None:
        if self.object_motion and not scale.LOWEST <= self.object_motion <= scale.HIGHEST:
            raise ValueError(
                f"object_motion is {self.object_motion:g}. Ask for a score of 1 to 10, or for 0 "
                "to keep the speed. To play a number of times as fast, set speed instead."
            )
        if 0 < self.frame_rate < MIN_FRAME_RATE:
            raise ValueError(
                f"frame_rate is {self.frame_rate:g}. Set it to a rate from {MIN_FRAME_RATE:g} to "
                f"{MAX_FPS}, or to 0 to keep the clip's."
            )
        check_widgets(self)
        if self.object_motion and self.speed != 1:
            raise ValueError(
                "speed and object_motion both set how fast the clip plays. "
                "Set speed back to 1, or object_motion to 0."
            )

    @property
    def retimes(self) -> bool:
        """Whether the clip may come to play faster or slower."""
        return bool(self.object_motion or self.speed != 1 or self.even_pace)

    @property
    def has_steps(self) -> bool:
        """Whether any repair is turned on."""
        camera = self.lock_camera or self.smooth_camera
        timing = self.trim_frozen or self.retimes or self.frame_rate
        return bool(self.fix_flashes or camera or timing)


def exact_rate(fps: float) -> Fraction:
    """A typed rate as the fraction that it stands for: 29.97 is 30000/1001."""
    ntsc = (rate for rate in NTSC_RATES if abs(rate - fps) < NTSC_TOLERANCE)
    return next(ntsc, as_frame_rate(fps))
