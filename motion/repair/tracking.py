"""A shot's camera path, to a small part of a pixel.

The meter's path is a chain of steps, whose errors add up. Here every frame is aligned with the
shot's first, by robust Lucas-Kanade. Over seconds a subject stops matching and a backdrop does
not, so a first round over a few frames learns where the backdrop is, and a second follows it.

A transform has eight terms: a shift in x and y, zoom, roll, and the four that bend the picture, two
of shear and two of perspective.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from ..vision.camera import mean_displacement
from ..vision.flow import MIN_CONTRAST
from ..vision.maps import CELL, backdrop_prior
from ..vision.resample import gaussian_pool, local_linear_blur, upsample
from ..vision.warp import homography_grid, in_view, pixel_grid, sample
from .proxy import Proxy, batches

SURVEY_FPS = 4
EXACT = 0.15  # of a level's pixels: a cell that is no further off than this matches
# Against shear and perspective, which a backdrop in one corner would exaggerate.
STIFFNESS = [0.5, 0.5, 0.005, 0.005]
SETTLED = 0.02  # pixels of a last step
HELD = 0.85  # a frame that fits this well, beside the marks around it, is in place
APART = 1.0  # percent of the short side: two fits that differ by more hold different things
CLEARLY = 1.5  # times the fit, for the track to let go of what it holds
SURE_MOVE = 2.5  # percent of the short side: the meter's errors don't add up to this
RIM = 2.5  # pixels at the edges, where detail is not to be trusted
EYE = torch.eye(3, dtype=torch.float64)


@dataclass(frozen=True)
class Track:
    path: Tensor  # (frames, 3, 3), from the shot's first frame
    backdrop: Tensor  # (rows, columns): towards 1 where texture stayed in place


def track(proxy: Proxy, shot: range, guess: Tensor) -> Track:
    """`guess` is the meter's path over the shot's frames."""
    first = proxy.pictures(shot[:1])
    coarse, fine = _Reference(first, 2, 12), _Reference(first, 1, 4)
    marks = [*range(0, len(shot) - 1, max(1, round(proxy.fps / SURVEY_FPS))), len(shot) - 1]

    scenery = _scenery(proxy, shot, guess, fine)
    surveyed, matched, correction, step = [EYE], [], EYE, 0 * EYE
    matches, views = torch.full(fine.cells, 0.5), torch.ones(fine.cells)
    for last, mark in pairwise(marks):
        picture, trust = proxy.pictures([shot[mark]]), scenery * (matches / views) ** 3
        rough, _ = coarse.align(picture, guess[mark, None] @ correction, trust)
        # The meter and the coarse level can follow the subject, or slip along a pattern that
        # repeats. So the track keeps its own course, unless theirs fits clearly better.
        onward = (EYE + step * (mark - last)) @ surveyed[-1]
        paths, match = fine.align(picture, torch.stack([rough[0], onward]), trust, bend=True)
        theirs, own = fine.fit(match, trust)
        apart = mean_displacement(paths[:1] @ paths[1].inverse(), fine.cells) > APART
        best = int(own * (CLEARLY if apart else 1) > theirs)
        step = (paths[best] @ surveyed[-1].inverse() - EYE) / (mark - last)
        surveyed.append(paths[best])
        matched.append(match[best])
        correction = guess[mark].inverse() @ paths[best]
        matches, views = matches + match[best].nan_to_num(), views + ~match[best].isnan()

    def filled(terms: Tensor) -> Tensor:
        """The marks' terms, for every frame."""
        rows = [np.interp(range(len(shot)), marks, term) for term in terms.T.numpy()]
        return torch.from_numpy(np.stack(rows, 1))

    # Bending is found least surely, and would wobble. Smooth it, and hold it from here on.
    terms = filled(fine.terms(torch.stack(surveyed)))
    line = np.linspace(0, terms[-1, 4:].numpy(), len(shot))  # smoothing would flatten its ends
    sigma = proxy.fps / SURVEY_FPS
    bends = gaussian_filter1d(terms[:, 4:].numpy() - line, sigma, 0, mode="nearest")
    terms[:, 4:] = torch.from_numpy(line + bends - bends[0])
    path = EYE + torch.tensordot(terms, fine.generators, 1)
    jolts = fine.terms(guess) - filled(fine.terms(guess[marks]))
    jolted = path + torch.tensordot(jolts[:, :4], fine.generators[:4], 1)

    trust = scenery * (matches / views) ** 3
    fits = [float(fine.fit(match[None], trust)) for match in matched]
    for batch in map(list, batches(range(1, len(shot)))):
        pictures = proxy.pictures(shot[index] for index in batch)
        found, match = fine.align(pictures, path[batch], trust)
        fit = fine.fit(match, trust)
        # A jolt between two marks is out of the fine level's reach.
        lost = fit < HELD * torch.from_numpy(np.interp(batch, marks[1:], fits))
        if lost.any():
            rough, _ = coarse.align(pictures[lost], jolted[batch][lost], trust)
            again, match = fine.align(pictures[lost], rough, trust)
            better = fine.fit(match, trust) > fit[lost]
            found[lost] = torch.where(better[:, None, None], again, found[lost])
        path[batch] = found
    return Track(path, scenery * matches / views * fine.texture * (views > 1))


