"""Bring any clip to the meter's fixed terms: about 8 fps, no black bars, a short side of 128."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

WORKING_FPS = 8
WORKING_SIDE = 128
SMALLEST_SIDE = 16
WIDEST_ASPECT = 16
LUMA = (0.299, 0.587, 0.114)
BLACK_LEVEL = 0.08  # above video black (16 / 255) and the ringing that codecs leave on it

Frame = TypeVar("Frame")
TimedFrame = tuple[float, Tensor]
Bars = tuple[float, float]  # the shares of the height and the width that each bar takes
NO_BARS: Bars = (0.0, 0.0)


class ClipError(ValueError):
    """The clip cannot be measured."""


def with_times(frames: Tensor, fps: float) -> Iterator[TimedFrame]:
    if not (math.isfinite(fps) and fps > 0):
        raise ClipError(f"fps is {fps:g}. Give the rate that the clip plays at, such as 16 or 24.")
    if frames.ndim != 4:
        raise ClipError(
            f"A clip has the shape (frames, height, width, channels), not {tuple(frames.shape)}."
        )
    return ((index / fps, frame) for index, frame in enumerate(frames))


def validate_frames(timed_frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    """Pass the frames on, and stop at the first that cannot be measured."""
    shape, count = None, 0
    for count, (seconds, frame) in enumerate(timed_frames, 1):
        if shape is None:
            shape = frame.shape
            _check_format(frame)
        if frame.shape != shape:
            raise ClipError(f"The picture changes size at frame {count}. Resize it to one size.")
        if not (math.isfinite(seconds) and math.isfinite(frame.sum(dtype=torch.float32))):
            raise ClipError(
                f"Frame {count} holds NaN or infinite values. The sampler or the VAE probably "
                "overflowed: generate it again, in higher precision if it recurs."
            )
        yield seconds, frame
    if count < 2:
        raise ClipError(
            f"Motion needs at least 2 frames, and this clip has {count}. "
            "Give all of a video's frames, not a single picture."
        )


def _check_format(frame: Tensor) -> None:
    if frame.ndim != 3 or not 1 <= frame.shape[-1] <= 4 or not frame.is_floating_point():
        raise ClipError(
            "A frame is (height, width, 1 to 4 channels) of floats in 0..1, not "
            f"{tuple(frame.shape)} of {frame.dtype}. Decode latents first."
        )
    height, width = frame.shape[:2]
    if min(height, width) < SMALLEST_SIDE:
        raise ClipError(
            f"The picture is {width}x{height}, too small to show motion. "
            f"Give at least {SMALLEST_SIDE} pixels a side."
        )
    if max(height, width) > WIDEST_ASPECT * min(height, width):
        raise ClipError(
            f"The picture is {width}x{height}, a strip. "
            f"Crop it until the long side is at most {WIDEST_ASPECT} times the short one."
        )


def at_working_rate(timed_frames: Iterable[tuple[float, Frame]]) -> Iterator[tuple[float, Frame]]:
    """Keep the frames that lie nearest to an eighth of a second apart."""
    step = 1 / WORKING_FPS
    kept_at = previous = -math.inf
    kept, leftover = 0, None
    for seconds, frame in timed_frames:
        if seconds <= previous:
            continue
        half_interval, previous = (seconds - previous) / 2, seconds
        leftover = seconds, frame
        if seconds - kept_at + half_interval > step + 1e-6:
            yield leftover
            kept, kept_at, leftover = kept + 1, seconds, None
    if leftover is not None and (kept == 1 or previous - kept_at > step / 2):
        yield leftover
    elif kept == 1:
        raise ClipError("All frames carry the same time. Encode the clip again with a frame rate.")


def to_rgb(frame: Tensor) -> Tensor:
    """An (H, W, C) frame as RGB, without what lies under transparent pixels."""
    frame = frame.float()
    if frame.shape[-1] in (2, 4):
        # Over grey, since black could pass for bars.
        frame = (frame[..., :-1] - 0.5) * frame[..., -1:] + 0.5
    return frame.expand(-1, -1, 3)


def block_average(frame: Tensor, side: int, *, colour: bool) -> Tensor:
    """Average an (H, W, C) frame in blocks to (3 or 1, h, w), still larger than `side`.

    This is the only step that reads full-size frames, so it takes one pass over them.
    """
    frame = to_rgb(frame)
    block = max(1, int(min(frame.shape[:2]) / (1.25 * side)))
    height, width = frame.shape[0] // block, frame.shape[1] // block
    frame = frame[: height * block, : width * block]
    first, *others = frame.unflatten(0, (height, block)).unbind(1)
    rows: Tensor = reduce(Tensor.add_, others[1:], first + others[0]) if others else first
    mix = _block_mix(block, colour, frame.device)
    return (mix @ rows.reshape(height * width, -1).T).view(-1, height, width)


@lru_cache(maxsize=16)
def _block_mix(block: int, colour: bool, device: torch.device) -> Tensor:
    channels = torch.eye(3) if colour else torch.tensor([LUMA])
    return (channels.repeat(1, block) / block**2).to(device)


def find_bars(frames: Tensor) -> Bars:
    """The black bars round (N, C, h, w) frames."""
    lit = frames.amax((0, 1)) > BLACK_LEVEL
    return _bar(frames, lit) / lit.shape[0], _bar(frames.mT, lit.T) / lit.shape[1]


def _bar(frames: Tensor, lit: Tensor) -> int:
    """Bars are alike in size and end in a long straight edge. A dark backdrop seldom does both."""
    rows = lit.any(1).nonzero().flatten().tolist()
    if not rows:
        return 0
    top, bottom = int(rows[0]), len(lit) - 1 - int(rows[-1])
    bar = min(top, bottom)
    if not 0 < bar < 0.4 * len(lit) or abs(top - bottom) > 2 + 0.03 * len(lit):
        return 0
    edges = frames[:, :, [top + 1, -bottom - 2]].amax(1) > BLACK_LEVEL
    # One row more: the last is part bar and part picture.
    return bar + 1 if edges.float().mean(-1).max() > 0.55 else 0


def crop_bars(planes: Tensor, bars: Bars) -> Tensor:
    height, width = planes.shape[-2:]
    top, left = round(bars[0] * height), round(bars[1] * width)
    return planes[..., top : height - top, left : width - left]


def inside_bars(frame: Tensor, bars: Bars) -> Tensor:
    """`crop_bars` for an (H, W, C) frame. Both return views."""
    return crop_bars(frame.movedim(-1, 0), bars).movedim(0, -1)


def crop_and_resize(frames: Tensor, bars: Bars, side: int) -> Tensor:
    """Crop the bars off (N, C, h, w) frames and resize them to a short side of `side`."""
    frames = crop_bars(frames, bars)
    short = min(frames.shape[-2:])
    unit = side // 16  # the coarsest grid of the flow divides every side
    size = [round(length * 16 / short) * unit for length in frames.shape[-2:]]
    mode = "bilinear" if short > side else "bicubic"
    # On the CPU, since Apple's GPUs have no antialiased resize. These frames are small already.
    return F.interpolate(frames.cpu(), size, mode=mode, antialias=short > side).to(frames.device)


# Old names, until their last callers have followed.
Box = Bars
checked = validate_frames
thinned = at_working_rate
shrink = block_average
fit = crop_and_resize
visible = to_rgb
