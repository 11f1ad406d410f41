"""Drafts, how near each came to the asked intensities, and what the user is told."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...filters.lowpass import LowPass
from ...media.captions import Tile, caption_grid

# Thumbnails are kept for the nearest drafts only, so that memory is the same for any number.
SHOWN = 8
THUMBNAIL_FRAMES = 12
THUMBNAIL_SIDE = 128
UNFIT = ("cut", "unreliable")


@dataclass(frozen=True)
class Draft:
    number: int
    seed: int
    filter: LowPass | None  # ALG's, if it is on the model.
    object_motion: float
    camera_motion: float
    verdict: str

    def errors(self, asked: tuple[float, float]) -> tuple[float, float]:
        return self.object_motion - asked[0], self.camera_motion - asked[1]

    def rank(self, asked: tuple[float, float]) -> tuple[bool, float]:
        return self.verdict in UNFIT, math.hypot(*self.errors(asked))

    def is_near(self, asked: tuple[float, float], tolerance: float) -> bool:
        return self.verdict not in UNFIT and max(map(abs, self.errors(asked))) <= tolerance

    def settings(self) -> str:
        return f"seed {self.seed}" + (f", ALG {self.filter}" if self.filter else "")

    def scores(self) -> str:
        fault = f" ({self.verdict}: passed over)" if self.verdict in UNFIT else ""
        return f"object {self.object_motion:.1f}, camera {self.camera_motion:.1f}{fault}"


class Choice:
    """The drafts of one run so far."""

    def __init__(self, asked: tuple[float, float], tolerance: float) -> None:
        self.asked, self.tolerance = asked, tolerance
        self.drafts: list[Draft] = []
        self.thumbnails: dict[Draft, Tensor] = {}
        self.seconds = 1.0

    def add(self, draft: Draft, frames: Tensor, fps: float) -> None:
        self.drafts.append(draft)
        self.thumbnails[draft], self.seconds = _thumbnail(frames), len(frames) / fps
        if len(self.thumbnails) > SHOWN:
            del self.thumbnails[max(self.thumbnails, key=self._rank)]

    def _rank(self, draft: Draft) -> tuple[bool, tuple[bool, float]]:
        return not draft.is_near(self.asked, self.tolerance), draft.rank(self.asked)

    @property
    def winner(self) -> Draft:
        return min(self.drafts, key=self._rank)

    @property
    def came_near(self) -> bool:
        return self.winner.is_near(self.asked, self.tolerance)

    def lines(self, *notes: str) -> list[str]:
        winner = self.winner
        lines = [
            f"Scout: asked for object {self.asked[0]:g}, camera {self.asked[1]:g}. "
            f"Finished draft {winner.number} of {len(self.drafts)}: {winner.settings()}."
        ]
        if winner.verdict in UNFIT:
            lines.append("Every draft had a cut or could not be measured. Try another seed.")
        elif not self.came_near:
            lines.append(
                f"No draft came within {self.tolerance:g} of that. The scout can only choose among "
                "what the model offers: raise drafts, or put the motion in the prompt."
            )
        drafts = (f"Draft {d.number}, {d.settings()}: {d.scores()}" for d in self.drafts)
        return [*lines, *notes, *drafts]

    def sheet(self) -> tuple[Tensor, float]:
        """The nearest drafts playing side by side, and that clip's frame rate."""
        tiles = [
            Tile(frames / 255, f"Draft {d.number}{': winner' * (d == self.winner)}\n{d.scores()}")
            for d, frames in self.thumbnails.items()
        ]
        rows = [tiles[start : start + 4] for start in range(0, len(tiles), 4)]
        grid = caption_grid(rows, min_side=192)
        return grid, len(grid) / self.seconds


def _thumbnail(frames: Tensor) -> Tensor:
    kept = torch.linspace(0, len(frames) - 1, min(len(frames), THUMBNAIL_FRAMES)).round().long()
    planes = frames[kept, :, :, :3].float().cpu().movedim(-1, 1)
    shrink = min(1.0, THUMBNAIL_SIDE / min(planes.shape[-2:]))
    small = F.interpolate(planes, scale_factor=shrink, mode="area")
    return (small.movedim(1, -1).clamp(0, 1) * 255).round().byte()
