"""The sampler's correction with no model: its accuracy on real clips, and its cost on Wan 14B."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...motion.meter import measure
from ...sampler.steering.correction import corrected
from ...training.synthetic.faults import zoom_towards
from ...training.synthetic.scenes import pixel_positions

ZOOM_RATE = 0.04  # natural logarithm of the scale, per second
ZOOM_TARGET = 0.1875  # frame widths right of the centre


class CorrectionCase(NamedTuple):
    given: Tensor
    answer: Tensor
    tempo: float = 1.0
    camera_speed: float | None = None  # percent of the short side per second


def _zoom_in(frames: Tensor, fps: float, rate: float) -> tuple[Tensor, float]:
    """The clip under a steady off-centre zoom, and the mean speed of that zoom's flow."""
    count, height, width = frames.shape[:3]
    target = ZOOM_TARGET * width / min(height, width)
    scales = (-rate * torch.arange(count) / fps).exp()
    speed = 100 * rate * float((pixel_positions(height, width) - target).abs().mean())
    return zoom_towards(frames, scales, target), speed


def correction_cases(frames: Tensor, fps: float) -> dict[str, CorrectionCase]:
    """From a clip with a fixed camera."""
    fast = frames[::2]
    slow = frames[: len(fast)]
    slow_zoom, _ = _zoom_in(slow, fps, ZOOM_RATE)
    fast_zoom, speed = _zoom_in(slow, fps, 3 * ZOOM_RATE)
    return {
        "camera stopped": CorrectionCase(slow_zoom, slow, camera_speed=0),
        "camera 3 times as fast": CorrectionCase(slow_zoom, fast_zoom, camera_speed=speed),
        "subject half as fast": CorrectionCase(fast, slow, tempo=0.5),
        "subject twice as fast": CorrectionCase(slow, fast, tempo=2),
    }


def correction_errors(case: CorrectionCase, fps: float) -> list[list[float]]:
    """(3, 2): the error in pixel levels, object score and camera score, each before and after."""
    before, answer = measure(case.given, fps), measure(case.answer, fps)
    result, _ = corrected(case.given, fps, before, case.tempo, case.camera_speed)
    after = measure(result, fps)
    # A sped-up clip runs out of source frames, and the rest of it is extrapolated.
    real = slice(int((len(result) - 1) / max(1, case.tempo)) + 1)
    return [
        [255 * float((clip - case.answer)[real].abs().mean()) for clip in (case.given, result)],
        [abs(motion.object_motion - answer.object_motion) for motion in (before, after)],
        [abs(motion.camera_motion - answer.camera_motion) for motion in (before, after)],
    ]
