"""The miniature's sizes, its prompts, and how its Wan transformer is asked for a clip."""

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

# A token is one patch over the whole clip, which makes 64 of them: cheap enough to train on a CPU.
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

# The typical size of a clip's difference from its start image, in latent units.
CHANGE = 0.3


def encode_prompt(prompt: str) -> Tensor:
    """One (1, 1, prompts) token, in place of a text encoder's. No prompt is all zeros."""
    if prompt and prompt not in PROMPTS:
        raise ValueError(
            f"The miniature does not know the prompt {prompt!r}. Use one of: {', '.join(PROMPTS)}."
        )
    return torch.tensor([[[float(prompt == known) for known in PROMPTS]]])


def predict_clip(
    transformer: Callable[[Tensor, Tensor], Tensor], packed: Tensor, sigma: Tensor
) -> Tensor:
    """The clean latent, from Wan's usual input: noisy latent, mask and start image, as channels.

    The transformer sees and predicts only the change from a frozen clip, scaled as in EDM (Karras
    et al., 2022). Predicting velocity instead would spend all of its width on copying noise.
    """
    noisy, _, image = packed.split([LATENT_CHANNELS, MASK_CHANNELS, LATENT_CHANNELS], dim=1)
    frozen: Tensor = image[:, :, :1]
    after_start = torch.arange(noisy.shape[2], device=noisy.device).view(-1, 1, 1) > 0
    noise = sigma.view(-1, 1, 1, 1, 1)
    change = (noisy - (1 - noise) * frozen) / torch.hypot(noise, (1 - noise) * CHANGE)
    inputs = torch.cat([change * after_start, _positions(noisy), 2 * image * ~after_start], dim=1)
    log_noise_ratio = sigma.logit().clamp(-2.5, 4.5)
    return frozen + CHANGE * after_start * transformer(inputs, 2 * log_noise_ratio)


def _positions(latent: Tensor) -> Tensor:
    """Where each pixel is, which a zoom depends on. It takes the place of the constant mask."""
    batch, _, frames, height, width = latent.shape
    y, x = torch.meshgrid(
        torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij"
    )
    planes = 0.5 * torch.stack([x, y, (torch.pi * x).cos(), (torch.pi * y).cos()])
    return planes.to(latent)[None, :, None].expand(batch, -1, frames, -1, -1)
