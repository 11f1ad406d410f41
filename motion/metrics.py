"""Temporal consistency and fidelity to the start image, by VBench's formulas.

Frames are (H, W, C) in 0..1 and arrive one at a time, and only their features are kept.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from typing import Any

import torch
from kornia.color import rgb_to_lab
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from .frames import ClipError, TimedFrame, to_rgb, validate_frames
from .gate import judge
from .meter import Measurement, measure_stream
from .target import Target
from .vision.interpolate import interpolate_frame

Encoder = Callable[[Tensor], Tensor]
"""Takes (B, H, W, 3) pictures to (B, D) features."""

_BATCH = 8
_PALETTE_SIDE = 64
_SMOOTHNESS_SIDE = 192  # larger frames are shrunk, so that size sets neither the cost nor the score
# Programs read the CSV of `unfreeze measure` by position, so new scores go at the end.
_SCORES = (
    "object_motion",
    "camera_motion",
    "verdict",
    "camera_move",
    "onset",
    "cuts",
    "dynamic",
    "dynamic_degree",
    "temporal_flickering",
    "colour_drift",
    "subject_consistency",
    "background_consistency",
    "i2v_subject_consistency",
    "identity_drift",
    "motion_smoothness",
    "worst_colour_drift",
    "worst_colour_drift_at",
    "stalls",
    "ambiguous",
    "passed",
    "reason",
    "meter",
    "events",
)


@dataclass(frozen=True)
class Fidelity:
    """The last four are None without an encoder."""

    temporal_flickering: float
    motion_smoothness: float | None  # None for under 3 frames
    colour_drift: float
    worst_colour_drift: float
    worst_colour_drift_at: float  # seconds
    subject_consistency: float | None = None
    background_consistency: float | None = None
    i2v_subject_consistency: float | None = None
    identity_drift: float | None = None


def score_clip(
    timed_frames: Iterable[TimedFrame],
    start_image: Tensor | None = None,
    *,
    subject_encoder: Encoder | None = None,
    background_encoder: Encoder | None = None,
    device: torch.device | str | None = None,
) -> dict[str, Any]:
    """The meter's scores, `Fidelity` and the default gate's answer, by name, in one pass."""
    tally = FidelityTally(start_image, subject_encoder, background_encoder)
    motion = measure_stream(tally.watch(timed_frames), device=device)
    return as_scores(motion, tally.result(), Target())


def as_scores(motion: Measurement, fidelity: Fidelity, target: Target) -> dict[str, Any]:
    found = judge(motion, target).as_dict() | asdict(fidelity)
    scores = {name: found[name] for name in _SCORES}
    return {name: round(v, 5) if isinstance(v, float) else v for name, v in scores.items()}


def colour_drift(start: Tensor, end: Tensor) -> float:
    """The mean CIELAB distance between two palettes."""
    return float((start - end).norm(dim=0).mean())


def palette(frame: Tensor) -> Tensor:
    """The sorted values of each CIELAB channel: a colour distribution, which motion preserves."""
    small = _resized(frame, (_PALETTE_SIDE, _PALETTE_SIDE)).movedim(-1, 0)
    return rgb_to_lab(small).flatten(1).sort(dim=1).values


class Smoothness:
    """Motion Smoothness: drop every other frame, and measure the error of interpolating it.

    VBench interpolates with AMT, and does not count uneven steps. But where motion is too fast to
    follow, interpolation returns a neighbour, which a repeated frame would match perfectly.
    """

    def __init__(self) -> None:
        self._window: list[TimedFrame] = []
        self._errors: list[float] = []

    def add(self, seconds: float, frame: Tensor) -> None:
        """Take the next (H, W, 3) frame."""
        if (factor := _SMOOTHNESS_SIDE / min(frame.shape[:2])) < 1:
            frame = _resized(frame, [round(side * factor) for side in frame.shape[:2]])
        self._window.append((seconds, frame))
        if len(self._window) == 3:
            (start, first), (moment, dropped), (end, last) = self._window
            share = (moment - start) / (end - start) if start < moment < end else 0.5
            error = _difference(interpolate_frame(first, last, share), dropped)
            step_in, step_out = _difference(first, dropped), _difference(dropped, last)
            self._errors.append(max(error, 2 * abs((1 - share) * step_in - share * step_out)))
            del self._window[:2]

    def result(self) -> float | None:
        """1 minus the mean absolute error. None for under 3 frames."""
        return 1 - sum(self._errors) / len(self._errors) if self._errors else None


class _Similarities:
    """Cosines, floored at 0, of each frame to the one before, the first and the start image."""

    def __init__(self, encoder: Encoder, start: Tensor | None) -> None:
        self._encoder = encoder
        self._start = None if start is None else self._encode([start])[0]
        self._pending: list[Tensor] = []
        self._features: list[Tensor] = []

    @torch.inference_mode()
    def _encode(self, frames: list[Tensor]) -> Tensor:
        return normalize(self._encoder(torch.stack(frames)).float().cpu(), dim=-1)

    def add(self, frame: Tensor) -> None:
        if len(self._pending) == _BATCH:
            self._features.append(self._encode(self._pending))
            self._pending = []
        self._pending.append(frame)

    def result(self) -> tuple[Tensor, Tensor, Tensor]:
        features = torch.cat([*self._features, self._encode(self._pending)])
        start = features[0] if self._start is None else self._start
        to_previous = (features[1:] * features[:-1]).sum(-1)
        to_first, to_start = features[1:] @ features[0], features @ start
        return to_previous.clamp(0, 1), to_first.clamp(0, 1), to_start.clamp(0, 1)


class FidelityTally:
    """Takes a clip's frames in order. The first frame stands in for a missing start image.

    One encoder serves for both subject and background when the other is not given.
    """

    def __init__(
        self,
        start_image: Tensor | None = None,
        subject_encoder: Encoder | None = None,
        background_encoder: Encoder | None = None,
    ) -> None:
        if start_image is not None and not start_image.isfinite().all():
            raise ClipError("The start image holds NaN. Check the node that made it.")
        self._start_image = start_image
        self._encoders = [e for e in (subject_encoder, background_encoder) if e is not None]
        self._similarities: list[_Similarities] = []
        self._differences: list[float] = []
        self._drifts: list[tuple[float, float]] = []  # with their times
        self._smoothness = Smoothness()
        self._palette_and_previous: tuple[Tensor, Tensor] | None = None

    def add(self, seconds: float, frame: Tensor) -> None:
        frame = _rgb(frame)
        if self._palette_and_previous is None:
            given = (
                None if self._start_image is None else _centre_crop(_rgb(self._start_image), frame)
            )
            self._similarities = [_Similarities(encoder, given) for encoder in self._encoders]
            start = palette(frame if given is None else given)
        else:
            start, previous = self._palette_and_previous
            self._differences.append(_difference(frame, previous))
        self._palette_and_previous = start, frame
        self._drifts.append((colour_drift(start, palette(frame)), seconds))
        self._smoothness.add(seconds, frame)
        for similarities in self._similarities:
            similarities.add(frame)

    def watch(self, timed_frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        """Add each frame and yield it on to the meter, so that a file is decoded once."""
        for seconds, frame in validate_frames(timed_frames):
            self.add(seconds, frame)
            yield seconds, frame

    def result(self) -> Fidelity:
        worst_drift, worst_moment = max(self._drifts, key=itemgetter(0))
        from_pixels = Fidelity(
            temporal_flickering=1 - sum(self._differences) / len(self._differences),
            motion_smoothness=self._smoothness.result(),
            colour_drift=self._drifts[-1][0],
            worst_colour_drift=worst_drift,
            worst_colour_drift_at=worst_moment,
        )
        if not self._similarities:
            return from_pixels
        results = [similarities.result() for similarities in self._similarities]
        consistency = [float((previous + first).mean() / 2) for previous, first, _ in results]
        to_previous, _, to_start = results[0]
        # Its maximum hides slow drift, which `identity_drift` shows.
        i2v = 0.4 * to_start.max() + 0.3 * to_previous.mean() + 0.3 * to_previous.min()
        return replace(
            from_pixels,
            subject_consistency=consistency[0],
            background_consistency=consistency[-1],
            i2v_subject_consistency=float(i2v),
            identity_drift=1 - float(to_start[-1]),
        )


def _difference(one: Tensor, other: Tensor) -> float:
    return float((one - other).abs_().mean())


def _resized(frame: Tensor, size: Sequence[int]) -> Tensor:
    planes = interpolate(frame.movedim(-1, 0)[None], list(size), mode="bilinear", antialias=True)
    return planes[0].movedim(0, -1)


def _rgb(frame: Tensor) -> Tensor:
    return to_rgb(frame).cpu().clamp(0, 1)


def _centre_crop(image: Tensor, like: Tensor) -> Tensor:
    """Crop `image` to the aspect of `like`, as the image-to-video nodes do."""
    scale = min(image.shape[0] / like.shape[0], image.shape[1] / like.shape[1])
    height, width = (max(1, round(side * scale)) for side in like.shape[:2])
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]
