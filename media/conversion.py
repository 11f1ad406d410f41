"""A video or animation saved again in a form that every browser plays."""

from dataclasses import replace
from pathlib import Path

from .decoding import decode, frame_rate
from .encoding import at_steady_rate, with_even_sides
from .rewriting import Likeness, rewriting
from .sound import Edit
from .video_limits import check_length


def convert_video(source: Path, target: Path) -> None:
    """Save a clip as MP4, MOV or WebM at a steady rate, with its sound and its workflow."""
    fps = frame_rate(source)
    frames = round(max(seconds for seconds, _ in decode(source)) * fps) + 1
    seconds = float(frames / fps)
    check_length(source, frames, seconds)
    like = replace(Likeness.of(source), deep=False, full_chroma=False)
    with rewriting(like, target, fps, Edit([(0, seconds)], 1, seconds)) as write:
        for pixels in at_steady_rate(decode(source, deep=True), float(fps)):
            write(with_even_sides(pixels))
