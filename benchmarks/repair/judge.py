"""Measures the repair's results with OpenCV and SciPy, sharing no code with the product."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt
from scipy.ndimage import center_of_mass, label, maximum_filter1d, uniform_filter1d
from scipy.signal import savgol_filter

ByteFrames = npt.NDArray[np.uint8]  # (T, H, W, 3), or one picture
Homography = npt.NDArray[np.float64]
Points = npt.NDArray[Any]  # (N, 2), in pixels

FRAME_STEP = 3  # between the frames in which the backdrop is tracked
FEATURES = 400  # the most corners or SIFT keypoints in a frame
RIGID_TOLERANCE = 0.25  # percent of the short side that a backdrop's corner may be off its fit
MIN_BACKDROP_CELLS = 10  # of an 8 by 8 grid, that hold a corner; a logo alone covers fewer
SHAKE_WINDOW = 1.0  # seconds: shake is what a parabola over this long doesn't follow
MIN_TRACKS = 20  # that last through a clip, for its own shake to be known
SIFT_TOLERANCE, TRACK_TOLERANCE, FLOW_TOLERANCE = 2, 0.5, 1  # pixels, for RANSAC
REPEAT_BELOW = 0.35  # of the largest change among a frame and its neighbours
BEEP_ABOVE = 0.05  # of the loudest power


@dataclass(frozen=True)
class TrackedBackdrop:
    """The corners that follow one homography per frame through a whole clip."""

    corners: Points  # in the first frame
    path: list[Homography]  # from the first frame to each sampled frame

    def wander(self, alignments: list[Homography], side: int) -> float:
        """The corners' largest mean distance from their start, in percent of the short `side`.

        `alignments` take each sampled frame of the original to the clip that is judged.
        """
        tracks = np.stack(
            [_apply(a @ p, self.corners) for a, p in zip(alignments, self.path, strict=True)]
        )
        return float(100 * np.linalg.norm(tracks - tracks[0], axis=2).mean(1).max() / side)


def find_backdrop(frames: ByteFrames) -> TrackedBackdrop:
    """The corners that stand still or, if those are too few, the most that move as one plane."""
    first, *others = _sampled_greys(frames)
    tolerance = RIGID_TOLERANCE * min(first.shape) / 100
    corners = _corners(first)
    moves = [np.linalg.norm(_track(first, o, corners, np.eye(3)) - corners, axis=1) for o in others]
    still = corners[np.max(moves, 0) < tolerance]
    if is_widespread(still, first.shape):
        return TrackedBackdrop(still, [np.eye(3)] * (len(others) + 1))

    guess, tracks = np.eye(3), []
    for other in others:
        tracks.append(_track(first, other, corners, guess))
        guess = _fit(corners, tracks[-1], tolerance)
    # Depth layers are furthest apart in the last frame, so its inliers choose the layer.
    inliers = np.linalg.norm(_apply(guess, corners) - tracks[-1], axis=1) < tolerance
    path = [_fit(corners[inliers], track[inliers], tolerance) for track in tracks]
    for homography, track in zip(path, tracks, strict=True):
        inliers &= np.linalg.norm(_apply(homography, corners) - track, axis=1) < tolerance
    return TrackedBackdrop(corners[inliers], [np.eye(3), *path])


def is_widespread(corners: Points, size: Sequence[int]) -> bool:
    cells = np.unique((8 * corners / size[::-1]).astype(int), axis=0)
    return len(cells) >= MIN_BACKDROP_CELLS


def align(original: ByteFrames, result: ByteFrames, step: int = FRAME_STEP) -> list[Homography]:
    """From each sampled frame of the original to the same frame of a clip made from it.

    The first guess is from SIFT matches, or the last frame's if that fits better. Lucas-Kanade
    tracking refines it.
    """
    alignments = [np.eye(3)]
    for source, target in zip(*(_sampled_greys(c, step) for c in (original, result)), strict=True):
        guesses = _match_sift(source, target), alignments[-1]
        misfits = [cv2.norm(source, _unwarp(target, each), cv2.NORM_L1) for each in guesses]
        guess, corners = guesses[np.argmin(misfits)], _corners(source)
        alignments.append(_fit(corners, _track(source, target, corners, guess), TRACK_TOLERANCE))
    return alignments[1:]


def added_camera(original: ByteFrames, result: ByteFrames) -> Points:
    """(T, 16, 2): where a lattice of the original's points is in each frame of a clip made from it.

    In percent of the original's short side, so that a crop doesn't count as more motion.
    """
    height, width = original.shape[1:3]
    shares = np.linspace(0.2, 0.8, 4)
    lattice = np.stack(np.meshgrid(shares * width, shares * height), -1).reshape(-1, 2)
    tracks = np.stack([_apply(each, lattice) for each in align(original, result, step=1)])
    magnification = tracks.std(1).mean() / lattice.std(0).mean()
    return np.asarray(100 * tracks / magnification / min(height, width))


def shake(tracks: Points, fps: float) -> Points:
    """(N,): the RMS distance of each of (T, N, 2) tracks from its smoothed self."""
    window = min(round(SHAKE_WINDOW * fps), len(tracks) - 1) | 1
    quick = tracks - savgol_filter(tracks, window, 2, axis=0)
    return np.asarray(np.sqrt(np.square(quick).sum(2).mean(0)))


def share_of_move(tracks: Points, wanted: Points) -> float:
    """How much of the steady motion of the `wanted` tracks these have."""
    times = np.arange(len(tracks)) - (len(tracks) - 1) / 2
    found, expected = (np.tensordot(times, each, 1) for each in (tracks, wanted))
    return float((found * expected).sum() / np.square(expected).sum())


def own_shake(frames: ByteFrames, fps: float) -> float:
    """The lower quartile of the corners' shake, in percent of the short side."""
    greys = _sampled_greys(frames, step=1)
    tracks = _corners(greys[0])[None]
    for first, second in pairwise(greys):
        if tracks.shape[1] < MIN_TRACKS:
            return np.inf
        moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, tracks[-1].copy(), None)
        tracks = np.concatenate([tracks, moved[None]])[:, found[:, 0] == 1]
    return float(100 * np.quantile(shake(tracks, fps), 0.25) / min(greys[0].shape))


