"""How the picture moves across a join of two clips, and the views that ease a step in position.

A `move` is (x, y, zoom): it takes a point p to (1 + zoom) p + (x, y), in `warp`'s coordinates.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.flow import Pyramid, estimate_flow
from ..vision.maps import magnitude
from ..vision.warp import pixel_grid, pixel_size
from .proxy import Proxy

MAX_DOUBLED_FLOW = 0.5  # RMS, as a share of the flows beside it
MIN_SUBJECT_FLOW = 0.3  # RMS working pixels: with less, only the camera shows a frame to be doubled
MIN_MOVE = 0.008  # at the picture's edge, where half of a side is 1
EASE_SECONDS = 0.5  # to each side of the join


class JoinStep(NamedTuple):
    is_doubled: bool  # the first frame after the join shows the same moment as the one before
    move: Tensor | None  # what the camera's own course does not explain, if that can be seen


def measure_join(proxy: Proxy, first: int) -> JoinStep:
    """By the flow, which is blind to the colour and softness that also change at a join."""
    pictures = proxy.pictures(range(first - 2, first + 2))[:, 0]
    pixel = pixel_size(*pictures.shape[-2:], pictures.device)
    flows = estimate_flow(Pyramid.of(pictures))  # before the join, across it and after it
    moves, subject_flows = _split_camera(flows * pixel)
    whole, subject = (
        magnitude(each).square().mean((1, 2)).sqrt() for each in (flows, subject_flows / pixel)
    )
    subject_moves = bool(subject[[0, 2]].min() > MIN_SUBJECT_FLOW)
    is_doubled = _pauses(whole) or (subject_moves and _pauses(subject))

    move = moves[1] if is_doubled else moves[1] - (moves[0] + moves[2]) / 2
    unsteadiness = 0 if is_doubled else _reach(moves[2] - moves[0])
    return JoinStep(is_doubled, move if _reach(move) > max(MIN_MOVE, unsteadiness) else None)


def easing_views(proxy: Proxy, rest: range, move: Tensor) -> dict[int, Tensor]:
    """(3, 3) views in which the frames before `rest` and those in it go half of the way each.

    They zoom in just enough to leave no border, and fade out along a raised cosine.
    """
    count, views = max(1, round(EASE_SECONDS * proxy.fps)), {}
    for index in range(max(0, rest.start - count), min(rest.stop, rest.start + count)):
        distance = index - rest.start + 0.5
        share = math.copysign((1 + math.cos(math.pi * distance / count)) / 4, distance)
        x, y, zoom = (share * move).tolist()
        scale = (1 + zoom) * (1 - abs(share) * _reach(move))
        views[index] = torch.tensor([[scale, 0, x], [0, scale, y], [0, 0, 1]])
    return views


def _split_camera(flows: Tensor) -> tuple[Tensor, Tensor]:
    """Each flow's (N, 3) move, by medians as in a Theil-Sen fit, and the flow that it leaves."""
    points, half = pixel_grid(*flows.shape[-2:], flows.device), flows.shape[-1] // 2
    spread = flows[:, 0, :, half : 2 * half] - flows[:, 0, :, :half]
    zooms = spread.flatten(1).median(1).values / (points[0, 0, half] - points[0, 0, 0])
    unzoomed = flows - zooms[:, None, None, None] * points
    shifts = unzoomed.flatten(2).median(2).values
    return torch.column_stack([shifts, zooms]), unzoomed - shifts[..., None, None]


def _pauses(sizes: Tensor) -> bool:
    before, across, after = sizes.tolist()
    return bool(across < MAX_DOUBLED_FLOW * min(before, after))


def _reach(move: Tensor) -> float:
    """The furthest that any point of the picture goes along x or y."""
    return float(move[:2].abs().max() + move[2].abs())
