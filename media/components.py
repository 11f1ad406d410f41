"""Activations as pictures: three principal components as red, green and blue."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .captions import Tile, caption_grid

_COLUMNS = 4
_TILE_SIDE = 192


def principal_components(features: Tensor) -> Tensor:
    """(H, W, D) to each place's (H, W, 3) coordinates on the axes of greatest variance."""
    points = features.flatten(0, 1).float().cpu()
    points = points - points.mean(0)
    # The full SVD of a real model's frame takes seconds. This one draws random numbers, which
    # must not disturb a sampler's.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        left, values, _ = torch.svd_lowrank(points, q=min(16, *points.shape), niter=8)
    coordinates = (left * values)[:, :3]
    padded = torch.nn.functional.pad(coordinates, (0, 3 - coordinates.shape[1]))
    return torch.unflatten(padded, 0, features.shape[:2])


def colour(maps: Sequence[Tensor]) -> list[Tensor]:
    """Component maps as 0..1 pictures. A component's sign is arbitrary, so each follows the
    next map's, and a region keeps its colour for as long as it keeps its component."""
    pictures: list[Tensor] = []
    later = None
    for components in reversed(maps):
        agreement = components**3 if later is None else components * later
        later = components * torch.where(agreement.sum((0, 1)) < 0, -1, 1)
        # Transformers keep a few huge tokens, which would leave the rest one flat colour.
        low, high = later.flatten(0, 1).quantile(torch.tensor([0.02, 0.98]), dim=0)
        pictures.append(((later - low) / (high - low).clamp(min=1e-12)).clamp(0, 1))
    return pictures[::-1]


def draw_sheet(maps: Sequence[Tensor], captions: Sequence[str]) -> Tensor:
    """A (1, H, W, 3) sheet of component maps, one crisp square a token."""
    zoom = math.ceil(_TILE_SIDE / min(maps[0].shape[:2]))
    tiles = [
        Tile(picture.repeat_interleave(zoom, 0).repeat_interleave(zoom, 1)[None], caption)
        for picture, caption in zip(colour(maps), captions, strict=True)
    ]
    rows = [tiles[start : start + _COLUMNS] for start in range(0, len(tiles), _COLUMNS)]
    return caption_grid(rows, min_side=_TILE_SIDE)
