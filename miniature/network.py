"""The miniature's sizes, its prompts, and the preconditioning of its Wan transformer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

KIND = "miniature"
VERSION = 1

SIZE = 128
FRAMES = 9
FPS = 16.0
LATENT_CHANNELS = 12
MASK_CHANNELS = 4
PROMPTS = ("pan left", "pan right", "tilt up", "tilt down", "zoom in", "zoom out")

# A patch spans all the latent's frames, so a clip is 64 tokens: few enough to train on a CPU.
CONFIG: dict[str, Any] = {
    "patch_size": (3, 2, 2),
    "in_dim": 2 * LATENT_CHANNELS + MASK_CHANNELS,
    "out_dim": LATENT_CHANNELS,
    "dim": 128,
    "ffn_dim": 320,
    "num_heads": 4,
    "num_layers": 4,
    "freq_dim": 32,
    "text_dim": len(PROMPTS),
}

SIGMA_DATA = 0.3  # latent units; the typical size of a clip's difference from its start image
LOG_NOISE_RANGE = (-2.5, 4.5)  # clamps the network's time input, the log of noise over signal


def encode_prompt(prompt: str) -> Tensor:
    """A one-hot (1, 1, prompts) token, in place of a text embedding. The empty prompt is zeros."""
    if prompt and prompt not in PROMPTS:
        raise ValueError(
            f"The miniature does not know the prompt {prompt!r}. Use one of: {', '.join(PROMPTS)}."
        )
    return torch.tensor([[[float(prompt == known) for known in PROMPTS]]])


def predict_clip(
    transformer: Callable[[Tensor, Tensor], Tensor], model_input: Tensor, sigma: Tensor
) -> Tensor:
    """The clean latent, from Wan's usual input: noisy latent, mask and start image, as channels.

    The transformer sees and predicts only the difference from the start image, scaled as in EDM
    (Karras et al., 2022). Predicting velocity would spend all of its width on copying noise.
    """
    noisy, _, image = model_input.split([LATENT_CHANNELS, MASK_CHANNELS, LATENT_CHANNELS], dim=1)
    start_image: Tensor = image[:, :, :1]
    after_start = torch.arange(noisy.shape[2], device=noisy.device).view(-1, 1, 1) > 0
    noise = sigma.view(-1, 1, 1, 1, 1)
    change = (noisy - (1 - noise) * start_image) / torch.hypot(noise, (1 - noise) * SIGMA_DATA)
    coordinates = _coordinate_channels(noisy)
    inputs = torch.cat([change * after_start, coordinates, 2 * image * ~after_start], dim=1)
    log_noise_ratio = sigma.logit().clamp(*LOG_NOISE_RANGE)
    return start_image + SIGMA_DATA * after_start * transformer(inputs, 2 * log_noise_ratio)


def _coordinate_channels(latent: Tensor) -> Tensor:
    """Four coordinate channels, which a zoom needs. They replace the mask, which is constant."""
    batch, _, frames, height, width = latent.shape
    y, x = torch.meshgrid(
        torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij"
    )
    planes = 0.5 * torch.stack([x, y, (torch.pi * x).cos(), (torch.pi * y).cos()])
    return planes.to(latent)[None, :, None].expand(batch, -1, frames, -1, -1)
