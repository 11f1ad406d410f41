"""Analyse each pair of consecutive frames: its flow, the camera's part of it, and the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..frames import WORKING_SIDE, Bars, normalise_exposure
from ..vision.camera import camera_flow, homographies
from ..vision.flow import Pyramid
from ..vision.maps import backdrop_prior, cell_coordinates, magnitude, median3, ramp, top_mean
from ..vision.overlays import Overlays
from ..vision.resample import blur_in_time, gaussian_pool
from .backdrop import STEADY_SIGMA, CameraVotes
from .change import ChangeDetector
from .masks import Regions
from .matching import FlowMatch, stays_in_view
from .parallax import discount_parallax

IDENTITY_STEP = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
SLOW_CHANGE_LAG = 5  # pairs
FASTEST_SHARE = 0.05  # of the cells: their mean speed is the pair's
MIN_CHANGED_CELLS = 6  # a mouth is enough
MIN_VOTING_SHARE = 0.3  # of the backdrop: if overlays would leave less, they are the backdrop
UNTRACKED_STEP = 4.0  # working pixels: the assumed move of a changed cell that no vector explains
UNTRACKED_ERROR, UNTRACKED_CHANGE = (0.4, 1.2), (1, 3)  # ramps of such a cell's error and change
VIEW_OVERLAP = 0.02, 0.1  # ramp of the share of cells that the camera's fit keeps in view
LAYOUT_SIZE = 8, 8
LOST_CORRELATION = 0.66  # the block search matches unrelated pictures to about 0.5
MAX_UNMATCHED = 0.65  # of `Pair.unmatched`


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair:
    """Two frames about 1/8 s apart. Speeds are in percent of the short side per second."""

    start: float  # seconds
    end: float
    object_speed: float
    camera_speed: float
    fastest_speed: float  # of the whole flow, camera and object together
    pan: float  # the camera's parts, positive for right, down, in and clockwise
    tilt: float
    zoom: float
    roll: float
    correlation: float  # of the frames, once warped by the flow
    unmatched: float  # of the cells that changed entirely, the share that no vector explains
    layout_change: float  # between 8x8 thumbnails: 0 for the same, 1 for unrelated
    change: float  # over 1 if the picture changed by more than the camera and noise explain
    slow_change: float  # the same, over the last `SLOW_CHANGE_LAG` pairs
    ambiguity: float  # 0 to 1: how likely it is that subject and camera were swapped
    rigid: bool  # parallax explains the change: the camera travels through a scene at rest
    step: tuple[float, ...]  # the camera's homography, row by row: see `Measurement.camera_path`
    across_cut: bool = False  # set once the whole clip is known

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def lost_picture(self) -> bool:
        """The flow could not follow the picture as a whole."""
        return self.correlation < LOST_CORRELATION

    @property
    def lost_object(self) -> bool:
        """The flow could not follow what moves in the picture."""
        return self.unmatched > MAX_UNMATCHED

    @property
    def is_tracked(self) -> bool:
        return not (self.across_cut or self.lost_picture)


def analyse_pairs(
    times: Sequence[float],
    grey: Tensor,
    bars: Bars,
    softness: float,
    regions: Regions,
    flow: Tensor | None = None,
) -> tuple[list[Pair], Tensor]:
    """The pairs of (N, h, w) working frames, and each pair's map of object speed by cell."""
    grey = normalise_exposure(grey)
    pyramid = Pyramid(grey, softness)
    match = FlowMatch(pyramid.fine, pyramid.flow() if flow is None else flow)
    camera = _CameraFit(grey, softness, match, regions)

    overlap, subject = stays_in_view(camera.flow), regions.subject * camera.seen
    visible = overlap * camera.seen
    moving, residual = match.moving(camera.error) * overlap, match.flow - camera.flow
    own_motion, rigid = discount_parallax(residual, camera.terms, match, moving, visible)
    untracked = UNTRACKED_STEP * ramp(match.relative_error, *UNTRACKED_ERROR)
    untracked *= ramp(camera.change, *UNTRACKED_CHANGE)
    objects = median3(torch.maximum(own_motion * moving, untracked))
    objects *= subject * ~rigid[:, None, None]

    spans = list(pairwise(times))
    to_speed = grey.new_tensor([100 / WORKING_SIDE / (end - start) for start, end in spans])
    fastest = round(FASTEST_SHARE * objects[0].numel())
    radius = magnitude(cell_coordinates(*match.level.cells, grey.device)[None]).mean().item()
    # The picture slides and turns against the camera, but grows with its zoom.
    pan, tilt, zoom, roll = (camera.terms[:, :4] * grey.new_tensor([-1, -1, radius, -radius])).T
    pixels = {
        "object_speed": top_mean(objects, regions.scored_cells(fastest)),
        "camera_speed": magnitude(camera.flow).mean((1, 2)),
        "fastest_speed": top_mean(magnitude(camera.flow + residual * moving[:, None]), fastest),
        "pan": pan,
        "tilt": tilt,
        "zoom": zoom,
        "roll": roll,
    }
    correlation, unmatched = match.correlation_and_unmatched(camera.error, visible)
    fields = {name: values * to_speed for name, values in pixels.items()} | {
        # A wild fit leaves nothing in view, which must not pass for a good match.
        "correlation": correlation * ramp(overlap.mean((1, 2)), *VIEW_OVERLAP),
        "unmatched": unmatched,
        "layout_change": _layout_change(grey),
        "change": top_mean(camera.change * subject, MIN_CHANGED_CELLS),
        "slow_change": top_mean(camera.slow_change * subject, MIN_CHANGED_CELLS),
        "ambiguity": camera.ambiguity * (not regions.has_subject_mask),
        "rigid": rigid,
    }
    columns: dict[str, list[Any]] = {name: values.tolist() for name, values in fields.items()}
    # The steps are of the picture inside the bars, and a pair's is of the whole frame.
    inner = grey.new_tensor([1 - 2 * bars[1], 1 - 2 * bars[0], 1])
    columns["step"] = [*map(tuple, (camera.steps * (inner[:, None] / inner)).flatten(1).tolist())]
    pairs = [
        Pair(start=start, end=end, **{name: column[index] for name, column in columns.items()})
        for index, (start, end) in enumerate(spans)
    ]
    return pairs, objects * to_speed[:, None, None]


