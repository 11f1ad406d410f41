"""What moves against the scene, and where it would go next. Frames are (H, W, 3)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...motion.frames import LUMA, WORKING_SIDE, block_average, crop_and_resize
from ...motion.vision.flow import Pyramid, estimate_flow
from ...motion.vision.resample import gaussian_pool, upsample
from ...motion.vision.warp import homography_grid, in_view, pixel_grid, pixel_size, sample

FAINTEST = 0.02  # a vector that explains less of a change in colour is noise
BODY = 6.0  # sigma, in cells, of what is taken to move as one


class Subject(NamedTuple):
    """On a coarse grid of cells, in the coordinates of `motion.vision.warp`."""

    flow: Tensor  # (1, 2, h, w): towards the other frame, with the camera's part taken out
    evidence: Tensor  # (1, 1, h, w): the change in colour that the flow explains

    def mask(self, size: torch.Size) -> Tensor:
        """(1, 1, H, W), 1 on the subject and a little round it."""
        evidence = gaussian_pool(self.evidence, self.evidence.shape[-2:], 1.5)
        inside = (8 * evidence / evidence.max().clamp(min=FAINTEST) - 1).clamp(0, 1)
        return upsample(F.max_pool2d(inside, 3, 1, 1), size)

    def body_flow(self) -> Tensor:
        """The flow of whole bodies. Carried on for long, the flow of their parts tears them."""
        weight, cells = self.evidence**2, self.evidence.shape[-2:]
        sums = torch.cat([self.flow * weight, weight], 1)
        near = gaussian_pool(sums, cells, BODY) + 1e-3 * sums.mean((2, 3), keepdim=True)
        return near[:, :2] / (near[:, 2:] + 1e-12)


def find_subject(frame: Tensor, other: Tensor, camera: Tensor) -> Subject:
    """In `frame`. The transform `camera` takes its scenery to where `other` shows it."""
    small = torch.stack([block_average(each, WORKING_SIDE, colour=True) for each in (frame, other)])
    own, later = crop_and_resize(small, (0, 0), WORKING_SIDE).split(1)
    size = own.shape[-2:]
    aligned = sample(later, homography_grid(camera[None], size, own.device), sharp=True)
    grey = torch.cat([own, aligned]).movedim(1, -1) @ own.new_tensor(LUMA)
    flow = estimate_flow(Pyramid.of(grey))
    flow = flow * pixel_size(*size, own.device)
    cells = flow.shape[-2:]
    followed = sample(aligned, pixel_grid(*size, own.device) + upsample(flow, size))
    still, moving = (
        gaussian_pool((own - x).abs().amax(1, True), cells, 3.0) for x in (aligned, followed)
    )
    seen = in_view(homography_grid(camera[None], cells, own.device))
    return Subject(flow, (still - moving).relu() * seen)


def persistence(subjects: list[Subject]) -> float:
    """1 for a subject that heads one way all along, and near 0 for one that sways or churns."""
    pulls = torch.cat([subject.flow * subject.evidence**2 for subject in subjects])
    net, gross = pulls.sum((0, 2, 3)).norm(), pulls.norm(dim=1).sum()
    return float(net / (gross + 1e-12))
