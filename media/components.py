"""Visualise feature maps by PCA, with the first three components as red, green and blue."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .captions import Tile, caption_grid

_COLUMNS = 4
_TILE_SIDE = 192  # pixels, at least
_CLIP_QUANTILES = (0.02, 0.98)  # the values that map to 0 and 1


def principal_components(features: Tensor) -> Tensor:
    """Project (H, W, D) features onto their first three principal components: (H, W, 3)."""
    points = features.flatten(0, 1).float().cpu()
    points = points - points.mean(0)
    # Randomised SVD, since a full one takes seconds. The fork leaves the sampler's RNG untouched.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        left, values, _ = torch.svd_lowrank(points, q=min(16, *points.shape), niter=8)
    coordinates = (left * values)[:, :3]
    padded = torch.nn.functional.pad(coordinates, (0, 3 - coordinates.shape[1]))
    return torch.unflatten(padded, 0, features.shape[:2])


def components_to_rgb(maps: Sequence[Tensor]) -> list[Tensor]:
    """Scale (H, W, 3) component maps to 0..1.

    A component's sign is arbitrary. The last map's is set by its skewness, and each earlier map's
    by its correlation with the next, so that a region keeps its colour from map to map.
    """
    pictures: list[Tensor] = []
    aligned = None
    for components in reversed(maps):
        agreement = components**3 if aligned is None else components * aligned
        aligned = components * torch.where(agreement.sum((0, 1)) < 0, -1, 1)
        # Transformers have a few outlier tokens, so min-max scaling would flatten all the others.
        low, high = aligned.flatten(0, 1).quantile(torch.tensor(_CLIP_QUANTILES), dim=0)
        pictures.append(((aligned - low) / (high - low).clamp(min=1e-12)).clamp(0, 1))
    return pictures[::-1]


def draw_sheet(maps: Sequence[Tensor], captions: Sequence[str]) -> Tensor:
    """A (1, H, W, 3) grid of component maps, enlarged by nearest neighbour."""
    zoom = math.ceil(_TILE_SIDE / min(maps[0].shape[:2]))
    tiles = [
        Tile(picture.repeat_interleave(zoom, 0).repeat_interleave(zoom, 1)[None], caption)
        for picture, caption in zip(components_to_rgb(maps), captions, strict=True)
    ]
    rows = [tiles[start : start + _COLUMNS] for start in range(0, len(tiles), _COLUMNS)]
    return caption_grid(rows, min_side=_TILE_SIDE)
