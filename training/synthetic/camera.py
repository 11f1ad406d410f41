"""A clip filmed again by a camera whose move is known.

Frames are (T, H, W, 3) in 0..1. A point is x + iy, in short sides from the frame's centre. A view
is a 3x3 homography from points of the result to the points of the source that they show.

Nothing here uses the repair's own resampling, so that an error in it cannot cancel out.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import brentq
from torch import Tensor

from .scenes import pixel_positions

PAN_RADIUS = 0.12  # short sides; a longer pan bends into a circle, to stay on the picture
FOCAL_LENGTH = 1.5  # short sides


@dataclass(frozen=True)
class SteadyMove:
    kind: Literal["pan", "zoom", "roll"]
    speed: float  # the mean length of its optical flow, in percent of the short side per second
    heading: float  # radians; for a zoom or a roll, the sign of its cosine is the direction


def crop(frames: Tensor, size: tuple[int, int], move: SteadyMove | None, times: Tensor) -> Tensor:
    """A central window of `size`, which follows `move`. Beyond the source it shows a reflection."""
    height, width = frames.shape[1:3]
    if move is None and size[0] <= height and size[1] <= width:
        return centre_crop(frames, size).contiguous()
    move = move or SteadyMove("pan", 0, 0)
    screen, speed = pixel_positions(*size), move.speed / 100
    clock = (times - times[-1] / 2).view(-1, 1, 1)  # seconds from the middle of the clip
    rate = math.copysign(speed / screen.abs().mean().item(), math.cos(move.heading))
    if move.kind == "zoom":
        points = screen * (-rate * clock - abs(rate) * clock.max() / 2).exp()
    elif move.kind == "roll":
        points = screen * (1j * rate * clock).exp()
    elif speed * clock.max() < PAN_RADIUS:
        points = screen + speed * clock * cmath.rect(1, move.heading)
    else:
        points = screen + PAN_RADIUS * (1j * (move.heading + speed / PAN_RADIUS * clock)).exp()
    return _sample(frames, points, "bilinear", "reflection")


def similarity(scale: Tensor, shift: Tensor) -> Tensor:
    """(T, 3, 3) views that take p to scale * p + shift. A complex scale also rotates."""
    columns = torch.stack([scale, 1j * scale, shift], -1).to(torch.cdouble)
    last_row = torch.tensor([0, 0, 1]).expand(columns.shape)
    return torch.stack([columns.real, columns.imag, last_row], -2)


@dataclass(frozen=True)
class CameraDrift:
    """The proportions of a drift's parts. `add_drift` sets its size."""

    zoom: float = 0  # natural logarithm of the scale
    pan: float = 0  # short sides
    tilt: float = 0  # short sides
    roll: float = 0  # radians
    shake: float = 0  # standard deviation, in short sides
    perspective: bool = False  # the camera turns, rather than the picture sliding


def add_drift(frames: Tensor, drift: CameraDrift, percent: float) -> Tensor:
    """Film the clip through the largest moving window that never leaves the picture.

    From the first frame to the last, a point moves `percent` of the short side on average.
    """
    count, height, width = frames.shape[:3]
    progress = torch.linspace(-0.5, 0.5, count, dtype=torch.float64)
    jitter = torch.from_numpy(np.random.default_rng(0).normal(0, drift.shake, (count, 2)))
    shifts = complex(drift.pan, drift.tilt) * progress + torch.view_as_complex(jitter)
    corners = pixel_positions(height, width)[[0, 0, -1, -1], [0, -1, 0, -1]].to(torch.cdouble)
    x, y = (torch.linspace(0, side, 12) - (side - 1) / 2 for side in (width, height))
    lattice = (x + 1j * y[:, None]).flatten().to(torch.cdouble) / min(height, width)

    def views(amount: float, window: float) -> Tensor:
        scales = (complex(-drift.zoom, drift.roll) * amount * progress).exp()
        path = similarity(window * scales, window * amount * shifts)
        if drift.perspective:
            path[:, 2, :2] = -path[:, :2, 2] / FOCAL_LENGTH**2
        return path

    def travel(amount: float) -> float:
        path = views(amount, window=1)
        moved = _project(path[-1].inverse() @ path[0], lattice)
        return 100 * float((moved - lattice).abs().mean())

    def overshoot(window: float) -> float:
        seen = torch.view_as_real(_project(views(amount, window), corners))
        return float((seen / torch.view_as_real(corners[-1])).abs().max()) - 1

    amount = brentq(lambda amount: travel(amount) - percent, 0, 1)
    return warp(frames, views(amount, window=brentq(overshoot, 0.3, 1)))


def _project(views: Tensor, points: Tensor) -> Tensor:
    """(..., N): where (..., 3, 3) views take (N,) points."""
    homogeneous = F.pad(torch.view_as_real(points), (0, 1), value=1)
    x, y, w = (homogeneous @ views.mT).unbind(-1)
    return torch.complex(x / w, y / w)


def warp(frames: Tensor, views: Tensor) -> Tensor:
    screen = pixel_positions(*frames.shape[1:3])
    points = _project(views.float(), screen.flatten()).unflatten(1, screen.shape)
    return _sample(frames, points, "bicubic", "border").clamp_(0, 1)


def _sample(frames: Tensor, points: Tensor, mode: str, padding: str) -> Tensor:
    """The frames at (T, h, w) points, whose unit is the result's short side."""
    height, width = frames.shape[1:3]
    grid = torch.view_as_real(points) * 2 * min(points.shape[1:]) / torch.tensor([width, height])
    planes = F.grid_sample(frames.movedim(-1, 1), grid, mode, padding, align_corners=False)
    return planes.movedim(1, -1)


def centre_crop(frames: Tensor, size: tuple[int, int]) -> Tensor:
    top, left = (frames.shape[1] - size[0]) // 2, (frames.shape[2] - size[1]) // 2
    return frames[:, top : top + size[0], left : left + size[1]]
