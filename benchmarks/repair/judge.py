"""OpenCV's word on a clip: where its backdrop goes, and how fast its subject moves."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import numpy.typing as npt
from scipy.ndimage import center_of_mass, label, maximum_filter1d, uniform_filter1d

from .faults import Frames, Matrix

Points = npt.NDArray[Any]  # (N, 2), in pixels

RIGID = 0.25  # percent of the short side that a corner of the backdrop may stray from the rest
LEAST_SPREAD = 10  # squares of 64; a logo alone fills fewer
STEP = 3  # frames between those that are judged


@dataclass(frozen=True)
class Backdrop:
    """The corners that keep their places among each other through a whole clip."""

    places: Points  # in the first frame
    path: list[Matrix]  # to each judged frame

    def spread(self, size: tuple[int, ...]) -> int:
        """How many squares of an 8 by 8 grid hold a corner."""
        return len(np.unique((8 * self.places / size[1::-1]).astype(int), axis=0))

    def wander(self, views: list[Matrix], side: int) -> float:
        """The furthest that the corners get, on average, in percent of the short side.

        `views` take each judged frame of the original to the clip that is judged.
        """
        tracks = np.stack(
            [_moved(v @ p, self.places) for v, p in zip(views, self.path, strict=True)]
        )
        return float(100 * np.linalg.norm(tracks - tracks[0], axis=2).mean(1).max() / side)


def judged(frames: Frames) -> Frames:
    """Grey, and every third frame, counting back from the last."""
    indices = sorted({0, *range(len(frames) - 1, 0, -STEP)})
    return np.stack([_grey(frames[index]) for index in indices])


def find_backdrop(frames: Frames) -> Backdrop:
    """The corners that stand still, or if the camera moves, the most that move as one."""
    first, *others = judged(frames)
    limit = RIGID * min(first.shape) / 100
    places = _corners(first)
    strays = [np.linalg.norm(_follow(first, o, places, np.eye(3)) - places, axis=1) for o in others]
    still = Backdrop(places[np.max(strays, 0) < limit], [np.eye(3)] * (len(others) + 1))
    if still.spread(first.shape) >= LEAST_SPREAD:
        return still

    path, tracks = [np.eye(3)], []
    for other in others:
        tracks.append(_follow(first, other, places, path[-1]))
        path.append(_fit(places, tracks[-1], limit))
    # The last frame tells the layers apart best, so its corners choose the layer for all.
    kept = np.linalg.norm(_moved(path[-1], places) - tracks[-1], axis=1) < limit
    path = [np.eye(3), *(_fit(places[kept], track[kept], limit) for track in tracks)]
    for transform, track in zip(path[1:], tracks, strict=True):
        kept &= np.linalg.norm(_moved(transform, places) - track, axis=1) < limit
    return Backdrop(places[kept], path)


class Finder:
    """Finds an original's frames in clips that were made from it."""

    def __init__(self, original: Frames) -> None:
        self.sift = cv2.SIFT.create(400)
        self.sources = [(g, _corners(g), *self._features(g)) for g in judged(original)]

    def views(self, result: Frames) -> list[Matrix]:
        """For each judged frame, where the result shows the original's picture of that moment."""
        views = []
        for (source, corners, places, looks), shown in zip(
            self.sources, judged(result), strict=True
        ):
            other_places, other_looks = self._features(shown)
            matches = cv2.BFMatcher(crossCheck=True).match(looks, other_looks)
            here, there = np.array([(match.queryIdx, match.trainIdx) for match in matches]).T
            rough = _fit(places[here], other_places[there], 2)
            views.append(_fit(corners, _follow(source, shown, corners, rough), 0.5))
        return views

    def _features(self, grey: Frames) -> tuple[Points, Points]:
        """At half the size, which is enough for a first guess."""
        keys, looks = self.sift.detectAndCompute(cv2.pyrDown(grey), None)
        return 2 * np.array([key.pt for key in keys]), looks


def subject_speed(frames: Frames, fps: float) -> float:
    """The fastest twentieth of DIS flow over about 1/8 s, less the camera's share of it.

    In percent of the short side a second, like the meter's, though its method differs.
    """
    gap, flow_of = (
        max(1, round(fps / 8)),
        cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST),
    )
    flow_of.setFinestScale(1)
    grey = [_grey(frame) for frame in frames]
    height, width = grey[0].shape
    places = np.mgrid[4:width:8, 4:height:8].T.reshape(-1, 2)
    steps = []
    for first, second in zip(grey, grey[gap:], strict=False):
        reached = places + flow_of.calc(first, second, None)[places[:, 1], places[:, 0]]
        lengths = np.linalg.norm(reached - _moved(_fit(places, reached, 1), places), axis=1)
        steps.append(np.sort(lengths)[-len(lengths) // 20 :].mean())
    return float(100 * np.mean(steps) / min(height, width) * fps / gap)


def without_repeats(frames: Frames) -> Frames:
    """Many previews show some frames twice, and a copy is no test of an in-between frame."""
    changes = np.array([cv2.norm(*pair) for pair in pairwise(frames)])
    return frames[np.r_[True, changes > 0.35 * maximum_filter1d(changes, 3)]]


def moment_of(frame: Frames, clip: Frames) -> int:
    """The number of the clip's frame that is most like `frame`."""
    return int(np.argmin([cv2.norm(frame, other) for other in clip]))


def beep_times(samples: Points, rate: int) -> list[float]:
    power = uniform_filter1d(np.square(samples, dtype=float), rate // 20)
    groups, count = label(power > 0.05 * power.max())
    return [middle / rate for (middle,) in center_of_mass(power, groups, range(1, count + 1))]


def psnr(made: Frames, truth: Frames) -> float:
    return float(10 * np.log10(255**2 / np.square(made.astype(np.float32) - truth).mean()))


def _grey(frame: Frames) -> Frames:
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))


def _corners(grey: Frames) -> Points:
    return np.asarray(cv2.goodFeaturesToTrack(grey, 400, 0.003, min(grey.shape) / 36))[:, 0]


def _follow(first: Frames, second: Frames, places: Points, guess: Matrix) -> Points:
    """Where places of the first picture are in the second. NaN for those that are lost."""
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    brought = cv2.warpPerspective(second, guess, first.shape[::-1], flags=flags)
    found, alive, _ = cv2.calcOpticalFlowPyrLK(
        first, brought, places, None, None, None, (15, 15), 1
    )
    return np.where(alive, _moved(guess, found), np.nan)


def _fit(places: Points, reached: Points, limit: float) -> Matrix:
    known = ~np.isnan(reached[:, 0])
    transform = None
    if known.sum() >= 4:
        pair = places[known].astype(np.float32), reached[known].astype(np.float32)
        transform, _ = cv2.findHomography(*pair, cv2.RANSAC, limit)
    return np.eye(3) if transform is None else np.asarray(transform)


def _moved(transform: Matrix, places: Points) -> Points:
    points = np.column_stack([places, np.ones(len(places))]) @ transform.T
    return np.asarray(points[:, :2] / points[:, 2:])
