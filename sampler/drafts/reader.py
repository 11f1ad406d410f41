"""Turning a draft's predicted latent into a clip that the meter can score."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...media.components import principal_components
from ...motion.frames import SMALLEST_SIDE
from ..families.held_frames import appended_guides
from ..host import SamplerCall as Inputs

# What a preview needs for its scores to follow the full clip's; docs/scout.md has the figures.
TRUSTED_SIDE = 32
TRUSTED_FPS = 4
# The rate that a family was trained at, by its latent format.
USUAL_FPS = {"Wan21": 16.0, "CogVideoX": 8.0, "CogVideoX1_5": 8.0, "MiniatureLatent": 16.0}
OTHERWISE_FPS = 24.0


class Reader:
    """Through a VAE or tiny decoder if there is one, else through the host's latent preview."""

    def __init__(self, inputs: Inputs, vae: Any, fps: float) -> None:
        self.inputs, self.vae = inputs, vae
        self.format = inputs.patcher.get_model_object("latent_format")
        usual = USUAL_FPS.get(type(self.format).__name__, OTHERWISE_FPS)
        self.fps: float = fps or inputs.first("frame_rate") or usual
        self.latent_frames = inputs.video.shape[2] - sum(map(len, appended_guides(inputs)))
        if self.latent_frames < 2:
            raise ValueError("The scout needs a video, and this is one frame. Raise its length.")

    def describe(self) -> str:
        if self.vae is not None:
            return f"Drafts were read through the VAE, at {self.fps:g} fps."
        height, width = self.inputs.video.shape[-2:]
        rate = self.fps / self.format.temporal_downscale_ratio
        line = f"Drafts were read from a {width}x{height} latent preview of a {self.fps:g} fps clip"
        is_coarse = min(height, width) < TRUSTED_SIDE or rate < TRUSTED_FPS
        if is_coarse or self.format.latent_rgb_factors is None:
            return f"{line}, which is too coarse to trust: wire the VAE or a tiny decoder."
        return f"{line}, which reads a little low: a VAE or tiny decoder gives truer scores."

    def read(self, denoised: Tensor) -> tuple[Tensor, float]:
        """A prediction in the model's space, as (T, H, W, 3) frames in 0..1 and their rate."""
        model = self.inputs.patcher.model
        video = denoised[:, :, : self.latent_frames].float().cpu().clone()
        if (given := self.inputs.first("time_dim_replace")) is not None:
            # Kandinsky predicts nothing of use for the frames that it was given.
            video[:, :, : given.shape[2]] = model.process_latent_in(given[:1])
        if self.vae is not None:
            return self.vae.decode(model.process_latent_out(video)).flatten(0, -4), self.fps
        frames = self._preview(video)
        # Fewer frames over the same seconds: this keeps speeds on the final clip's scale.
        seconds = (self.latent_frames - 1) * self.format.temporal_downscale_ratio / self.fps
        return frames, (len(frames) - 1) / seconds

    def _preview(self, video: Tensor) -> Tensor:
        if self.format.latent_rgb_factors_reshape is not None:
            video = self.format.latent_rgb_factors_reshape(video)
        latents = video[0].movedim(0, -1)
        if self.format.latent_rgb_factors is None:
            colours = principal_components(latents.flatten(0, 1)).unflatten(0, latents.shape[:2])
            colours = colours / (3 * colours.std()).clamp(min=1e-6)
        else:
            colours = latents @ torch.tensor(self.format.latent_rgb_factors)
            colours = colours + torch.tensor(self.format.latent_rgb_factors_bias or 0.0)
        planes = ((colours + 1) / 2).clamp(0, 1).movedim(-1, 1)
        zoom = -(-SMALLEST_SIDE // min(planes.shape[-2:]))
        return F.interpolate(planes, scale_factor=zoom, mode="bilinear").movedim(1, -1)
