"""ALG's two low-pass filters.

Both act on the last two axes (height, width) of a tensor of any rank, device and float type, and
return a new tensor like it. They compute in float32 on the CPU, where ComfyUI keeps its latents
anyway: the antialiased resize is missing in half precision and on some GPUs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from kornia.filters import gaussian_blur2d
from torch import Tensor

from .ranges import check_widgets, widget

MAX_FACTOR = 64.0
MIN_SIGMA = 0.17  # pixels; below this a neighbour's weight is lost in float32's rounding
WIDENING = 2.5  # the blur's width at strength 2 over that at 1: two steps of the paper's factors
PIXELS_PER_CHUNK = 2**21


def _blur_in_chunks(pictures: Tensor, blur: Callable[[Tensor], Tensor]) -> Tensor:
    """Blur a few (H, W) planes at a time, since a blur takes many times its input's memory."""
    planes = pictures.reshape(-1, 1, *pictures.shape[-2:])
    filtered = torch.empty_like(planes, memory_format=torch.contiguous_format)
    count = max(1, PIXELS_PER_CHUNK // planes[0].numel())
    for source, target in zip(planes.split(count), filtered.split(count), strict=True):
        target.copy_(blur(source.to("cpu", torch.float32)))
    return filtered.view(pictures.shape)


@dataclass(frozen=True)
class DownUp:
    """Bilinear downsampling by `factor`, then upsampling to the same size: the paper's filter."""

    factor: float = widget(2.5, (1.0, MAX_FACTOR), step=0.1, optional=False)

    def __post_init__(self) -> None:
        check_widgets(self)

    def __str__(self) -> str:
        return f"factor {self.factor:g}"

    def at_level(self, level: float) -> "DownUp":
        """This filter at a level from 0 (no change) to 1 (itself)."""
        return self if level == 1 else DownUp(1 / (1 - (1 - 1 / self.factor) * level))

    def wider(self) -> "DownUp":
        return DownUp(min(MAX_FACTOR, self.factor * WIDENING))

    def changes(self, height: int, width: int) -> bool:
        return self._downsampled_size(height, width) != (height, width)

    def _downsampled_size(self, height: int, width: int) -> tuple[int, int]:
        return max(1, round(height / self.factor)), max(1, round(width / self.factor))

    def __call__(self, pictures: Tensor) -> Tensor:
        height, width = pictures.shape[-2:]

        def blur(planes: Tensor) -> Tensor:
            size = self._downsampled_size(height, width)
            small = F.interpolate(planes, size, mode="bilinear", antialias=True)
            # Antialiasing changes nothing when enlarging, and is slower.
            return F.interpolate(small, (height, width), mode="bilinear")

        return _blur_in_chunks(pictures, blur)


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian blur whose kernel spans `kernel_size` of the height."""

    sigma: float = widget(80.0, (0.0, 1000.0), step=0.1, optional=False)  # in latent pixels
    kernel_size: float = widget(0.05, (0.0, 1.0), step=0.01, optional=False)
    level: float = 1.0  # the blurred picture's weight in a blend with the sharp one
    width_scale: float = 1.0  # multiplies the kernel's size and its sigma

    def __post_init__(self) -> None:
        check_widgets(self)

    def __str__(self) -> str:
        return f"sigma {self.sigma:g}, kernel_size {self.kernel_size:g}"

    def at_level(self, level: float) -> "Gaussian":
        """This filter at a level from 0 (no change) to 1 (itself).

        A blend, since a lower sigma does little: the paper's is so large that its kernel is flat.
        """
        return replace(self, level=level)

    def wider(self) -> "Gaussian":
        return replace(self, width_scale=WIDENING)

    def changes(self, height: int, width: int) -> bool:
        return self.level > 0 and self.sigma > MIN_SIGMA and height * width > 1

    def __call__(self, pictures: Tensor) -> Tensor:
        height, width = pictures.shape[-2:]
        if not self.changes(height, width):
            return pictures.clone()
        # Odd, and at least 3, or the paper's setting would do nothing to a small latent.
        size = int(max(3, int(self.kernel_size * height) | 1) * self.width_scale) | 1
        # A reflected border cannot be wider than the picture.
        kernel = min(size, 2 * height - 1), min(size, 2 * width - 1)
        sigma = self.sigma * self.width_scale

        def blur(planes: Tensor) -> Tensor:
            blurred = gaussian_blur2d(planes, kernel, (sigma, sigma), "reflect")
            return blurred if self.level == 1 else planes.lerp(blurred, self.level)

        return _blur_in_chunks(pictures, blur)


LowPass = DownUp | Gaussian


@dataclass(frozen=True)
class ScaledFilter:
    """Interpolates between the sharp picture (strength 0), `low_pass` (1) and a wider blur (2)."""

    low_pass: LowPass
    strength: float

    def __call__(self, pictures: Tensor) -> Tensor:
        filtered = self.low_pass(pictures)
        if self.strength == 1:
            return filtered
        other = pictures if self.strength < 1 else self.low_pass.wider()(pictures)
        return filtered.lerp_(other, abs(self.strength - 1))
