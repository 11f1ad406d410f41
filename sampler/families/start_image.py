"""The description of a start image. Latents are (batch, channels, frames, height, width)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

FilterFunction = Callable[[Tensor], Tensor]

_UNIFORM_MASK = 1e-4  # the most that a mask may vary over a frame and still count as one value


@dataclass(frozen=True)
class StartImage:
    """Where a video's conditioning images are, and how to filter them and nothing else."""

    name: str  # for reports
    opens_clip: bool = True  # False if only later frames are given, such as an end frame
    # In the conditioning: the key that holds them, and a function that filters its value.
    key: str | None = None
    apply_filter: Callable[[Any, FilterFunction], Any] = lambda value, low_pass: low_pass(value)
    # The model inputs that the host makes from that key, and the other keys that they need.
    model_inputs: tuple[str, ...] = ()
    related_keys: tuple[str, ...] = ()
    # In the latent: the frames that hold them.
    frames: list[int] = field(default_factory=list)
    # Frame 0 as a latent, where it was given as a concatenated condition.
    first_frame: Tensor | None = None


def filter_frames(video: Tensor, frames: list[int], low_pass: FilterFunction) -> Tensor:
    changed = video.clone()
    changed[:, :, frames] = low_pass(video[:, :, frames])
    return changed


def frame_mask_values(mask: Tensor) -> Tensor:
    """Each frame's mask value; infinite where it varies over the picture, as in inpainting."""
    low, high = mask.flatten(3).aminmax(dim=3)
    inpainted = (high - low > _UNIFORM_MASK).any(dim=1).any(dim=0)
    return high.amin(dim=(0, 1)).float().masked_fill(inpainted, float("inf"))
