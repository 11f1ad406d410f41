"""Known faults, put into real clips with OpenCV, so that none of the repair's code makes them."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import numpy.typing as npt
from scipy.optimize import brentq

Frames = npt.NDArray[np.uint8]  # (T, H, W, 3)
Matrix = npt.NDArray[np.float64]

DRIFT = 7.0  # percent of the short side, by the clip's end
FOCAL = 1.5  # short sides, for a camera that turns


class Move(NamedTuple):
    """The parts of a drift, in proportion."""

    zoom: float = 0  # the logarithm
    pan: float = 0  # short sides
    tilt: float = 0
    roll: float = 0  # radians
    shake: float = 0  # of each frame, in short sides
    turns: bool = False  # with a lens's perspective, rather than sliding


MOVES = {
    "zoom in and pan": Move(zoom=1, pan=0.5),
    "zoom out and tilt": Move(zoom=-1, tilt=0.3),
    "pan and tilt, shaking": Move(pan=-1, tilt=0.5, shake=0.04, turns=True),
    "zoom in and roll": Move(zoom=1, roll=0.5),
}


def distance(a: Matrix, b: Matrix, size: tuple[int, ...]) -> float:
    """How far apart two transforms put a picture's points, in percent of its short side."""
    x, y = np.meshgrid(np.linspace(0, size[1], 12), np.linspace(0, size[0], 12))
    points = np.stack([x.ravel(), y.ravel(), np.ones(x.size)])
    moved = np.linalg.inv(b) @ a @ points
    return float(100 * np.hypot(*(moved[:2] / moved[2] - points[:2])).mean() / min(size[:2]))


def with_drift(frames: Frames, move: str, drift: float = DRIFT) -> Frames:
    """Film the clip through a moving window, the largest that never leaves the picture."""
    count, height, width = frames.shape[:3]
    zoom, pan, tilt, roll, shake, turns = MOVES[move]
    jolts = np.random.default_rng(0).normal(0, shake, (count, 2))
    centre = np.array([[1, 0, (width - 1) / 2], [0, 1, (height - 1) / 2], [0, 0, 1]])

    bend = turns / (FOCAL * min(height, width)) ** 2

    def views(amount: float, scale: float = 1) -> list[Matrix]:
        made = []
        for share, jolt in zip(np.linspace(-0.5, 0.5, count), jolts, strict=True):
            size, angle = scale * math.exp(-zoom * amount * share), roll * amount * share
            x, y = (np.array([pan, tilt]) * share + jolt) * amount * scale * min(height, width)
            cos, sin = size * math.cos(angle), size * math.sin(angle)
            view = np.array([[cos, -sin, x], [sin, cos, y], [-bend * x, -bend * y, 1]])
            made.append(centre @ view @ np.linalg.inv(centre))
        return made

    def overshoot(path: list[Matrix]) -> float:
        corners = np.array([[0, width - 1] * 2, [0, 0, height - 1, height - 1], [1] * 4])
        seen = np.stack(path) @ corners
        return float(np.abs(seen[:, :2] / seen[:, 2:] / centre[:2, 2:] - 1).max() - 1)

    def excess(amount: float) -> float:
        path = views(amount)
        return distance(path[0], path[-1], (height, width)) - drift

    amount = brentq(excess, 0, 1)
    path = views(amount, brentq(lambda scale: overshoot(views(amount, scale)), 0.3, 1))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    filmed = [
        cv2.warpPerspective(frame, view, (width, height), None, flags, cv2.BORDER_REPLICATE)
        for frame, view in zip(frames, path, strict=True)
    ]
    return np.stack(filmed)


def with_grain(frames: Frames, levels: float = 2) -> Frames:
    """Fresh noise on each frame, since a generated freeze is never an exact copy."""
    noise = np.random.default_rng(0).standard_normal(frames.shape, np.float32)
    return np.asarray((frames + levels * noise).round().clip(0, 255), np.uint8)
