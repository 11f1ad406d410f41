"""The fields of a family's record: what differs from one model architecture to another."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from ..host.sampling import SamplerCall
from .concatenated import concatenated
from .held_frames import held_frames
from .start_image import StartImage
from .tokens import AttentionSites


@dataclass(frozen=True)
class AdapterSites:
    """Where an adapter attaches, and what training one needs to know."""

    name: str  # of the family, as an adapter's file stores it
    time_embedding: str  # the module that the intensities are added to
    lora_layers: str  # a regular expression for the layers that are trained with LoRA
    text_encoder: str  # a name in comfy.sd.CLIPType
    holds_first_frame: bool = False  # the start image is in the latent, not in extra channels
    pads_with_grey: bool = False  # the start image is encoded with grey frames after it
    blocks_work_in_place: bool = False  # they overwrite their input, which backward needs

    def width(self, transformer: nn.Module) -> int:
        """The channels of the time embedding."""
        layers = transformer.get_submodule(self.time_embedding).modules()
        return [widths[1] for layer in layers if (widths := linear_widths(layer))][-1]

    def layers(self, transformer: nn.Module) -> dict[str, tuple[int, int]]:
        """The input and output features of each LoRA layer, by name."""
        return {
            name: widths
            for name, layer in transformer.named_modules()
            if re.fullmatch(self.lora_layers, name) and (widths := linear_widths(layer))
        }

    @contextmanager
    def add_to_time_embedding(self, transformer: nn.Module, vectors: Tensor) -> Iterator[None]:
        """Add one of (B, width) `vectors` to the time embedding of each clip in the batch."""

        def add(_module: nn.Module, _inputs: Any, time: Tensor) -> Tensor:
            # A clip has one row, or one for each frame or token.
            rows = time.reshape(len(vectors), -1, time.shape[-1])
            return (rows + vectors.to(time)[:, None]).reshape(time.shape)

        with transformer.get_submodule(self.time_embedding).register_forward_hook(add):
            yield


@dataclass(frozen=True)
class Family:
    name: str
    host_classes: tuple[str, ...]  # in comfy.model_base; their subclasses belong too
    # All are tried, on the conditioning. The model's class does not tell: Wan 2.2's image-to-video
    # experts load as text-to-video.
    start_image_finders: tuple[Callable[[SamplerCall], StartImage | None], ...] = (
        concatenated,
        held_frames,
    )
    refusal: str = ""  # why no lever works on it
    reference_key: str = ""  # a cond's key for pictures that show a subject, and are no frame
    attention: AttentionSites | None = None  # for DyMoS
    fps: float = 24.0  # the rate that it was trained at
    # The frames that a number of latent frames decode to.
    frames: Callable[[int], int] = lambda latent_frames: 4 * latent_frames - 3
    pads_with_grey: bool = False  # a concatenated start image is encoded with grey frames after it
    unpredicted: str = ""  # a cond's key for opening latent frames that the model does not predict
    control_keys: tuple[str, ...] = ()  # conds' keys for inputs that dictate the motion
    blocks: str = ""  # the attribute of the transformer that lists its blocks
    can_watch_blocks: bool = False  # whether the host lets a patch wrap them
    adapter: AdapterSites | None = None


def linear_widths(layer: nn.Module | None) -> tuple[int, int] | None:
    """A linear layer's (in_features, out_features), which a quantised weight's shape hides."""
    inputs, outputs = getattr(layer, "in_features", 0), getattr(layer, "out_features", 0)
    return (inputs, outputs) if inputs and outputs else None
