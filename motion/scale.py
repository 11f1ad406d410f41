"""The 1 to 10 scale. It is ours: MotionStone's mapping is unpublished.

Speeds are in percent of the frame's short side per second.
"""

import math

LOWEST, HIGHEST = 1.0, 10.0


def object_intensity(speed: float) -> float:
    return min(HIGHEST, LOWEST + 3 * math.log2(1 + speed / 16))


def camera_intensity(speed: float) -> float:
    return min(HIGHEST, LOWEST + 1.5 * math.log2(1 + speed))


def object_speed(intensity: float) -> float:
    return 16 * (math.pow(2, (intensity - LOWEST) / 3) - 1)


def camera_speed(intensity: float) -> float:
    return math.pow(2, (intensity - LOWEST) / 1.5) - 1
