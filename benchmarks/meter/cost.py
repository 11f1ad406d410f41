"""The meter's time beside OpenCV's DIS optical flow, and its memory at ten times the length."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice, pairwise

from torch import Tensor

from ...motion.frames import WORKING_SIDE, TimedFrame, at_working_rate
from ...motion.meter import measure_stream
from ...training.synthetic.scenes import Scene, load_stills, render
from ..printing import print_table
from ..profiling import peak_bytes, print_cpu_times

FRAMES, FPS, HEIGHT, WIDTH = 81, 16.0, 480, 832
DIS_WIDTH = 224  # pixels: about that of the meter's own working frames
REPEATS = 10


def report_speed() -> None:
    import cv2  # here, since the other parts run without it

    cv2.setNumThreads(1)
    clip = _clip()

    def dis_flow(preset: int, length: int) -> None:
        """Only the flow, on the frames that the meter samples, reduced by OpenCV."""
        flow, size = cv2.DISOpticalFlow.create(preset), (DIS_WIDTH, WORKING_SIDE)
        kept = (frame for _, frame in at_working_rate(_play(clip, length)))
        greys = (cv2.cvtColor(frame.numpy(), cv2.COLOR_RGB2GRAY) for frame in kept)
        small = (cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in greys)
        for first, second in pairwise(cv2.convertScaleAbs(grey, alpha=255) for grey in small):
            flow.calc(first, second, None)

    for length in (FRAMES, 3 * FRAMES):
        tasks = {
            "the whole meter": partial(_measure, clip, length),
            "DIS, medium preset": partial(dis_flow, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM, length),
            "DIS, fast preset": partial(dis_flow, cv2.DISOPTICAL_FLOW_PRESET_FAST, length),
        }
        title = f"{length} frames of {WIDTH}x{HEIGHT} on one thread"
        print_cpu_times(title, tasks, "DIS, medium preset", REPEATS)


def report_memory() -> None:
    clip = _clip()
    rows = [
        (length, peak_bytes(partial(_measure, clip, length)) / 2**20)
        for length in (FRAMES, 10 * FRAMES)
    ]
    print_table("Peak tensor memory, not counting the input", ("frames", "MiB"), rows)


def _clip() -> list[Tensor]:
    scene = Scene(object_speed=30, camera_speed=10, curved=True)
    return list(render(scene, load_stills(), frames=FRAMES, fps=FPS, size=(HEIGHT, WIDTH)))


def _play(clip: list[Tensor], length: int) -> Iterator[TimedFrame]:
    """`length` frames, forwards and backwards in turn, so that there is no cut."""
    frames = islice(cycle([*clip, *clip[-2:0:-1]]), length)
    return ((index / FPS, frame) for index, frame in enumerate(frames))


def _measure(clip: list[Tensor], length: int) -> None:
    measure_stream(_play(clip, length))
