"""The meter's time beside OpenCV's and FFmpeg's, and its memory at ten times the length."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from ...media.decoding import VideoFile, check_video
from ...motion.frames import WORKING_SIDE, TimedFrame, at_working_rate
from ...motion.meter import measure_stream
from ...training.synthetic.scenes import Scene, load_stills, render
from ..clips import videos_in_turn
from ..profiling import Task, compare_times, one_thread, peak_bytes
from ..programs import ffmpeg, unfreeze
from ..tables import Row, Rows

FRAMES, FPS, HEIGHT, WIDTH = 81, 16.0, 480, 832
DIS_WIDTH = 224  # pixels: about that of the meter's own working frames
REPEATS = 10
FOLDER_CLIPS = 60
FFMPEG_DETECTORS = "-an", "-vf", "freezedetect,scdet", "-f", "null", "-"


def speed() -> Rows:
    import cv2  # here, since most parts run without it

    def dis_flow() -> None:
        """Only the flow, on the frames that the meter samples, reduced by OpenCV."""
        flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        kept = (frame for _, frame in at_working_rate(_play(clip, FRAMES)))
        greys = (cv2.cvtColor(frame.numpy(), cv2.COLOR_RGB2GRAY) for frame in kept)
        small = (cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in greys)
        for first, second in pairwise(cv2.convertScaleAbs(grey, alpha=255) for grey in small):
            flow.calc(first, second, None)

    clip, size = _clip(), (DIS_WIDTH, WORKING_SIDE)
    tasks = {"DIS, medium": dis_flow, "the meter": lambda: measure_stream(_play(clip, FRAMES))}
    cv2.setNumThreads(1)
    with one_thread():
        yield from compare_times(tasks, REPEATS)


def memory() -> Rows:
    clip = _clip()
    for length in (FRAMES, 10 * FRAMES):
        peak = peak_bytes(partial(measure_stream, _play(clip, length)))
        yield Row(f"{length} frames", {"MiB of tensors, beside the input": peak / 2**20})


def folder_speed(folder: Path) -> Rows:
    """On 480p clips. Each command runs as a user would run it, with its start-up."""
    sources = list(islice(filter(_is_480p, videos_in_turn(folder)), FOLDER_CLIPS))
    if not sources:
        raise ValueError(f"{folder} holds no clip of {HEIGHT}p. Give another --folder.")
    with TemporaryDirectory() as night:
        files = [
            shutil.copyfile(source, Path(night, f"{number}{source.suffix}"))
            for number, source in enumerate(islice(cycle(sources), FOLDER_CLIPS))
        ]
        tasks: dict[str, Task] = {
            "ffmpeg": lambda: [ffmpeg(folder, "-i", file, *FFMPEG_DETECTORS) for file in files],
            "unfreeze measure": partial(unfreeze, "measure", night),
            "on one thread": partial(unfreeze, "measure", night, OMP_NUM_THREADS="1"),
            "decoding alone": lambda: list(map(check_video, files)),
        }
        yield from compare_times(tasks)


def _is_480p(path: Path) -> bool:
    return bool(min(next(VideoFile.open(path).pixels()).shape[:2]) == HEIGHT)


def _clip() -> list[Tensor]:
    scene = Scene(object_speed=30, camera_speed=10, curved=True)
    return list(render(scene, load_stills(), frames=FRAMES, fps=FPS, size=(HEIGHT, WIDTH)))


def _play(clip: list[Tensor], length: int) -> Iterator[TimedFrame]:
    """`length` frames, forwards and backwards in turn, so that there is no cut."""
    frames = islice(cycle([*clip, *clip[-2:0:-1]]), length)
    return ((index / FPS, frame) for index, frame in enumerate(frames))
