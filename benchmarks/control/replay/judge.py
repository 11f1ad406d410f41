"""Finds each delivered frame in the footage, with OpenCV, sharing no code with the product.

A place is a time in the footage, in frames. Differences are in levels, of 255, at half size.
"""

from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import cv2
import numpy as np
import numpy.typing as npt
from scipy.ndimage import maximum_filter

from ...opencv import Array, ByteFrames, flow

SUBSTEPS = 4  # places from one frame of the footage to the next
PATCH = 9  # pixels at half size, about an eye; one unlike patch makes a frame unlike
REACH = 17  # pixels at half size; a patch gets the largest tolerance in a square this wide
UNLIKE_FLOOR = 4.0  # levels that the VAE and resampling may leave in a patch
WARP_FLOOR = 4.0  # more levels, for a frame that was warped and then warped back
CLEARLY_WORSE = 2.0  # times a frame's RMS difference at its best place
DIFFERENCE_FLOOR = 0.3  # levels, RMS; under this, places cannot be told apart
MAX_PACE_ERROR = 0.75  # frames of footage gained or lost over two delivered frames
MAX_COLOUR_STEP = 1.5  # levels, in a channel's mean
CANDIDATE_SPEEDS = np.arange(301) / 100
CROPS = np.linspace(1, 0.6, 17)  # the shares of the width that a lock may keep
MIN_OVERLAP = 0.3  # of the footage's picture that a locked frame must show
EDGE = 3  # pixels at half size that are not compared at the edge of a warped frame
ALIGNED_WITHIN = 4 * SUBSTEPS  # substeps either side of a place, for which its alignment serves
ECC_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-4)


@dataclass(frozen=True)
class FootageMatch:
    """Where a clip's frames are in the footage."""

    places: Array
    speed: float  # frames of footage for each frame of the clip
    is_warped: bool
    flaws: dict[str, list[int]]  # the numbers of the frames that have each

    @property
    def is_spoiled(self) -> bool:
        return any(self.flaws.values())


class _Compared(NamedTuple):
    picture: Array  # a delivered frame, in the footage's coordinates
    shown: Array  # the pixels that it covers
    differences: Array  # RMS, from the footage at each substep


