"""A small grey copy of a clip, with samples of its colours, from which the repair is planned."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

import torch
from torch import Tensor

from ...media.files import blaming_full_disk
from ..frames import (
    BLACK_LEVEL,
    NO_BARS,
    WORKING_SIDE,
    Bars,
    TimedFrame,
    block_average,
    crop_and_resize,
    find_bars,
    to_rgb,
)

MAX_BYTES_IN_MEMORY = 16_000_000  # a longer clip's copy goes to a temporary file
COLOUR_SIDE = 48  # samples on the short side, at least
BATCH = 8  # frames
MAX_BAR_BRIGHTNESS = 2 * BLACK_LEVEL  # its mean, in the frames after the first


class Proxy:
    """Frames in a file, so that any can be read again and memory doesn't grow with the clip."""

    def __init__(self, file: IO[bytes], fps: float) -> None:
        self.file, self.fps = file, fps
        self.on_read: Callable[[], object] = lambda: None  # It may raise, to stop the planning.
        self.count = 0
        self.size = self.colour_size = (0, 0)
        self.bars: Bars = NO_BARS

    def add(self, frame: Tensor) -> None:
        """Store a small copy of an (H, W, C) frame."""
        small = block_average(frame, WORKING_SIDE, colour=False)[0]
        stride = max(1, min(frame.shape[:2]) // COLOUR_SIDE)
        samples = to_rgb(frame[stride // 2 :: stride, stride // 2 :: stride])
        if not self.count:
            self.colour_size = samples.shape[0], samples.shape[1]
            self.size = small.shape[0], small.shape[1]
            self.bars = find_bars(to_rgb(frame)[None].movedim(-1, 1))
        elif not _bars_are_black(small, self.bars):  # the first frame only had dark edges
            self.bars = NO_BARS
        self.file.write(small.half().cpu().numpy().tobytes())
        self.file.write(samples.clamp(0, 1).half().cpu().numpy().tobytes())
        self.count += 1

    def record(self, frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        """Yield the frames unchanged, adding each."""
        for seconds, frame in frames:
            self.add(frame)
            yield seconds, frame

    def read(self, indices: Iterable[int]) -> Tensor:
        """(N, 1, h, w), with any black bars."""
        return self._read(indices, 0, math.prod(self.size)).view(-1, 1, *self.size)

    def colours(self, indices: Iterable[int]) -> Tensor:
        """(N, 3, h, w) single pixels, with any bars. Averages would hide what is clipped."""
        values = self._read(indices, math.prod(self.size), 3 * math.prod(self.colour_size))
        return values.view(-1, *self.colour_size, 3).movedim(-1, 1)

    def _read(self, indices: Iterable[int], offset: int, count: int) -> Tensor:
        """`count` values of each frame's record, which is its grey picture and then its colours."""
        self.on_read()
        record, data = math.prod(self.size) + 3 * math.prod(self.colour_size), bytearray()
        for index in indices:
            self.file.seek(2 * (index * record + offset))
            data += self.file.read(2 * count)
        return torch.frombuffer(data, dtype=torch.float16).float()

    def pictures(self, indices: Iterable[int]) -> Tensor:
        """(N, 1, h, w) without the bars, at the meter's working size."""
        return crop_and_resize(self.read(indices), self.bars, WORKING_SIDE)

    def frames(self) -> Iterator[Tensor]:
        """Every frame in turn, as (h, w, 1), for `render` to stand in for the clip's own."""
        return (self.read([index])[0].movedim(0, -1) for index in range(self.count))

    def frame_at(self, seconds: float) -> int:
        return min(self.count - 1, max(0, round(seconds * self.fps)))


@contextmanager
def open_proxy(fps: float) -> Iterator[Proxy]:
    """An empty proxy, whose temporary file goes when the block ends."""
    with blaming_full_disk(Path(gettempdir())), SpooledTemporaryFile(MAX_BYTES_IN_MEMORY) as file:
        yield Proxy(file, fps)


def batches(frames: range) -> Iterator[range]:
    return (frames[start : start + BATCH] for start in range(0, len(frames), BATCH))


def _bars_are_black(grey: Tensor, bars: Bars) -> bool:
    top, left = (int(share * side) for share, side in zip(bars, grey.shape, strict=True))
    strips = (strip for strip in (grey[:top], grey[:, :left]) if strip.numel())
    return not any(strip.mean() > MAX_BAR_BRIGHTNESS for strip in strips)
