"""What MotionStoneSampler is asked for, apart from KSampler's own inputs."""

from dataclasses import dataclass

from ...filters.ranges import check_widgets, widget
from ...motion.scale import HIGHEST, LOWEST
from ...motion.target import ABOUT, RULES, Dial, Dials
from ..drafts import MAX_DRAFTS


@dataclass(frozen=True)
class SteeringSettings:
    object_motion: float = widget(5.0, (LOWEST, HIGHEST))
    camera_motion: float = widget(3.0, (LOWEST, HIGHEST))
    object_rule: str = widget(ABOUT, choices=RULES)
    camera_rule: str = widget(ABOUT, choices=RULES)
    drafts: int = widget(3, (1, MAX_DRAFTS))

    def __post_init__(self) -> None:
        check_widgets(self)

    @property
    def dials(self) -> Dials:
        return Dials(
            Dial(self.object_motion, self.object_rule), Dial(self.camera_motion, self.camera_rule)
        )
