"""From FFmpeg's frames to RGB as a player shows it: upright, with square pixels, over black."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
import numpy.typing as npt
from av.video.reformatter import Colorspace, VideoReformatter
from PIL import Image

from .pictures import over_black

# SWS_BILINEAR | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND. The default flags come out one level dark.
_SWS_EXACT = 0x42002


def upright_rgb(
    frames: Iterator[tuple[float, av.VideoFrame, tuple[int, int]]], exact: bool
) -> Iterator[tuple[float, npt.NDArray[Any]]]:
    """Convert the items of `VideoFile.stream_frames` to (seconds, (H, W, 3) pixels)."""
    matrix, reformatter = None, VideoReformatter()
    for seconds, frame, (width, height) in frames:
        if matrix is None:
            stored = side_data(frame, "DISPLAYMATRIX")
            matrix = np.frombuffer(stored, np.int32) if stored else np.eye(3)
        has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        # Planar, because FFmpeg garbles 4:2:0 when it converts to packed rgb48.
        opaque = "gbrp16le" if exact and frame.format.components[0].bits > 8 else "rgb24"
        converted = reformatter.reformat(
            frame,
            width,
            height,
            "rgba" if has_alpha else opaque,
            src_colorspace=frame.colorspace,  # PyAV 16 ignores the frame's own unless it is passed
            dst_colorspace=Colorspace.ITU601,
            src_color_range=frame.color_range,
            interpolation=_SWS_EXACT if exact else None,
        )
        pixels: npt.NDArray[Any] = converted.to_ndarray()
        if has_alpha:
            pixels = np.asarray(over_black(Image.fromarray(pixels)))
        yield seconds, _apply_display_matrix(pixels, matrix.reshape(3, 3))


def side_data(frame: av.VideoFrame, name: str) -> bytes:
    """Empty if the frame has none of that type."""
    stored: Any = frame.side_data.get(name)  # PyAV 17 mistypes this buffer
    return b"" if stored is None else bytes(stored)


def _apply_display_matrix(pixels: npt.NDArray[Any], matrix: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Rotate by quarter turns and mirror: the stored point (x, y) is shown at (x, y) @ matrix."""
    x_scale, y_scale = matrix[0, 0], matrix[1, 1]
    if abs(matrix[1, 0]) > abs(x_scale):
        pixels, x_scale, y_scale = pixels.swapaxes(0, 1), matrix[1, 0], matrix[0, 1]
    return pixels[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1]
