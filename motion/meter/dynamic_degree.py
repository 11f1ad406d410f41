"""VBench's Dynamic Degree, on our flow. It cannot tell the camera from the subject."""

from collections.abc import Sequence

from .pairs import Pair

THRESHOLD = 100 * 6 / 256  # percent of the short side, from one kept frame to the next


def dynamic_degree(pairs: Sequence[Pair]) -> float:
    """The step that the clip's fastest quarter of pairs reach, in thresholds.

    VBench calls a clip dynamic when a quarter of its pairs pass the threshold: when this is over 1.
    """
    steps = sorted((pair.fastest_speed * pair.seconds for pair in pairs), reverse=True)
    needed = max(1, round((len(pairs) + 1) / 4))
    return steps[needed - 1] / THRESHOLD
