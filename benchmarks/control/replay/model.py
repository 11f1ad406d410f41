"""A stand-in for Wan that plays real footage, and mends nothing that reaches its latent late.

Its latent has Wan's strides. Whatever the picture's size, it has enough channels to hold as many
values as a 480p Wan latent, so noise levels that scale with a latent's size are the real ones.
"""

import json
import math
from typing import Any

import comfy.latent_formats
import comfy.ops
import comfy.sd
import nodes
import numpy as np
import torch
from comfy.ldm.wan.model import WanModel
from einops import rearrange
from scipy.fft import dct
from torch import Tensor, nn

from ....miniature.codec import SPATIAL_STRIDE, TEMPORAL_STRIDE
from ....miniature.loader import MiniatureVAE
from ....miniature.network import MASK_CHANNELS
from ....sampler.host.hooks import wrap_network
from ...clips import RealClip
from ..arms import ksampler_inputs

KEY = "unfreeze_replay"
WAN_480P_VALUES = 16 * 21 * 60 * 104  # in the latent of 81 frames of 832x480
STEPS = 4
PLAYS_FROM = 0.8  # the lowest noise level at which the model decides what the clip shows
# The latent is this many times stronger than the noise, so it can be read without denoising.
SIGNAL_GAIN = 1e4
CHROMA_COARSENESS = 2.5  # the codec keeps brightness up to this many times colour's frequency
NETWORK = {"dim": 12, "ffn_dim": 4, "num_heads": 1, "num_layers": 1, "freq_dim": 4, "text_dim": 1}


class BlockCodec(nn.Module):
    """Keeps the lowest DCT coefficients of each 8x8 block, as JPEG does, and counts its calls.

    Clips are (B, 3, T, H, W) in -1 to 1. With 192 coefficients nothing is lost, and more are zero.
    """

    def __init__(self, coefficients: int) -> None:
        super().__init__()
        self.encodes = self.decodes = 0
        colour, space = (dct(np.eye(size), axis=0, norm="ortho") for size in (3, SPATIAL_STRIDE))
        basis = np.kron(colour, np.kron(space, space))
        chroma, down, across = np.indices((3, SPATIAL_STRIDE, SPATIAL_STRIDE)).reshape(3, -1)
        frequency = np.hypot(down, across) * np.where(chroma, CHROMA_COARSENESS, 1)
        kept = basis[frequency.argsort(kind="stable")[:coefficients]]
        self.basis = torch.zeros(coefficients, len(basis))
        self.basis[: len(kept)] = torch.from_numpy(kept)

    def transform(self, clips: Tensor) -> Tensor:
        """(B, T, h, w, coefficients)."""
        pattern = "b c t (h y) (w x) -> b t h w (c y x)"
        return rearrange(clips, pattern, y=SPATIAL_STRIDE, x=SPATIAL_STRIDE) @ self.basis.T

    def encode(self, clips: Tensor) -> Tensor:
        self.encodes += 1
        return _stack_frames(self.transform(clips))

    def decode(self, latent: Tensor) -> Tensor:
        self.decodes += 1
        blocks = _unstack_frames(latent) @ self.basis
        pattern = "b t h w (c y x) -> b c t (h y) (w x)"
        return rearrange(blocks, pattern, y=SPATIAL_STRIDE, x=SPATIAL_STRIDE)


def _stack_frames(frames: Tensor) -> Tensor:
    """Four frames to a latent frame. As in Wan, frame 0 fills one alone."""
    usable = (frames.shape[1] - 1) // TEMPORAL_STRIDE * TEMPORAL_STRIDE + 1
    order = [0] * (TEMPORAL_STRIDE - 1) + list(range(usable))
    return rearrange(frames[:, order], "b (t f) h w k -> b (f k) t h w", f=TEMPORAL_STRIDE)


def _unstack_frames(latent: Tensor) -> Tensor:
    frames = rearrange(latent, "b (f k) t h w -> b (t f) h w k", f=TEMPORAL_STRIDE)
    return frames[:, TEMPORAL_STRIDE - 1 :]


