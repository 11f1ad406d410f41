"""The motion adapter and its file: MotionStone's intensity embedding, with LoRA on the model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..media.weights import WeightsError, load_weights, save_weights
from .scale import HIGHEST, LOWEST

KIND = "adapter"
VERSION = 1

# The paper's design, then its two ablations.
EMBEDDINGS = ("decoupled", "merged", "constant")
HARMONICS = 3  # Fourier features of an intensity, each a sine and a cosine
HIDDEN_WIDTH = 128


class IntensityEmbedding(nn.Module):
    """From (B, 2) object and camera intensities to (B, width), for adding to a time embedding.

    decoupled: one MLP for each intensity, each filling half of the channels, as in the paper.
    merged: one MLP for both, over all of the channels.
    constant: as decoupled, but with the same input for every clip.
    """

    def __init__(self, width: int, design: str) -> None:
        super().__init__()
        if design not in EMBEDDINGS:
            raise ValueError(f"There is no {design!r} embedding. Use {', '.join(EMBEDDINGS)}.")
        self.width, self.design = width, design
        features = 1 + 2 * HARMONICS
        sizes = [(features, width // 2), (features, width - width // 2)]
        self.mlps = nn.ModuleList(
            _mlp(*size) for size in ([(2 * features, width)] if design == "merged" else sizes)
        )

    def forward(self, intensities: Tensor) -> Tensor:
        centred = (intensities[..., None] - LOWEST) / (HIGHEST - LOWEST) * 2 - 1
        if self.design == "constant":
            centred = torch.zeros_like(centred)
        angles = centred * torch.arange(1, HARMONICS + 1, device=centred.device) * torch.pi / 2
        features = torch.cat([2 * centred, angles.sin(), angles.cos()], dim=-1)
        inputs = features.flatten(1).chunk(len(self.mlps), dim=1)
        return torch.cat([mlp(part) for mlp, part in zip(self.mlps, inputs, strict=True)], dim=1)


def _mlp(inputs: int, outputs: int) -> nn.Module:
    last = nn.Linear(HIDDEN_WIDTH, outputs)
    nn.init.zeros_(last.weight)  # so that an untrained adapter changes nothing
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, HIDDEN_WIDTH), nn.SiLU(), last)


class LowRank(nn.Module):
    """LoRA for one linear layer, whose weight gains `up @ down`."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, x: Tensor) -> Tensor:
        # A copy, because LTX's blocks go on to change their input in place.
        return x.to(self.down.dtype, copy=True) @ self.down.T @ self.up.T


class Adapter(nn.Module):
    """`layers` maps the name of each adapted linear layer to its input and output widths."""

    def __init__(
        self, family: str, width: int, layers: Mapping[str, tuple[int, int]], rank: int, design: str
    ) -> None:
        super().__init__()
        self.family, self.layers = family, dict(layers)
        self.embedding = IntensityEmbedding(width, design)
        self.lora = {name: LowRank(*widths, rank) for name, widths in layers.items()}
        self._trained = nn.ModuleList(self.lora.values())  # a ModuleDict allows no dots in names

    def named_tensors(self) -> dict[str, Tensor]:
        """The parameters by their keys in the file. LoRA's keys follow ComfyUI's convention."""
        tensors: dict[str, Tensor] = dict(self.embedding.named_parameters("embedding"))
        for name, lora in self.lora.items():
            tensors[f"diffusion_model.{name}.lora_down.weight"] = lora.down
            tensors[f"diffusion_model.{name}.lora_up.weight"] = lora.up
        return tensors


def save_adapter(path: Path, adapter: Adapter, training: Mapping[str, Any]) -> None:
    """`training` holds the hyperparameters, for the record only."""
    settings = {
        "family": adapter.family,
        "width": adapter.embedding.width,
        "embedding": adapter.embedding.design,
        "training": dict(training),
    }
    tensors = {name: tensor.half() for name, tensor in adapter.named_tensors().items()}
    save_weights(path, tensors, kind=KIND, version=VERSION, settings=settings)


def load_adapter(path: Path) -> Adapter:
    file = load_weights(path, kind=KIND, version=VERSION)
    try:
        layers, rank = {}, 0
        for key, down in file.tensors.items():
            if key.endswith(".lora_down.weight"):
                stem = key.removesuffix(".lora_down.weight")
                rank, inputs = down.shape
                outputs = len(file.tensors[f"{stem}.lora_up.weight"])
                layers[stem.removeprefix("diffusion_model.")] = inputs, outputs
        settings = file.settings
        # On the meta device, a damaged width allocates nothing, and the RNG is left alone.
        with torch.device("meta"):
            adapter = Adapter(
                str(settings["family"]), settings["width"], layers, rank, settings["embedding"]
            )
        shapes = {name: tensor.shape for name, tensor in adapter.named_tensors().items()}
        if shapes != {name: tensor.shape for name, tensor in file.tensors.items()}:
            raise ValueError("its tensors do not fit together")
        if not all(tensor.isfinite().all() for tensor in file.tensors.values()):
            raise ValueError("it holds NaN or infinite values")
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise WeightsError(f"{path.name} is damaged ({cause}). Train it again.") from error
    adapter.to_empty(device="cpu").requires_grad_(False)
    for name, tensor in adapter.named_tensors().items():
        tensor.copy_(file.tensors[name])
    return adapter
