"""What a family is shown, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import comfy.utils
from torch import Size, Tensor

Cond = dict[str, Any]
Filter = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Inputs:
    """What a sampler was given. Latents are (batch, channels, frames, height, width)."""

    patcher: Any
    positive: list[Cond]
    negative: list[Cond]
    video: Tensor
    noise_mask: Tensor | None

    @classmethod
    def of(cls, guider: Any, latent: Tensor, mask: Tensor | None, shapes: list[Size]) -> "Inputs":
        """From a sampler's arguments, in which any audio is packed after the video."""
        return cls(
            patcher=guider.model_patcher,
            positive=guider.conds.get("positive") or [],
            negative=guider.conds.get("negative") or [],
            video=comfy.utils.unpack_latents(latent, shapes)[0],
            noise_mask=None if mask is None else comfy.utils.unpack_latents(mask, shapes)[0],
        )

    def first(self, key: str) -> Any:
        """The value of a key in the positive conditioning, or None."""
        return next((cond[key] for cond in self.positive if cond.get(key) is not None), None)


@dataclass(frozen=True)
class StartImage:
    """Where the pictures that anchor a video are, and how to filter those and nothing else."""

    name: str
    # In the conditioning: the key that holds them, and its value once filtered.
    key: str | None = None
    soften: Callable[[Any, Filter], Any] = lambda value, low_pass: low_pass(value)
    # The model inputs that the host makes from that key, and the other keys those depend on.
    feeds: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    # In the latent: the frames that hold them.
    frames: list[int] = field(default_factory=list)
    # Frame 0 as a latent, where it was given as a concatenated condition.
    first_frame: Tensor | None = None


def filter_frames(video: Tensor, frames: list[int], low_pass: Filter) -> Tensor:
    soft = video.clone()
    soft[:, :, frames] = low_pass(video[:, :, frames])
    return soft


def whole_frame_levels(mask: Tensor) -> Tensor:
    """Each frame's mask value; infinite where it varies over the picture, as in inpainting."""
    low, high = mask.flatten(3).aminmax(dim=3)
    inpainted = (high - low > 1e-4).any(dim=1).any(dim=0)
    return high.amin(dim=(0, 1)).float().masked_fill(inpainted, float("inf"))
