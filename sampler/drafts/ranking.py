"""The drafts of one job: their scores, the best of them, and a preview."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...media.captions import Tile, caption_grid, resize
from ...motion.meter import Measurement
from ...motion.target import has_valid_scores
from ..alg.patch import KEY as ALG
from ..dymos.patch import KEY as DYMOS
from ..reporting import save_preview
from .reader import LatentReader, MeasuredLatent
from .segments import SamplingState

MAX_THUMBNAILS = 6  # Only the best drafts keep one, so that memory does not grow with their number.
THUMBNAIL_FRAMES = 12
THUMBNAIL_WIDTH = 192  # pixels; two fill a node's width

Rank = tuple[float, ...]  # lower is better


@dataclass(frozen=True)
class Draft:
    """The settings and scores of one try. The fields are its JSON."""

    number: int  # from 1
    seed: int
    alg_strength: float | None  # None without ALG
    dymos_strength: float | None  # None without DyMoS
    object_motion: float
    camera_motion: float
    verdict: str

    def settings_text(self) -> str:
        alg = "" if self.alg_strength is None else f", ALG strength {self.alg_strength:g}"
        dymos = "" if self.dymos_strength is None else f", DyMoS strength {self.dymos_strength:g}"
        return f"seed {self.seed}{alg}{dymos}"

    def scores_text(self) -> str:
        problem = "" if has_valid_scores(self.verdict) else f" ({self.verdict})"
        return f"object {self.object_motion:.1f}, camera {self.camera_motion:.1f}{problem}"


class DraftRanking:
    def __init__(self, reader: LatentReader, rank: Callable[[Measurement], Rank]) -> None:
        self._reader, self._rank = reader, rank
        self._ranks: dict[Draft, Rank] = {}
        self._thumbnails: dict[Draft, Tensor] = {}

    @property
    def drafts(self) -> list[Draft]:
        return list(self._ranks)

    @property
    def winner(self) -> Draft:
        return min(self._ranks, key=self._ranks.__getitem__)

    def add(self, state: SamplingState, measured: MeasuredLatent) -> Draft:
        motion, options = measured.motion, self._reader.call.options
        draft = Draft(
            number=len(self._ranks) + 1,
            seed=state.seed,
            alg_strength=_strength(state.alg_strength, options.get(ALG)),
            dymos_strength=_strength(state.dymos_strength, options.get(DYMOS)),
            object_motion=motion.object_motion,
            camera_motion=motion.camera_motion,
            verdict=motion.verdict,
        )
        self._ranks[draft] = self._rank(motion)
        self._thumbnails[draft] = _thumbnail(measured.frames)
        best = sorted(self._thumbnails, key=self._ranks.__getitem__)[:MAX_THUMBNAILS]
        self._thumbnails = {each: self._thumbnails[each] for each in best}
        return draft

    def preview(self, winner: Draft) -> list[dict[str, str]]:
        """Save an animation of the best drafts, two to a row and `winner` first."""
        tiles = []
        for draft in sorted(self._thumbnails, key=lambda draft: draft is not winner):
            title = f"Draft {draft.number}" + (": winner" if draft is winner else "")
            tiles.append(Tile(self._thumbnails[draft] / 255, f"{title}\n{draft.scores_text()}"))
        grid = caption_grid([tiles[at : at + 2] for at in range(0, len(tiles), 2)], min_side=1)
        return save_preview(grid, (len(grid) - 1) / self._reader.seconds)


def _strength(override: float | None, lever_settings: Any) -> float | None:
    return lever_settings.strength if override is None and lever_settings else override


def _thumbnail(frames: Tensor) -> Tensor:
    """(T, h, w, 3) bytes, from the first frame to the last."""
    kept = torch.linspace(0, len(frames) - 1, min(len(frames), THUMBNAIL_FRAMES)).round().long()
    height = max(1, round(THUMBNAIL_WIDTH * frames.shape[1] / frames.shape[2]))
    small = torch.stack([resize(frames[index], height, THUMBNAIL_WIDTH) for index in kept])
    return (small * 255).round().byte()
