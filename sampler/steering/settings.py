"""The two sampler nodes' own widgets."""

from dataclasses import dataclass

from ...filters.ranges import check_widgets, widget
from ...motion.scale import HIGHEST, LOWEST
from ...motion.target import ABOUT, RULES, Dial, Dials
from ..drafts import MAX_DRAFTS
from .goal import Goal

MODELS_CHOICE = "the model's choice"
CAMERA_MOVES = ("pan left", "pan right", "tilt up", "tilt down", "zoom in", "zoom out")


@dataclass(frozen=True)
class SteeringSettings:
    object_motion: float = widget(5.0, (LOWEST, HIGHEST), step=0.1, optional=False)
    camera_motion: float = widget(3.0, (LOWEST, HIGHEST), step=0.1, optional=False)
    object_rule: str = widget(ABOUT, choices=RULES)
    camera_rule: str = widget(ABOUT, choices=RULES)
    drafts: int = widget(3, (1, MAX_DRAFTS))  # the most seeds
    camera_move: str = widget(MODELS_CHOICE, choices=(MODELS_CHOICE, *CAMERA_MOVES))
    max_runs: int = widget(4, (1, MAX_DRAFTS))  # all passes, over those of one plain run

    def __post_init__(self) -> None:
        check_widgets(self)

    @property
    def goal(self) -> Goal:
        dials = Dials(
            Dial(self.object_motion, self.object_rule), Dial(self.camera_motion, self.camera_rule)
        )
        return Goal(dials, None if self.camera_move == MODELS_CHOICE else self.camera_move)
