"""The motion intensities on a conditioning, and the check that the sampler acts on them."""

import uuid
from collections.abc import Iterable
from functools import partial
from typing import Any

from node_helpers import conditioning_set_values

from ..filters.ranges import check_range
from ..motion.scale import HIGHEST, LOWEST
from . import record
from .host.conds import EXTENT_KEYS, ID_KEY, Cond, checked_by_samplers

Intensities = tuple[float, float]  # object motion, camera motion

INTENSITY_KEY = "unfreeze_intensity"  # on a cond


def with_intensity(conditioning: Any, object_motion: float, camera_motion: float) -> Any:
    """A copy of `conditioning` that asks for this much motion."""
    check_range("object_motion", object_motion, LOWEST, HIGHEST)
    check_range("camera_motion", camera_motion, LOWEST, HIGHEST)
    asked = object_motion, camera_motion
    asking = conditioning_set_values(conditioning, {INTENSITY_KEY: asked})
    return checked_by_samplers(asking, partial(_check_handled, asked))


def intensities_in(conds: Iterable[Cond]) -> list[Intensities]:
    """The distinct intensities on these conds, in order."""
    return list(dict.fromkeys(cond[INTENSITY_KEY] for cond in conds if INTENSITY_KEY in cond))


def mark_handled(asked: Iterable[Intensities]) -> None:
    """Record that a patch acts on these, so that later samplers of this latent need none."""
    record.current().handled.update(asked)


def _check_handled(asked: Intensities) -> None:
    latent = record.current()
    # Where the origin is unknown, an earlier sampler may have handled them.
    if latent.origin_known and asked not in latent.handled:
        raise ValueError(
            f"This sampler's model would ignore the target of object motion {asked[0]:g} and "
            f"camera motion {asked[1]:g}. To get that motion, put Seed Scout "
            "(MotionStoneScout) or Load Motion Adapter (MotionStoneAdapter) on the model wire of "
            "this sampler, or turn on the miniature's `adapter`. To sample plainly, as when you "
            "replay a scouted seed, bypass Motion Target (MotionStoneIntensity) too."
        )


def copy_intensities(positive: list[Cond], others: list[Cond]) -> list[Cond]:
    """`others` with the positive's intensities, wherever they have none of their own.

    CFG multiplies whatever differs between its branches, and would overshoot the asked motion.
    """
    asked = {cond.get(INTENSITY_KEY) for cond in positive}
    result = []
    for cond in others:
        if INTENSITY_KEY in cond or not any(asked):
            result.append(cond)
        elif len(asked) == 1:
            result.append(cond | {INTENSITY_KEY: next(iter(asked))})
        elif any(key in cond for key in EXTENT_KEYS):
            result.append(cond)  # Its own region matches no single positive cond.
        else:  # One copy for each of the positive's regions.
            for part in positive:
                region = {key: part[key] for key in (*EXTENT_KEYS, INTENSITY_KEY) if key in part}
                result.append(cond | region | {ID_KEY: uuid.uuid4()})
    return result
