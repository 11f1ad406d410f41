"""Clips whose every pixel is known: a square that slides over a backdrop, under any camera."""

import numpy as np
import torch
import torch.nn.functional as F

from unfreeze.benchmarks.repair.judge import beep_times
from unfreeze.training.synthetic.faults import similarity

SIZE = (128, 192)


def texture(seed, side=256):
    generator = torch.Generator().manual_seed(seed)
    layers = [torch.rand(1, 3, n, n, generator=generator) for n in (8, 24, 72)]
    return sum(F.interpolate(layer, side, mode="bicubic") for layer in layers).div(3).clamp(0, 1)


def drift(times, zoom=0.0, pan=0.0, roll=0.0, size=SIZE):
    """Homographies on -1..1 for steady rates per second: the picture grows, slides and turns."""
    times = torch.as_tensor(times, dtype=torch.float64)
    path = similarity((complex(zoom, roll) * times).exp(), pan * times)
    to_grid = torch.tensor([2 * size[0] / size[1], 2, 1], dtype=torch.float64).diag()
    return to_grid @ path @ to_grid.inverse()


def film(xs, path=None, size=SIZE, seed=0, half=0.25, y=0.1, backdrop=None):
    """One frame for each x of the square's centre, which is -1 to 1 across the first frame.

    `path` is the camera's, as from `drift`. `half` is half the square's side, in half heights.
    """
    xs = torch.as_tensor(xs, dtype=torch.float32)
    path = drift([0] * len(xs)) if path is None else path
    screen = F.affine_grid(torch.eye(2, 3)[None], (1, 1, *size), align_corners=False)
    scene = F.pad(screen, (0, 1), value=1) @ path.inverse().float().mT[:, None]
    scene = scene[..., :2] / scene[..., 2:]
    aspect = torch.tensor([size[1] / size[0], 1])
    centres = torch.stack([xs, torch.full_like(xs, y)], 1)[:, None, None]
    on_square = (scene - centres) * aspect

    def paint(picture, grid):
        pictures = picture.expand(len(grid), -1, -1, -1)
        return F.grid_sample(pictures, grid, "bicubic", "reflection", False).movedim(1, -1)

    cover = ((half - on_square.abs().amax(-1, True)) * size[0] / 2).clamp(0, 1)
    square = paint(2.5 * texture(seed + 1) - 0.7, on_square / 2.5) * torch.tensor([1.5, 1.2, 0.5])
    backdrop = texture(seed) if backdrop is None else backdrop
    return paint(backdrop, scene * aspect / 2).lerp(square, cover).clamp(0, 1)


def error(a, b):
    """Mean absolute difference."""
    return float((a - b).abs().mean())


def sliding(*stretches, step=0.025):
    """Positions for `film`, from counts of frames in which the square rests and moves in turn."""
    steps = [step * (n % 2) for n, count in enumerate(stretches) for _ in range(count)]
    xs = torch.tensor(steps).cumsum(0)
    return xs - xs[-1] / 2


def heard(samples, rate):
    """The time of each beep, and the strongest pitch."""
    pitch = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    return beep_times(samples, rate), pitch
