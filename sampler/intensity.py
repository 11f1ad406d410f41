"""Intensities on a conditioning, and the flag of a model that honours them."""

import uuid
from typing import Any

from node_helpers import conditioning_set_values

from ..filters.lowpass import check_range
from ..motion.scale import HIGHEST, LOWEST
from .families.start_image import Cond

# On a cond: (object_motion, camera_motion).
INTENSITY_KEY = "unfreeze_intensity"
# In model_options: truthy once a patch that honours intensities is on the model.
HONOURS_INTENSITY = "unfreeze_honours_intensity"

# The keys that say where and when a cond applies.
_WHERE = ("area", "mask", "mask_strength", "set_area_to_bounds", "strength", "default")
_EXTENT = (*_WHERE, "start_percent", "end_percent")


def with_intensity(
    model: Any, conditioning: Any, object_motion: float, camera_motion: float
) -> Any:
    """A copy of `conditioning` that asks `model` for this much motion."""
    check_range("object_motion", object_motion, LOWEST, HIGHEST)
    check_range("camera_motion", camera_motion, LOWEST, HIGHEST)
    if not model.model_options.get(HONOURS_INTENSITY):
        raise ValueError(
            "Nothing on this model honours intensities, so they would change nothing. Put "
            "Find the Seed That Moves (MotionStoneScout) or Load Motion Adapter "
            "(MotionStoneAdapter) on the model wire before this node. On the miniature, turn on "
            "`adapter`."
        )
    return conditioning_set_values(conditioning, {INTENSITY_KEY: (object_motion, camera_motion)})


def lend_intensities(positive: list[Cond], others: list[Cond]) -> list[Cond]:
    """`others` with the positive's intensities, wherever they have none of their own.

    CFG multiplies whatever differs between its branches, and would overshoot the asked motion.
    """
    asked = {cond.get(INTENSITY_KEY) for cond in positive}
    lent = []
    for cond in others:
        if INTENSITY_KEY in cond or not any(asked):
            lent.append(cond)
        elif len(asked) == 1:
            lent.append(cond | {INTENSITY_KEY: next(iter(asked))})
        elif any(key in cond for key in _EXTENT):
            lent.append(cond)  # It has a region of its own, which no one positive matches.
        else:
            for part in positive:
                borrowed = {key: part[key] for key in (*_EXTENT, INTENSITY_KEY) if key in part}
                lent.append(cond | borrowed | {"uuid": uuid.uuid4()})
    return lent
