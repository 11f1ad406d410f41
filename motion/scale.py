"""Between speeds and intensities from 1 to 10. The mapping is ours; MotionStone's is unpublished.

intensity = 1 + points per doubling * log2(1 + speed / unit speed), where speeds are in percent of
the frame's short side per second.
"""

import math

LOWEST, HIGHEST = 1.0, 10.0
OBJECT_UNIT_SPEED, OBJECT_POINTS_PER_DOUBLING = 16, 3
CAMERA_POINTS_PER_DOUBLING = 1.5  # with a unit speed of 1


def object_intensity(speed: float) -> float:
    doublings = math.log2(1 + speed / OBJECT_UNIT_SPEED)
    return min(HIGHEST, LOWEST + OBJECT_POINTS_PER_DOUBLING * doublings)


def camera_intensity(speed: float) -> float:
    return min(HIGHEST, LOWEST + CAMERA_POINTS_PER_DOUBLING * math.log2(1 + speed))


def object_speed(intensity: float) -> float:
    return OBJECT_UNIT_SPEED * (math.pow(2, (intensity - LOWEST) / OBJECT_POINTS_PER_DOUBLING) - 1)


def camera_speed(intensity: float) -> float:
    return math.pow(2, (intensity - LOWEST) / CAMERA_POINTS_PER_DOUBLING) - 1
