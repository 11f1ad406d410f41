"""The page of `unfreeze measure --report`, on which to watch, sort and choose a folder's takes."""

import base64
import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from urllib.parse import quote

import av
import numpy as np
from tqdm import tqdm

from ..media.decoding import VideoError, VideoFile, open_container
from ..motion.gate import Judgement
from ..motion.meter import Measurement
from ..motion.plot import intensity_curves
from .page import write_page

_BROWSER_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm")
_BROWSER_CODECS = ("h264", "vp8", "vp9", "av1")  # at 8-bit 4:2:0
_PREVIEW_LONG_SIDE = 256  # pixels
_PREVIEW_OPTIONS = {"crf": "30", "preset": "veryfast"}
# The option of `unfreeze repair` that mends each kind of fault. None mends the others.
_REPAIR_OPTIONS = {
    "late start": "--trim-frozen",
    "stall": "--trim-frozen",
    "flash": "--fix-flashes",
    "join": "--fix-flashes",
}


def write_night_report(
    page: Path,
    takes: Sequence[tuple[Path, Measurement]],
    errors: Sequence[Mapping[str, str]],
    judge: Callable[[Measurement], Judgement],
) -> None:
    """`errors` are those of the files that could not be measured, each with its "error" text."""
    rows, failures = [], [error["error"] for error in errors]
    for file, motion in tqdm(takes, "Writing the page", unit="clip", leave=False, disable=None):
        try:
            source = _link(file, page) if _plays_in_browsers(file) else _preview(file)
        except VideoError as error:  # it was moved or changed after it was measured
            failures.append(str(error))
        else:
            judgement = judge(replace(motion, events=()))  # the events get lines of their own
            rows.append(_take_data(file, motion, judgement) | {"source": source})
    write_page(page, "night", page.stem, rows, failures=failures)


def _take_data(file: Path, motion: Measurement, judgement: Judgement) -> dict[str, object]:
    """What night.js reads of a take. Times are in seconds."""
    seconds = round(motion.pairs[-1].end, 3)
    faults: list[tuple[str, float, float]] = list(motion.events)
    if motion.onset:
        faults.insert(0, ("late start", 0, motion.onset))
    elif motion.verdict in ("frozen", "camera only") and not judgement.passed:
        faults.insert(0, (motion.verdict, 0, seconds))
    return {
        "path": os.fsencode(file.absolute()).decode(errors="replace"),  # it may not be Unicode
        "object": round(motion.object_motion, 2),
        "camera": round(motion.camera_motion, 2),
        "verdict": motion.verdict,
        "passed": judgement.passed,
        "reason": judgement.reason,
        "faults": [
            {"kind": kind, "start": start, "end": end, "option": _REPAIR_OPTIONS.get(kind)}
            for kind, start, end in faults
        ],
        "seconds": seconds,
        "curves": [
            [[round(time, 2), round(subject, 1), round(camera, 1)] for time, subject, camera in run]
            for run in intensity_curves(motion)
        ],
    }


def _link(file: Path, page: Path) -> str:
    """A relative URL where there is one, so that the page can move with its takes."""
    if file.absolute().drive != page.absolute().drive:
        return file.absolute().as_uri()
    return quote(os.fsencode(Path(os.path.relpath(file, page.parent)).as_posix()))


def _plays_in_browsers(file: Path) -> bool:
    if file.suffix.lower() not in _BROWSER_SUFFIXES:
        return False
    with open_container(file) as container:
        return all(
            stream.codec_context.codec.canonical_name in _BROWSER_CODECS
            and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            for stream in container.streams.video[:1]
        )


def _preview(file: Path) -> str:
    """A small silent H.264 copy as a data URL, so that it leaves no file among the takes."""
    video, content = VideoFile.open(file), io.BytesIO()
    height, width, _ = next(video.pixels()).shape
    shrink = min(1, _PREVIEW_LONG_SIDE / max(height, width))
    width, height = (2 * ceil(side * shrink / 2) for side in (width, height))  # even, for 4:2:0
    with av.open(content, "w", format="mp4") as output:
        stream = output.add_stream(
            "libx264", video.fps, _PREVIEW_OPTIONS, width=width, height=height
        )
        assert isinstance(stream, av.VideoStream)
        for pixels in video.pixels():
            frame = av.VideoFrame.from_ndarray(np.asarray(pixels, np.uint8), "rgb24")
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return f"data:video/mp4;base64,{base64.b64encode(content.getvalue()).decode()}"
