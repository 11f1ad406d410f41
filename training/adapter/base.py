"""The frozen model that an adapter is trained on, with its encoders, loaded by ComfyUI."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import comfy.clip_vision
import comfy.model_management
import comfy.sd
import comfy.utils
import torch
from safetensors import SafetensorError
from torch import Tensor

from ...media.weights import kind_of
from ...miniature import loader, network
from ...sampler import cogvideox
from ...sampler.families import adapter_sites, family_of
from ...sampler.families.family import AdapterSites

Conditioning = list[list[Any]]
# LTX-2's text encoder sets this key if the embedding must still go through the model's connector.
UNPROCESSED = "unprocessed_ltxav_embeds"


@dataclass(frozen=True)
class ClipShape:
    """The size, length and frame rate that every training clip is converted to."""

    width: int
    height: int
    frames: int
    fps: float


@dataclass
class FrozenModel:
    model: Any  # a ModelPatcher
    vae: Any
    encode_text: Callable[[str], Conditioning]
    image_encoder: Any
    name: str  # identifies the model in a checkpoint's settings
    cache_key: dict[str, Any]  # changes when an encoder does

    @property
    def sites(self) -> AdapterSites:
        return adapter_sites(self.model)

    def clip_shape(self, chosen: Mapping[str, Any]) -> ClipShape:
        """The model's default shape, with the `chosen` fields replaced."""
        if isinstance(self.vae, loader.MiniatureVAE):  # The miniature has only one shape.
            return ClipShape(network.SIZE, network.SIZE, network.FRAMES, network.FPS)
        default = ClipShape(width=832, height=480, frames=49, fps=family_of(self.model).fps)
        shape = replace(default, **chosen)
        if cogvideox.is_published(self.model.model.diffusion_model.state_dict()):
            shape = replace(shape, width=chosen.get("width", cogvideox.WIDTH))
            cogvideox.check_size(shape.width, shape.height, shape.frames)
        self._check_compatible(shape.width, shape.height, shape.frames)
        return shape

    def _check_compatible(self, width: int, height: int, frames: int) -> None:
        latent_format = self.model.get_model_object("latent_format")
        channels = latent_format.latent_channels
        if self.vae.latent_channels != channels or self.vae.latent_dim != 3:
            raise ValueError(
                f"This VAE does not fit the model, whose video latents have {channels} channels. "
                "Give the --vae that its workflows use."
            )
        temporal = self.vae.temporal_compression_decode()
        spatial = self.vae.spacial_compression_encode()
        if width % spatial or height % spatial or (frames - 1) % temporal or frames <= temporal:
            raise ValueError(
                f"This model cannot take {frames} frames of {width}x{height}. --width and --height "
                f"must be multiples of {spatial}, and --frames 1 more than a multiple of "
                f"{temporal}."
            )
        if self.sites.pads_with_grey:
            config = self.model.model.model_config.unet_config
            if config["in_dim"] != 2 * channels + 4 or config["model_type"] not in ("t2v", "i2v"):
                raise ValueError(
                    "This Wan checkpoint is not a plain image-to-video one. Train on an I2V or 5B "
                    "checkpoint: text-to-video, control, camera and VACE ones take other inputs."
                )
            if config["model_type"] == "i2v" and self.image_encoder is None:
                raise ValueError("Wan 2.1 also looks at the start image. Add --clip-vision FILE.")

    @torch.no_grad()
    def encode_prompt(self, text: str) -> dict[str, Tensor]:
        embedding, extras = self.encode_text(text)[0]
        tensors = {key: value for key, value in extras.items() if isinstance(value, Tensor)}
        flag = {UNPROCESSED: torch.ones(1)} if extras.get(UNPROCESSED) else {}
        return tensors | flag | {"cross_attn": embedding}

    @torch.no_grad()
    def encode_clip(self, frames: Tensor) -> dict[str, Tensor]:
        """A (T, H, W, 3) clip's latent, and the start image's conditioning as ComfyUI builds it."""
        tensors = {"latent": self.vae.encode(frames)}
        if self.image_encoder is not None:
            features = self.image_encoder.encode_image(frames[:1])
            tensors["clip_fea"] = features.penultimate_hidden_states
        if not self.sites.holds_first_frame:
            grey = torch.full_like(frames[1:] if self.sites.pads_with_grey else frames[:0], 0.5)
            tensors["concat_latent_image"] = self.vae.encode(torch.cat([frames[:1], grey]))
        return {name: tensor.half() for name, tensor in tensors.items()}

    def drop_encoders(self) -> None:
        """Free their memory before the model is loaded."""
        comfy.model_management.unload_all_models()
        del self.vae, self.encode_text, self.image_encoder


