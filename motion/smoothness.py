"""VBench's Motion Smoothness, on our interpolation in place of AMT."""

from torch import Tensor
from torch.nn.functional import interpolate

from .frames import TimedFrame
from .vision.interpolate import interpolate_frame

SIDE = 192  # larger frames are shrunk to this, so that size sets neither the cost nor the score


class Smoothness:
    """Drop every other frame, interpolate it from its neighbours, and measure the error."""

    def __init__(self) -> None:
        self._window: list[TimedFrame] = []
        self._errors: list[float] = []

    def add(self, seconds: float, frame: Tensor) -> None:
        """Take the next (H, W, 3) frame."""
        self._window.append((seconds, _downscaled(frame)))
        if len(self._window) == 3:
            (start, first), (moment, dropped), (end, last) = self._window
            share = (moment - start) / (end - start) if start < moment < end else 0.5
            self._errors.append(_error(first, dropped, last, share))
            del self._window[:2]

    def result(self) -> float | None:
        """1 minus the mean absolute error. None for under 3 frames."""
        return 1 - sum(self._errors) / len(self._errors) if self._errors else None


def _error(first: Tensor, dropped: Tensor, last: Tensor, share: float) -> float:
    """The interpolation error, or the imbalance of the steps into and out of the frame if larger.

    VBench lacks the second. Where motion is too fast to follow, interpolation returns a neighbour,
    which a repeated frame would match perfectly.
    """
    uneven = 2 * abs(
        (1 - share) * _mean_difference(first, dropped) - share * _mean_difference(dropped, last)
    )
    return max(_mean_difference(interpolate_frame(first, last, share), dropped), uneven)


def _mean_difference(one: Tensor, other: Tensor) -> float:
    return float((one - other).abs_().mean())


def _downscaled(frame: Tensor) -> Tensor:
    factor = SIDE / min(frame.shape[:2])
    if factor >= 1:
        return frame
    size = [round(side * factor) for side in frame.shape[:2]]
    planes = interpolate(frame.movedim(-1, 0)[None], size, mode="bilinear", antialias=True)
    return planes[0].movedim(0, -1)
