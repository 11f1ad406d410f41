"""Keep parallax out of object motion. When the camera travels, near things slide past far ones.

Parallax points along epipolar lines. So does any rigid thing that slides past, so direction alone
would erase every tracking shot. The scene must also show depth: one compact layer over a flat
backdrop is a subject, while many depths that reach the border are scenery.

Lengths are in working pixels per pair. The foreground is what moves apart from the camera.
"""

import torch
from torch import Tensor

from ..vision.camera import camera_flow
from ..vision.maps import (
    backdrop_prior,
    border_band,
    magnitude,
    median3,
    ramp,
    squared_radius,
    top_mean,
    weighted_quantile,
)
from ..vision.resample import blur_in_time
from .epipolar import Aperture, distance_from_lines
from .matching import FlowMatch

FLOW_NOISE = 0.03  # the spread that the flow shows on a flat scene
FIT_ERROR = 0.04  # of the camera's speed
SCENE_SIGMA = 6.0  # pairs, over which a scene is judged
MIN_BORDER_RATIO = 0.35  # scenery's share of the frame's border, over its share of the inside

# How much of a vector may be put down to parallax.
DEPTH_RANGE = 12.0  # times the scene's typical parallax
MAX_PARALLAX = 5.0  # times the camera's speed
ANGLE_TOLERANCE = 0.15  # radians from the epipolar line, since generated geometry is approximate

# Whether the foreground is a scene at rest.
MIN_TRAVEL = 0.2  # a slower camera shows no depth
INLIER_ANGLE = 0.25  # radians from the epipolar line
LAYER_TOLERANCE = 0.3  # of the main layer's speed: a cell further from it is at another depth
MIN_OTHER_DEPTHS = 0.07  # the share of the foreground that is on its lines, at another depth
DEPTH_WEIGHT = 0.7  # of that share, when it is added to the share that is on its lines at any depth
MIN_SUPPORT = 0.92  # of that sum
MIDDLE = 0.5, 0.25  # ramp of `squared_radius`
SUBJECT_CELLS = 12
OCCLUSION_ERROR = 0.2  # the `FlowMatch.relative_error` that near things cause by hiding far ones


def discount_parallax(
    vectors: Tensor, terms: Tensor, match: FlowMatch, moving: Tensor, visible: Tensor
) -> tuple[Tensor, Tensor]:
    """The length of each vector, less what depth explains; and per pair, whether it explains all.

    `vectors` are what the camera's `terms` leave of the flow.
    """
    cells, device = match.level.cells, vectors.device
    speed = magnitude(camera_flow(terms, cells)).mean((1, 2), True)
    if speed.max() < FLOW_NOISE:
        return magnitude(vectors), speed.new_zeros(len(speed), dtype=torch.bool)
    trusted, aperture = match.confidence * visible, Aperture.of(match.level.unit_structure)
    length, fit_error = aperture.visible_length(vectors), 2 * FLOW_NOISE + FIT_ERROR * speed
    weight = trusted * backdrop_prior(*cells, device)
    off_line = torch.minimum(length, distance_from_lines(vectors, aperture, weight, terms))
    apart = moving * (length > fit_error)
    foreground = trusted * apart
    weight = foreground * length + 1e-3 * trusted
    layer = torch.stack([weighted_quantile(part, weight, 0.5) for part in vectors.unbind(1)], 1)
    off_layer = aperture.visible_length(vectors - layer)
    at_border = _reaches_border(apart, trusted)

    # Noise and flapping limbs spread every way. Depth spreads along the epipolar lines only.
    spread = weighted_quantile(torch.minimum(length, off_layer), trusted, 0.75)
    spread = spread - weighted_quantile(off_line, trusted, 0.75)
    allowance = torch.minimum(DEPTH_RANGE * (spread - FLOW_NOISE).relu(), MAX_PARALLAX * speed)
    allowance *= at_border[:, None, None]
    sideways = off_line - ANGLE_TOLERANCE * torch.minimum(length, allowance)
    # With no depth to mistake it for, motion along an edge counts in full.
    along = torch.lerp(magnitude(vectors), length, allowance.clamp(max=1)) - allowance

    inliers = off_line < INLIER_ANGLE * length + fit_error / 2
    apart_in_depth = off_layer > fit_error + LAYER_TOLERANCE * magnitude(layer)
    other_depths = _share(inliers & apart_in_depth, foreground)
    # Depth makes up for strays: a dolly's parallax lies thinly, where it is hard to measure.
    keeps_to_lines = _share(inliers, foreground) + DEPTH_WEIGHT * other_depths > MIN_SUPPORT
    travels = blur_in_time(speed.flatten(), SCENE_SIGMA) > MIN_TRAVEL
    rigid = travels & at_border & keeps_to_lines & (other_depths > MIN_OTHER_DEPTHS)
    rigid &= _keeps_shape(match.relative_error * visible)
    return torch.maximum(sideways, along).relu(), rigid


def _share(cells: Tensor, weight: Tensor) -> Tensor:
    """Per pair, the weighted share of marked cells over the pairs round it."""
    marked, total = (blur_in_time(c.sum((1, 2)), SCENE_SIGMA) for c in (cells * weight, weight))
    return marked / (total + 0.5)


def _reaches_border(apart: Tensor, trusted: Tensor) -> Tensor:
    """Per pair. Scenery does, and a foreground that is an island is a subject."""
    border = border_band(*apart.shape[1:], apart.device)
    outer, inner = _share(apart, trusted * border), _share(apart, trusted * (1 - border))
    return outer > MIN_BORDER_RATIO * inner


def _keeps_shape(relative_error: Tensor) -> Tensor:
    """Per pair, whether nothing near the middle changes appearance, as a face or a limb does."""
    middle = ramp(squared_radius(*relative_error.shape[1:], relative_error.device), *MIDDLE)
    worst = top_mean(median3(relative_error * middle), SUBJECT_CELLS)
    return blur_in_time(worst, SCENE_SIGMA) < OCCLUSION_ERROR
