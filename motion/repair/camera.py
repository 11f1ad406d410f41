"""Move a clip onto another camera path.

A path is (T, 3, 3) on the CPU, as the meter gives it: for each frame, the transform that takes a
place in the first frame to its place in that one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.resample import gaussian_pool, upsample
from ..vision.warp import as_frame, as_planes, homography_grid, in_view, sample

DONORS = 7  # frames that may lend their background, evenly spread
CHANGE = 0.04  # a place whose colour changes by more than this is not still
CELLS = 64  # on the short side of a map of what is still


class Moved(NamedTuple):
    frames: Tensor  # (T, H, W, C). Where nothing is known, the nearest edge is repeated
    known: Tensor  # (T, H, W), 1 where some frame showed that part of the scene


@torch.inference_mode()
def move_camera(frames: Tensor, path: Tensor, new_path: Tensor) -> Moved:
    """A (T, H, W, C) clip filmed along `path`, as it would look from `new_path`.

    What a frame lacks comes from the still parts of other frames, nearest in time first.
    """
    size, device = frames.shape[1:3], frames.device
    path, new_path = path.double(), new_path.double()
    donors = _donors(frames, path)
    moved = Moved(torch.empty_like(frames), torch.empty_like(frames[..., 0]))
    for index, to_scene in enumerate(new_path.inverse()):
        grid = homography_grid(path[index, None] @ to_scene, size, device)
        picture = sample(as_planes(frames[index]), grid, sharp=True)
        known = in_view(grid).float()
        for donor in sorted(donors, key=lambda donor: abs(donor.number - index)):
            if known.min() > 0.99:
                break
            grid = homography_grid(path[donor.number, None] @ to_scene, size, device)
            lent = sample(donor.planes, grid)
            gain = ((lent[:, -1] > 0.5) & in_view(grid)) * (1 - known)
            picture.lerp_(lent[:, :-1], gain)
            known += gain
        moved.frames[index], moved.known[index] = as_frame(picture), known[0]
    return moved


class _Donor(NamedTuple):
    number: int
    planes: Tensor  # (1, C + 1, H, W): the picture, then 1 where it is still


def _donors(frames: Tensor, path: Tensor) -> list[_Donor]:
    """A place is still unless it differs in every neighbouring donor that shows it."""
    size = frames.shape[1:3]
    indices = torch.linspace(0, len(frames) - 1, min(DONORS, len(frames))).round().long().tolist()
    small = torch.cat([_thumbnail(as_planes(frames[index])) for index in indices])
    donors = []
    for place, index in enumerate(indices):
        others = [n for n in range(len(indices)) if 0 < abs(n - place) <= 2]
        still = torch.ones_like(small[0, 0])
        if others:
            transforms = path[[indices[n] for n in others]] @ path[index].inverse()
            grid = homography_grid(transforms, small.shape[-2:], small.device)
            seen = in_view(grid)
            differs = _changed(sample(small[others], grid), small[place]) & seen
            still = (2 * differs.sum(0) <= seen.sum(0)).float()
        mask = upsample(still, size)
        planes = torch.cat([as_planes(frames[index]), mask[None, None]], 1)
        donors.append(_Donor(index, planes))
    return donors


def _thumbnail(planes: Tensor) -> Tensor:
    """Pictures blurred down to the size at which stillness is judged."""
    size: Sequence[int] = planes.shape[-2:]
    step = max(1, min(size) / CELLS)
    return gaussian_pool(planes, [round(side / step) for side in size], 0.8 * step)


def _changed(thumbnails: Tensor, reference: Tensor) -> Tensor:
    """(N, h, w): where aligned thumbnails differ from a (C, h, w) one."""
    return (thumbnails - reference).abs().amax(1) > CHANGE
