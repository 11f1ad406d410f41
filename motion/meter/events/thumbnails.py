"""A run of consecutive frames as tiny pictures, and the signals that the detectors share.

These are NumPy arrays, whose small operations cost less than torch's and start no threads.
"""

from functools import lru_cache

import numpy as np
import numpy.typing as npt
import torch

from ...frames import LUMA

Array = npt.NDArray[np.float32]

LEVEL = 1 / 255  # of brightness
TONE_QUANTILES = 12  # for each colour
LAYOUT_SIDE = 6  # patches
COARSE_SIDE = 24  # pixels
MAX_SPAN = 48  # frames: no detector's span is longer, whatever the rate


class Thumbnails:
    """N frames, of which step i leads from frame i to frame i + 1."""

    def __init__(self, pixels: Array, fps: float, *, opens_clip: bool) -> None:
        """`pixels` are (N, 3, h, w) in 0..1. Only the first window of a long clip opens it."""
        self.pixels, self.fps, self.opens_clip = pixels, fps, opens_clip
        self.grey: Array = np.einsum("nchw,c->nhw", pixels, np.array(LUMA, np.float32))
        self.brightness: Array = self.grey.mean((1, 2))
        self.layout = patch_means(pixels)

        # (N, values): the detail, as the differences between neighbours along x and along y.
        slopes = [np.diff(self.grey, axis=axis).reshape(len(pixels), -1) for axis in (1, 2)]
        self.slopes = np.hstack(slopes)

        # (N, side, side): grey, at one brightness and contrast, too small to show softening.
        small = patch_means(self.grey, min(COARSE_SIDE, *self.grey.shape[1:]))
        contrast = small.std((1, 2), keepdims=True) + LEVEL
        gain = np.median(contrast) / contrast
        self.coarse: Array = (small - small.mean((1, 2), keepdims=True)) * gain
        self.distances = np.sqrt(mean_square_distances(self.coarse))

        # (N, 3, quantiles) of each colour. They follow light and grading, but hardly motion.
        ordered = np.sort(pixels.reshape(len(pixels), 3, -1))
        ranks = (np.arange(TONE_QUANTILES) + 0.5) / TONE_QUANTILES * ordered.shape[-1]
        self.tones = ordered[..., ranks.astype(int)]
        self.tone_steps: Array = np.abs(np.diff(self.tones, axis=0)).mean((1, 2))

    def __len__(self) -> int:
        return len(self.pixels)

    def span(self, seconds: float) -> int:
        """`seconds` in frames."""
        return min(max(1, round(seconds * self.fps)), MAX_SPAN)

    def tone_distance(self, first: int, second: int) -> float:
        return float(np.abs(self.tones[first] - self.tones[second]).mean())

    def likeness(self, first: int, second: int) -> float:
        """The correlation of two frames, which a change of light or grading leaves near 1."""
        return correlation(self.grey[first], self.grey[second])

    def unevenness(self, source: int, target: int) -> float:
        """The share of the change from one frame to another that no change of grading explains.

        Each colour of the source is given the target's histogram, and the patches are compared.
        """
        before, after = (self.pixels[index].reshape(3, -1) for index in (source, target))
        graded = np.empty_like(before)
        np.put_along_axis(graded, before.argsort(), np.sort(after), axis=1)
        left = patch_means(graded.reshape(self.pixels.shape[1:])) - self.layout[target]
        change = self.layout[source] - self.layout[target]
        return float(np.abs(left).mean() / (np.abs(change).mean() + LEVEL / 10))


def correlation(first: Array, second: Array) -> float:
    """Pearson's, or 0 if either is blank."""
    covariance = ((first - first.mean()) * (second - second.mean())).mean()
    return float(covariance / (first.std() * second.std() + LEVEL**2))


def matmul(first: Array, second: Array) -> Array:
    """By torch, since numpy's own threads would fight torch's, which ComfyUI has started."""
    return (torch.from_numpy(first) @ torch.from_numpy(second)).numpy()


def mean_square_distances(frames: Array) -> Array:
    """(N, N), between any two of (N, ...) frames, from their Gram matrix."""
    vectors = (frames - frames.mean(0)).reshape(len(frames), -1)  # centred, for precision
    gram = matmul(vectors, vectors.T) / vectors.shape[1]
    squares: Array = np.maximum(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, 0)
    return squares


def patch_means(pictures: Array, side: int = LAYOUT_SIDE) -> Array:
    """(..., h, w) pictures, averaged down to (..., side, side)."""
    rows, columns = (_averaging_matrix(length, side) for length in pictures.shape[-2:])
    # One large product along x is quicker than one for each picture.
    means: Array = rows @ matmul(pictures, columns.T)
    return means


@lru_cache(maxsize=64)
def _averaging_matrix(length: int, side: int) -> Array:
    patches = np.arange(length) * side // length == np.arange(side)[:, None]
    matrix: Array = (patches / patches.sum(1, keepdims=True)).astype(np.float32)
    return matrix
