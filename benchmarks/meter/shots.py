"""Label a folder's single shots with OpenCV, so that known-answer cases can be made of them.

Nothing here uses the meter. What OpenCV cannot tell is left unlabelled, and such a clip serves only
as a still picture.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from ..clips import LABELLED_SECONDS, LEVELS, LabelledClip, RealClip, load_video, videos_in_turn
from ..opencv import Array, ByteFrames, flow, to_grey

SIDE, FPS = 256, 15  # as the labelled previews are loaded
MARGIN = 16  # pixels on each side, which most cases crop off
STEP_SECONDS = 0.25  # between the frames that are compared
GRID = 8  # blocks on a side, so 28 lie along the edge
MIN_CORNER_STRENGTH = 1e-4  # the least eigenvalue, as `cv2.cornerMinEigenVal` scales it
STILL_PIXELS = 0.5  # how far a fixed backdrop's corner may get from its first place
MIN_TEXTURED_BLOCKS, MIN_STILL_BLOCKS = 10, 8  # of those along the edge
FASTEST_PERCENTILE = 97  # of a frame's pixels: the subject's speed
SLIGHT_SPEED, STRONG_SPEED = 2, 12  # percent of the side per second
LARGE_SHARE = 0.3  # of the frame, that moves at a slight speed or more


@dataclass(frozen=True)
class Shot(LabelledClip):
    clip: RealClip = field(compare=False)

    def load(self) -> RealClip:
        return self.clip


def label_shots(folder: Path) -> list[Shot]:
    return list(map(_label, videos_in_turn(folder)))


def _label(path: Path) -> Shot:
    whole = load_video(path, side=SIDE, seconds=LABELLED_SECONDS, fps=FPS)
    top, left = ((length - SIDE) // 2 for length in whole.pixels.shape[1:3])
    clip = RealClip(whole.pixels[:, top : top + SIDE, left : left + SIDE].clone(), whole.fps)
    step = max(1, round(STEP_SECONDS * clip.fps))
    inner = clip.pixels[::step, MARGIN:-MARGIN, MARGIN:-MARGIN].contiguous().numpy()
    greys = list(map(to_grey, inner))

    corners = _border_corners(greys[0])
    fixed = _count_still(greys, corners) >= MIN_STILL_BLOCKS
    speeds = _own_motion(inner, fixed=fixed) * 100 / len(greys[0]) * clip.fps / step
    subject = np.percentile(speeds, FASTEST_PERCENTILE, axis=1)
    level = None
    if np.median(subject) > SLIGHT_SPEED:
        level = LEVELS["strong" if np.median(subject) > STRONG_SPEED else "slight"]
    tags = {
        "fixed": fixed,
        "blank": len(corners) < MIN_TEXTURED_BLOCKS,
        "large": np.mean(speeds > SLIGHT_SPEED) > LARGE_SHARE,
        "pauses": subject.min() < SLIGHT_SPEED / 2,
    }
    applied = frozenset(tag for tag, applies in tags.items() if applies)
    return Shot(path.stem, clip.fps, level, camera_level=None, tags=applied, shows="", clip=clip)


def _border_corners(grey: Array) -> Array:
    """(N, 2): the strongest corner of each block along the frame's edge that has one."""
    strength, block = cv2.cornerMinEigenVal(grey, 7), len(grey) // GRID
    corners = []
    for row, column in np.ndindex(GRID, GRID):
        area = strength[row * block :, column * block :][:block, :block]
        if {row, column} & {0, GRID - 1} and area.max() > MIN_CORNER_STRENGTH:
            y, x = divmod(int(area.argmax()), block)
            corners.append((column * block + x, row * block + y))
    return np.array(corners, np.float32)


def _count_still(greys: list[Array], corners: Array) -> int:
    """How many corners Lucas-Kanade finds at their first place in every frame."""
    if not len(corners):
        return 0
    still = np.ones(len(corners), bool)
    for grey in greys[1:]:
        moved, found, _ = cv2.calcOpticalFlowPyrLK(greys[0], grey, corners, corners.copy())
        still &= (found[:, 0] == 1) & (np.linalg.norm(moved - corners, axis=1) < STILL_PIXELS)
    return int(still.sum())


def _own_motion(frames: ByteFrames, *, fixed: bool) -> Array:
    """(pairs, points): pixels of DIS flow that neither a camera's move nor depth can explain."""
    inner = slice(MARGIN, frames.shape[1] - MARGIN, 8)
    points = np.mgrid[inner, inner].T.reshape(-1, 2).astype(np.float32)
    flows = [flow(*pair, coarse=True)[inner, inner].reshape(-1, 2) for pair in pairwise(frames)]
    if fixed:
        return np.asarray(np.linalg.norm(flows, axis=2))
    return np.array([_off_lines(points, points + each) for each in flows])


def _off_lines(points: Array, moved: Array) -> Array:
    """Each moved point's distance from its epipolar line. 0 if no geometry fits."""
    fundamental, _ = cv2.findFundamentalMat(points, moved, cv2.FM_RANSAC, STILL_PIXELS)
    if fundamental is None:
        return np.zeros(len(points))
    lines = cv2.computeCorrespondEpilines(points, 1, fundamental[:3])[:, 0]
    return np.asarray(np.abs((lines[:, :2] * moved).sum(1) + lines[:, 2]))