def subject_speed(frames: ByteFrames, fps: float) -> float:
    """The mean of the fastest 5% of DIS flow over about 1/8 s, after removing the camera's.

    In percent of the short side per second, like the meter's speed.
    """
    gap = max(1, round(fps / 8))
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(1)
    greys = [_grey(frame) for frame in frames]
    height, width = greys[0].shape
    points = np.mgrid[4:width:8, 4:height:8].T.reshape(-1, 2)
    steps = []
    for first, second in zip(greys, greys[gap:], strict=False):
        moved = points + dis.calc(first, second, None)[points[:, 1], points[:, 0]]
        camera = _fit(points, moved, FLOW_TOLERANCE)
        residuals = np.linalg.norm(moved - _apply(camera, points), axis=1)
        steps.append(np.sort(residuals)[-len(residuals) // 20 :].mean())
    return float(100 * np.mean(steps) / min(height, width) * fps / gap)


def drop_repeats(frames: ByteFrames) -> ByteFrames:
    """Many previews show some frames twice, and a copy is no test of interpolation."""
    changes = np.array([cv2.norm(*pair) for pair in pairwise(frames)])
    return frames[np.r_[True, changes > REPEAT_BELOW * maximum_filter1d(changes, 3)]]


def nearest_frame(frame: ByteFrames, clip: ByteFrames) -> int:
    return int(np.argmin([cv2.norm(frame, other) for other in clip]))


def beep_times(samples: npt.NDArray[Any], rate: int) -> list[float]:
    """The centre of each burst of sound, in seconds."""
    power = uniform_filter1d(np.square(samples, dtype=float), rate // 20)
    bursts, count = label(power > BEEP_ABOVE * power.max())
    return [centre / rate for (centre,) in center_of_mass(power, bursts, range(1, count + 1))]


def _sampled_greys(frames: ByteFrames, step: int = FRAME_STEP) -> list[ByteFrames]:
    """The first frame, and every `step`-th counting back from the last."""
    indices = sorted({0, *range(len(frames) - 1, 0, -step)})
    return [_grey(frames[index]) for index in indices]


def _grey(frame: ByteFrames) -> ByteFrames:
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))


def _corners(grey: ByteFrames) -> Points:
    spacing = min(grey.shape) / 36
    corners = cv2.goodFeaturesToTrack(grey, FEATURES, qualityLevel=0.003, minDistance=spacing)
    return np.empty((0, 2), np.float32) if corners is None else np.asarray(corners)[:, 0]


def _match_sift(source: ByteFrames, target: ByteFrames) -> Homography:
    source_points, source_descriptors = _sift(source)
    target_points, target_descriptors = _sift(target)
    if not (len(source_points) and len(target_points)):
        return np.eye(3)
    matches = cv2.BFMatcher(crossCheck=True).match(source_descriptors, target_descriptors)
    here, there = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
    return _fit(source_points[here], target_points[there], SIFT_TOLERANCE)


def _unwarp(grey: ByteFrames, homography: Homography) -> ByteFrames:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(grey, homography, grey.shape[::-1], flags=flags))


def _sift(grey: ByteFrames) -> tuple[Points, npt.NDArray[Any]]:
    """Keypoints and descriptors, found at half size, which is enough for a first guess."""
    keypoints, descriptors = cv2.SIFT.create(FEATURES).detectAndCompute(cv2.pyrDown(grey), None)
    return 2 * np.array([keypoint.pt for keypoint in keypoints]), descriptors


def _track(first: ByteFrames, second: ByteFrames, points: Points, guess: Homography) -> Points:
    """Where points of the first picture are in the second, by Lucas-Kanade. NaN where lost."""
    if not len(points):
        return points
    tracked, found, _ = cv2.calcOpticalFlowPyrLK(
        first, _unwarp(second, guess), points, None, winSize=(15, 15), maxLevel=1
    )
    return np.where(found, _apply(guess, tracked), np.nan)


def _fit(points: Points, moved: Points, tolerance: float) -> Homography:
    """By RANSAC. The identity if there is no fit."""
    known = ~np.isnan(moved[:, 0])
    homography = None
    if known.sum() >= 4:
        pair = points[known].astype(np.float32), moved[known].astype(np.float32)
        homography, _ = cv2.findHomography(*pair, cv2.RANSAC, tolerance)
    return np.eye(3) if homography is None else np.asarray(homography)


def _apply(homography: Homography, points: Points) -> Points:
    homogeneous = np.column_stack([points, np.ones(len(points))]) @ homography.T
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:])