class Replay:
    """The model and VAE for takes of `length` frames of `footage`, whose sides divide by 16.

    From noise 0.8 up, the model predicts the footage from the frame nearest to its start image,
    whatever the seed, the prompt and the latent. After the footage ends, it holds the last frame.
    Under 0.8 it predicts what is in the latent, less what its last pass from 0.8 up took for noise.
    So an early reference leaves no trace, if its run is finished before another starts and its
    sampler adds no noise on the way.
    """

    def __init__(self, footage: RealClip, length: int) -> None:
        self.footage, self.length = footage, length
        self.noise_levels: list[float] = []  # of each pass
        height, width = footage.pixels.shape[1:3]
        cells = ((length - 1) // TEMPORAL_STRIDE + 1) * height * width // SPATIAL_STRIDE**2
        coefficients = math.ceil(WAN_480P_VALUES / cells / TEMPORAL_STRIDE)
        self._channels = TEMPORAL_STRIDE * coefficients

        self.codec = BlockCodec(coefficients)
        self.vae = MiniatureVAE(self.codec)  # type: ignore[arg-type]
        self.vae.latent_channels = self._channels
        self.model = _blank_wan(self._channels)
        wrap_network(self.model, KEY, self._velocity)

        clip = rearrange(2 * footage.frames - 1, "t h w c -> 1 c t h w")
        self._encoded = SIGNAL_GAIN * self.codec.transform(clip)[0]
        self._noise = torch.zeros(())

    @property
    def passes(self) -> int:
        return len(self.noise_levels)

    def inputs(self, start: int = 0, steps: int = STEPS) -> dict[str, Any]:
        """KSampler's keyword arguments for a take from frame `start`. Resets the counts."""
        prompts = [[[torch.zeros(1, 1, NETWORK["text_dim"]), {}]]] * 2
        image = self.footage.pixels[start : start + 1] / 255
        inputs = ksampler_inputs(self.model, self.vae, prompts, image, self.length, steps)
        self.noise_levels.clear()
        self.codec.encodes = self.codec.decodes = 0
        return inputs

    def decode(self, latent: dict[str, Any]) -> Tensor:
        """The (T, H, W, 3) frames of a LATENT, by VAE Decode."""
        frames: Tensor = nodes.VAEDecode().decode(self.vae, latent)[0]
        return frames

    def _velocity(
        self, forward: Any, model_input: Tensor, timestep: Tensor, *args: Any, **kwargs: Any
    ) -> Tensor:
        forward(model_input, timestep, *args, **kwargs)  # for patches that expect attention to run
        sigma = float(timestep[0]) / 1000
        self.noise_levels += [sigma] * len(model_input)
        noisy, mask, image = model_input.split([self._channels, MASK_CHANNELS, self._channels], 1)
        if sigma >= PLAYS_FROM:
            clean = self._play(image[:1] if mask[0, :, 0].any() else None, noisy.shape[2]).to(noisy)
            self._noise = (noisy[:1] - (1 - sigma) * clean) / sigma
        else:
            clean = (noisy - sigma * self._noise) / (1 - sigma)
        velocity: Tensor = (noisy - clean) / sigma
        return velocity

    def _play(self, image: Tensor | None, latent_frames: int) -> Tensor:
        start = 0
        if image is not None:
            first = _unstack_frames(image[:, :, :1])[0].cpu()
            start = int((self._encoded - first).flatten(1).norm(dim=1).argmin())
        frames = start + torch.arange((latent_frames - 1) * TEMPORAL_STRIDE + 1)
        return _stack_frames(self._encoded[None, frames.clamp(max=len(self._encoded) - 1)])


def _blank_wan(channels: int) -> Any:
    """A ModelPatcher of ComfyUI's Wan class at shift 5, with one narrow block of zeros."""
    config = NETWORK | {"in_dim": 2 * channels + MASK_CHANNELS, "out_dim": channels}
    network = WanModel(**config, operations=comfy.ops.disable_weight_init)
    model = comfy.sd.load_diffusion_model_state_dict(
        {name: torch.zeros_like(weight) for name, weight in network.state_dict().items()},
        model_options={"dtype": torch.float32},
        metadata={"config": json.dumps({"transformer": config})},
    )
    latent_format = comfy.latent_formats.LatentFormat()
    latent_format.latent_channels, latent_format.latent_dimensions = channels, 3
    latent_format.temporal_downscale_ratio = TEMPORAL_STRIDE
    latent_format.scale_factor = SIGNAL_GAIN
    model.model.latent_format = model.model.model_config.latent_format = latent_format
    model.model.model_sampling.set_parameters(shift=5.0)
    return model
