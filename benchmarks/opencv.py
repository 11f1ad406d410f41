"""Motion as OpenCV sees it. The judges are built on this, and share no code with the product."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
ByteFrames = npt.NDArray[np.uint8]  # (T, H, W, 3), or one picture
Homography = npt.NDArray[np.float64]
Points = npt.NDArray[Any]  # (N, 2), in pixels

FRAME_STEP = 3  # between the frames in which the backdrop is tracked
FEATURES = 400  # the most corners or SIFT keypoints in a frame
RIGID_TOLERANCE = 0.25  # percent of the short side that a backdrop's corner may be off its fit
MIN_BACKDROP_CELLS = 10  # of an 8 by 8 grid, that hold a corner; a logo alone covers fewer
FLOW_TOLERANCE = 1  # pixels, for RANSAC


@dataclass(frozen=True)
class TrackedBackdrop:
    """The corners that follow one homography per frame through a whole clip."""

    size: tuple[int, ...]  # of a frame: height and width
    corners: Points  # in the first frame
    path: list[Homography]  # from the first frame to each sampled frame

    @property
    def is_widespread(self) -> bool:
        cells = np.unique((8 * self.corners / self.size[::-1]).astype(int), axis=0)
        return len(cells) >= MIN_BACKDROP_CELLS

    def wander(self, alignments: list[Homography] | None = None) -> float:
        """The corners' largest mean distance from their start, in percent of the short side.

        To judge a clip that was made from this one, give each sampled frame's alignment with it.
        """
        path = np.matmul(alignments, self.path) if alignments else self.path
        tracks = np.stack([project(homography, self.corners) for homography in path])
        pixels = np.linalg.norm(tracks - tracks[0], axis=2).mean(1).max()
        return float(100 * pixels / min(self.size))


def find_backdrop(frames: ByteFrames) -> TrackedBackdrop:
    """The corners that stand still or, if those are too few, the most that move as one plane."""
    first, *others = sampled_greys(frames)
    tolerance = RIGID_TOLERANCE * min(first.shape) / 100
    corners = find_corners(first)
    moves = [np.linalg.norm(track(first, o, corners, np.eye(3)) - corners, axis=1) for o in others]
    still = corners[np.max(moves, 0) < tolerance]
    fixed = TrackedBackdrop(first.shape, still, [np.eye(3)] * (len(others) + 1))
    if fixed.is_widespread:
        return fixed

    guess, tracks = np.eye(3), []
    for other in others:
        tracks.append(track(first, other, corners, guess))
        guess = fit(corners, tracks[-1], tolerance)
    # Depth layers are furthest apart in the last frame, so its inliers choose the layer.
    inliers = np.linalg.norm(project(guess, corners) - tracks[-1], axis=1) < tolerance
    path = [fit(corners[inliers], moved[inliers], tolerance) for moved in tracks]
    for homography, moved in zip(path, tracks, strict=True):
        inliers &= np.linalg.norm(project(homography, corners) - moved, axis=1) < tolerance
    return TrackedBackdrop(first.shape, corners[inliers], [np.eye(3), *path])


def subject_speed(frames: ByteFrames, fps: float) -> float:
    """The mean of the fastest 5% of DIS flow over about 1/8 s, after removing the camera's.

    In percent of the short side per second, like the meter's speed.
    """
    gap, (height, width) = max(1, round(fps / 8)), frames.shape[1:3]
    points = np.mgrid[4:width:8, 4:height:8].T.reshape(-1, 2)
    steps = []
    for first, second in zip(frames, frames[gap:], strict=False):
        moved = points + flow(first, second)[points[:, 1], points[:, 0]]
        camera = fit(points, moved, FLOW_TOLERANCE)
        residuals = np.linalg.norm(moved - project(camera, points), axis=1)
        steps.append(np.sort(residuals)[-len(residuals) // 20 :].mean())
    return float(100 * np.mean(steps) / min(height, width) * fps / gap)


def flow(first: ByteFrames, second: ByteFrames, *, coarse: bool = False) -> Array:
    """(H, W, 2): DIS flow in pixels, found at half size, or if `coarse` at a quarter."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(2 if coarse else 1)
    return np.asarray(dis.calc(to_grey(first), to_grey(second), None))


def sampled_greys(frames: ByteFrames, step: int = FRAME_STEP) -> list[ByteFrames]:
    """The first frame, and every `step`-th counting back from the last."""
    indices = sorted({0, *range(len(frames) - 1, 0, -step)})
    return [to_grey(frames[index]) for index in indices]


def to_grey(frame: ByteFrames) -> ByteFrames:
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))


def find_corners(grey: ByteFrames) -> Points:
    spacing = min(grey.shape) / 36
    corners = cv2.goodFeaturesToTrack(grey, FEATURES, qualityLevel=0.003, minDistance=spacing)
    return np.empty((0, 2), np.float32) if corners is None else np.asarray(corners)[:, 0]


def unwarp(grey: ByteFrames, homography: Homography) -> ByteFrames:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(grey, homography, grey.shape[::-1], flags=flags))


def track(first: ByteFrames, second: ByteFrames, points: Points, guess: Homography) -> Points:
    """Where points of the first picture are in the second, by Lucas-Kanade. NaN where lost."""
    if not len(points):
        return points
    tracked, found, _ = cv2.calcOpticalFlowPyrLK(
        first, unwarp(second, guess), points, None, winSize=(15, 15), maxLevel=1
    )
    return np.where(found, project(guess, tracked), np.nan)


def fit(points: Points, moved: Points, tolerance: float) -> Homography:
    """By RANSAC. The identity if there is no fit."""
    known = ~np.isnan(moved[:, 0])
    homography = None
    if known.sum() >= 4:
        pair = points[known].astype(np.float32), moved[known].astype(np.float32)
        homography, _ = cv2.findHomography(*pair, cv2.RANSAC, tolerance)
    return np.eye(3) if homography is None else np.asarray(homography)


def project(homography: Homography, points: Points) -> Points:
    homogeneous = np.column_stack([points, np.ones(len(points))]) @ homography.T
    return np.asarray(homogeneous[:, :2] / homogeneous[:, 2:])
