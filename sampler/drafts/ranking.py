"""Best-of-N search over seeds: the next draft to try, the best so far, and a preview of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...filters.ranges import check_range
from ...media.captions import Tile, caption_grid
from ...motion.meter import Measurement
from ...motion.target import Target, has_valid_scores
from ..alg.settings import MAX_STRENGTH
from ..record import save_preview
from . import MAX_DRAFTS
from .reader import MeasuredLatent, Thumbnail
from .segments import SamplingState, SegmentedRun, draft_seeds

MAX_THUMBNAILS = 6  # Only the best drafts keep one, so that memory does not grow with their number.
STRENGTH_STEP = 0.5  # the change in ALG's strength from one draft to the next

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

    def text(self) -> str:
        return f"Draft {self.number}, {self.settings_text()}: {self.scores_text()}"


class DraftRanking:
    """Orders drafts by `rank`, with those that are cut or unreliable last."""

    def __init__(self, run: SegmentedRun, rank: Callable[[Measurement], Rank]) -> None:
        self._run, self._rank = run, rank
        self._ranks: dict[Draft, Rank] = {}
        self._thumbnails: dict[Draft, Thumbnail] = {}

    @property
    def drafts(self) -> list[Draft]:
        return list(self._ranks)

    @property
    def winner(self) -> Draft:
        return min(self._ranks, key=self._ranks.__getitem__)

    def starts(self, count: int, steps: int, target: Target | None) -> Iterator[SamplingState]:
        """The initial states of `count` drafts of `steps` steps. `add` each before the next.

        With a `target`, ALG's strength adapts from one draft to the next.
        """
        check_range("drafts", count, 1, MAX_DRAFTS)
        strength = self._run.adjustable_alg_strength(steps)
        for seed in draft_seeds(self._run.call.seed or 0, count):
            yield self._run.start(seed, strength)
            if strength and target:
                strength = _next_strength(strength, self.drafts[-1], target)

    def add(self, state: SamplingState, measured: MeasuredLatent) -> Draft:
        motion = measured.motion
        draft = Draft(
            number=len(self._ranks) + 1,
            seed=state.seed,
            alg_strength=self._run.alg_strength(state),
            dymos_strength=self._run.dymos_strength(state),
            object_motion=motion.object_motion,
            camera_motion=motion.camera_motion,
            verdict=motion.verdict,
        )
        self._ranks[draft] = (not has_valid_scores(motion.verdict), *self._rank(motion))
        self._thumbnails[draft] = measured.thumbnail
        best = sorted(self._thumbnails, key=self._ranks.__getitem__)[:MAX_THUMBNAILS]
        self._thumbnails = {each: self._thumbnails[each] for each in best}
        return draft

    def preview(self, winner: Draft) -> list[dict[str, str]]:
        """Save an animation of the best drafts, two to a row and `winner` first."""
        tiles = []
        for draft in sorted(self._thumbnails, key=lambda draft: draft is not winner):
            title = f"Draft {draft.number}" + (": winner" if draft is winner else "")
            frames = self._thumbnails[draft].frames / 255
            tiles.append(Tile(frames, f"{title}\n{draft.scores_text()}"))
        grid = caption_grid([tiles[at : at + 2] for at in range(0, len(tiles), 2)], min_side=1)
        return save_preview(grid, len(grid) / self._thumbnails[self.winner].seconds)


def _next_strength(strength: float, last: Draft, target: Target) -> float:
    """Higher after a slow subject. Lower after a fast one, or a cut, which strong ALG can cause."""
    if not has_valid_scores(last.verdict) or last.object_motion > target.max_object:
        return round(max(strength - STRENGTH_STEP, min(strength, STRENGTH_STEP)), 6)
    if last.object_motion < target.min_object:
        return round(min(strength + STRENGTH_STEP, MAX_STRENGTH), 6)
    return strength
