"""What moved between each frame and the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .camera import cell_positions, fit_camera
from .flow import CELL, Pyramid, estimate_flow, median3
from .frames import WORKING_SIDE
from .parallax import without_parallax

FASTEST_SHARE = 0.05
LEAST_MATCH = 0.5


@dataclass(frozen=True, slots=True)
class Pair:
    """Two frames about an eighth of a second apart. Speeds are percent of the short side a second."""

    start: float
    end: float
    object_speed: float
    camera_speed: float
    fastest_speed: float  # of the whole flow, camera and object together
    pan: float  # the camera's parts, positive for right, down, in and clockwise
    tilt: float
    zoom: float
    roll: float
    followed: bool  # false across a cut, or where the flow lost the picture

    @property
    def seconds(self) -> float:
        return self.end - self.start


def analyse(
    times: Sequence[float], grey: Tensor, flow: Tensor | None = None
) -> tuple[list[Pair], Tensor]:
    """The pairs of (N, h, w) working frames, and each pair's map of object speed by cell."""
    pyramid = Pyramid.of(grey)
    if flow is None:
        flow = estimate_flow(pyramid)
    level = pyramid.middle
    energy = level.energy[:-1]
    own_error = level.mismatch(flow)
    texture = _ramp(energy, 0.05, 0.3)
    matched = texture * _ramp(own_error / (energy + 1e-3), 0.7, 0.2)
    camera = fit_camera(flow, pyramid.fine.structure, matched, 1 - texture)
    camera_step = _length(camera.flow).mean((1, 2))

    # A vector counts only if it explains the picture clearly better than the camera's does.
    camera_error = level.mismatch(camera.flow)
    in_view = _stays_in_view(camera.flow)
    moving = _ramp((own_error + 0.02) / (camera_error + 0.02), 0.7, 0.4) * in_view
    residual = flow - camera.flow
    objects = median3((without_parallax(residual, matched, camera_step) * moving)[:, None])[:, 0]

    seen = (energy + level.energy[1:]) * in_view
    match = 1 - (torch.minimum(own_error, camera_error) * in_view).sum((1, 2)) / (
        seen.sum((1, 2)) + 20
    )
    whole = _length(camera.flow + residual * moving[:, None])
    radius = _length(cell_positions(*level.cells, flow.device)[None]).mean()
    # The picture slides and turns against the camera, but grows with its zoom.
    parts = camera.terms[:, :4] * flow.new_tensor([-1, -1, radius, -radius])
    steps = torch.stack([_fastest(objects), camera_step, _fastest(whole), *parts.T], 1)
    seconds = torch.tensor(times, dtype=torch.float64).diff().float().to(flow.device)
    to_speed = 100 / WORKING_SIDE / seconds
    speeds, followed = (steps * to_speed[:, None]).tolist(), (match > 0.72).tolist()
    pairs = [Pair(times[i], times[i + 1], *speeds[i], followed[i]) for i in range(len(speeds))]
    return pairs, objects * to_speed[:, None, None]


def _ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)


def _length(flow: Tensor) -> Tensor:
    return torch.hypot(flow[:, 0], flow[:, 1])


def _fastest(lengths: Tensor) -> Tensor:
    count = round(FASTEST_SHARE * lengths[0].numel())
    return lengths.flatten(1).topk(count, sorted=False).values.mean(1)


def _stays_in_view(flow: Tensor) -> Tensor:
    rows, columns = flow.shape[-2:]
    x, y = (cell_positions(rows, columns, flow.device) * min(rows, columns) + flow / CELL).unbind(1)
    return (x.abs() < columns / 2 - 1) & (y.abs() < rows / 2 - 1)
