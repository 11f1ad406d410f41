"""Spare a short file's second pass its decoding, which is a tenth of a repair's own work."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import av

from ...media.decoding import VideoFile

MAX_BYTES = 100_000_000  # as decoded: 160 frames of 832x480, or 70 of 1280x720

_StreamFrame = tuple[float, av.VideoFrame, tuple[int, int]]


@dataclass(frozen=True)
class DecodedOnce(VideoFile):
    """Keeps the frames of its first whole reading, if they fit in `MAX_BYTES`."""

    _frames: list[_StreamFrame] = field(default_factory=list)

    def stream_frames(self) -> Iterator[_StreamFrame]:
        if self._frames:
            yield from self._frames
            return
        frames, total_bytes = [], 0
        for seconds, frame, size in super().stream_frames():
            frames.append((seconds, frame, size))
            total_bytes += sum(plane.buffer_size for plane in frame.planes)
            if total_bytes > MAX_BYTES:
                frames.clear()
            yield seconds, frame, size
        self._frames.extend(frames)
