"""The meter's time beside OpenCV's DIS flow, and its memory at ten times the length."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice, pairwise

import torch
from torch import Tensor

from ...motion.frames import WORKING_SIDE, TimedFrame, thinned
from ...motion.meter import measure_stream
from ...training.synthetic.scenes import Scene, load_stills, render
from ..peak_memory import peak_bytes

FRAMES, FPS, SIZE = 81, 16.0, (480, 832)
REPEATS = 10


def _clip() -> Tensor:
    scene = Scene(object_speed=30, camera_speed=10, curved=True)
    return render(scene, load_stills(), frames=FRAMES, fps=FPS, size=SIZE)


def speed() -> None:
    try:
        import cv2
    except ImportError as error:
        raise ValueError(
            "This part needs OpenCV. Run: pip install opencv-python-headless"
        ) from error
    short = _clip()

    def dis(preset: int, frames: Sequence[Tensor]) -> None:
        """The flow alone, on the frames that the meter keeps, made grey and small by OpenCV."""
        flow = cv2.DISOpticalFlow.create(preset)
        size = 224, WORKING_SIDE
        kept = (frame for _, frame in thinned(_timed(frames)))
        greys = (cv2.cvtColor(frame.numpy(), cv2.COLOR_RGB2GRAY) for frame in kept)
        small = (cv2.resize(grey, size, interpolation=cv2.INTER_AREA) for grey in greys)
        for first, second in pairwise(cv2.convertScaleAbs(grey, alpha=255) for grey in small):
            flow.calc(first, second, None)

    arms: dict[str, Callable[[Sequence[Tensor]], object]] = {
        "the whole meter": lambda frames: measure_stream(_timed(frames)),
        "DIS, medium preset": partial(dis, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
        "DIS, fast preset": partial(dis, cv2.DISOPTICAL_FLOW_PRESET_FAST),
    }
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for length in (FRAMES, 3 * FRAMES):
        frames = _lengthened(short, length)
        # Arms take turns, so that a drift in the machine's speed reaches all alike.
        rounds = [
            [_cpu_seconds(partial(arm, frames)) for arm in arms.values()] for _ in range(REPEATS)
        ]
        best = [min(times) for times in zip(*rounds, strict=True)]
        print(f"{length} frames of {SIZE[1]}x{SIZE[0]}, CPU time on one thread, best of {REPEATS}")
        for name, seconds in zip(arms, best, strict=True):
            print(f"{name:20}{seconds:7.3f} s{seconds / best[1]:7.2f}")
    torch.set_num_threads(threads)


def _lengthened(clip: Tensor, length: int) -> list[Tensor]:
    """Played there and back."""
    return list(islice(cycle([*clip, *reversed(list(clip)[1:-1])]), length))


def _timed(frames: Sequence[Tensor]) -> Iterator[TimedFrame]:
    return ((index / FPS, frame) for index, frame in enumerate(frames))


def _cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def memory() -> None:
    clip = _clip()
    for length in (FRAMES, 10 * FRAMES):
        peak = peak_bytes(partial(measure_stream, _timed(_lengthened(clip, length))))
        print(f"{length} frames: {peak / 2**20:.1f} MiB of tensors at the peak, beside the input")
