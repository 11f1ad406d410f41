"""Intensities on a conditioning, which refuses to be sampled by a model that ignores them."""

import uuid
from collections.abc import Iterable
from functools import partial
from typing import Any

from node_helpers import conditioning_set_values

from ..filters.ranges import check_range
from ..motion.scale import HIGHEST, LOWEST
from . import record
from .host import Cond, checked_by_samplers

Intensities = tuple[float, float]  # object motion, camera motion

INTENSITY_KEY = "unfreeze_intensity"  # on a cond

# The keys that say where and when a cond applies.
_WHERE = ("area", "mask", "mask_strength", "set_area_to_bounds", "strength", "default")
_EXTENT = (*_WHERE, "start_percent", "end_percent")


def with_intensity(conditioning: Any, object_motion: float, camera_motion: float) -> Any:
    """A copy of `conditioning` that asks for this much motion."""
    check_range("object_motion", object_motion, LOWEST, HIGHEST)
    check_range("camera_motion", camera_motion, LOWEST, HIGHEST)
    asked = object_motion, camera_motion
    asking = conditioning_set_values(conditioning, {INTENSITY_KEY: asked})
    return checked_by_samplers(asking, partial(_check_honoured, asked))


def asked_of(conds: Iterable[Cond]) -> list[Intensities]:
    return list(dict.fromkeys(cond[INTENSITY_KEY] for cond in conds if INTENSITY_KEY in cond))


def honour(asked: Iterable[Intensities]) -> None:
    """Record that these are seen to, in this sampler and so in those that finish its take."""
    record.so_far().honoured.update(asked)


def _check_honoured(asked: Intensities) -> None:
    if asked not in record.so_far().honoured:
        raise ValueError(
            f"This sampler's model would ignore the ask for object motion {asked[0]:g} and camera "
            f"motion {asked[1]:g}. To get that motion, put Find the Seed That Moves "
            "(MotionStoneScout) or Load Motion Adapter (MotionStoneAdapter) on the model wire of "
            "this sampler, or turn on the miniature's `adapter`. To sample plainly, as when you "
            "replay a scouted seed, bypass Ask for Motion (MotionStoneIntensity) too."
        )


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
