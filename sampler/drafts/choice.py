"""The drafts of one run: which seed to try next, which is best so far, and how they look."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ...filters.ranges import check_range
from ...media.captions import Tile, caption_grid, resize
from ..alg.patch import KEY as ALG
from ..alg.settings import MAX_STRENGTH
from ..job import save_preview
from .reader import Reading
from .segments import SegmentedRun, State, draft_seeds

MAX_DRAFTS = 256
UNFIT = ("cut", "unreliable")
STRENGTH_STEP = 0.5
# Thumbnails are kept for the best drafts only, so that memory is the same for any number.
SHOWN = 6
THUMBNAIL_FRAMES = 12
THUMBNAIL_WIDTH = 192  # two fill a node


@dataclass(frozen=True)
class Draft:
    number: int
    seed: int
    alg_strength: float | None  # None without ALG
    object_motion: float
    camera_motion: float
    verdict: str

    @property
    def is_fit(self) -> bool:
        return self.verdict not in UNFIT

    def settings(self) -> str:
        alg = "" if self.alg_strength is None else f", ALG strength {self.alg_strength:g}"
        return f"seed {self.seed}{alg}"

    def scores(self) -> str:
        fault = "" if self.is_fit else f" ({self.verdict})"
        return f"object {self.object_motion:.1f}, camera {self.camera_motion:.1f}{fault}"

    def text(self) -> str:
        return f"Draft {self.number}, {self.settings()}: {self.scores()}"


class Choice:
    """Of two fit drafts, the one with the lower `rank` is better."""

    def __init__(self, legs: SegmentedRun, rank: Callable[[Draft], tuple[float, ...]]) -> None:
        self.legs = legs
        self.drafts: list[Draft] = []
        self._rank = lambda draft: (not draft.is_fit, rank(draft))
        self._thumbnails: dict[Draft, Tensor] = {}
        self._seconds = 1.0

    @property
    def winner(self) -> Draft:
        return min(self.drafts, key=self._rank)

    def starts(self, most: int, steps: int, subject: tuple[float, float] | None) -> Iterator[State]:
        """The start of each draft of `steps` steps. `add` it before asking for the next.

        ALG's strength rises after a subject that was slower than the range `subject`. It falls
        after a faster one, and after a cut, which is ALG's known harm.
        """
        check_range("drafts", most, 1, MAX_DRAFTS)
        alg = self.legs.call.options.get(ALG)
        strength: float = alg.strength if alg else 0.0
        window = alg.window(self.legs.steps) if alg and strength and alg.duration else ()
        # A draft must feel ALG, and no later stage may go on with a strength of its own.
        can_steer = window and min(window) < steps and max(window) < self.legs.stage_end(0)
        for seed in draft_seeds(self.legs.call.seed or 0, most):
            yield self.legs.start(seed, strength if can_steer else None)
            last = self.drafts[-1]
            if not (can_steer and subject):
                continue
            if not last.is_fit or last.object_motion > subject[1]:
                strength = round(max(strength - STRENGTH_STEP, min(strength, STRENGTH_STEP)), 6)
            elif last.object_motion < subject[0]:
                strength = round(min(strength + STRENGTH_STEP, MAX_STRENGTH), 6)

    def add(self, state: State, reading: Reading) -> Draft:
        motion = reading.motion
        draft = Draft(
            len(self.drafts) + 1,
            state.seed,
            self.legs.alg_strength(state),
            motion.object_motion,
            motion.camera_motion,
            motion.verdict,
        )
        self.drafts.append(draft)
        self._thumbnails[draft] = _thumbnail(reading.frames)
        self._seconds = len(reading.frames) / reading.fps
        if len(self._thumbnails) > SHOWN:
            del self._thumbnails[max(reversed(self._thumbnails), key=self._rank)]
        return draft

    def sheet(self) -> Tensor:
        """The best drafts playing side by side, the winner first."""
        tiles = [
            Tile(
                self._thumbnails[draft] / 255,
                f"Draft {draft.number}{': winner' * (draft == self.winner)}\n{draft.scores()}",
            )
            for draft in sorted(self._thumbnails, key=self._rank)
        ]
        return caption_grid([tiles[at : at + 2] for at in range(0, len(tiles), 2)], min_side=1)

    def preview(self) -> list[dict[str, str]]:
        sheet = self.sheet()
        return save_preview(sheet, len(sheet) / self._seconds)


def _thumbnail(frames: Tensor) -> Tensor:
    kept = torch.linspace(0, len(frames) - 1, min(len(frames), THUMBNAIL_FRAMES)).round().long()
    height = max(1, round(THUMBNAIL_WIDTH * frames.shape[1] / frames.shape[2]))
    small = torch.stack([resize(frames[index], height, THUMBNAIL_WIDTH) for index in kept])
    return (small * 255).round().byte()
