"""A shot's camera path to a fraction of a pixel, by robust direct alignment.

The meter's path is a chain of steps, whose errors add up. Here every frame is aligned with the
shot's first. Over seconds a subject stops matching that frame and a backdrop does not, so a first
pass over a few keyframes learns where the backdrop is, and a second pass aligns every frame on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..vision.align import AlignmentError, downweight_outliers, geometric_mean
from ..vision.camera import (
    SIMILARITY_RIDGE,
    TERM_REACH,
    camera_flow,
    homographies,
    mean_displacement,
    terms_of,
)
from ..vision.flow import normalise_contrast, structure_tensor
from ..vision.maps import backdrop_prior, cells_of
from ..vision.overlays import SAMPLE_FRAMES, Overlays
from ..vision.resample import gaussian_pool, local_linear_blur
from ..vision.warp import homography_grid, in_view, pixel_size, sample
from .proxy import Proxy, batches

KEYFRAME_RATE = 4  # per second
WINDOW = 2.0  # sigma of a cell's window, in pixels of a level
MATCH_TOLERANCE = 0.15  # pixels of a level: a cell that is no further off matches
CONVERGED_STEP = 0.02  # pixels of a level, times its scale
EDGE_MARGIN = 2.5  # pixels of a level, in which the high-pass is unreliable
HALF_TEXTURE = 0.03  # squared gradient at which a cell counts as half textured
# Stiff against shear, which a backdrop in one corner would exaggerate. See `fit_terms`.
HOMOGRAPHY_RIDGE = (1e-6, 1e-6, 1e-6, 1e-6, 1 / 8, 1 / 8, 1 / 3200, 1 / 3200)
DISTINCT_FITS = 1.0  # percent of the short side: fits that differ by more follow different things
SWITCH_RATIO = 1.5  # how many times better a distinct fit must score, for the track to jump to it
LOST_RATIO = 0.85  # of the keyframes' score around it: a frame that scores less is aligned again
CERTAIN_DRIFT = 2.5  # percent of the short side: the meter's errors don't add up to this
IDENTITY = torch.eye(3, dtype=torch.float64)


@dataclass(frozen=True)
class CameraTrack:
    path: Tensor  # (frames, 3, 3), from the shot's first frame
    backdrop: Tensor  # (rows, columns): towards 1 where texture matched throughout


def track_camera(proxy: Proxy, shot: range, guess: Tensor) -> CameraTrack:
    """`guess` is the meter's path over the shot's frames."""
    first = proxy.pictures(shot[:1])
    coarse, fine = _Template(first, scale=2, max_steps=12), _Template(first, scale=1, max_steps=4)
    spacing = max(1, round(proxy.fps / KEYFRAME_RATE))
    keys = [*range(0, len(shot) - 1, spacing), len(shot) - 1]
    history = _MatchHistory(scenery=1 - _overlay_cells(proxy, shot, guess))

    poses, matches = [IDENTITY], []
    meter_error, velocity = IDENTITY, torch.zeros_like(IDENTITY)
    for last, key in pairwise(keys):
        picture, trust = proxy.pictures([shot[key]]), history.trust()
        from_meter, _ = coarse.align(picture, guess[key, None] @ meter_error, trust)
        extrapolated = (IDENTITY + velocity * (key - last)) @ poses[-1]
        starts = torch.stack([from_meter[0], extrapolated])
        found, match = fine.align(picture, starts, trust, similarity=False)
        # The meter and the coarse level can follow the subject, or slip along a repeating
        # pattern. So the track keeps its own course, unless theirs fits clearly better.
        meter_score, own_score = fine.score(match, trust)
        distinct = mean_displacement(found[:1] @ found[1].inverse(), fine.size) > DISTINCT_FITS
        best = int(own_score * (SWITCH_RATIO if distinct else 1) > meter_score)
        velocity = (found[best] @ poses[-1].inverse() - IDENTITY) / (key - last)
        meter_error = guess[key].inverse() @ found[best]
        poses.append(found[best])
        matches.append(match[best])
        history.add(match[best])

    terms = _interpolated(terms_of(torch.stack(poses), fine.size), keys)
    # Shear and perspective are the least certain, and would wobble. They stay as smoothed here.
    terms[:, 4:] = _smoothed(terms[:, 4:], proxy.fps / KEYFRAME_RATE)
    path = homographies(terms, fine.size)
    meter_terms = terms_of(guess, fine.size)
    terms[:, :4] += (meter_terms - _interpolated(meter_terms[keys], keys))[:, :4]
    with_jolts = homographies(terms, fine.size)

    trust = history.trust()
    key_scores = [float(fine.score(match[None], trust)) for match in matches]
    for batch in map(list, batches(range(1, len(shot)))):
        pictures = proxy.pictures(shot[index] for index in batch)
        found, match = fine.align(pictures, path[batch], trust)
        score = fine.score(match, trust)
        # A jolt between keyframes is beyond the fine level's reach: start from the meter's view.
        lost = score < LOST_RATIO * torch.from_numpy(np.interp(batch, keys[1:], key_scores))
        if lost.any():
            rough, _ = coarse.align(pictures[lost], with_jolts[batch][lost], trust)
            again, match = fine.align(pictures[lost], rough, trust)
            better = fine.score(match, trust) > score[lost]
            found[lost] = torch.where(better[:, None, None], again, found[lost])
        path[batch] = found
    return CameraTrack(path, history.backdrop() * fine.texture)


def _overlay_cells(proxy: Proxy, shot: range, guess: Tensor) -> Tensor:
    """1 on logos, subtitles and panels, which would hold the track to the screen."""
    stride = max(1, len(shot) // SAMPLE_FRAMES)
    grey = proxy.pictures(shot[::stride])[:, 0]
    size, cells = grey.shape[-2:], cells_of(grey.shape)
    if mean_displacement(guess, size).max() < CERTAIN_DRIFT:
        return torch.zeros(cells)
    travel = camera_flow(terms_of(guess[::stride], size).float(), cells)
    # A wider margin would cost backdrop that the alignment needs.
    return Overlays.of(grey).confirmed(travel, margin=1)


class _MatchHistory:
    """Each cell's mean match over the keyframes that showed it, from a prior of a half."""

    def __init__(self, scenery: Tensor) -> None:
        self.scenery = scenery  # 0 on overlays
        self.total, self.count = torch.full_like(scenery, 0.5), torch.ones_like(scenery)

    def add(self, match: Tensor) -> None:
        self.total += match.nan_to_num()
        self.count += ~match.isnan()

    def trust(self) -> Tensor:
        return self.scenery * (self.total / self.count) ** 3

    def backdrop(self) -> Tensor:
        return self.scenery * self.total / self.count * (self.count > 1)


