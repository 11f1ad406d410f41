"""The bundled weights as the objects that ComfyUI's own loaders give: a model and a VAE."""

import json
from pathlib import Path
from typing import Any, ClassVar

import comfy.latent_formats
import comfy.sd
import torch
from torch import Tensor

from ..media.weights import load_weights
from ..sampler.host.hooks import wrap_network
from ..sampler.host.sampling import SamplerCall, wrap_sampler
from .codec import SPATIAL_STRIDE, TEMPORAL_STRIDE, Codec
from .network import (
    CONFIG,
    FRAMES,
    KIND,
    LATENT_CHANNELS,
    PROMPTS,
    SIZE,
    VERSION,
    encode_prompt,
    predict_clip,
)

KEY = "unfreeze_miniature"
WEIGHTS = Path(__file__).with_name("miniature.safetensors")
ADAPTER = Path(__file__).with_name("adapter.safetensors")
LATENT_SHAPE = ((FRAMES - 1) // TEMPORAL_STRIDE + 1, SIZE // SPATIAL_STRIDE, SIZE // SPATIAL_STRIDE)


class MiniatureLatent(comfy.latent_formats.LatentFormat):
    latent_channels = LATENT_CHANNELS
    latent_dimensions = 3
    temporal_downscale_ratio = TEMPORAL_STRIDE
    # Previews show the last of a latent frame's four pictures, so they are evenly spaced in time.
    latent_rgb_factors: ClassVar = torch.eye(LATENT_CHANNELS)[:, -3:].tolist()


class MiniatureVAE(comfy.sd.VAE):
    """ComfyUI's pixel-space VAE wrapped around our codec, which is small enough for the CPU."""

    def __init__(self, codec: Codec) -> None:
        super().__init__(
            sd={"pixel_space_vae": torch.ones(())}, device=torch.device("cpu"), dtype=torch.float32
        )
        self.first_stage_model = codec
        self.latent_channels, self.latent_dim = LATENT_CHANNELS, 3
        spatial = SPATIAL_STRIDE, SPATIAL_STRIDE
        self.downscale_ratio = (lambda frames: (frames - 1) // TEMPORAL_STRIDE + 1, *spatial)
        self.upscale_ratio = (lambda frames: max(0, (frames - 1) * TEMPORAL_STRIDE + 1), *spatial)
        self.downscale_index_formula = self.upscale_index_formula = (TEMPORAL_STRIDE, *spatial)


def load_miniature(path: Path = WEIGHTS) -> tuple[Any, MiniatureVAE]:
    """A ModelPatcher of ComfyUI's Wan class, and its VAE."""
    parts: dict[str, dict[str, Tensor]] = {"transformer": {}, "codec": {}}
    for key, tensor in load_weights(path, kind=KIND, version=VERSION).tensors.items():
        part, name = key.split(".", 1)
        parts[part][name] = tensor.float()

    model = comfy.sd.load_diffusion_model_state_dict(
        parts["transformer"],
        model_options={"dtype": torch.float32},
        metadata={"config": json.dumps({"transformer": CONFIG})},
    )
    model.model.latent_format = model.model.model_config.latent_format = MiniatureLatent()
    model.model.model_sampling.set_parameters(shift=1.0)
    wrap_network(model, KEY, _velocity)

    codec = Codec().requires_grad_(False)
    codec.load_state_dict(parts["codec"])
    return wrap_sampler(model, KEY, _check_sizes), MiniatureVAE(codec)


def conditioning(prompt: str) -> list[list[Any]]:
    """The prompt as a CONDITIONING, in place of CLIPTextEncode's."""
    return [[encode_prompt(prompt), {}]]


def _velocity(
    forward: Any, model_input: Tensor, timestep: Tensor, context: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """Convert the predicted clean latent to the flow velocity that a Wan model returns."""
    _check_inputs(model_input, context)

    def transformer(x: Tensor, time: Tensor) -> Any:
        return forward(x.to(model_input.dtype), time, context, *args, **kwargs)

    sigma = timestep / 1000
    clean = predict_clip(transformer, model_input, sigma)
    return (model_input[:, :LATENT_CHANNELS] - clean) / sigma.view(-1, 1, 1, 1, 1)


def _check_sizes(call: SamplerCall) -> Tensor:
    latents = call.video, call.positive_value("concat_latent_image")
    if any(x is not None and x.shape[1:] != (LATENT_CHANNELS, *LATENT_SHAPE) for x in latents):
        raise ValueError(
            f"The miniature makes clips of one size: in WanImageToVideo, set width and height to "
            f"{SIZE} and length to {FRAMES}, and wire the miniature's VAE. Take the sampler's "
            "latent from WanImageToVideo, not from an Empty Latent node."
        )
    return call.run()


def _check_inputs(model_input: Tensor, context: Tensor) -> None:
    if context.shape[-1] != len(PROMPTS):
        raise ValueError(
            "The miniature cannot read another model's prompts. Use the positive and negative "
            "that UnfreezeMiniature gives."
        )
    if not model_input[:, LATENT_CHANNELS, 0].any():  # the start image's mask
        raise ValueError(
            "The miniature needs a start image. Wire one to WanImageToVideo, and take the "
            "sampler's positive and negative from that node."
        )
