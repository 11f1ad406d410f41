"""PCA of one DiT block's activations during a run, as in section C.3 of the ALG paper."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..media.components import principal_components
from .families import family_of
from .host import hooks
from .host.hooks import ModelPass
from .host.sampling import SamplerCall, wrap_sampler

KEY = "unfreeze_features"
AUTOMATIC = -1
PAPER_FRAME = 4  # the latent frame that the paper shows


@dataclass(frozen=True)
class FeatureMap:
    step: int
    sigma: float
    components: Tensor  # the first three principal components of one frame's tokens


def choose_steps(steps: int, tiles: int) -> list[int]:
    """Up to `tiles` steps from first to last, spaced geometrically since motion is set early."""
    chosen = [0]
    for tile in range(1, min(tiles, steps)):
        geometric = round(steps ** (tile / (min(tiles, steps) - 1))) - 1
        chosen.append(max(geometric, chosen[-1] + 1))
    return chosen


class FeatureRecorder:
    """Sample with `watch(model)`, then read `maps`.

    It captures one frame of the batch's first video in the positive pass, and keeps only the
    principal components, to save memory.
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
        if not family.can_watch_blocks or len(latent_shape) != 5:
            raise ValueError(
                f"ALGFeatureMap cannot look inside {family.name}. Use a Wan, LTX "
                "or HunyuanVideo model with a video latent."
            )
        self._shape = tuple(latent_shape)
        patch = getattr(network, "patch_size", (1, 1, 1))
        self._grid = [math.ceil(n / p) for n, p in zip(self._shape[2:], patch, strict=True)]
        blocks, frames = len(getattr(network, family.blocks)), self._grid[0]
        self.block = _resolve_index("block", block, blocks, blocks // 2, "this model's blocks")
        self.frame = _resolve_index("frame", frame, frames, PAPER_FRAME, "this latent's frames")

        self.maps: list[FeatureMap] = []
        self._steps = self._pending = list(steps)
        self._step = 0
        self._captured: tuple[float, Tensor] | None = None

    def watch(self, model: ModelPatcher) -> ModelPatcher:
        # Not kept on self: that cycle would hold the model in memory until the next collection.
        return wrap_sampler(model, KEY, self._sample)

    def _sample(self, call: SamplerCall) -> Tensor:
        # Reset for each run: the scout's drafts are runs too, and only the last makes the video.
        self.maps, self._pending, self._step, self._captured = [], self._steps, 0, None
        with call.temporary_options() as options:
            hooks.on_step(options, KEY, self._finish_step)
            hooks.on_prediction(options, KEY, self._on_prediction)
            hooks.on_pass(options, KEY, self._on_pass)
            return call.run()

    def _finish_step(self, step: int, *_: Any) -> None:
        if self._captured is not None:
            sigma, features = self._captured
            if not features.isfinite().all():
                raise ValueError(
                    f"Block {self.block} gave NaN or infinity at step {step + 1}, so the video "
                    "would be black too. Lower cfg, or load the model in higher precision."
                )
            self.maps.append(FeatureMap(step, sigma, principal_components(features)))
            # A step that a cache skipped stays pending, so the next one is drawn in its place.
            self._pending = [pending for pending in self._pending if pending > step]
        elif not self.maps:
            raise ValueError(
                "ALGFeatureMap saw no positive pass over the whole video in the first step. Take "
                "off context windows, areas and timestep ranges, and caches from other packs."
            )
        self._step, self._captured = step + 1, None

    def _on_prediction(self, x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        self._captured = None  # a second-order sampler also predicts between its steps
        return predict()

    def _on_pass(self, model_pass: ModelPass) -> Tensor:
        if (
            self._captured is None
            and any(step <= self._step for step in self._pending)
            and model_pass.positive_chunk is not None
            and tuple(model_pass.video_shape[2:]) == self._shape[2:]
        ):
            row = model_pass.positive_chunk * self._shape[0]
            sigma = float(model_pass.sigma[row])

            def capture(tokens: Tensor) -> None:
                self._captured = sigma, self._frame_tokens(tokens[row])

            model_pass.watch_block(self.block, capture)
        return model_pass.run()

    def _frame_tokens(self, tokens: Tensor) -> Tensor:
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


def _resolve_index(name: str, index: int, count: int, automatic: int, things: str) -> int:
    if index == AUTOMATIC:
        return min(automatic, count - 1)
    if not 0 <= index < count:
        raise ValueError(
            f"{name} is {index}, but {things} are 0 to {count - 1}. "
            f"Choose one of them, or {AUTOMATIC} for the default."
        )
    return index
