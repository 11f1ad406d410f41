"""Where each family's self-attention has the tokens that show the first frame.

The clip's own tokens lie frame by frame. Some families also carry the start image as tokens of
its own, at the first frame's time. Those count as the first frame too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..host.hooks import ModelPass
from ..host.sampling import SamplerCall
from .held_frames import guide_times, held_frames


@dataclass(frozen=True)
class FirstFrameTokens:
    """Two (tokens,) masks on the CPU."""

    keys: Tensor  # the tokens that show the first frame
    queries: Tensor  # the tokens whose attention to those can be changed


@dataclass(frozen=True)
class AttentionSites:
    modules: str  # a regular expression for the modules that run the video's self-attention
    # From a run, one of its passes, the place of frame 0 among that pass's latent frames, and its
    # number of tokens. None if that number is not one that this family can have.
    locate: Callable[[SamplerCall, ModelPass, int, int], FirstFrameTokens | None]


def patch_size(network: torch.nn.Module) -> tuple[int, int, int]:
    """The latent frames, rows and columns that one token covers."""
    patch = getattr(network, "patch_size", 1)  # LTX has none
    if isinstance(patch, int):
        return getattr(network, "patch_size_t", None) or 1, patch, patch
    frames, rows, columns = patch
    return frames, rows, columns


def token_grid(network: torch.nn.Module, video_shape: Sequence[int]) -> list[int]:
    """The frames, rows and columns of a latent's tokens."""
    sizes = zip(video_shape[2:], patch_size(network), strict=True)
    return [math.ceil(size / step) for size, step in sizes]


def _token_counts(model_pass: ModelPass) -> tuple[int, int]:
    """The tokens of one frame, and of the whole clip."""
    frames, height, width = token_grid(model_pass.network, model_pass.video_shape)
    return height * width, frames * height * width


def _span(count: int, start: int, length: int) -> Tensor:
    mask = torch.zeros(count, dtype=torch.bool)
    mask[start : start + length] = True
    return mask


def video_last(
    call: SamplerCall, model_pass: ModelPass, first: int, count: int
) -> FirstFrameTokens | None:
    """CogVideoX: text, then video. Only the video's queries are changed, as by DyMoS's authors."""
    frame, video = _token_counts(model_pass)
    if count < video:
        return None
    keys = _span(count, count - video + first * frame, frame)
    return FirstFrameTokens(keys, _span(count, count - video, video) & ~keys)


def video_only(
    call: SamplerCall, model_pass: ModelPass, first: int, count: int
) -> FirstFrameTokens | None:
    """Wan and Kandinsky. Wan Fun Control can have one reference frame before the video."""
    frame, video = _token_counts(model_pass)
    has_reference = getattr(model_pass.network, "ref_conv", None) is not None
    reference = frame if has_reference and "reference_latent" in model_pass.inputs else 0
    return video_last(call, model_pass, first, count) if count == reference + video else None


def hunyuan(
    call: SamplerCall, model_pass: ModelPass, first: int, count: int
) -> FirstFrameTokens | None:
    """Text, HunyuanCustom's start image, then video. The text's queries are changed too."""
    frame, video = _token_counts(model_pass)
    image = frame if "ref_latent" in model_pass.inputs else 0
    if count < image + video:
        return None
    keys = _span(count, count - video + first * frame, frame)
    keys |= _span(count, count - video - image, image)
    return FirstFrameTokens(keys, ~keys)


def ltx(
    call: SamplerCall, model_pass: ModelPass, first: int, count: int
) -> FirstFrameTokens | None:
    """Video, then guides. Only the video's queries are changed.

    The network drops the guides' tokens whose noise mask is negative.
    """
    frame, total = _token_counts(model_pass)
    keys, is_clip = _span(total, first * frame, frame), _span(total, 0, total)
    guides = model_pass.inputs.get("keyframe_idxs")  # (batch, axis, token, start and end)
    if guides is not None and guides.shape[2]:
        keys[-guides.shape[2] :] = _shows_start_image(call, model_pass).repeat_interleave(frame)
        is_clip[-guides.shape[2] :] = False
        kept = model_pass.inputs["denoise_mask"][0, 0].expand(model_pass.video_shape[2:]) >= 0
        keys, is_clip = keys[kept.flatten().cpu()], is_clip[kept.flatten().cpu()]
    return FirstFrameTokens(keys, is_clip & ~keys) if len(keys) == count else None


def _shows_start_image(call: SamplerCall, model_pass: ModelPass) -> Tensor:
    """For each of LTX's guide frames in a pass. A control video starts at frame 0 too."""
    images = held_frames(call)
    held, times = images.frames if images else [], guide_times(call)
    shows = torch.tensor([frame in held and start == 0 for frame, (start, _) in times.items()])
    in_window = model_pass.guides_in_window
    return shows if in_window is None else shows[in_window]


def minimax_h3(
    call: SamplerCall, model_pass: ModelPass, first: int, count: int
) -> FirstFrameTokens | None:
    """Text, keyframes, references, sound, then video. Only the video's queries are changed."""
    if (tokens := video_last(call, model_pass, first, count)) is None:
        return None
    layout = model_pass.inputs["minimax_payload"]["layout"]
    times = layout.position_ids[:, 0].cpu()
    video_start = next(start for start, _, kind in layout.segments if kind == "video")
    for start, stop, kind in layout.segments:
        if kind == "cond":
            tokens.keys[start:stop] = times[start:stop] <= times[video_start]
    return tokens
