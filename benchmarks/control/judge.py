"""An independent judge of the miniature's clips: the ball by its outline, the lagoon by alignment.

It knows that world's colours and waves, and shares no code with the meter. Points are complex
numbers, x + iy, in frame widths from the centre.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import numpy.typing as npt
from scipy import ndimage

from ...miniature.network import FPS, SIZE
from ...miniature.scenes import RED, SAND, STRIPE_TINT, WATER, WAVES

Array = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]

APART = 2  # frames: the scale is defined on steps of 1/8 s
SMALLEST_BALL = 40  # pixels; a whole one has about 1,800
_AXIS = (np.arange(SIZE) + 0.5) / SIZE - 0.5
PLACES = _AXIS[None] + 1j * _AXIS[:, None]


@dataclass(frozen=True)
class Judgement:
    object_motion: float
    camera_motion: float
    heading: complex  # where the lagoon at the centre went, over the clip
    one_ball: bool  # in every frame
    out_of_round: float  # the worst outline's RMS distance from a circle, in radii
    sharpness: float  # the softest outline's slope, in ball colour a pixel
    seam: float  # the last frame's worst patch of lagoon: its distance from that world's waves


@dataclass(frozen=True)
class _Frame:
    sand: Array
    lagoon: Mask
    balls: int
    centre: complex
    out_of_round: float
    sharpness: float


def judge(clip: npt.ArrayLike) -> Judgement:
    """Of (frames, SIZE, SIZE, 3) pictures in 0..1. A clip that loses its ball scores NaN."""
    frames = [_see(picture) for picture in np.asarray(clip, dtype=float)]
    ball_steps, camera_steps, heading, zoom = [], [], 0j, 1 + 0j
    for before, after in pairwise(frames[::APART]):
        growth, shift = _align(before, after)
        camera_steps.append(np.abs(growth * PLACES + shift).mean())
        ball_steps.append(abs(after.centre - (1 + growth) * before.centre - shift))
        heading, zoom = heading + shift, zoom * (1 + growth)
    ball, camera = 100 * FPS / APART * np.mean([ball_steps, camera_steps], axis=1)
    return Judgement(
        object_motion=float(np.minimum(10, 1 + 3 * np.log2(1 + ball / 16))),
        camera_motion=float(np.minimum(10, 1 + 1.5 * np.log2(1 + camera))),
        heading=heading,
        one_ball=all(frame.balls == 1 for frame in frames),
        out_of_round=float(np.max([frame.out_of_round for frame in frames])),
        sharpness=float(np.min([frame.sharpness for frame in frames])),
        seam=_seam(frames[-1], zoom),
    )


def _see(picture: Array) -> _Frame:
    # Every pixel is water plus some sand, some ball and some of the ball's stripes.
    colours = np.stack([SAND - WATER, RED - WATER, STRIPE_TINT])
    sand, red, _ = np.moveaxis((picture - WATER.numpy()) @ np.linalg.inv(colours), -1, 0)
    labels, _ = ndimage.label(red > 0.5)
    areas = np.bincount(labels.ravel())[1:]
    balls = int((areas >= SMALLEST_BALL).sum())
    if not balls:
        return _Frame(sand, np.ones_like(sand, dtype=bool), 0, complex("nan"), np.nan, np.nan)

    down, across = np.gradient(red)
    slope = across + 1j * down
    ball = labels == areas.argmax() + 1
    rim = ball & ~ndimage.binary_erosion(ball, border_value=1)
    # The highlight makes a hole in the red, whose rim faces the other way.
    rim &= ((PLACES - PLACES[ball].mean()) * slope.conj()).real < 0
    outline = PLACES[rim] + (0.5 - red[rim]) / slope[rim].conj() / SIZE
    centre, radius = _circle(outline)
    # Where the frame cuts the highlight open, some of its rim is left over.
    outer = np.abs(outline - centre) > 0.6 * radius
    centre, radius = _circle(outline[outer])
    misfit = np.sqrt(np.mean((np.abs(outline[outer] - centre) / radius - 1) ** 2))
    lagoon = np.abs(PLACES - centre) > radius + 0.06
    return _Frame(sand, lagoon, balls, centre, misfit, np.abs(slope[rim][outer]).mean())


def _circle(points: npt.NDArray[np.complex128]) -> tuple[complex, float]:
    terms = np.column_stack([2 * points.real, 2 * points.imag, np.ones(len(points))])
    x, y, rest = np.linalg.lstsq(terms, np.abs(points) ** 2, rcond=None)[0]
    return complex(x, y), float(np.sqrt(rest + x**2 + y**2))


def _align(before: _Frame, after: _Frame) -> tuple[complex, complex]:
    """The lagoon at p went to (1 + growth) p + shift. By Gauss-Newton steps."""
    source, target = (ndimage.gaussian_filter(frame.sand, 1.0) for frame in (before, after))
    down, across = np.gradient(source, 1 / SIZE)
    used = np.zeros_like(before.lagoon)
    used[2:-2:2, 2:-2:2] = before.lagoon[2:-2:2, 2:-2:2]
    places, slope = PLACES[used], (across - 1j * down)[used]
    terms = np.column_stack([(slope * move).real for move in (places, 1j * places, 1, 1j)])
    growth = shift = 0j
    for _ in range(30):
        moved = ((1 + growth) * places + shift + 0.5 + 0.5j) * SIZE - 0.5 - 0.5j
        at = [moved.imag, moved.real]
        seen = ndimage.map_coordinates(after.lagoon, at, order=0)
        error = source[used] - ndimage.map_coordinates(target, at, order=1)
        step = np.linalg.lstsq(terms[seen], error[seen], rcond=None)[0]
        growth, shift = growth + complex(*step[:2]), shift + complex(*step[2:])
        if np.abs(step).max() < 1e-5:
            break
    return growth, shift


def _seam(frame: _Frame, zoom: complex) -> float:
    """A lagoon is six known waves, so a piece that was patched in does not fit the rest."""
    cycles, turns = WAVES.numpy().T
    waves = 2 * np.pi * cycles * np.exp(2j * np.pi * turns)
    phases = ((PLACES / zoom)[frame.lagoon][:, None] * waves.conj()).real
    terms = np.column_stack([np.cos(phases), np.sin(phases), np.ones(len(phases))])
    sand, error = frame.sand[frame.lagoon], np.zeros_like(frame.sand)
    slopes = np.abs(sand - 0.5) < 0.45  # the highest and the deepest parts are cut flat
    fitted = terms @ np.linalg.lstsq(terms[slopes], sand[slopes], rcond=None)[0]
    error[frame.lagoon] = sand - fitted.clip(0, 1)
    return float(np.abs(ndimage.gaussian_filter(error, 3.0)).max())
