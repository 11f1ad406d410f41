"""Judges the repair's results with OpenCV and SciPy, sharing no code with the product."""

from itertools import pairwise

import cv2
import numpy as np
from scipy.ndimage import center_of_mass, label, uniform_filter1d
from scipy.signal import savgol_filter

from .. import opencv
from ..opencv import Array, ByteFrames, Homography, Points

SHAKE_WINDOW = 1.0  # seconds: shake is what a parabola over this long doesn't follow
MIN_TRACKS = 20  # that last through a clip, for its own shake to be known
SIFT_TOLERANCE, TRACK_TOLERANCE = 2, 0.5  # pixels, for RANSAC
BEEP_ABOVE = 0.05  # of the loudest power


def align(
    original: ByteFrames, result: ByteFrames, step: int = opencv.FRAME_STEP
) -> list[Homography]:
    """From each sampled frame of the original to the same frame of a clip made from it.

    The first guess is from SIFT matches, or the last frame's if that fits better. Lucas-Kanade
    tracking refines it.
    """
    alignments = [np.eye(3)]
    sources, targets = (opencv.sampled_greys(clip, step) for clip in (original, result))
    for source, target in zip(sources, targets, strict=True):
        guesses = _match_sift(source, target), alignments[-1]
        misfits = [cv2.norm(source, opencv.unwarp(target, each), cv2.NORM_L1) for each in guesses]
        corners = opencv.find_corners(source)
        moved = opencv.track(source, target, corners, guesses[np.argmin(misfits)])
        alignments.append(opencv.fit(corners, moved, TRACK_TOLERANCE))
    return alignments[1:]


def added_camera(original: ByteFrames, result: ByteFrames) -> Points:
    """(T, 16, 2): where a lattice of the original's points is in each frame of a clip made from it.

    In percent of the original's short side, so that a crop doesn't count as more motion.
    """
    height, width = original.shape[1:3]
    shares = np.linspace(0.2, 0.8, 4)
    lattice = np.stack(np.meshgrid(shares * width, shares * height), -1).reshape(-1, 2)
    tracks = np.stack([opencv.project(each, lattice) for each in align(original, result, step=1)])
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
    greys = opencv.sampled_greys(frames, step=1)
    tracks = opencv.find_corners(greys[0])[None]
    for first, second in pairwise(greys):
        if tracks.shape[1] < MIN_TRACKS:
            return np.inf
        moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, tracks[-1].copy(), None)
        tracks = np.concatenate([tracks, moved[None]])[:, found[:, 0] == 1]
    return float(100 * np.quantile(shake(tracks, fps), 0.25) / min(greys[0].shape))


def nearest_frame(frame: ByteFrames, clip: ByteFrames) -> int:
    return int(np.argmin([cv2.norm(frame, other) for other in clip]))


def beep_times(samples: Array, rate: int) -> list[float]:
    """The centre of each burst of sound, in seconds."""
    power = uniform_filter1d(np.square(samples, dtype=float), rate // 20)
    return [centre / rate for centre in centres(power * (power > BEEP_ABOVE * power.max()))]


def centres(signal: Array) -> list[float]:
    """The centre of mass of each run of values that are not 0, as an index."""
    runs, count = label(signal)
    return [centre for (centre,) in center_of_mass(signal, runs, range(1, count + 1))]


def _match_sift(source: ByteFrames, target: ByteFrames) -> Homography:
    source_points, source_descriptors = _sift(source)
    target_points, target_descriptors = _sift(target)
    if not (len(source_points) and len(target_points)):
        return np.eye(3)
    matches = cv2.BFMatcher(crossCheck=True).match(source_descriptors, target_descriptors)
    here, there = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
    return opencv.fit(source_points[here], target_points[there], SIFT_TOLERANCE)


def _sift(grey: ByteFrames) -> tuple[Points, Array]:
    """Keypoints and descriptors, found at half size, which is enough for a first guess."""
    sift = cv2.SIFT.create(opencv.FEATURES)
    keypoints, descriptors = sift.detectAndCompute(cv2.pyrDown(grey), None)
    return 2 * np.array([keypoint.pt for keypoint in keypoints]), descriptors
