"""Clips whose every pixel is known: a square that slides over a backdrop, under any camera."""

import math

import torch
import torch.nn.functional as F

SIZE = (128, 192)


def texture(seed, side=256):
    generator = torch.Generator().manual_seed(seed)
    layers = [torch.rand(1, 3, n, n, generator=generator) for n in (8, 24, 72)]
    return sum(F.interpolate(layer, side, mode="bicubic") for layer in layers).div(3).clamp(0, 1)


def drift(times, zoom=0.0, pan=0.0, roll=0.0, size=SIZE):
    """A path at steady rates a second: the picture grows, slides right and turns."""
    aspect = size[1] / size[0]
    path = []
    for t in map(float, times):
        cos, sin = (math.exp(zoom * t) * f(roll * t) for f in (math.cos, math.sin))
        path.append([[cos, -sin / aspect, 2 * pan * t / aspect], [sin * aspect, cos, 0], [0, 0, 1]])
    return torch.tensor(path, dtype=torch.float64)


def film(places, path=None, size=SIZE, seed=0, half=0.25, y=0.1):
    """One frame for each x of the square's centre, from -1 to 1 across the first frame."""
    places = torch.as_tensor(places, dtype=torch.float32)
    path = drift([0] * len(places)) if path is None else path
    screen = F.affine_grid(torch.eye(2, 3)[None], (1, 1, *size), align_corners=False)
    scene = F.pad(screen, (0, 1), value=1) @ path.inverse().float().mT[:, None]
    scene = scene[..., :2] / scene[..., 2:]
    aspect = torch.tensor([size[1] / size[0], 1])
    centres = torch.stack([places, torch.full_like(places, y)], 1)[:, None, None]
    on_square = (scene - centres) * aspect

    def paint(picture, grid):
        pictures = picture.expand(len(grid), -1, -1, -1)
        return F.grid_sample(pictures, grid, "bicubic", "reflection", False).movedim(1, -1)

    cover = ((half - on_square.abs().amax(-1, True)) * size[0] / 2).clamp(0, 1)
    square = paint(texture(seed + 1), on_square / 1.5) * torch.tensor([1.6, 1.2, 0.4])
    return paint(texture(seed), scene * aspect / 2).lerp(square, cover).clamp(0, 1)


def error(a, b):
    return float((a - b).abs().mean())
