"""Decoding and encoding one clip between a sampler's runs, in tiles if it would not fit whole.

The host tiles only after running out of memory, which a driver that spills to RAM never reports.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import comfy.sd
import nodes
from comfy.taesd.taehv import TAEHV
from torch import Tensor

from .host.memory import available_memory, clean_up

TINY_DECODERS = (
    "lighttaew2_1 for Wan 2.1 and 2.2 14B, lighttaew2_2 for Wan 2.2 5B, taeltx_2 for LTX-2, "
    "lighttaehy1_5 for HunyuanVideo 1.5, taehv for HunyuanVideo, taeh3 for MiniMax H3"
)


class _Tile(NamedTuple):
    side: int  # pixels
    frames: int = 4096  # the most that the host's tiled nodes take


# Largest first. Time is split last, since a seam in time flickers, which reads as motion.
_TILES = (_Tile(768), _Tile(512), _Tile(256), _Tile(256, 64), _Tile(256, 32))
_OVERLAP = 64  # pixels


def decode(vae: Any, latent: Tensor) -> Tensor:
    """A (1, C, t, h, w) latent as (T, H, W, 3) frames in 0..1, on the CPU."""
    clean_up()
    frames: Tensor
    if _can_tile(vae) and (tile := _decoding_tile(vae, latent)):
        (frames,) = nodes.VAEDecodeTiled().decode(
            vae, {"samples": latent}, tile.side, _OVERLAP, tile.frames
        )
    else:
        frames = vae.decode(latent).flatten(0, -4)
    clean_up()
    # The host clamps every other decoder's frames.
    return (frames.clamp_(0, 1) if _is_tiny(vae) else frames).cpu()


def encode(vae: Any, frames: Tensor) -> Tensor:
    """(T, H, W, 3) frames in 0..1 as a (1, C, t, h, w) latent."""
    clean_up()
    latent: Tensor
    shape = (1, 3, *frames.shape[:3])
    if _can_tile(vae) and (tile := _tile_that_fits(vae, vae.memory_used_encode, shape, 1, 1)):
        (encoded,) = nodes.VAEEncodeTiled().encode(vae, frames, tile.side, _OVERLAP, tile.frames)
        latent = encoded["samples"]
    else:
        latent = vae.encode(frames)
    clean_up()
    return latent


def check_suits(name: str, vae: Any, latent_format: Any, channels: int) -> None:
    """Refuse the VAE or tiny decoder on the input `name` if it is plainly another model's."""
    remedy = f"The tiny decoders are {TINY_DECODERS}." if _is_tiny(vae) else ""
    if vae.latent_channels != channels:
        raise ValueError(
            f"`{name}` is for latents of {vae.latent_channels} channels, and this model's have "
            f"{channels}. Wire the one that goes with this model. {remedy}".rstrip()
        )
    # Two tiny decoders have 16 channels. The host takes any in fp16 for taehv, and scales for it.
    if _is_tiny(vae) and channels == 16:
        loaded_as = "taehv" if vae.first_stage_model.latent_format else "lighttaew2_1"
        if loaded_as != latent_format.taesd_decoder_name:
            raise ValueError(
                f"ComfyUI loaded `{name}` as {loaded_as}, which would misread this model's "
                f"latents. Wire the model's own VAE or its tiny decoder. {remedy}"
            )


def check_is_full(vae: Any) -> None:
    """Refuse a tiny decoder where its frames or latents would go into the clip."""
    if _is_tiny(vae):
        raise ValueError(
            "`vae` is a tiny decoder, which is good only for measuring. Wire the model's own VAE "
            "to `vae`, and this one to `tiny_vae`."
        )


def _is_tiny(vae: Any) -> bool:
    return isinstance(getattr(vae, "first_stage_model", None), TAEHV)


def _can_tile(vae: Any) -> bool:
    # Another pack's class has no estimates. H3's VAE always tiles itself. A tiny decoder works a
    # frame at a time, and the host would place the tiles of LTX's at the wrong scale.
    return isinstance(vae, comfy.sd.VAE) and not vae.handles_tiling and not _is_tiny(vae)


def _decoding_tile(vae: Any, latent: Tensor) -> _Tile | None:
    strides = vae.temporal_compression_decode() or 1, vae.spacial_compression_decode()
    return _tile_that_fits(vae, vae.memory_used_decode, latent.shape, *strides)


def _tile_that_fits(
    vae: Any,
    estimate: Callable[[Sequence[int], Any], float],
    shape: Sequence[int],
    time_stride: int,
    space_stride: int,
) -> _Tile | None:
    """None if the whole clip fits, else the largest tile that does, else the smallest."""
    available = available_memory(vae.device, vae.model_size())
    if estimate(shape, vae.vae_dtype) <= available:
        return None
    for tile in _TILES:
        side = tile.side // space_stride
        size = map(min, shape[2:], (tile.frames // time_stride, side, side))
        if estimate((*shape[:2], *size), vae.vae_dtype) <= available:
            return tile
    return _TILES[-1]
