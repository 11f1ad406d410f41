"""Scores the miniature's clips of a ball over a lagoon, sharing no code with the meter.

It fits a circle to the ball, and aligns the lagoon from frame to frame, using the known colours and
waves of those scenes. A point is x + iy, in frame widths from the centre.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import numpy.typing as npt
from scipy import ndimage

from ...miniature.network import FPS, SIZE
from ...miniature.scenes import RED, SAND, STRIPE_TINT, WATER, WAVES

Array = npt.NDArray[np.float64]
BoolArray = npt.NDArray[np.bool_]

FRAME_STEP = 2  # the 1 to 10 scale is defined on steps of 1/8 s
BALL_ABOVE = 0.5  # of the ball's colour in a pixel
MIN_BALL_AREA = 40  # pixels; a whole ball has about 1,800
MIN_OUTLINE_RADIUS = 0.6  # in radii; edges further in belong to the highlight
BALL_MARGIN = 0.06  # frame widths around the ball that do not count as lagoon
ALIGN_BLUR, SEAM_BLUR = 1.0, 3.0  # Gaussian sigmas, in pixels
MAX_ITERATIONS = 30
CONVERGED_BELOW = 1e-5  # an alignment step, in frame widths
UNCLIPPED_WITHIN = 0.45  # of a sand share of 0.5; further out, the renderer clips the waves
_AXIS = (np.arange(SIZE) + 0.5) / SIZE - 0.5
PIXELS = _AXIS[None] + 1j * _AXIS[:, None]  # each pixel's centre


@dataclass(frozen=True)
class JudgedClip:
    object_motion: float
    camera_motion: float
    heading: complex  # the lagoon's total shift at the frame's centre
    one_ball: bool  # in every frame
    out_of_round: float  # the outline's RMS distance from a circle, in radii, in the worst frame
    sharpness: float  # the outline's mean gradient, in ball colour per pixel, in the worst frame
    seam: float  # the last frame's largest local misfit to the lagoon's waves, in sand colour


@dataclass(frozen=True)
class _SegmentedFrame:
    sand: Array  # each pixel's share of sand colour
    lagoon: BoolArray
    balls: int
    centre: complex = complex("nan")
    out_of_round: float = np.nan
    sharpness: float = np.nan


def judge(clip: npt.ArrayLike) -> JudgedClip:
    """Of (frames, SIZE, SIZE, 3) pictures in 0..1. A clip that loses its ball scores NaN."""
    frames = [_segment(picture) for picture in np.asarray(clip, dtype=float)]
    ball_steps, camera_steps, heading, zoom = [], [], 0j, 1 + 0j
    for before, after in pairwise(frames[::FRAME_STEP]):
        scale_change, shift = _align(before, after)
        camera_steps.append(np.abs(scale_change * PIXELS + shift).mean())
        ball_steps.append(abs(after.centre - (1 + scale_change) * before.centre - shift))
        heading, zoom = heading + shift, zoom * (1 + scale_change)
    # In percent of the width per second. The scale is written out, to stay independent.
    ball, camera = 100 * FPS / FRAME_STEP * np.mean([ball_steps, camera_steps], axis=1)
    return JudgedClip(
        object_motion=float(np.minimum(10, 1 + 3 * np.log2(1 + ball / 16))),
        camera_motion=float(np.minimum(10, 1 + 1.5 * np.log2(1 + camera))),
        heading=heading,
        one_ball=all(frame.balls == 1 for frame in frames),
        out_of_round=float(np.max([frame.out_of_round for frame in frames])),
        sharpness=float(np.min([frame.sharpness for frame in frames])),
        seam=_seam(frames[-1], zoom),
    )


def _segment(picture: Array) -> _SegmentedFrame:
    # Linear unmixing: a pixel is water plus some sand, some ball and some of the ball's stripes.
    colours = np.stack([SAND - WATER, RED - WATER, STRIPE_TINT])
    sand, red, _ = np.moveaxis((picture - WATER.numpy()) @ np.linalg.inv(colours), -1, 0)
    labels, _ = ndimage.label(red > BALL_ABOVE)
    areas = np.bincount(labels.ravel())[1:]
    balls = int((areas >= MIN_BALL_AREA).sum())
    if not balls:
        return _SegmentedFrame(sand, lagoon=np.ones_like(sand, dtype=bool), balls=0)

    dy, dx = np.gradient(red)
    gradient = dx + 1j * dy
    ball = labels == areas.argmax() + 1
    rim = ball & ~ndimage.binary_erosion(ball, border_value=1)
    # Drop the edge of the highlight, a hole in the red, where the gradient points outwards.
    rim &= ((PIXELS - PIXELS[ball].mean()) * gradient.conj()).real < 0
    # One Newton step along the gradient finds the edge to a fraction of a pixel.
    outline = PIXELS[rim] + (BALL_ABOVE - red[rim]) / gradient[rim].conj() / SIZE
    centre, radius = _fit_circle(outline)
    # Refit without what is left of the highlight's edge, where the frame's border crosses it.
    outer = np.abs(outline - centre) > MIN_OUTLINE_RADIUS * radius
    centre, radius = _fit_circle(outline[outer])
    misfit = np.sqrt(np.mean((np.abs(outline[outer] - centre) / radius - 1) ** 2))
    lagoon = np.abs(PIXELS - centre) > radius + BALL_MARGIN
    return _SegmentedFrame(sand, lagoon, balls, centre, misfit, np.abs(gradient[rim][outer]).mean())


def _fit_circle(points: npt.NDArray[np.complex128]) -> tuple[complex, float]:
    """The centre and the radius, by linear least squares (the Kasa fit)."""
    terms = np.column_stack([2 * points.real, 2 * points.imag, np.ones(len(points))])
    x, y, rest = np.linalg.lstsq(terms, np.abs(points) ** 2, rcond=None)[0]
    return complex(x, y), float(np.sqrt(rest + x**2 + y**2))


def _align(before: _SegmentedFrame, after: _SegmentedFrame) -> tuple[complex, complex]:
    """Gauss-Newton direct alignment: the lagoon at p moved to (1 + scale_change) p + shift."""
    source, target = (ndimage.gaussian_filter(frame.sand, ALIGN_BLUR) for frame in (before, after))
    dy, dx = np.gradient(source, 1 / SIZE)
    used = np.zeros_like(before.lagoon)
    used[2:-2:2, 2:-2:2] = before.lagoon[2:-2:2, 2:-2:2]
    points, gradient = PIXELS[used], (dx - 1j * dy)[used]
    jacobian = np.column_stack([(gradient * move).real for move in (points, 1j * points, 1, 1j)])
    scale_change = shift = 0j
    for _ in range(MAX_ITERATIONS):
        moved = ((1 + scale_change) * points + shift + 0.5 + 0.5j) * SIZE - 0.5 - 0.5j
        at = [moved.imag, moved.real]
        visible = ndimage.map_coordinates(after.lagoon, at, order=0)
        error = source[used] - ndimage.map_coordinates(target, at, order=1)
        step = np.linalg.lstsq(jacobian[visible], error[visible], rcond=None)[0]
        scale_change, shift = scale_change + complex(*step[:2]), shift + complex(*step[2:])
        if np.abs(step).max() < CONVERGED_BELOW:
            break
    return scale_change, shift


def _seam(frame: _SegmentedFrame, zoom: complex) -> float:
    """Fit the lagoon's six known waves by least squares. A pasted-in patch leaves a residual."""
    cycles, turns = WAVES.numpy().T
    waves = 2 * np.pi * cycles * np.exp(2j * np.pi * turns)
    phases = ((PIXELS / zoom)[frame.lagoon][:, None] * waves.conj()).real
    terms = np.column_stack([np.cos(phases), np.sin(phases), np.ones(len(phases))])
    sand, error = frame.sand[frame.lagoon], np.zeros_like(frame.sand)
    unclipped = np.abs(sand - 0.5) < UNCLIPPED_WITHIN
    fitted = terms @ np.linalg.lstsq(terms[unclipped], sand[unclipped], rcond=None)[0]
    error[frame.lagoon] = sand - fitted.clip(0, 1)
    return float(np.abs(ndimage.gaussian_filter(error, SEAM_BLUR)).max())