def _scenery(proxy: Proxy, shot: range, guess: Tensor, reference: "_Reference") -> Tensor:
    """0 on a logo or subtitle. It stays put as the camera moves, and would hold the track to it."""
    moved = mean_displacement(guess, reference.cells)
    if moved.max() < SURE_MOVE:
        return torch.ones(reference.cells)
    furthest = reference.detail(proxy.pictures([shot[int(moved.argmax())]]))
    offset = reference.offset(reference.average((reference.target - furthest).square())[:, 0])
    stays = (offset < (3 * EXACT) ** 2) & (reference.texture > 0.5)
    return 1 - F.max_pool2d(stays.float(), 3, 1, 1)[0]


@dataclass
class _Reference:
    """The first frame, with `pixel` working pixels to each of its own."""

    picture: Tensor
    pixel: int
    most_steps: int

    @property
    def cells(self) -> tuple[int, int]:
        return self.picture.shape[-2] // CELL, self.picture.shape[-1] // CELL

    def average(self, planes: Tensor) -> Tensor:
        return gaussian_pool(planes, self.cells, 2.0)

    def detail(self, pictures: Tensor) -> Tensor:
        """With brightness and contrast evened out, since generated light drifts."""
        size = [side // self.pixel for side in pictures.shape[-2:]]
        smooth = gaussian_pool(pictures, size, 0.7 * self.pixel)
        detail = smooth - local_linear_blur(smooth, 3.0)
        contrast = (gaussian_pool(detail.square(), self.cells, 4.0) + MIN_CONTRAST**2).sqrt()
        return detail.mul_(upsample(1 / contrast, size))

    @cached_property
    def target(self) -> Tensor:
        return self.detail(self.picture)

    @cached_property
    def gradient(self) -> Tensor:
        return torch.stack(torch.gradient(self.target[0, 0])[::-1])

    @cached_property
    def structure(self) -> Tensor:
        """(2, 2, rows, columns)"""
        return self.average(self.gradient * self.gradient[:, None])

    @cached_property
    def energy(self) -> Tensor:
        return self.structure[0, 0] + self.structure[1, 1]

    @cached_property
    def texture(self) -> Tensor:
        return self.energy / (self.energy + 0.03) * self.shows(EYE[None])[0]

    @cached_property
    def generators(self) -> Tensor:
        """(8, 3, 3): what each term adds to a transform."""
        xx, xy, x, yx, yy, y, px, py, _ = torch.eye(9, dtype=torch.float64).view(9, 3, 3)
        square = torch.stack([x, y, xx + yy, yx - xy, xx - yy, yx + xy, px, py])
        rows, columns = self.cells
        sides = square.new_tensor([columns, rows, min(rows, columns)])
        return square * sides / sides[:, None]

    @cached_property
    def _to_terms(self) -> Tensor:
        return torch.pinverse(self.generators.flatten(1))

    def terms(self, path: Tensor) -> Tensor:
        return (path / path[:, 2:, 2:] - EYE).flatten(1) @ self._to_terms

    @cached_property
    def flows(self) -> Tensor:
        """(8, 2, rows, columns): how each term moves each cell, in this level's pixels."""
        places = pixel_grid(*self.cells, self.picture.device)
        moved = torch.tensordot(self.generators.float(), F.pad(places, (0,) * 5 + (1,), value=1), 1)
        height, width = self.target.shape[-2:]
        pixels = torch.tensor([width / 2, height / 2])[:, None, None]
        return torch.mul(moved[:, :2] - places * moved[:, 2:], pixels)

    @cached_property
    def curvatures(self) -> Tensor:
        """(cells, 64): what each cell adds to the normal equations."""
        products = torch.einsum("kirc,ijrc,ljrc->rckl", self.flows, self.structure, self.flows)
        return products.reshape(-1, 64)

    def offset(self, squared_error: Tensor) -> Tensor:
        """Roughly, how many squared pixels each cell is out of place."""
        return (squared_error + 1e-3) / (self.energy + 1e-2)

    def shows(self, path: Tensor) -> Tensor:
        """(N, rows, columns): the cells that each frame has, clear of its rim."""
        inner = 1 - 2 * RIM / torch.tensor(self.target.shape[:1:-1])[:, None, None]
        return in_view(homography_grid(path, self.cells, self.picture.device) / inner)

    def fit(self, match: Tensor, trust: Tensor) -> Tensor:
        """(N,): how much of the trusted backdrop is in place, given `align`'s matches."""
        weight = backdrop_prior(*self.cells, match.device) * trust * self.texture
        return (match.nan_to_num() ** 2 * weight).sum((1, 2))

    def align(
        self, pictures: Tensor, path: Tensor, trust: Tensor, *, bend: bool = False
    ) -> tuple[Tensor, Tensor]:
        """A better path, and how well each cell matched, from 0 to 1, or NaN out of view."""
        detail = self.detail(pictures).expand(len(path), -1, -1, -1)
        seen = self.shows(path) & (self.texture > 0)
        prior = backdrop_prior(*self.cells, pictures.device) * trust * seen
        ballot = prior * self.texture + 1e-9
        ballot /= ballot.sum((1, 2), True)
        stiffness = torch.tensor([1e-6] * 4 + (STIFFNESS if bend else [1e6] * 4))
        for _ in range(self.most_steps):
            error = self.target - sample(
                detail, homography_grid(path, detail.shape[-2:], detail.device)
            )
            sums = self.average(torch.cat([error * self.gradient, error.square()], 1))
            offset = self.offset(sums[:, 2])
            typical = ((offset + EXACT**2).log() * ballot).sum((1, 2), True).exp()
            weight = prior / (1 + offset / typical) ** 2

            normal = (weight.flatten(1) @ self.curvatures).view(-1, 8, 8).double()
            pull = ((sums[:, :2] * weight[:, None]).flatten(1) @ self.flows.flatten(1).T).double()
            spring = (normal[:, :1, 0] + normal[:, 1:2, 1] + 1e-6) * stiffness
            if bend:
                pull -= spring * self.terms(path)
            step = torch.linalg.solve(normal + spring.diag_embed(), pull)
            path = path @ (EYE + torch.tensordot(step, self.generators, 1))
            if step.abs().max() * min(detail.shape[-2:]) / 2 < SETTLED * self.pixel:
                break
        return path, torch.where(seen, 1 / (1 + offset / (2 * EXACT) ** 2), torch.nan)