def load_frozen_model(
    checkpoint: Path, vae: Path | None, text_encoders: Sequence[Path], clip_vision: Path | None
) -> FrozenModel:
    """`checkpoint` is a diffusion model, a checkpoint with its encoders inside, or a miniature."""
    if checkpoint == Path("miniature"):
        checkpoint = loader.WEIGHTS
    files = [checkpoint, *filter(None, [vae, clip_vision]), *text_encoders]
    for file in files:
        if not file.is_file():
            raise FileNotFoundError(f"There is no file {file}. Check the path.")
    name = f"{checkpoint.name}, {checkpoint.stat().st_size} bytes"
    if kind_of(checkpoint) == network.KIND:
        model, codec = loader.load_miniature(checkpoint)
        cache_key: dict[str, Any] = {"encoders": network.KIND}  # Its encoders have no weights.
        return FrozenModel(model, codec, loader.conditioning, None, name, cache_key)

    cache_key = {"encoders": [[f.name, f.stat().st_size, f.stat().st_mtime_ns] for f in files]}
    with _explain_load_errors(checkpoint, "a diffusion model"):
        model, clip, autoencoder = _load_checkpoint(checkpoint, vae is None, not text_encoders)
    sites, image_encoder = adapter_sites(model), None
    if vae is not None:
        with _explain_load_errors(vae, "a VAE"):
            weights, metadata = comfy.utils.load_torch_file(str(vae), return_metadata=True)
            autoencoder = comfy.sd.VAE(sd=weights, metadata=metadata)
            autoencoder.throw_exception_if_invalid()
    if autoencoder is None or autoencoder.first_stage_model is None:
        raise ValueError(f"{checkpoint.name} holds no VAE. Add --vae FILE.")
    if text_encoders:
        with _explain_load_errors(text_encoders[0], "a text encoder"):
            kind = comfy.sd.CLIPType[sites.text_encoder]
            clip = comfy.sd.load_clip([str(file) for file in text_encoders], clip_type=kind)
    if clip is None:
        raise ValueError(f"{checkpoint.name} holds no text encoder. Add --text-encoder FILE.")
    if clip_vision is not None:
        with _explain_load_errors(clip_vision, "a CLIP vision model"):
            if (image_encoder := comfy.clip_vision.load(str(clip_vision))) is None:
                raise RuntimeError("it holds no such model")

    def encode_text(text: str) -> Conditioning:
        return list(clip.encode_from_tokens_scheduled(clip.tokenize(text)))

    return FrozenModel(model, autoencoder, encode_text, image_encoder, name, cache_key)


def _load_checkpoint(path: Path, with_vae: bool, with_text: bool) -> tuple[Any, Any, Any]:
    weights, metadata = cogvideox.read_parts(path)
    if cogvideox.is_published(weights):
        return cogvideox.load_cogvideox(path), None, None
    if any(key.startswith("vae.") for key in weights):
        parts = comfy.sd.load_state_dict_guess_config(
            weights, output_vae=with_vae, output_clip=with_text, metadata=metadata
        )
    else:
        parts = comfy.sd.load_diffusion_model_state_dict(weights, metadata=metadata), None, None
    if parts is None or parts[0] is None:
        raise RuntimeError("it holds no such model")
    return parts[0], parts[1], parts[2]


@contextmanager
def _explain_load_errors(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, KeyError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ValueError(
            f"ComfyUI cannot load {path} as {what} ({cause}). Give the file that its loader takes."
        ) from error