class FootageJudge:
    """Holds the footage at every substep, by its own interpolation, and each patch's tolerance.

    The tolerance is what that interpolation gets wrong when a real frame nearby is left out and
    made from its neighbours, which is twice the gap that a retime has to fill.
    """

    def __init__(self, footage: ByteFrames) -> None:
        shares = np.arange(SUBSTEPS) / SUBSTEPS
        dense = [frame for pair in pairwise(footage) for frame in _between(*pair, shares)]
        self._pictures = np.stack([_half_size(frame) for frame in (*dense, footage[-1])])
        self._greys = self._pictures.mean(-1)

        left_out = [
            _patch_errors(_half_size(_between(before, after, [0.5])[0]) - _half_size(frame))
            for before, frame, after in zip(footage, footage[1:], footage[2:], strict=False)
        ]
        misplaced = np.stack([_patch_errors(step) for step in np.diff(self._pictures, axis=0)])
        errors = np.repeat([left_out[0], *left_out], SUBSTEPS, axis=0) + misplaced
        errors = np.concatenate([errors, errors[-1:]])
        self._tolerances = UNLIKE_FLOOR + maximum_filter(errors, (2 * SUBSTEPS, REACH, REACH))

    def match(self, clip: ByteFrames, *, may_be_locked: bool = False) -> FootageMatch:
        """With `may_be_locked`, each frame may be cropped and warped by a homography."""
        pictures = [_half_size(frame) for frame in clip]
        as_is = [self._compare(picture) for picture in pictures]
        is_exact = max(frame.differences.min() for frame in as_is) < DIFFERENCE_FLOOR
        if may_be_locked and not is_exact:
            unwarped = self._unwarp(pictures)
            if CLEARLY_WORSE * _mean_least(unwarped) < _mean_least(as_is):
                return self._find_flaws(unwarped, is_warped=True)
        return self._find_flaws(as_is, is_warped=False)

    def _compare(self, picture: Array, near: slice = slice(None)) -> _Compared:
        differences = np.sqrt(np.square(self._greys[near] - picture.mean(-1)).mean((1, 2)))
        return _Compared(picture, np.ones(picture.shape[:2], bool), differences)

    def _unwarp(self, pictures: list[Array]) -> list[_Compared]:
        """Find each frame's place and homography together, starting from the frame before's."""
        view, best, compared = _find_crop(self._greys[0], pictures[0].mean(-1)), 0, []
        for picture in pictures:
            grey, differences = picture.mean(-1), np.full(len(self._greys), np.inf)
            # Following only the last place would stick there while little moves.
            for key in (best, *range(0, len(self._greys), 2 * ALIGNED_WITHIN)):
                near = slice(max(0, key - ALIGNED_WITHIN), key + ALIGNED_WITHIN + 1)
                found = self._compare_warped(picture, _align(self._greys[key], grey, view), near)
                differences[near] = np.minimum(differences[near], found.differences)
            aligned_to, guess = None, view
            while (best := int(differences.argmin())) != aligned_to:
                aligned_to, view = best, _align(self._greys[best], grey, guess)
                found = self._compare_warped(picture, view, slice(None))
                differences = np.minimum(differences, found.differences)
            compared.append(found._replace(differences=differences))
        return compared

    def _compare_warped(self, picture: Array, view: Array, near: slice) -> _Compared:
        """By tangent distance: what a further small homography would explain does not count."""
        size, inverse = picture.shape[1::-1], cv2.WARP_INVERSE_MAP
        inside = np.pad(np.ones(np.subtract(picture.shape[:2], 2 * EDGE), np.uint8), EDGE)
        shown = cv2.warpPerspective(inside, view, size, flags=inverse | cv2.INTER_NEAREST) > 0
        if shown.mean() < MIN_OVERLAP:
            return self._compare(picture, near)
        unwarped = cv2.warpPerspective(picture, view, size, flags=inverse | cv2.INTER_CUBIC)
        grey = unwarped.mean(-1)
        y, x = np.divide(np.nonzero(shown), len(grey), dtype=np.float32)
        dy, dx = (gradient[shown] for gradient in np.gradient(grey))
        radial = dx * x + dy * y
        moves = dx, dx * x, dx * y, dy, dy * x, dy * y, radial * x, radial * y
        tangents = np.linalg.qr(np.column_stack(moves))[0]
        errors = self._greys[near][:, shown] - grey[shown]
        unexplained = np.square(errors).sum(1) - np.square(errors @ tangents).sum(1)
        return _Compared(unwarped, shown, np.sqrt(unexplained.clip(0) / shown.sum()))

    def _find_flaws(self, frames: list[_Compared], *, is_warped: bool) -> FootageMatch:
        differences = np.stack([frame.differences for frame in frames])
        best, path = differences.argmin(1), _forward_path(differences)
        good_enough = CLEARLY_WORSE * differences.min(1) + DIFFERENCE_FLOOR

        def fits(frame: int, substep: float) -> bool:
            difference = differences[frame].take(round(substep), mode="clip")
            return bool(difference <= good_enough[frame])

        errors = [
            (frame.picture - self._pictures[place]) * frame.shown[..., None]
            for frame, place in zip(frames, best, strict=True)
        ]
        misfits = np.stack([_patch_errors(error) for error in errors])
        is_unlike = (misfits > self._tolerances[best] + WARP_FLOOR * is_warped).any((1, 2))
        tints = [e[frame.shown].mean(0) for e, frame in zip(errors, frames, strict=True)]
        colour_steps = np.abs(np.diff(tints, axis=0)).max(1) > MAX_COLOUR_STEP
        speed = _steady_speed(differences)
        stride = 2 * SUBSTEPS * speed
        flaws = {
            "out of order": [frame for frame, place in enumerate(path) if not fits(frame, place)],
            "unlike": np.flatnonzero(is_unlike).tolist(),
            "colour step": (np.flatnonzero(colour_steps) + 1).tolist(),
            "doubled or skipped": [
                frame
                for frame, (before, place) in enumerate(zip(path, path[2:], strict=False), 2)
                if abs(place - before - stride) >= MAX_PACE_ERROR * SUBSTEPS
                and not (fits(frame, before + stride) or fits(frame - 2, place - stride))
            ],
        }
        return FootageMatch(path / SUBSTEPS, speed, is_warped, flaws)


