"""Make a plan's frames, in one more reading of the clip, holding three frames at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..frames import Bars
from ..vision.interpolate import Interpolator, bracketing_frames, interpolate_frame
from ..vision.resample import gaussian_pool, upsample
from ..vision.warp import homography_grid, in_view, warp
from .plan import Plan
from .proxy import inside_bars

SEAM_CELLS = 96  # on the short side
FEATHER = 1.0  # sigma, in those cells, of the fade from a frame into what fills its border


def render(
    frames: Iterable[Tensor],
    plan: Plan,
    positions: Iterable[float],
    model: Interpolator | None = None,
) -> Iterator[Tensor]:
    """The frames at some of `plan.positions`. `model` makes new ones in place of the flow."""
    for first, second, share in bracketing_frames(_kept(frames, plan), positions):
        if share == 1 or first.shot is not second.shot:
            yield (first if share < 0.5 else second).alone()
        elif model:
            yield model(first.alone(), second.alone(), share)
        elif first.view is None or second.view is None:
            yield interpolate_frame(first.frame, second.frame, share)
        else:
            views = torch.stack([first.view, second.view])
            pictures = (inside_bars(source.frame, plan.bars) for source in (first, second))
            made = interpolate_frame(next(pictures), next(pictures), share, views)
            yield second.shot.finish(made, views, second.frame)


@dataclass
class _Shot:
    """A locked camera sees each place where the last frame had it, so that frame fills this."""

    bars: Bars
    last: Tensor | None = None

    def finish(self, picture: Tensor, views: Tensor, source: Tensor) -> Tensor:
        """Fill what `views` lack, and put the picture between the source's bars."""
        corners = torch.tensor([[-1, 1, -1, 1], [-1, -1, 1, 1], [1, 1, 1, 1]]).to(views)
        reached = views @ corners
        if self.last is not None and (reached[:, :2].abs() > reached[:, 2:]).any():
            picture.lerp_(self.last, _lacking(views, picture)[..., None].to(picture))
        self.last = picture
        if picture.shape == source.shape:
            return picture
        frame = source.clone()
        inside_bars(frame, self.bars).copy_(picture)
        return frame


class _Source(NamedTuple):
    frame: Tensor
    view: Tensor | None
    shot: _Shot

    def alone(self) -> Tensor:
        if self.view is None:
            return self.frame
        picture = warp(inside_bars(self.frame, self.shot.bars), self.view)
        return self.shot.finish(picture, self.view[None], self.frame)


def _kept(frames: Iterable[Tensor], plan: Plan) -> Iterator[_Source]:
    kept, views = set(plan.sources()[0]), plan.views()
    starts, shot = {shot.start for shot in plan.shots}, _Shot(plan.bars)
    for index, frame in enumerate(frames):
        if index in starts:
            # The first frame has the whole picture, and a retime may skip it.
            whole = warp(inside_bars(frame, plan.bars), views[index]) if index in views else None
            shot = _Shot(plan.bars, whole)
        if index in kept:
            yield _Source(frame, views.get(index), shot)


def _lacking(views: Tensor, picture: Tensor) -> Tensor:
    """(H, W): 1 where a view has no picture, fading to 0 a little way inside."""
    size = picture.shape[:2]
    cells = [round(side * SEAM_CELLS / min(size)) for side in size]
    # Sampled from edge to edge, so that a gap thinner than a cell is found too.
    to_edges = torch.diag(views.new_tensor([n / (n - 1) for n in cells[::-1]] + [1]))
    missing = ~in_view(homography_grid(views @ to_edges, cells, picture.device) * 0.9999).all(0)
    return upsample(gaussian_pool(missing.float(), cells, FEATHER).mul_(4).clamp_(max=1), size)
