"""Sparse tracking: corners (Shi and Tomasi, 1994), followed by pyramidal Lucas-Kanade.

Positions are (N, points, 2): x and y in pixels from the centre of each of N grey pictures. All
of it runs on the CPU.
"""

from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .camera import basis
from .flow import central_gradient, structure_tensor
from .resample import gaussian_pool

SPACING = 8  # pixels: each square of this side gives one point
RADIUS = 3  # of a patch, in pixels of a level
COARSE_SCALES = (8, 4, 2)  # pixels per pixel of a level
STEPS = 3  # Gauss-Newton steps on a level
EDGE_CREDIT = 0.02  # the share of an edge's strength that counts towards being a corner
NOISE = 0.002  # brightness: what a codec leaves in a pixel of a working picture
MIN_CORRELATION = 0.9  # for a patch to count as found
MAX_LOST = 0.2  # the share of a picture's patches not found nearby, over which it searches afar
SEARCH_RATIO = 2  # how many times less a far match must differ, since patterns repeat


class Matches(NamedTuple):
    positions: Tensor
    correlation: Tensor  # (N, points), with each patch
    visible: Tensor  # (N, points): the whole patch is inside the picture

    @property
    def found(self) -> Tensor:
        return self.visible & (self.correlation > MIN_CORRELATION)


