"""Where an adapter attaches to each family of models."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Family:
    name: str
    host_classes: tuple[str, ...]  # in comfy.model_base
    time_embedding: str  # the module that the intensities are added to
    blocks: str
    adapted: str  # a pattern for the layers that training gives LoRA

    def width(self, transformer: nn.Module) -> int:
        layers = transformer.get_submodule(self.time_embedding).modules()
        return [widths[1] for layer in layers if (widths := linear_widths(layer))][-1]

    def layers(self, transformer: nn.Module) -> dict[str, tuple[int, int]]:
        return {
            name: widths
            for name, layer in transformer.named_modules()
            if re.fullmatch(self.adapted, name) and (widths := linear_widths(layer))
        }

    @contextmanager
    def adding(self, transformer: nn.Module, vectors: Tensor) -> Iterator[None]:
        """Add one of (B, width) `vectors` to the time embedding of each clip in the batch."""

        def add(_module: nn.Module, _inputs: Any, time: Tensor) -> Tensor:
            # A clip has one row, or one for each frame or token.
            rows = time.reshape(len(vectors), -1, time.shape[-1])
            return (rows + vectors.to(time)[:, None]).reshape(time.shape)

        with transformer.get_submodule(self.time_embedding).register_forward_hook(add):
            yield


FAMILIES = (
    Family(
        "Wan",
        ("WAN21",),
        "time_embedding",
        "blocks",
        r"time_projection\.1|blocks\.\d+\.(self_attn\.[qkvo]|ffn\.[02])",
    ),
    Family(
        "LTX",
        ("LTXV", "LTXAV"),
        "adaln_single.emb",
        "transformer_blocks",
        r"adaln_single\.linear|transformer_blocks\.\d+\.(attn1\.to_([qkv]|out\.0)|ff\.net\..+)",
    ),
    Family(
        "CogVideoX",
        ("CogVideoX",),
        "time_embedding_linear_2",
        "blocks",
        r"blocks\.\d+\.([qkv]|attn_out|ff_proj|ff_out|norm[12]\.linear)",
    ),
)


def family_of(model: Any) -> Family:
    """The family of a model patcher."""
    lineage = {kind.__name__ for kind in type(model.model).__mro__}
    for family in FAMILIES:
        if lineage.intersection(family.host_classes):
            return family
    raise ValueError(
        f"Adapters work with {', '.join(family.name for family in FAMILIES)} models, and this "
        f"one is {type(model.model).__name__}. MotionStoneScout needs no adapter."
    )


def linear_widths(layer: nn.Module | None) -> tuple[int, int] | None:
    """A linear layer's inputs and outputs. A quantised one's weight may have any shape."""
    inputs, outputs = getattr(layer, "in_features", 0), getattr(layer, "out_features", 0)
    return (inputs, outputs) if inputs and outputs else None
