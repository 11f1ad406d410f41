"""Decoding and measuring a sampler's latents, and encoding frames back."""

from typing import Any, NamedTuple

import comfy.model_management
import torch
from torch import Tensor

from ...filters.ranges import check_range
from ...motion.meter import Measurement, measure
from ..families import family_of
from ..families.given import clip_length
from ..host.sampling import SamplerCall
from ..vae import check_suits, decode, encode

MAX_FPS = 240
# A latent preview's scores track the decoded clip's only at this resolution and rate, or more.
MIN_PREVIEW_SIDE = 32  # latent pixels
MIN_PREVIEW_FPS = 3.99  # latent frames a second; Wan 14B has 4


class MeasuredLatent(NamedTuple):
    motion: Measurement
    frames: Tensor  # (T, H, W, 3) in 0..1
    is_exact: bool  # whether `vae` decoded them


class LatentReader:
    """Measures through the tiny decoder if there is one, else the VAE, else the latent preview.

    The constructor refuses a latent that it could not measure well, before any sampling.
    """

    def __init__(self, call: SamplerCall, fps: float, vae: Any, tiny_vae: Any = None) -> None:
        check_range("fps", fps, 0, MAX_FPS)
        self.call, self.vae, self.tiny_vae = call, vae, tiny_vae
        self.family = family_of(call.patcher)
        self.format = call.patcher.get_model_object("latent_format")
        self.fps: float = fps or call.positive_value("frame_rate") or self.family.fps
        self.decodes = self.tiny_decodes = self.encodes = 0
        if call.video.ndim != 5:
            raise ValueError("Motion needs a video's latent, and this model makes pictures.")
        self.length = clip_length(call)  # in latent frames
        self._check_measurable()

    def _check_measurable(self) -> None:
        clips, channels, _, height, width = self.call.video.shape
        if clips > 1:
            raise ValueError("Seeds are chosen for one clip at a time. Set batch_size to 1.")
        if self.length < 2:
            raise ValueError(
                "Motion needs a video, and this latent is one frame. Take the latent from the "
                "image-to-video node, not from an Empty Latent Image, with a length over 1."
            )
        for name, vae in (("vae", self.vae), ("tiny_vae", self.tiny_vae)):
            if vae is not None:
                check_suits(name, vae, self.format, channels)
        preview_fps = (self.length - 1) / self.seconds
        is_coarse = min(height, width) < MIN_PREVIEW_SIDE or preview_fps < MIN_PREVIEW_FPS
        if self.vae is None and (is_coarse or self.format.latent_rgb_factors is None):
            raise ValueError(
                f"This model's latent preview, {width}x{height} at {preview_fps:.1f} "
                "frames a second, is too coarse to show motion. Wire the model's VAE or a tiny "
                "decoder to the scout's `vae`."
            )

    @property
    def seconds(self) -> float:
        return (self.family.frames(self.length) - 1) / self.fps

    @property
    def values(self) -> int:
        """The size of the clip's latent."""
        return self.video_of(self.call.latent_image).numel()

    def video_of(self, packed: Tensor) -> Tensor:
        """The clip's latent frames, without the audio and any appended guide frames."""
        return self.call.video_of(packed)[:, :, : self.length]

    def measure(self, packed: Tensor, *, exact: bool = False) -> MeasuredLatent:
        """`exact` passes over the tiny decoder."""
        is_exact = self.vae is not None and (exact or self.tiny_vae is None)
        if is_exact:
            frames = self.decode(packed)
        elif self.tiny_vae is not None:
            self.tiny_decodes += 1
            frames = decode(self.tiny_vae, self._decoder_input(packed, self.call))
        else:
            frames = self._latent_to_rgb(self._decoder_input(packed, self.call))
        # The latent preview has fewer frames.
        fps = (len(frames) - 1) / self.seconds if self.vae is None else self.fps
        return MeasuredLatent(self.measure_frames(frames, fps), frames, is_exact)

    def measure_frames(self, frames: Tensor, fps: float | None = None) -> Measurement:
        return measure(frames, fps or self.fps, device=comfy.model_management.get_torch_device())

    def decode(self, packed: Tensor, call: SamplerCall | None = None) -> Tensor:
        """`call` is the one that made the latent, if that had another start image."""
        self.decodes += 1
        return decode(self.vae, self._decoder_input(packed, call or self.call))

    def encode(self, frames: Tensor) -> Tensor:
        self.encodes += 1
        return encode(self.vae, frames)

    def with_frames(self, packed: Tensor, frames: Tensor) -> Tensor:
        """`packed` on the CPU, with these frames as its clip. Its guides and its sound stay."""
        packed, encoded = packed.cpu(), self.encode(frames)
        if encoded.shape != (expected := self.video_of(packed).shape):
            raise ValueError(
                f"The VAE encodes this clip to a latent of {tuple(encoded.shape)}, but the model's "
                f"is {tuple(expected)}. Wire the model's own VAE to `vae`."
            )
        video = self.call.video_of(packed).clone()
        video[:, :, : self.length] = encoded.to(video)
        return self.call.with_video(packed, video)

    def _decoder_input(self, packed: Tensor, call: SamplerCall) -> Tensor:
        """The clip's latent, with the given frames that the model does not predict put back."""
        video = self.video_of(packed).float().cpu().clone()
        if (given := call.positive_value(self.family.unpredicted)) is not None:
            video[:, :, : given.shape[2]] = given[:1]
        return video

    def _latent_to_rgb(self, video: Tensor) -> Tensor:
        """ComfyUI's linear latent-to-RGB preview, one picture for each latent frame."""
        video = self.format.process_in(video)
        if self.format.latent_rgb_factors_reshape is not None:
            video = self.format.latent_rgb_factors_reshape(video)
        colours: Tensor = video[0].movedim(0, -1) @ torch.tensor(self.format.latent_rgb_factors)
        colours = colours + torch.tensor(self.format.latent_rgb_factors_bias or 0.0)
        return ((colours + 1) / 2).clamp(0, 1)
