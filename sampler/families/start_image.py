"""Where a start image is. Latents are (batch, channels, frames, height, width)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

Filter = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class StartImage:
    """Where the pictures that anchor a video are, and how to filter those and nothing else."""

    name: str
    # In the conditioning: the key that holds them, and its value once filtered.
    key: str | None = None
    filtered: Callable[[Any, Filter], Any] = lambda value, low_pass: low_pass(value)
    # The model inputs that the host makes from that key, and the other keys those depend on.
    feeds: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    # In the latent: the frames that hold them.
    frames: list[int] = field(default_factory=list)
    # Frame 0 as a latent, where it was given as a concatenated condition.
    first_frame: Tensor | None = None


def filter_frames(video: Tensor, frames: list[int], low_pass: Filter) -> Tensor:
    changed = video.clone()
    changed[:, :, frames] = low_pass(video[:, :, frames])
    return changed


def whole_frame_levels(mask: Tensor) -> Tensor:
    """Each frame's mask value; infinite where it varies over the picture, as in inpainting."""
    low, high = mask.flatten(3).aminmax(dim=3)
    inpainted = (high - low > 1e-4).any(dim=1).any(dim=0)
    return high.amin(dim=(0, 1)).float().masked_fill(inpainted, float("inf"))
