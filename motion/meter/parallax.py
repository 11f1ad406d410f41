"""Keep parallax out of object motion. When the camera travels, near things slide past far ones.

Parallax points along epipolar lines. So does any rigid thing that slides past, so direction alone
would erase every tracking shot. The scene must also show depth: one compact layer over a flat
backdrop is a subject, while many depths, spread over the frame, are scenery.

Lengths are in working pixels per pair. The foreground is what moves apart from the camera.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..vision.camera import camera_flow
from ..vision.maps import (
    backdrop_prior,
    border_band,
    cell_coordinates,
    magnitude,
    median3,
    ramp,
    squared_radius,
    subsample,
    top_mean,
    weighted_quantile,
)
from ..vision.resample import blur_in_time
from .epipolar import Aperture, epipolar_distance, fit_epipole, towards_epipole
from .matching import FlowMatch

FLOW_NOISE = 0.03  # the spread that the flow shows on a flat scene
FIT_ERROR = 0.04  # of the camera's speed
MIN_TRAVEL = 0.2  # a slower camera shows no depth
SCENE_SIGMA = 6.0  # pairs, over which a scene is judged

# How much of a vector may be put down to parallax.
DEPTH_RANGE = 12.0  # times the scene's typical parallax
MAX_PARALLAX = 5.0  # times the camera's speed
ANGLE_TOLERANCE = 0.15  # radians from the epipolar line, since generated geometry is approximate
MAX_WOBBLE = 0.2  # of the camera's speed

# Whether the foreground is scenery.
MIN_BORDER_RATIO = 0.35  # its share of the frame's border, over its share of the inside
INLIER_ANGLE = 0.25  # radians from the epipolar line
LAYER_TOLERANCE = 0.3  # of the main layer's speed: a cell further from it is at another depth
MIN_OTHER_DEPTHS = 0.08  # of the foreground
MIN_SCATTER, WIDE_SCATTER = 1.6, 6  # its variance in position, over that of a disc of its area
SLIGHT_PARALLAX = 0.6  # of the camera's speed
MIN_SLIGHT_SHARE = 0.6  # of the inliers
THIN_FOREGROUND = 0.025, 0.08  # the range of its share of the trusted cells
RIGID_INLIERS, WIDE_RIGID_INLIERS = 0.8, 0.7  # the share of the foreground, in a scene at rest
MAX_INLIER_DEFICIT = 0.2

# Whether something in a deep scene moves by itself.
MIDDLE = 0.5, 0.25  # ramp of `squared_radius`
WELL_MATCHED = 0.15, 0.05  # ramp of `FlowMatch.relative_error`
SUBJECT_CELLS = 12
OCCLUSION_ERROR, OCCLUSION_PER_FOREGROUND = 0.13, 0.25  # the relative error that depth explains
OFF_LINE = 2, 3.5  # distances from the line, in tolerances, that score 0 and 1
NON_RIGID = 2, 4  # ramp of `_non_rigidity`
TRACKED_SHARE = 0.25  # of a non-rigid subject's parallax, which counts as its own motion


@dataclass(frozen=True, kw_only=True)
class _Residual:
    """What the camera's fit leaves of each cell's vector."""

    length: Tensor
    off_line: Tensor  # its distance from its epipolar line
    off_layer: Tensor  # its distance from the main layer's vector, the foreground's median
    layer_speed: Tensor  # per pair, as are the next two
    camera_speed: Tensor
    fit_error: Tensor


@dataclass(frozen=True)
class _Foreground:
    """Per pair."""

    share: Tensor  # of the trusted cells
    inlier_deficit: Tensor  # how far its share of epipolar inliers falls short of a rigid scene's
    is_scenery: Tensor


def discount_parallax(
    vectors: Tensor, terms: Tensor, match: FlowMatch, moving: Tensor, visible: Tensor
) -> tuple[Tensor, Tensor]:
    """The length of each vector, less what depth explains; and per pair, whether it explains all.

    `vectors` are what the camera's `terms` leave of the flow.
    """
    cells, device = (vectors.shape[-2], vectors.shape[-1]), vectors.device
    speed = magnitude(camera_flow(terms, cells)).mean((1, 2), True)
    if speed.max() < FLOW_NOISE:
        return magnitude(vectors), speed.new_zeros(len(speed), dtype=torch.bool)
    trusted, aperture = match.confidence * visible, Aperture.of(match.level.unit_structure)
    coordinates = cell_coordinates(*cells, device)
    model = fit_epipole(
        subsample(vectors),
        subsample(coordinates),
        Aperture(subsample(aperture.edgeness), subsample(aperture.tangent)),
        subsample(trusted * backdrop_prior(*cells, device)),
        terms,
    )
    length, fit_error = aperture.visible_length(vectors), 2 * FLOW_NOISE + FIT_ERROR * speed
    off_line = torch.minimum(length, epipolar_distance(model, vectors, coordinates, aperture))
    in_front = trusted * moving * (length > fit_error)
    weight = in_front * length + 1e-3 * trusted
    layer = torch.stack([weighted_quantile(part, weight, 0.5) for part in vectors.unbind(1)], 1)
    residual = _Residual(
        length=length,
        off_line=off_line,
        off_layer=aperture.visible_length(vectors - layer),
        layer_speed=magnitude(layer),
        camera_speed=speed,
        fit_error=fit_error,
    )
    foreground = _judge_foreground(residual, in_front, trusted, coordinates)
    at_border = _reaches_border(in_front, trusted)
    deep = foreground.is_scenery & at_border
    non_rigidity = _non_rigidity(
        residual, foreground, trusted * moving, match.relative_error * visible
    )

    # Noise and flapping limbs spread every way. Depth spreads along the epipolar lines only.
    off_both_layers = torch.minimum(length, residual.off_layer)
    spread = weighted_quantile(off_both_layers, trusted, 0.75)
    spread = spread - weighted_quantile(off_line, trusted, 0.75)
    allowance = torch.where(
        deep[:, None, None], math.inf, DEPTH_RANGE * (spread - FLOW_NOISE).relu()
    )
    allowance = torch.where(at_border[:, None, None], allowance, 0)
    # Parallax falls to 0 at the epipole, whatever the depth.
    distance = magnitude(towards_epipole(model, coordinates))
    falloff = (distance / distance.mean((1, 2), True)).clamp(max=1)
    allowance = torch.minimum(allowance, MAX_PARALLAX * speed) * falloff

    sideways = off_line - ANGLE_TOLERANCE * torch.minimum(length, allowance)
    # With no depth to mistake it for, motion along an edge counts in full.
    length = torch.lerp(magnitude(vectors), length, allowance.clamp(max=1))
    own = torch.maximum(sideways, length - allowance)
    # A runner whom the camera tracks keeps to the lines too, but is far from rigid.
    tracked = ramp(non_rigidity, *NON_RIGID)[:, None, None]
    own = torch.maximum(own, TRACKED_SHARE * length * tracked)
    # Reflections and soft geometry wobble all over a moving picture. A subject stands out of that.
    wobble = weighted_quantile(torch.minimum(off_line, off_both_layers), trusted, 0.5)
    wobble = torch.minimum(2 * (wobble - FLOW_NOISE).relu(), MAX_WOBBLE * speed)
    return (own - wobble).relu(), deep & (non_rigidity < 1)


def _reaches_border(in_front: Tensor, trusted: Tensor) -> Tensor:
    """Per pair. Scenery does, and a foreground that is an island is a subject."""
    border = border_band(*in_front.shape[1:], in_front.device)
    outer, inner = (
        blur_in_time(
            (in_front * part).sum((1, 2)) / ((trusted * part).sum((1, 2)) + 1), SCENE_SIGMA
        )
        for part in (border, 1 - border)
    )
    return outer > MIN_BORDER_RATIO * inner


def _judge_foreground(
    residual: _Residual, in_front: Tensor, trusted: Tensor, coordinates: Tensor
) -> _Foreground:
    def total(cells: Tensor) -> Tensor:
        return blur_in_time(cells.sum((1, 2)), SCENE_SIGMA) + 1e-6

    tolerance = INLIER_ANGLE * residual.length + residual.fit_error / 2
    inliers = in_front * (residual.off_line < tolerance)
    count = total(in_front) + 0.5
    share = count / total(trusted)

    area = inliers.sum((1, 2), True) + 1e-6
    centre = ((inliers / area)[:, None] * coordinates).sum((2, 3), True)
    disc_variance = area / min(inliers.shape[1:]) ** 2 / math.tau
    scatter = total(inliers * (coordinates - centre).square().sum(1)) / total(
        inliers * disc_variance
    )
    other_depth = residual.off_layer > residual.fit_error + LAYER_TOLERANCE * residual.layer_speed
    many_depths = (total(inliers * other_depth) > MIN_OTHER_DEPTHS * count) & (
        scatter > MIN_SCATTER
    )

    slight = inliers * (residual.length < SLIGHT_PARALLAX * residual.camera_speed)
    thin = (share > THIN_FOREGROUND[0]) & (share < THIN_FOREGROUND[1])
    thin_foreground = thin & (total(slight) > MIN_SLIGHT_SHARE * total(inliers))

    travels = blur_in_time(residual.camera_speed.flatten(), SCENE_SIGMA) > MIN_TRAVEL
    # A dolly's parallax lies thinly all round the frame, where it is hard to measure.
    expected = torch.where(scatter > WIDE_SCATTER, WIDE_RIGID_INLIERS, RIGID_INLIERS)
    deficit = (expected - total(inliers) / count).relu()
    is_scenery = travels & (many_depths | thin_foreground) & (deficit < MAX_INLIER_DEFICIT)
    return _Foreground(share, deficit, is_scenery)


def _non_rigidity(
    residual: _Residual, foreground: _Foreground, moving: Tensor, relative_error: Tensor
) -> Tensor:
    """Per pair, over 1 if something near the middle changes appearance or leaves its line."""
    middle = ramp(squared_radius(*moving.shape[1:], moving.device), *MIDDLE)
    off_line = residual.off_line / (residual.fit_error + ANGLE_TOLERANCE * residual.length)
    worst_off_line, worst_error = (
        blur_in_time(top_mean(median3(cells * middle), SUBJECT_CELLS), SCENE_SIGMA)
        for cells in (off_line * moving * ramp(relative_error, *WELL_MATCHED), relative_error)
    )
    # Near things hide and uncover what lies behind them, which no vector explains either.
    occlusion = OCCLUSION_ERROR + OCCLUSION_PER_FOREGROUND * foreground.share
    changes_appearance = worst_error / occlusion
    leaves_line = (worst_off_line - OFF_LINE[0]).relu() / (OFF_LINE[1] - OFF_LINE[0])
    return changes_appearance + 2 * foreground.inlier_deficit + leaves_line