def _interpolated(terms: Tensor, keys: Sequence[int]) -> Tensor:
    """The keyframes' terms, linearly interpolated to every frame."""
    columns = [np.interp(range(keys[-1] + 1), keys, term) for term in terms.T.numpy()]
    return torch.from_numpy(np.stack(columns, 1))


def _smoothed(terms: Tensor, sigma: float) -> Tensor:
    """Terms that start at 0, blurred in time about their linear trend, which a blur would bend."""
    line = np.linspace(0, terms[-1].numpy(), len(terms))
    blurred = gaussian_filter1d(terms.numpy() - line, sigma, 0, mode="nearest")
    return torch.from_numpy(line + blurred - blurred[0])


class _Template:
    """The first frame at one pyramid level, with `scale` working pixels to each of its own."""

    def __init__(self, picture: Tensor, scale: int, max_steps: int) -> None:
        self.scale, self.max_steps, self.device = scale, max_steps, picture.device
        self.size = [side // scale for side in picture.shape[-2:]]
        self.cells = cells_of(picture.shape)
        self.detail = self._normalised(picture)
        self.gradient = torch.cat(torch.gradient(self.detail, dim=(3, 2)), 1)
        self.structure = structure_tensor(self.gradient, self.cells, WINDOW)
        self.energy = self.structure[0, 0] + self.structure[0, 2]
        self.texture = self.energy / (self.energy + HALF_TEXTURE) * self._seen(IDENTITY[None])[0]
        self.prior = backdrop_prior(*self.cells, self.device)

    def align(
        self, pictures: Tensor, path: Tensor, trust: Tensor, *, similarity: bool = True
    ) -> tuple[Tensor, Tensor]:
        """A refined path, and how well each cell matched, from 0 to 1, or NaN out of view.

        With `similarity`, only shift, zoom and roll are refined.
        """
        detail = self._normalised(pictures).expand(len(path), -1, -1, -1)
        seen = self._seen(path) & (self.texture > 0)
        prior = self.prior * trust * seen
        shares = prior * self.texture + 1e-9
        shares /= shares.sum((1, 2), True)
        for _ in range(self.max_steps):
            warped = sample(detail, homography_grid(path, self.size, self.device))
            difference = warped.sub_(self.detail)[:, 0]
            error = AlignmentError.of(difference, self.gradient, self.structure, WINDOW)
            # Roughly, each cell's squared misalignment in pixels.
            misalignment = (error.value + 1e-3) / (self.energy + 1e-2)
            typical = geometric_mean(misalignment + MATCH_TOLERANCE**2, shares)
            weight = downweight_outliers(prior, misalignment, typical)
            if similarity:
                step = error.best_terms(weight, stride=1, ridge=SIMILARITY_RIDGE)
            else:
                so_far = terms_of(path, self.size)
                step = error.best_terms(weight, stride=1, ridge=HOMOGRAPHY_RIDGE, offset=so_far)
            path = path @ homographies(step.double(), self.size)
            if (step * step.new_tensor(TERM_REACH)).abs().max() < CONVERGED_STEP * self.scale:
                break
        match = 1 / (1 + misalignment / (2 * MATCH_TOLERANCE) ** 2)
        return path, torch.where(seen, match, torch.nan)

    def score(self, match: Tensor, trust: Tensor) -> Tensor:
        """(N,): how much of the trusted backdrop is aligned, given `align`'s matches."""
        return (match.nan_to_num() ** 2 * self.prior * trust * self.texture).sum((1, 2))

    def _normalised(self, pictures: Tensor) -> Tensor:
        """High-passed and of unit local contrast, since a generated clip's lighting drifts."""
        smooth = gaussian_pool(pictures, self.size, sigma=0.7 * self.scale)
        detail = smooth - local_linear_blur(smooth, sigma=3.0)
        return normalise_contrast(detail, self.cells, window=4.0)[0]

    def _seen(self, path: Tensor) -> Tensor:
        """(N, rows, columns): the cells that each frame shows, clear of its edges."""
        inner = 1 - EDGE_MARGIN * pixel_size(*self.size, self.device)
        return in_view(homography_grid(path, self.cells, self.device) / inner)
