"""Tell depth from motion. When the camera travels, near things slide past far ones.

Parallax points along the lines through the epipole. So does any rigid thing that slides past, so
direction alone would erase every tracking shot. The scene must also show depth: one compact layer
over a flat backdrop is a subject, while many depths, spread over the frame, are scenery.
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
from .epipolar import Edges, fit_lines, off_the_lines, towards_epipole
from .matching import Matching

DEPTH_RANGE = 12.0  # the nearest things, against the scene's typical parallax
MOST_PARALLAX = 5.0  # against the camera's own flow
SLACK = 0.15  # radians that parallax may stray from its line: generated geometry is approximate
NOISE = 0.03  # working pixels of spread that the flow shows on a flat scene
TRACKED = 0.25  # the share of its parallax that a lively subject is given as its own
TRAVEL = 0.2  # working pixels a pair: a slower camera shows no depth
SPAN = 6.0  # sigma of the pairs over which a scene is judged


@dataclass(frozen=True)
class Depth:
    objects: Tensor  # per cell, the length of its residual vector less what depth accounts for
    rigid: Tensor  # per pair, whether depth explains all that the camera's fit leaves


@dataclass(frozen=True)
class _Residual:
    """What the camera's fit leaves of each cell's vector, in working pixels."""

    size: Tensor
    across: Tensor  # its distance from its line
    off_layer: Tensor  # and from the commonest vector that is not the camera's
    error: Tensor  # per pair, how large the fit's own error may be
    step: Tensor  # and the camera's mean flow


@dataclass(frozen=True)
class _Layers:
    """Per pair, of the cells that move apart from the camera."""

    share: Tensor  # of all that were matched
    out_of_line: Tensor  # how far their share on the lines falls short of a rigid scene's
    scenery: Tensor  # whether they look like depth


def find_depth(
    vectors: Tensor, terms: Tensor, matching: Matching, moving: Tensor, visible: Tensor
) -> Depth:
    """Split the `vectors` that the camera's `terms` leave of the flow."""
    rows, columns = vectors.shape[-2:]
    step = magnitude(camera_flow(terms, (rows, columns))).mean((1, 2), True)
    if step.max() < NOISE:
        return Depth(magnitude(vectors), step.flatten() > NOISE)
    matched, edges = matching.matched * visible, Edges.of(matching.level.unit_structure)
    place = cell_coordinates(rows, columns, vectors.device)
    weight = subsample(matched * backdrop_prior(rows, columns, vectors.device))
    few = Edges(subsample(edges.doubt), subsample(edges.tangent))
    lines = fit_lines(subsample(vectors), subsample(place), few, weight, terms)
    size, error = edges.length(vectors), 2 * NOISE + 0.04 * step
    across = torch.minimum(size, off_the_lines(lines, vectors, place, edges))
    apart = matched * moving * (size > error)
    layer = torch.stack(
        [weighted_quantile(part, apart * size + 1e-3 * matched, 0.5) for part in vectors.unbind(1)],
        1,
    )
    residual = _Residual(size, across, edges.length(vectors - layer), error, step)

    layers, grounded = (
        _layers(residual, magnitude(layer), apart, matched, place),
        _grounded(apart, matched),
    )
    deep = layers.scenery & grounded
    action = _action(residual, layers, matched * moving, matching.unexplained * visible)
    beyond_layers = torch.minimum(size, residual.off_layer)
    # Noise and flapping limbs spread every way. Depth spreads along the lines only.
    spread = weighted_quantile(beyond_layers, matched, 0.75) - weighted_quantile(
        across, matched, 0.75
    )
    allowance = torch.where(deep[:, None, None], math.inf, DEPTH_RANGE * (spread - NOISE).relu())
    allowance = torch.where(grounded[:, None, None], allowance, 0)
    # Parallax dies away towards the epipole, whatever the depth.
    reach = magnitude(towards_epipole(lines, place))
    reach = (reach / reach.mean((1, 2), True)).clamp(max=1)
    allowance = torch.minimum(allowance, MOST_PARALLAX * step) * reach
    astray = across - SLACK * torch.minimum(size, allowance)
    # Reflections and soft geometry wobble all over a moving picture. A subject stands out of that.
    wobble = weighted_quantile(torch.minimum(across, beyond_layers), matched, 0.5)
    wobble = torch.minimum(2 * (wobble - NOISE).relu(), 0.2 * step)
    # With no depth to mistake, a vector along an edge is as good as any.
    size = torch.lerp(magnitude(vectors), size, allowance.clamp(max=1))
    objects = torch.maximum(astray, size - allowance)
    # A runner whom the camera tracks keeps to the lines too, but is far from rigid.
    objects = torch.maximum(objects, TRACKED * size * ramp(action, 2, 4)[:, None, None])
    return Depth((objects - wobble).relu(), deep & (action < 1))


def _grounded(apart: Tensor, matched: Tensor) -> Tensor:
    """Per pair, whether what is `apart` from the camera reaches the rim. An island is a subject."""
    edge = border_band(*apart.shape[1:], apart.device)
    outer, inner = (
        blur_in_time((apart * part).sum((1, 2)) / ((matched * part).sum((1, 2)) + 1), SPAN)
        for part in (edge, 1 - edge)
    )
    return outer > 0.35 * inner


def _layers(
    residual: _Residual, layer: Tensor, apart: Tensor, matched: Tensor, place: Tensor
) -> _Layers:
    def total(cells: Tensor) -> Tensor:
        return blur_in_time(cells.sum((1, 2)), SPAN) + 1e-6

    lined = apart * (residual.across < 0.25 * residual.size + residual.error / 2)
    count = total(apart) + 0.5
    in_line = total(lined) / count
    area = lined.sum((1, 2), True) + 1e-6
    centre = ((lined / area)[:, None] * place).sum((2, 3), True)
    as_a_disc = area / min(lined.shape[1:]) ** 2 / math.tau
    scatter = total(lined * (place - centre).square().sum(1)) / total(lined * as_a_disc)
    varied = total(lined * (residual.off_layer > residual.error + 0.3 * layer)) > 0.08 * count
    slight = total(lined * (residual.size < 0.6 * residual.step)) > 0.6 * total(lined)
    share = count / total(matched)
    scenery = (varied & (scatter > 1.6)) | (slight & (share > 0.025) & (share < 0.08))
    travels = blur_in_time(residual.step.flatten(), SPAN) > TRAVEL
    # A dolly's parallax lies thinly all round the frame, where it is hard to measure.
    out_of_line = (torch.where(scatter > 6, 0.7, 0.8) - in_line).relu()
    return _Layers(share, out_of_line, travels & scenery & (out_of_line < 0.2))


def _action(residual: _Residual, layers: _Layers, moving: Tensor, unexplained: Tensor) -> Tensor:
    """Per pair, over 1 if something in a deep scene changes its looks or leaves its line."""
    middle = ramp(squared_radius(*moving.shape[1:], moving.device), 0.5, 0.25)
    off_line = residual.across / (residual.error + SLACK * residual.size)
    strays, unlike = (
        blur_in_time(top_mean(median3(cells * middle), 12), SPAN)
        for cells in (off_line * moving * ramp(unexplained, 0.15, 0.05), unexplained)
    )
    # Near things hide and uncover what lies behind them, which no vector explains either.
    uncovered = 0.13 + 0.25 * layers.share
    return unlike / uncovered + 2 * layers.out_of_line + (strays - 2).relu() / 1.5