def find_corners(pictures: Tensor) -> Tensor:
    """The best point to track in each square of (N, 1, h, w) pictures, row by row."""
    height, width = pictures.shape[-2:]
    gradient = central_gradient(pictures[:, 0])
    xx, xy, yy = structure_tensor(gradient, (height, width), RADIUS / 2).unbind(1)
    strength = (xx * yy - xy * xy) / (xx + yy + 1e-12) + EDGE_CREDIT * (xx + yy)
    margin = RADIUS + 1
    inside = F.pad(strength[:, margin:-margin, margin:-margin], (margin,) * 4, value=-1)
    best = F.max_pool2d(inside, SPACING, return_indices=True)[1].flatten(1)
    corners = torch.stack([best % width, best // width], -1)
    return corners - pictures.new_tensor([width - 1, height - 1]) / 2


class Patches:
    """The surroundings of some points of (N, 1, h, w) pictures.

    They are to be found in N other pictures, or one picture's in any number.
    """

    def __init__(self, pictures: Tensor, points: Tensor) -> None:
        self.pictures, self.points, self.size = pictures, points, pictures.shape[-2:]
        self._fine = _Level(pictures, points, 1)
        strength = _trace(self._fine.structure)
        # (N, points): from 0 on a blank patch to 1 on one that is well above the noise.
        self.texture = strength / (strength + NOISE**2)
        # (N, points, 2, 2): scales a shift by how well it shows. Along an edge, it hardly does.
        unit = 2 * self._fine.structure / (strength[..., None, None] + 1e-12)
        self.whitening: Tensor = torch.linalg.cholesky(unit + 1e-4 * torch.eye(2)).mT

    @cached_property
    def _coarse(self) -> list["_Level"]:
        return [_Level(self.pictures, self.points, scale) for scale in COARSE_SCALES]

    def subset(self, chosen: Tensor) -> "Patches":
        return Patches(self.pictures, self.points[:, chosen])

    def camera_basis(self) -> Tensor:
        """(N, points, 2, 8): each point's flow for a unit of each of the camera's terms."""
        centre = self.points.new_tensor([self.size[1] - 1, self.size[0] - 1]) / 2
        x, y = (self.points + centre).round().long().unbind(-1)
        return basis(*self.size, self.points.device).permute(2, 3, 1, 0)[y, x]

    def locate(self, pictures: Tensor, starts: Tensor, linear: Tensor | None = None) -> Matches:
        """Find the patches near `starts`. `linear`, (N, 2, 2), is how they have grown and turned.

        Where many are not near, it searches from coarse to fine too.
        """
        linear = torch.eye(2) if linear is None else linear
        near = self._matches(*self._fine.refine(pictures, starts, linear))
        textured = self.texture * near.visible
        if ((textured * ~near.found).sum(1) <= MAX_LOST * textured.sum(1)).all():
            return near
        positions = starts
        for level in (*self._coarse, self._fine):
            positions, correlation = level.refine(pictures, positions, linear)
        better = SEARCH_RATIO * (1 - correlation) < 1 - near.correlation
        return self._matches(
            torch.where(better[..., None], positions, near.positions),
            torch.where(better, correlation, near.correlation),
        )

    def _matches(self, positions: Tensor, correlation: Tensor) -> Matches:
        limit = positions.new_tensor([self.size[1] - 1, self.size[0] - 1]) / 2 - RADIUS
        return Matches(positions, correlation, (positions.abs() <= limit).all(-1))


class _Level:
    """Inverse compositional alignment (Baker and Matthews, 2004), blind to gain and offset."""

    def __init__(self, pictures: Tensor, points: Tensor, scale: int) -> None:
        side = 2 * RADIUS + 3  # with a pixel all round, for the gradient
        offsets = _offsets(side) * scale
        wide = _sample(_shrunk(pictures, scale), points, offsets, pictures.shape[-2:])
        wide = wide.unflatten(-1, (side, side))
        across = wide[..., 1:-1, 2:] - wide[..., 1:-1, :-2]
        down = wide[..., 2:, 1:-1] - wide[..., :-2, 1:-1]
        gradient = torch.stack([across, down], 2).flatten(3) / 2
        gradient = gradient - gradient.mean(-1, True)
        template, norm = _normalised(wide[..., 1:-1, 1:-1].flatten(2))
        # Normalising hides the part of a shift that looks like a change of gain.
        gradient -= (gradient * template[:, :, None]).sum(-1, True) * template[:, :, None]
        pixels = template.shape[-1]
        self.scale, self.template = scale, template
        self.structure = gradient @ gradient.mT / pixels  # (N, points, 2, 2)
        damping = EDGE_CREDIT * _trace(self.structure) + NOISE**2 / pixels
        inverse = (self.structure + damping[..., None, None] * torch.eye(2)).inverse()
        # (N, points, 2, pixels): from a normalised patch to its misalignment.
        self.descent = inverse @ gradient * (norm[..., None] / pixels)

    def refine(self, pictures: Tensor, positions: Tensor, linear: Tensor) -> tuple[Tensor, Tensor]:
        """Better positions, and the correlation before the last step."""
        planes, to_picture = _shrunk(pictures, self.scale), linear.mT * self.scale
        offsets = _offsets(2 * RADIUS + 1) @ to_picture
        for _ in range(STEPS):
            patch, _ = _normalised(_sample(planes, positions, offsets, pictures.shape[-2:]))
            error = (self.descent * patch[:, :, None]).sum(-1)
            positions = positions - error.clamp_(-RADIUS / 2, RADIUS / 2) @ to_picture
        return positions, (patch * self.template).sum(-1)


def _shrunk(pictures: Tensor, scale: int) -> Tensor:
    return gaussian_pool(pictures, [side // scale for side in pictures.shape[-2:]], 0.6 * scale)


def _offsets(side: int) -> Tensor:
    """(side * side, 2): x and y of a patch's pixels from its centre, row by row."""
    steps = torch.arange(side) - (side - 1) / 2
    return torch.cartesian_prod(steps, steps).flip(1)


def _sample(planes: Tensor, positions: Tensor, offsets: Tensor, size: torch.Size) -> Tensor:
    """(N, points, offsets). Positions and offsets are in the pixels of a picture of `size`."""
    unit = positions.new_tensor([2 / size[1], 2 / size[0]])
    grid = (positions * unit).mT[..., None] + (offsets * unit).mT[..., None, :]
    samples = F.grid_sample(planes, grid.movedim(1, -1), "bilinear", "border", align_corners=False)
    return samples[:, 0]


def _normalised(patches: Tensor) -> tuple[Tensor, Tensor]:
    """At zero mean and unit norm; and the norm that they had."""
    patches = patches - patches.mean(-1, True)
    norm = patches.norm(dim=-1, keepdim=True) + 1e-6
    return patches.div_(norm), norm


def _trace(structure: Tensor) -> Tensor:
    return structure[..., 0, 0] + structure[..., 1, 1]
