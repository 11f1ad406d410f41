"""Watch one DiT block during a run, as in section C.3 of the ALG paper's supplement."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..media.components import principal_components
from . import host
from .families import family_of
from .host import Pass, SamplerCall

KEY = "unfreeze_features"
AUTOMATIC = -1
PAPERS_FRAME = 4


@dataclass(frozen=True)
class Snapshot:
    step: int
    sigma: float
    components: Tensor


def choose_steps(steps: int, tiles: int) -> list[int]:
    """Up to `tiles` steps from first to last, closest together early, where the shortcut is."""
    chosen = [0]
    for tile in range(1, min(tiles, steps)):
        geometric = round(steps ** (tile / (min(tiles, steps) - 1))) - 1
        chosen.append(max(geometric, chosen[-1] + 1))
    return chosen


class Recorder:
    """Sample with `watch(model)`, then read `snapshots`.

    It watches the positive pass of the batch's first video, and reduces each frame that it takes
    to three components at once.
    """

    def __init__(
        self,
        model: ModelPatcher,
        latent_shape: Sequence[int],
        steps: Sequence[int],
        *,
        block: int = AUTOMATIC,
        frame: int = AUTOMATIC,
    ) -> None:
        network = model.get_model_object("diffusion_model")
        family = family_of(model)
        if not family.shows_blocks or len(latent_shape) != 5:
            raise ValueError(
                f"ALGFeatureMap cannot look inside {family.name}. Use a Wan, LTX "
                "or HunyuanVideo model with a video latent."
            )
        self._shape = tuple(latent_shape)
        patch = getattr(network, "patch_size", (1, 1, 1))
        self._grid = [math.ceil(n / p) for n, p in zip(self._shape[2:], patch, strict=True)]
        blocks, frames = len(getattr(network, family.blocks)), self._grid[0]
        self.block = _choose("block", block, blocks, blocks // 2, "this model's blocks")
        self.frame = _choose("frame", frame, frames, PAPERS_FRAME, "this latent's frames")

        self.snapshots: list[Snapshot] = []
        self._chosen = self._wanted = list(steps)
        self._step = 0
        self._taken: tuple[float, Tensor] | None = None

    def watch(self, model: ModelPatcher) -> ModelPatcher:
        # Not kept on self: that cycle would hold the model in memory until the next collection.
        return host.wrap_sampler(model, KEY, self._sample)

    def _sample(self, call: SamplerCall) -> Tensor:
        # Afresh, because the scout's drafts are runs too, and the last run is the video.
        self.snapshots, self._wanted, self._step, self._taken = [], self._chosen, 0, None
        with call.own_options() as options:
            host.on_step(options, KEY, self._finish_step)
            host.on_prediction(options, KEY, self._on_prediction)
            host.on_pass(options, KEY, self._on_pass)
            return call.run()

    def _finish_step(self, step: int, *_: Any) -> None:
        if self._taken is not None:
            sigma, features = self._taken
            if not features.isfinite().all():
                raise ValueError(
                    f"Block {self.block} gave NaN or infinity at step {step + 1}, so the video "
                    "would be black too. Lower cfg, or load the model in higher precision."
                )
            self.snapshots.append(Snapshot(step, sigma, principal_components(features)))
            # A step that a cache skipped stays wanted, so the next one stands in for it.
            self._wanted = [wanted for wanted in self._wanted if wanted > step]
        elif not self.snapshots:
            raise ValueError(
                "ALGFeatureMap saw no positive pass over the whole video in the first step. Take "
                "off context windows, areas and timestep ranges, and caches from other packs."
            )
        self._step, self._taken = step + 1, None

    def _on_prediction(self, x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        self._taken = None  # a second-order sampler also predicts between its steps
        return predict()

    def _on_pass(self, batch: Pass) -> Tensor:
        if (
            self._taken is None
            and any(wanted <= self._step for wanted in self._wanted)
            and batch.positive_part is not None
            and tuple(batch.video_shape[2:]) == self._shape[2:]
        ):
            row = batch.positive_part * self._shape[0]
            sigma = float(batch.sigma[row])

            def take(tokens: Tensor) -> None:
                self._taken = sigma, self._cut_frame(tokens[row])

            batch.watch_block(self.block, take)
        return batch.run()

    def _cut_frame(self, tokens: Tensor) -> Tensor:
        frames, height, width = self._grid
        start, end = self.frame * height * width, (self.frame + 1) * height * width
        # Fewer tokens are fine: LTX drops some of the guides that it appends.
        if not end <= len(tokens) <= frames * height * width:
            raise ValueError(
                f"ALGFeatureMap cannot find frame {self.frame} among this model's tokens, because "
                "references or guides are mixed in. Choose an earlier frame, or take those off."
            )
        # A copy: later blocks work in place, and a view would keep the whole video alive.
        return tokens[start:end].to("cpu", copy=True).reshape(height, width, -1)


def _choose(name: str, index: int, count: int, automatic: int, things: str) -> int:
    if index == AUTOMATIC:
        return min(automatic, count - 1)
    if not 0 <= index < count:
        raise ValueError(
            f"{name} is {index}, but {things} are 0 to {count - 1}. "
            f"Choose one of them, or {AUTOMATIC} for the default."
        )
    return index
