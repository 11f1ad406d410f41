"""What moved between each frame and the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ..frames import WORKING_SIDE, Box
from .camera import cell_positions, fit_camera, homographies, sparse
from .flow import CELL, FAINT, Level, Pyramid, estimate_flow, median3
from .masks import Regions
from .parallax import without_parallax

RESTING = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
FASTEST_SHARE = 0.05
ERROR_FLOOR = 0.003  # of the mismatch, which is about 2 between unrelated textures
HEAVIEST_GRAIN = 0.025  # any more, and it is the picture that changed


@dataclass(frozen=True, slots=True)
class Pair:
    """Two frames about 1/8 s apart. Speeds are in percent of the short side per second."""

    start: float
    end: float
    object_speed: float
    camera_speed: float
    fastest_speed: float  # of the whole flow, camera and object together
    pan: float  # the camera's parts, positive for right, down, in and clockwise
    tilt: float
    zoom: float
    roll: float
    match: float  # the frames' correlation once the flow is undone
    stray: float  # of what changed wholly, the share that no vector explains
    step: tuple[float, ...]  # the camera's homography, row by row: see `Measurement.camera_path`

    @property
    def seconds(self) -> float:
        return self.end - self.start


def analyse(
    times: Sequence[float], grey: Tensor, bars: Box, regions: Regions, flow: Tensor | None = None
) -> tuple[list[Pair], Tensor]:
    """The pairs of (N, h, w) working frames, and each pair's map of object speed by cell."""
    pyramid = Pyramid.of(grey)
    if flow is None:
        flow = estimate_flow(pyramid)
    level = pyramid.fine
    energy, directions = level.energy[:-1], level.directions
    own_error = level.mismatch(flow)
    grain = _grain(level, own_error)
    matched = _ramp(energy, 0.02, 0.15) * _ramp(own_error / (energy + 1e-3), 0.7, 0.2)
    blank = _ramp(energy - grain / level.contrast[:-1] ** 2, 0.15, 0.02)
    camera = fit_camera(flow, directions, matched * regions.backdrop, blank * regions.backdrop)
    camera_step = _length(camera.flow).mean((1, 2))

    in_view = _stays_in_view(camera.flow)
    errors = _Errors(level, own_error, level.mismatch(camera.flow), in_view, grain)
    moving, residual = errors.moving(), flow - camera.flow
    objects = without_parallax(residual, directions, matched, camera_step) * moving
    objects = median3(objects[:, None])[:, 0] * regions.subject
    whole = _length(camera.flow + residual * moving[:, None])

    radius = _length(cell_positions(*level.cells, flow.device)[None]).mean().item()
    # The picture slides and turns against the camera, but grows with its zoom.
    parts = camera.terms[:, :4] * flow.new_tensor([-1, -1, radius, -radius])
    steps = torch.stack([_fastest(objects), camera_step, _fastest(whole), *parts.T], 1)
    to_speed = flow.new_tensor(
        [100 / WORKING_SIDE / (end - start) for start, end in pairwise(times)]
    )
    rows = torch.column_stack([steps * to_speed[:, None], *errors.match_and_stray()]).tolist()
    moves = homographies(camera.terms, grey.shape[-2:], bars).flatten(1).tolist()
    pairs = [
        Pair(*span, *[*row, tuple(move)])
        for span, row, move in zip(pairwise(times), rows, moves, strict=True)
    ]
    return pairs, objects * to_speed[:, None, None]


@dataclass
class _Errors:
    """Per cell, the mismatch left by its own vector and by the camera's."""

    level: Level
    own: Tensor
    camera: Tensor
    in_view: Tensor
    grain: Tensor

    def moving(self) -> Tensor:
        """0 to 1: a vector counts only if it matches clearly better than the camera's."""
        floor = ERROR_FLOOR + 3 * self.grain / self.level.contrast[:-1] ** 2
        return _ramp((self.own + floor) / (self.camera + floor), 0.6, 0.35) * self.in_view

    def match_and_stray(self) -> tuple[Tensor, Tensor]:
        """The two figures of `Pair`, over the cells whose contrast stands above the grain."""
        contrast = torch.maximum(self.level.contrast[1:], self.level.contrast[:-1])
        weight = _ramp(contrast**2 - FAINT**2 - 3 * self.grain, 0, 0.05**2) * self.in_view
        error = torch.minimum(self.own, self.camera)
        unrelated = self.level.energy[:-1] + self.level.energy[1:]
        changed = (self.camera > 0.6 * unrelated) * weight
        # The constants keep a few odd cells in an empty picture from deciding anything.
        match = 1 - (error * weight).mean((1, 2)) / ((unrelated * weight).mean((1, 2)) + 0.006)
        # A wild fit leaves nothing in view, which is no match at all.
        match = match * _ramp(self.in_view.float().mean((1, 2)), 0.02, 0.1)
        stray = (changed * (error > 0.3 * unrelated)).mean((1, 2)) / (changed.mean((1, 2)) + 0.015)
        return match, stray


def _grain(level: Level, error: Tensor) -> Tensor:
    """The power of the noise. It never matches, so even the best cells keep that much error."""
    power = sparse(level.contrast[:-1]) ** 2
    raw = sparse(error) * power
    # Fine texture never matches perfectly either, but unlike grain it spares the flattest cells.
    in_flats = (raw / power**2).sum(1) / (1 / power**2).sum(1)
    grain = torch.minimum(raw.quantile(0.2, 1), in_flats)
    return grain.clamp(max=HEAVIEST_GRAIN**2)[:, None, None]


def _ramp(values: Tensor, zero: float, one: float) -> Tensor:
    return ((values - zero) / (one - zero)).clamp(0, 1)


def _length(flow: Tensor) -> Tensor:
    return torch.hypot(flow[:, 0], flow[:, 1])


def _fastest(lengths: Tensor) -> Tensor:
    count = round(FASTEST_SHARE * lengths[0].numel())
    return lengths.flatten(1).topk(count, sorted=False).values.mean(1)


def _stays_in_view(flow: Tensor) -> Tensor:
    """The cells whose windows lie inside both frames. What enters or leaves has no match."""
    rows, columns = flow.shape[-2:]
    place = cell_positions(rows, columns, flow.device) * min(rows, columns)
    x, y = torch.maximum(place.abs(), (place + flow / CELL).abs()).unbind(1)
    margin = (1 + _length(flow) / 2).clamp(max=3)
    return (x + margin < columns / 2) & (y + margin < rows / 2)
