"""The masks that a user may give: where the subject is, and what to leave out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..frames import Bars, ClipError, crop_bars
from ..vision.maps import dilate
from ..vision.resample import gaussian_pool

SUBJECT, IGNORE = "subject_mask", "ignore_mask"  # as the messages name them
WHITE = 0.5  # a mask's value, over which a pixel is marked
# The share of a cell that must be marked, and the cells by which the result is dilated. What is
# ignored gets more, since a change there disturbs the windows of the cells round it.
SUBJECT_COVER, SUBJECT_MARGIN = 0.2, 1
IGNORED_COVER, IGNORED_MARGIN = 0.1, 3
SCORED_SHARE = 1 / 8  # of a marked subject's cells: the fastest, which give its speed
NOTHING_IGNORED = (
    f"{IGNORE} marks nothing, so nothing was left out. Paint white what must not count."
)
MAY_HAVE_LEFT = (
    f"One {SUBJECT} served the whole clip, so a subject that is outside it reads as frozen. "
    "If the subject travels, give a mask for each frame, or paint its whole path."
)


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


class Masks:
    """White marks a region. A mask of another shape is centre-cropped, as a start image is."""

    def __init__(self, subject: Tensor | None, ignore: Tensor | None) -> None:
        given = {SUBJECT: subject, IGNORE: ignore}
        self._planes = {name: _checked(name, m) for name, m in given.items() if m is not None}
        self._subject_shown = self._subject_read = False

    def require_frames(self, count: int, *, at_least: bool = False) -> None:
        """A mask serves a clip of `count` frames if it is one for all of them, or one for each."""
        for name, planes in self._planes.items():
            if len(planes) not in (1, count) and not (at_least and len(planes) > count):
                raise ClipError(
                    f"{name} holds {len(planes)} masks, which is not the clip's number of frames. "
                    "Give one mask for the whole clip, or one for each frame."
                )

    def regions(
        self, indices: Sequence[int], bars: Bars, size: Sequence[int], device: torch.device
    ) -> Regions:
        """For the pairs between the frames at `indices`, on a grid of cells of this `size`."""
        self.require_frames(indices[-1] + 1, at_least=True)

        def marked(name: str, min_cover: float, margin: int) -> Tensor:
            planes = self._planes[name]
            cover = [_coverage(planes[i % len(planes)], bars, size) for i in indices]
            cells = (torch.stack(cover).to(device) > min_cover).float()
            return dilate(torch.maximum(cells[:-1], cells[1:]), margin)

        seen = torch.ones(len(indices) - 1, *size, device=device)
        if IGNORE in self._planes:
            seen = 1 - marked(IGNORE, IGNORED_COVER, IGNORED_MARGIN)
        if SUBJECT not in self._planes:
            return Regions(seen, seen, has_subject_mask=False)
        subject = marked(SUBJECT, SUBJECT_COVER, SUBJECT_MARGIN)
        self._subject_shown |= bool(subject.any())
        self._subject_read |= bool((seen * subject).any())
        return Regions(seen * (1 - subject), seen * subject, has_subject_mask=True)

    def require_subject(self) -> None:
        """Once every frame has had its `regions`: some of the subject must have been read."""
        if SUBJECT not in self._planes or self._subject_read:
            return
        if self._subject_shown:
            raise ClipError(
                f"{IGNORE} hides all that {SUBJECT} marks. Wire a mask to only one of them."
            )
        raise ClipError(
            f"{SUBJECT} marks nothing that the clip shows. It is cropped to the clip's shape, as "
            "the start image is. Paint more of the subject, or unplug it."
        )

    def notes(self, *, has_frozen_stretch: bool) -> tuple[str, ...]:
        """Why the masks may not have done what the user meant."""
        notes = []
        if IGNORE in self._planes and self._planes[IGNORE].max().item() <= 0:
            notes.append(NOTHING_IGNORED)
        if SUBJECT in self._planes and len(self._planes[SUBJECT]) == 1 and has_frozen_stretch:
            notes.append(MAY_HAVE_LEFT)
        return tuple(notes)


def _checked(name: str, mask: Tensor) -> Tensor:
    """(1 or frames, h, w). Raises ClipError for a mask that cannot be used."""
    if mask.ndim not in (2, 3) or not mask.numel():
        raise ClipError(
            f"{name} has the shape {tuple(mask.shape)}. "
            "Give one (height, width) mask, or one for each frame."
        )
    planes = mask.reshape(-1, *mask.shape[-2:])
    if not all(plane.isfinite().all() for plane in planes):
        raise ClipError(f"{name} holds NaN or infinite values. Make the mask again.")
    if name == SUBJECT and planes.max().item() < WHITE:
        raise ClipError(f"{name} marks nothing. Paint the subject white, or unplug it.")
    if planes.min().item() > WHITE:
        raise ClipError(f"{name} covers the whole picture. Invert it, or unplug it.")
    return planes


def _coverage(plane: Tensor, bars: Bars, size: Sequence[int]) -> Tensor:
    """The share of each cell that is marked. The cells, `size`, lie inside the frame's `bars`."""
    frame_aspect = (size[1] / (1 - 2 * bars[1])) / (size[0] / (1 - 2 * bars[0]))
    height, width = plane.shape
    top = int(max(0, height - width / frame_aspect) / 2)
    left = int(max(0, width - height * frame_aspect) / 2)
    plane = crop_bars(plane[top : height - top, left : width - left], bars)
    return gaussian_pool(plane.float().clamp(0, 1), size, 0.4 * max(1, len(plane) / size[0]))
