"""Turning a predicted latent into a clip that the meter can score, and back."""

from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...filters.ranges import check_range
from ...motion.meter import Measurement, measure
from ..families import family_of
from ..families.given import clip_length
from ..host import SamplerCall

MAX_FPS = 240
# What a latent preview needs for its scores to follow the full clip's.
TRUSTED_SIDE = 32
TRUSTED_FPS = 4


class Reading(NamedTuple):
    frames: Tensor  # (T, H, W, 3) in 0..1
    fps: float
    motion: Measurement


class Reader:
    """Measures through a tiny decoder, else the VAE, else the host's latent preview.

    It refuses at once a latent that it could not read well.
    """

    def __init__(self, call: SamplerCall, fps: float, vae: Any, tiny_vae: Any = None) -> None:
        check_range("fps", fps, 0, MAX_FPS)
        self.call, self.vae, self.tiny_vae = call, vae, tiny_vae
        self.family = family_of(call.patcher)
        self.format = call.patcher.get_model_object("latent_format")
        self.fps: float = fps or call.first("frame_rate") or self.family.fps
        self.spent: Counter[str] = Counter()
        if call.video.ndim != 5:
            raise ValueError("Motion needs a video's latent, and this model makes pictures.")
        self.length = clip_length(call)
        self._check()

    def _check(self) -> None:
        clips, channels, _, height, width = self.call.video.shape
        if clips > 1:
            raise ValueError("Seeds are chosen for one clip at a time. Set batch_size to 1.")
        if self.length < 2:
            raise ValueError("Motion needs a video, and this is one frame. Raise its length.")
        for name, vae in (("vae", self.vae), ("tiny_vae", self.tiny_vae)):
            if vae is not None and vae.latent_channels != channels:
                raise ValueError(
                    f"`{name}` is for latents of {vae.latent_channels} channels, and this model's "
                    f"have {channels}. Wire the one that goes with this model."
                )
        is_coarse = min(height, width) < TRUSTED_SIDE or self._preview_rate() < TRUSTED_FPS - 0.01
        if self.vae is None and (is_coarse or self.format.latent_rgb_factors is None):
            raise ValueError(
                f"This model's latent preview, {width}x{height} at {self._preview_rate():.1f} "
                "frames a second, is too coarse to show motion. Wire the model's VAE or a tiny "
                "decoder to the scout's `vae`."
            )

    @property
    def seconds(self) -> float:
        return (self.family.frames(self.length) - 1) / self.fps

    def _preview_rate(self) -> float:
        return (self.length - 1) / self.seconds

    def video_of(self, packed: Tensor) -> Tensor:
        """Without its sound and its appended guides."""
        return self.call.video_of(packed)[:, :, : self.length]

    def read(self, packed: Tensor) -> Reading:
        fps = self.fps
        if self.vae is None:
            frames = self._preview(self._shown(packed))
            fps = (len(frames) - 1) / self.seconds  # Fewer frames, over the same seconds.
        elif self.tiny_vae is None:
            frames = self.decode(packed)
        else:
            self.spent["tiny_decodes"] += 1
            frames = self.tiny_vae.decode(self._shown(packed)).flatten(0, -4)
        return Reading(frames, fps, measure(frames, fps))

    def decode(self, packed: Tensor) -> Tensor:
        self.spent["decodes"] += 1
        frames: Tensor = self.vae.decode(self._shown(packed))
        return frames.flatten(0, -4).cpu()

    def encode(self, frames: Tensor) -> Tensor:
        self.spent["encodes"] += 1
        video: Tensor = self.vae.encode(frames)
        if video.shape != (expected := self.video_of(self.call.latent_image).shape):
            raise ValueError(
                f"The VAE encodes this clip to a latent of {tuple(video.shape)}, but the model's "
                f"is {tuple(expected)}. Wire the model's own VAE to `vae`."
            )
        return video

    def _shown(self, packed: Tensor) -> Tensor:
        video = self.video_of(packed).float().cpu().clone()
        if (given := self.call.first(self.family.unpredicted)) is not None:
            video[:, :, : given.shape[2]] = given[:1]
        return video

    def _preview(self, video: Tensor) -> Tensor:
        video = self.format.process_in(video)
        if self.format.latent_rgb_factors_reshape is not None:
            video = self.format.latent_rgb_factors_reshape(video)
        colours: Tensor = video[0].movedim(0, -1) @ torch.tensor(self.format.latent_rgb_factors)
        colours = colours + torch.tensor(self.format.latent_rgb_factors_bias or 0.0)
        return ((colours + 1) / 2).clamp(0, 1)
