"""The masks that a user may give: where the subject is, and what to leave out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..frames import Bars, ClipError, crop_bars
from ..vision.maps import dilate
from ..vision.resample import gaussian_pool

WHITE = 0.5  # a mask's value, over which a pixel is marked
# The share of a cell that must be marked, and the cells by which the result is dilated. What is
# ignored gets more, since a change there disturbs the windows of the cells round it.
SUBJECT_COVER, SUBJECT_MARGIN = 0.2, 1
IGNORED_COVER, IGNORED_MARGIN = 0.1, 3
SCORED_SHARE = 1 / 8  # of a marked subject's cells: the fastest, which give its speed


@dataclass(frozen=True)
class Mask:
    """White marks the region. It has any size, and is stretched over the frame."""

    name: str
    planes: Tensor  # (1 or frames, h, w)

    @classmethod
    def of(cls, name: str, mask: Tensor | None) -> "Mask | None":
        if mask is None:
            return None
        if mask.ndim not in (2, 3) or not mask.numel():
            raise ClipError(
                f"{name} has the shape {tuple(mask.shape)}. "
                "Give one (height, width) mask, or one for each frame."
            )
        planes = mask.reshape(-1, *mask.shape[-2:])
        if not all(plane.isfinite().all() for plane in planes):
            raise ClipError(f"{name} holds NaN or infinite values. Make the mask again.")
        return cls(name, planes)

    def require_frames(self, count: int) -> None:
        if len(self.planes) not in (1, count):
            raise ClipError(
                f"{self.name} holds {len(self.planes)} masks, which is not the clip's number of "
                "frames. Give one mask for the whole clip, or one for each frame."
            )

    def coverage(self, indices: Sequence[int], bars: Bars, size: Sequence[int]) -> Tensor:
        """(frames, rows, columns): the share of each cell that is marked, in the given frames."""
        if indices[-1] >= len(self.planes):
            self.require_frames(indices[-1] + 1)
        planes = (crop_bars(self.planes[index % len(self.planes)], bars) for index in indices)
        return torch.stack([_coverage(plane, size) for plane in planes])


def _coverage(plane: Tensor, size: Sequence[int]) -> Tensor:
    return gaussian_pool(plane.float().clamp(0, 1), size, 0.4 * max(1, len(plane) / size[0]))


@dataclass(frozen=True)
class Regions:
    """Per pair and cell, 0 or 1."""

    backdrop: Tensor  # where the camera is read
    subject: Tensor  # where object motion is read
    has_subject_mask: bool

    def seen(self, overlays: Tensor) -> Tensor:
        """The cells to look at. A marked subject is never left out as an overlay."""
        if self.has_subject_mask:
            return self.subject + self.backdrop * (1 - overlays)
        return self.backdrop * (1 - overlays)

    def scored_cells(self, most: int) -> int:
        """How many of the fastest cells give the object's speed: fewer for a small marked one."""
        marked = self.subject.sum((1, 2)).max().item()
        return max(1, min(most, round(marked * SCORED_SHARE))) if self.has_subject_mask else most


@dataclass(frozen=True)
class Masks:
    subject: Mask | None
    ignore: Mask | None

    @classmethod
    def of(cls, subject: Tensor | None, ignore: Tensor | None) -> "Masks":
        masks = cls(Mask.of("subject_mask", subject), Mask.of("ignore_mask", ignore))
        if masks.subject and masks.subject.planes.max().item() < WHITE:
            raise ClipError("subject_mask marks nothing. Paint the subject white, or unplug it.")
        for mask in filter(None, (masks.subject, masks.ignore)):
            if mask.planes.min().item() > WHITE:
                raise ClipError(f"{mask.name} covers the whole picture. Invert it, or unplug it.")
        return masks

    def require_frames(self, count: int) -> None:
        for mask in filter(None, (self.subject, self.ignore)):
            mask.require_frames(count)

    def regions(
        self, indices: Sequence[int], bars: Bars, size: Sequence[int], device: torch.device
    ) -> Regions:
        def marked(mask: Mask, min_cover: float, margin: int) -> Tensor:
            cells = (mask.coverage(indices, bars, size).to(device) > min_cover).float()
            return dilate(torch.maximum(cells[:-1], cells[1:]), margin)

        seen = torch.ones(len(indices) - 1, *size, device=device)
        if self.ignore:
            seen = 1 - marked(self.ignore, IGNORED_COVER, IGNORED_MARGIN)
        if self.subject is None:
            return Regions(seen, seen, has_subject_mask=False)
        subject = marked(self.subject, SUBJECT_COVER, SUBJECT_MARGIN)
        return Regions(seen * (1 - subject), seen * subject, has_subject_mask=True)