class _CameraFit:
    """Each pair's camera move, and what changes in the picture besides."""

    def __init__(self, grey: Tensor, softness: float, match: FlowMatch, regions: Regions) -> None:
        level, size, overlays = match.level, grey.shape[-2:], Overlays(grey)
        allowed = regions.backdrop * (1 - overlays.suspected())
        if allowed.sum() < MIN_VOTING_SHARE * regions.backdrop.sum():
            allowed = regions.backdrop
        votes = CameraVotes(match, allowed)
        terms = votes.fit()
        flow = camera_flow(terms, level.cells)
        self.error = level.mismatch(flow)
        if refit := votes.followed_subject(flow, self.error):
            terms = votes.refit_to_steady_cells(terms, self.error)
            flow = camera_flow(terms, level.cells)
            self.error = level.mismatch(flow)
        self.seen = regions.seen(overlays.confirmed(flow.cumsum(0)))

        # Aligning the backdrop's pixels directly is more exact than a fit to the cells' vectors.
        detector = ChangeDetector(grey, level.shading, softness, self.seen)
        trust = votes.agreement(flow) * backdrop_prior(*level.cells, grey.device)
        correction, self.change = detector.align(homographies(terms, size), trust)
        update = blur_in_time(correction, STEADY_SIGMA) if refit else correction
        self.terms = terms + terms.any(1, True) * update  # A fixed camera stays exactly fixed.
        self.flow = camera_flow(self.terms, level.cells)
        self.steps = homographies(self.terms, size)
        self.slow_change = detector.change(self.steps, SLOW_CHANGE_LAG)
        self.ambiguity = votes.ambiguity(self.flow)


def _layout_change(grey: Tensor) -> Tensor:
    """1 minus the correlation of consecutive thumbnails."""
    layout = gaussian_pool(grey[:, ::2, ::2], LAYOUT_SIZE, sigma=4.0).flatten(1)
    return F.normalize(layout - layout.mean(1, True), eps=0.05).diff(dim=0).square().sum(1) / 2
