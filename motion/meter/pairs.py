"""What moved between each frame and the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from ..frames import WORKING_SIDE, Bars
from ..vision.camera import camera_flow, homographies, inner_scale
from ..vision.flow import Pyramid, estimate_flow
from ..vision.maps import backdrop_prior, cell_coordinates, magnitude, median3, ramp, top_mean
from ..vision.overlays import Overlays
from ..vision.resample import blur_in_time, gaussian_pool
from .backdrop import STEADY, Votes
from .change import ChangeDetector
from .exposure import evened_out
from .masks import Regions
from .matching import Matching, stays_in_view
from .parallax import find_depth

IDENTITY_STEP = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
LAG = 5  # pairs over which slow action is left to build up
FASTEST_SHARE = 0.05
FEWEST_CELLS = 6  # a change must show in this many: a mouth is enough
UNTRACKED = 4.0  # working pixels that a thing is taken to move when no vector can follow it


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
    jump: float  # how unlike the frames are from afar: 0 for the same, 1 for unrelated
    change: float  # over 1 if the picture changed by more than the camera and noise explain
    slow_change: float  # the same, over the last `LAG` pairs
    doubt: float  # 0 to 1: that subject and camera may have been swapped
    rigid: bool  # depth explains the change: the camera travels through a scene at rest
    step: tuple[float, ...]  # the camera's homography, row by row: see `Measurement.camera_path`

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class _Camera:
    terms: Tensor
    flow: Tensor
    steps: Tensor  # homographies
    error: Tensor  # the mismatch under its flow
    seen: Tensor  # 0 on overlays and on what the user ignores
    change: Tensor  # per cell, as in `Pair`
    slow_change: Tensor
    doubt: Tensor


def analyse(
    times: Sequence[float],
    grey: Tensor,
    bars: Bars,
    softness: float,
    regions: Regions,
    flow: Tensor | None = None,
) -> tuple[list[Pair], Tensor]:
    """The pairs of (N, h, w) working frames, and each pair's map of object speed by cell."""
    grey = evened_out(grey)
    pyramid = Pyramid.of(grey, softness)
    matching = Matching(pyramid.fine, estimate_flow(pyramid) if flow is None else flow)
    camera = _follow_camera(grey, softness, matching, regions)

    in_view, subject = stays_in_view(camera.flow), regions.subject * camera.seen
    visible = in_view * camera.seen
    moving, residual = matching.moving(camera.error) * in_view, matching.flow - camera.flow
    depth = find_depth(residual, camera.terms, matching, moving, visible)
    untracked = UNTRACKED * ramp(matching.unexplained, 0.4, 1.2) * ramp(camera.change, 1, 3)
    objects = median3(torch.maximum(depth.objects * moving, untracked))
    objects *= subject * ~depth.rigid[:, None, None]

    fastest = round(FASTEST_SHARE * objects[0].numel())
    radius = magnitude(cell_coordinates(*matching.level.cells, grey.device)[None]).mean().item()
    steps = [
        top_mean(objects, regions.subject_cells(fastest)),
        magnitude(camera.flow).mean((1, 2)),
        top_mean(magnitude(camera.flow + residual * moving[:, None]), fastest),
        # The picture slides and turns against the camera, but grows with its zoom.
        *(camera.terms[:, :4] * grey.new_tensor([-1, -1, radius, -radius])).T,
    ]
    match, stray = matching.match_and_stray(camera.error, visible)
    figures = [
        # A wild fit leaves nothing in view, which is no match at all.
        match * ramp(in_view.mean((1, 2)), 0.02, 0.1),
        stray,
        _jumps(grey, camera.seen),
        top_mean(camera.change * subject, FEWEST_CELLS),
        top_mean(camera.slow_change * subject, FEWEST_CELLS),
        camera.doubt * (not regions.given),
    ]
    spans = list(pairwise(times))
    to_speed = grey.new_tensor([100 / WORKING_SIDE / (end - start) for start, end in spans])
    rows = torch.stack([*(step * to_speed for step in steps), *figures], 1).tolist()
    moves = (camera.steps * inner_scale(bars, grey)).flatten(1).tolist()
    pairs = [
        Pair(*span, *row, rigid=rigid, step=tuple(move))  # type: ignore[misc]
        for span, row, rigid, move in zip(spans, rows, depth.rigid.tolist(), moves, strict=True)
    ]
    return pairs, objects * to_speed[:, None, None]


def _follow_camera(grey: Tensor, softness: float, matching: Matching, regions: Regions) -> _Camera:
    level, size, overlays = matching.level, grey.shape[-2:], Overlays.of(grey)
    allowed = regions.backdrop * (1 - overlays.suspected())
    if allowed.sum() < 0.3 * regions.backdrop.sum():  # Then what stays is the backdrop itself.
        allowed = regions.backdrop
    votes = Votes(matching.flow, level.unit_structure, matching.matched, matching.blank, allowed)
    terms = votes.camera()
    flow = camera_flow(terms, level.cells)
    error = level.mismatch(flow)
    moving = matching.moving(error)
    if wavers := votes.wavers(flow, moving, matching.helped(error, votes.followed)):
        terms = votes.steadied(terms, moving)
        flow = camera_flow(terms, level.cells)
        error = level.mismatch(flow)
    seen = regions.seen(overlays.confirmed(flow.cumsum(0)))

    # Flow is read cell by cell. Aligning the backdrop's pixels as a whole is more exact.
    frames = ChangeDetector(grey, level.shading, softness)
    trust = votes.agreement(flow) * backdrop_prior(*level.cells, grey.device)
    near = frames.compare(homographies(terms, size), seen, 1)
    correction = near.camera_correction(trust)
    terms = terms + terms.any(1, True) * (
        blur_in_time(correction, STEADY) if wavers else correction
    )
    flow, steps = camera_flow(terms, level.cells), homographies(terms, size)
    far = frames.compare(steps, seen, LAG)
    changes = near.change(correction), far.change(far.camera_correction(trust))
    return _Camera(terms, flow, steps, error, seen, *changes, votes.doubt(flow))


def _jumps(grey: Tensor, seen: Tensor) -> Tensor:
    layout = gaussian_pool(grey[:, ::2, ::2], (8, 8), 4.0).flatten(1)
    weight = gaussian_pool(seen, (8, 8), 2.0).flatten(1) ** 2 + 1e-6
    weight /= weight.mean(1, True)
    first, second = (
        F.normalize((part - (part * weight).mean(1, True)) * weight.sqrt(), eps=0.05)
        for part in (layout[:-1], layout[1:])
    )
    return (first - second).square().sum(1) / 2