def _forward_path(differences: Array) -> Array:
    """The substep of each frame, never going back, with the least total difference (Viterbi)."""
    totals = [differences[0]]
    for row in differences[1:]:
        totals.append(row + np.minimum.accumulate(totals[-1]))
    path = [len(totals[-1]) - 1]
    for total in reversed(totals):
        path.append(total[: path[-1] + 1].argmin())
    return np.array(path[:0:-1])


def _steady_speed(differences: Array) -> float:
    """The slope of the straight path with the least total difference, from any whole frame."""
    frames, substeps = differences.shape
    starts = np.arange(0, substeps, SUBSTEPS)[:, None, None]
    paths = starts + np.outer(SUBSTEPS * CANDIDATE_SPEEDS, range(frames)).round().astype(int)
    totals = differences[np.arange(frames), paths.clip(max=substeps - 1)].sum(-1)
    return float(CANDIDATE_SPEEDS[totals.min(0).argmin()])


def _between(first: ByteFrames, second: ByteFrames, shares: npt.ArrayLike) -> list[Array]:
    """The frames at `shares` of the way: both frames, moved along their DIS flow and blended."""
    forward, backward = flow(first, second), flow(second, first)
    pixels = np.mgrid[: first.shape[1], : first.shape[0]].T.astype(np.float32, order="C")

    def moved(frame: ByteFrames, vectors: Array, share: float) -> Array:
        xy = pixels - share * vectors
        return np.asarray(cv2.remap(frame, xy, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE))

    return [
        cv2.addWeighted(moved(first, forward, s), 1 - s, moved(second, backward, 1 - s), s, 0)
        for s in np.asarray(shares).tolist()
    ]


def _align(target: Array, picture: Array, guess: Array) -> Array:
    """The homography from `target` to `picture`, by ECC."""
    try:
        _, view = cv2.findTransformECC(
            target, picture, guess.copy(), cv2.MOTION_HOMOGRAPHY, ECC_STOP, None, 1
        )
    except cv2.error:  # They have too little in common.
        return guess
    return np.asarray(view)


def _find_crop(whole: Array, part: Array) -> Array:
    """The (3, 3) transform from a picture to an enlarged crop of it, by template matching."""

    def candidate(crop: float) -> tuple[float, Array]:
        small = cv2.resize(part, None, fx=crop, fy=crop, interpolation=cv2.INTER_AREA)
        _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(whole, small, cv2.TM_CCOEFF_NORMED))
        return score, np.array([[1, 0, -x], [0, 1, -y], [0, 0, crop]], np.float32) / float(crop)

    return max(map(candidate, CROPS), key=itemgetter(0))[1]


def _half_size(frame: Array) -> Array:
    return np.asarray(cv2.pyrDown(frame.astype(np.float32)))


def _patch_errors(error: Array) -> Array:
    """The mean error around each pixel, in the worst channel."""
    return np.asarray(np.maximum.reduce(cv2.split(cv2.blur(np.abs(error), (PATCH, PATCH)))))


def _mean_least(frames: list[_Compared]) -> float:
    return float(np.mean([frame.differences.min() for frame in frames]))
