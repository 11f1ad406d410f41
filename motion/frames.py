"""Validate a clip, and bring it to the working format that all analysis uses.

A frame is (H, W, C) floats in 0..1 or, as a file is decoded, (H, W, 3) bytes.
Working frames are grey, about 8 a second, without black bars, and 128 pixels on the short side.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from .vision.maps import weighted_quantile
from .vision.resample import gaussian_pool

WORKING_FPS = 8
WORKING_SIDE = 128
MIN_SIDE = 16  # pixels
MAX_ASPECT = 16
LUMA = (0.299, 0.587, 0.114)
MIN_OVERSAMPLING = 1.25  # how much larger than its target `block_average` leaves a frame
MAX_BLOCK = 128  # rows: the sum of this many bytes fits in 16 bits
FIXED_POINT_WHITE = 255 * 256

BLACK_LEVEL = 0.08  # above video black (16 / 255) and the ringing that codecs leave on it
MAX_BAR = 0.4  # of the frame's side
MAX_BAR_ASYMMETRY = 0.03  # of the frame's side, beyond 2 pixels
MIN_LIT_EDGE = 0.55  # the share of the row beside a bar that is brighter than black

EXPOSURE_PATCHES = 16, 16
BLANK_CONTRAST = 0.15  # of the clip's usual contrast: a frame with less shows nothing
MIN_GAIN = 0.5
FULL_SLOPE = 0.03  # brightness per patch: a patch with this much counts fully towards the gain

Frame = TypeVar("Frame")
TimedFrame = tuple[float, Tensor]
Bars = tuple[float, float]  # each black bar's share of the height, and of the width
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
    """Yield the frames unchanged. Raises `ClipError` at the first that cannot be measured."""
    shape, count = None, 0
    for count, (seconds, frame) in enumerate(timed_frames, 1):
        if shape is None:
            shape = frame.shape
            _check_format(frame)
        if frame.shape != shape:
            raise ClipError(f"The picture changes size at frame {count}. Resize it to one size.")
        total = frame.sum(dtype=torch.float32) if frame.is_floating_point() else 0
        if not math.isfinite(total):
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
    is_rgb_bytes = frame.dtype == torch.uint8 and frame.shape[2:] == (3,)
    is_floats = frame.is_floating_point() and frame.ndim == 3 and 1 <= frame.shape[2] <= 4
    if not (is_rgb_bytes or is_floats):
        raise ClipError(
            "A frame is (height, width, 1 to 4 channels) of floats in 0..1, not "
            f"{tuple(frame.shape)} of {frame.dtype}. Decode latents first."
        )
    height, width = frame.shape[:2]
    if min(height, width) < MIN_SIDE:
        raise ClipError(
            f"The picture is {width}x{height}, too small to show motion. "
            f"Give at least {MIN_SIDE} pixels a side."
        )
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise ClipError(
            f"The picture is {width}x{height}, a strip. "
            f"Crop it until the long side is at most {MAX_ASPECT} times the short one."
        )


def at_working_rate(timed_frames: Iterable[tuple[float, Frame]]) -> Iterator[tuple[float, Frame]]:
    """Subsample in time: keep the frames that lie nearest to 1/8 s apart."""
    step = 1 / WORKING_FPS
    kept_at = previous = -math.inf
    kept, skipped = 0, None
    for seconds, frame in timed_frames:
        half_interval, previous = (seconds - previous) / 2, seconds
        skipped = seconds, frame
        if seconds - kept_at + half_interval > step + 1e-6:
            yield skipped
            kept, kept_at, skipped = kept + 1, seconds, None
    if skipped is not None and (kept == 1 or previous - kept_at > step / 2):
        yield skipped


def to_rgb(frame: Tensor) -> Tensor:
    """An (H, W, C) frame as float RGB, with any alpha composited away."""
    frame = frame / 255 if frame.dtype == torch.uint8 else frame.float()
    if frame.shape[-1] in (2, 4):
        # Over grey, since black could pass for bars.
        frame = (frame[..., :-1] - 0.5) * frame[..., -1:] + 0.5
    return frame.expand(-1, -1, 3)


def block_average(frame: Tensor, side: int, *, colour: bool) -> Tensor:
    """Box-downsample an (H, W, C) frame to (3 or 1, h, w), with a short side still over `side`.

    This is the only step that reads full-size frames, so it takes one pass over them.
    """
    block = min(MAX_BLOCK, max(1, int(min(frame.shape[:2]) / (MIN_OVERSAMPLING * side))))
    height, width = frame.shape[0] // block, frame.shape[1] // block
    rows = _sum_rows(frame[: height * block, : width * block], block)
    mix = _block_mix(block, colour, frame.device)
    return (mix @ rows.reshape(height * width, -1).T).view(-1, height, width)


def _sum_rows(frame: Tensor, block: int) -> Tensor:
    """The RGB sum of each `block` rows, as whole numbers with white at `FIXED_POINT_WHITE`.

    Fixed point, so that a file's bytes and the same frames as floats give exactly one result.
    """
    is_bytes = frame.dtype == torch.uint8
    first, *others = (frame if is_bytes else to_rgb(frame)).unflatten(0, (-1, block)).unbind(1)
    first = first.short() if is_bytes else first
    # In place from here on, since a large new tensor can cost more than the sum does.
    rows: Tensor = reduce(Tensor.add_, others[1:], first + (others[0] if others else 0))
    if is_bytes:
        return rows.float().mul_(FIXED_POINT_WHITE / 255)
    return rows.mul_(FIXED_POINT_WHITE).round_()


@lru_cache(maxsize=16)
def _block_mix(block: int, colour: bool, device: torch.device) -> Tensor:
    channels = torch.eye(3) if colour else torch.tensor([LUMA])
    return (channels.repeat(1, block) / (FIXED_POINT_WHITE * block**2)).to(device)


def thumbnail(frame: Tensor, size: tuple[int, int]) -> Tensor:
    """An (H, W, C) frame of any shape, area-averaged to (3, *size) on the CPU."""
    small = block_average(frame, max(size), colour=True).cpu()
    rows, columns = map(_area_weights, small.shape[1:], size)
    return rows @ small @ columns.T


@lru_cache(maxsize=16)
def _area_weights(source: int, target: int) -> Tensor:
    """(target, source): the share of each target pixel that each source pixel covers."""
    edges = torch.linspace(0, source, target + 1)
    covered = (edges[:, None] - torch.arange(source)).clamp(0, 1)
    return covered.diff(dim=0) * target / source


def find_bars(frames: Tensor) -> Bars:
    """The letterbox or pillarbox of (N, C, h, w) frames."""
    lit = frames.amax((0, 1)) > BLACK_LEVEL
    return _bar_rows(frames, lit) / lit.shape[0], _bar_rows(frames.mT, lit.T) / lit.shape[1]


def _bar_rows(frames: Tensor, lit: Tensor) -> int:
    """Bars are of equal size and end in a long straight edge, unlike most dark backdrops."""
    rows = lit.any(1).nonzero().flatten().tolist()
    if not rows:
        return 0
    top, bottom = int(rows[0]), len(lit) - 1 - int(rows[-1])
    bar = min(top, bottom)
    if not 0 < bar < MAX_BAR * len(lit) or abs(top - bottom) > 2 + MAX_BAR_ASYMMETRY * len(lit):
        return 0
    edges = frames[:, :, [top + 1, -bottom - 2]].amax(1) > BLACK_LEVEL
    # One row more: the last is part bar and part picture.
    return bar + 1 if edges.float().mean(-1).max() > MIN_LIT_EDGE else 0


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
    unit = side // 16  # so that the flow's coarsest blocks tile the frame
    size = [round(length * 16 / short) * unit for length in frames.shape[-2:]]
    mode = "bilinear" if short > side else "bicubic"
    # On the CPU, since Apple's GPUs have no antialiased resize. These frames are small already.
    return F.interpolate(frames.cpu(), size, mode=mode, antialias=short > side).to(frames.device)


def normalise_exposure(grey: Tensor) -> Tensor:
    """(N, h, w) frames at one gain and offset, so that fades and flashes don't pass for motion.

    A blank frame is replaced by the last that shows anything.
    """
    patches = gaussian_pool(grey[:, ::2, ::2], EXPOSURE_PATCHES, sigma=2.0)
    contrast = patches.std((1, 2)) + 1e-4
    shown = (contrast >= BLANK_CONTRAST * contrast.quantile(0.75)).cpu()
    numbers = torch.arange(len(grey))
    source = torch.where(shown, numbers, numbers[shown][0]).cummax(0).values.to(grey.device)
    patches = patches[source]

    # By medians over the patches, so that a subject which comes or goes changes nothing.
    slopes = torch.hypot(*torch.gradient(patches, dim=(1, 2))) + 1e-3
    usual = slopes.median(0).values.expand_as(slopes)
    gain = weighted_quantile(usual / slopes, usual.clamp(max=FULL_SLOPE), 0.5)
    gain = gain.clamp(MIN_GAIN, 1 / BLANK_CONTRAST)
    patches *= gain
    offset = weighted_quantile(patches.median(0).values - patches, torch.ones_like(patches), 0.5)
    return grey[source].mul_(gain).add_(offset)
