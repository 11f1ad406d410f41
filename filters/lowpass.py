"""ALG's two low-pass filters.

Both act on the last two axes (height, width) of a tensor of any rank, device and float type, and
return a new tensor like it. They compute in float32 on the CPU, where ComfyUI keeps its latents
anyway: the antialiased resize is missing in half precision and on some GPUs.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from kornia.filters import gaussian_blur2d
from torch import Tensor

MAX_FACTOR = 64.0
MAX_SIGMA = 1000.0
FACTORS = (1.6, 2.5, 4.0)  # The paper's grid, in section B.1 of its supplement.
KERNEL_SIZES = (0.05, 0.08, 0.12)


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse NaN too, which ComfyUI's own range check lets through, as it does any wired value."""
    if not low <= value <= high:
        raise ValueError(f"{name} is {value}. Set it to a number from {low:g} to {high:g}.")


def _next(value: float, ladder: tuple[float, ...], direction: int) -> float:
    beyond = [rung for rung in ladder if (rung - value) * direction > 0]
    return min(beyond, key=lambda rung: abs(rung - value), default=value)


def _planes(pictures: Tensor) -> Tensor:
    return pictures.to("cpu", torch.float32).reshape(-1, 1, *pictures.shape[-2:])


@dataclass(frozen=True)
class DownUp:
    """Shrink by `factor` and enlarge again: the paper's filter."""

    factor: float = 2.5

    def __post_init__(self) -> None:
        check_range("factor", self.factor, 1, MAX_FACTOR)

    def __str__(self) -> str:
        return f"factor {self.factor:g}"

    def at(self, strength: float) -> "DownUp":
        """This filter at a strength from 0 (no change) to 1 (itself)."""
        return self if strength == 1 else DownUp(1 / (1 - (1 - 1 / self.factor) * strength))

    def stepped(self, direction: int) -> "DownUp":
        """The next stronger (+1) or weaker (-1) of the paper's factors; itself if there is none."""
        return DownUp(_next(self.factor, FACTORS, direction))

    def changes(self, height: int, width: int) -> bool:
        return self._shrunk(height, width) != (height, width)

    def _shrunk(self, height: int, width: int) -> tuple[int, int]:
        return max(1, round(height / self.factor)), max(1, round(width / self.factor))

    def __call__(self, pictures: Tensor) -> Tensor:
        planes = _planes(pictures)
        height, width = planes.shape[-2:]
        small = F.interpolate(planes, self._shrunk(height, width), mode="bilinear", antialias=True)
        # Antialiasing changes nothing when enlarging, and is slower.
        soft = F.interpolate(small, (height, width), mode="bilinear")
        return soft.reshape(pictures.shape).to(pictures)


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian blur whose kernel spans `kernel_size` of the height."""

    sigma: float = 80.0
    kernel_size: float = 0.05

    def __post_init__(self) -> None:
        check_range("sigma", self.sigma, 0, MAX_SIGMA)
        check_range("kernel_size", self.kernel_size, 0, 1)

    def __str__(self) -> str:
        return f"sigma {self.sigma:g}, kernel_size {self.kernel_size:g}"

    def at(self, strength: float) -> "Gaussian":
        """This filter at a strength from 0 (no change) to 1 (itself)."""
        return Gaussian(self.sigma * strength, self.kernel_size)

    def stepped(self, direction: int) -> "Gaussian":
        """The next wider (+1) or narrower (-1) kernel; itself if there is none."""
        return Gaussian(self.sigma, _next(self.kernel_size, KERNEL_SIZES, direction))

    def changes(self, height: int, width: int) -> bool:
        # Under this sigma a neighbour's weight is lost in float32's rounding.
        return self.sigma > 0.17 and height * width > 1

    def __call__(self, pictures: Tensor) -> Tensor:
        height, width = pictures.shape[-2:]
        if not self.changes(height, width):
            return pictures.clone()
        # At least 3, or the paper's setting would do nothing to a small latent.
        span = max(3, int(self.kernel_size * height) | 1)
        # A reflected border cannot be wider than the picture.
        kernel = min(span, 2 * height - 1), min(span, 2 * width - 1)
        soft = gaussian_blur2d(_planes(pictures), kernel, (self.sigma, self.sigma), "reflect")
        return soft.reshape(pictures.shape).to(pictures)


LowPass = DownUp | Gaussian
