"""PCA of one DiT block's activations during a run, as in section C.3 of the ALG paper."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..filters.ranges import check_widgets, widget
from ..media.components import principal_components
from .families import family_of
from .families.tokens import token_grid
from .host import hooks
from .host.hooks import ModelPass
from .host.sampling import SamplerCall, wrap_sampler
from .ksampler import MOST_STEPS, KSamplerInputs, Latent

KEY = "unfreeze_features"
AUTOMATIC = -1
PAPER_FRAME = 4  # the latent frame that the paper shows


@dataclass(frozen=True)
class FeatureSettings:
    block: int = widget(AUTOMATIC, (AUTOMATIC, 999))
    frame: int = widget(AUTOMATIC, (AUTOMATIC, 9999))
    tiles: int = widget(8, (1, 64))
    end_at_step: int = widget(MOST_STEPS, (1, MOST_STEPS))

    def __post_init__(self) -> None:
        check_widgets(self)


@dataclass(frozen=True)
class FeatureMap:
    components: Tensor  # the first three principal components of one frame's tokens
    caption: str


def sample_with_maps(
    model: Any, sampler: KSamplerInputs, sigmas: Tensor | None, settings: FeatureSettings
) -> tuple[Latent, list[FeatureMap]]:
    maps: list[FeatureMap] = []

    def sample(call: SamplerCall) -> Tensor:
        recorder = _FeatureRecorder(call, settings, sampler.steps)
        samples = recorder.run()
        maps[:] = recorder.maps  # The scout's drafts are runs too, but the last makes the video.
        return samples

    latent = sampler.run(wrap_sampler(model, KEY, sample), sigmas, settings.end_at_step)
    if not maps:
        raise ValueError(f"{sampler.sampler_name} shows no step to draw. Choose another sampler.")
    return latent, maps


def choose_steps(steps: int, tiles: int) -> list[int]:
    """Up to `tiles` steps from first to last, spaced geometrically since motion is set early."""
    chosen = [0]
    for tile in range(1, min(tiles, steps)):
        geometric = round(steps ** (tile / (min(tiles, steps) - 1))) - 1
        chosen.append(max(geometric, chosen[-1] + 1))
    return chosen


class _FeatureRecorder:
    """Captures one frame of the batch's first video in the positive's passes of one run."""

    def __init__(self, call: SamplerCall, settings: FeatureSettings, steps: int) -> None:
        network, family = call.patcher.model.diffusion_model, family_of(call.patcher)
        if not family.can_watch_blocks or call.video.ndim != 5:
            raise ValueError(
                f"The feature map cannot look inside {family.name}. Use a Wan, LTX "
                "or HunyuanVideo model with a video latent."
            )
        self.call, self.steps, self.grid = call, steps, token_grid(network, call.video.shape)
        blocks = len(getattr(network, family.blocks))
        self.block = _resolve_index("block", settings.block, blocks, blocks // 2, "model")
        self.frame = _resolve_index("frame", settings.frame, self.grid[0], PAPER_FRAME, "latent")
        self.maps: list[FeatureMap] = []  # only principal components are kept, to save memory
        self._pending = choose_steps(min(steps, settings.end_at_step), settings.tiles)
        self._step = 0
        self._captured: tuple[float, Tensor] | None = None

    def run(self) -> Tensor:
        with self.call.temporary_options() as options:
            hooks.on_step(options, KEY, self._finish_step)
            hooks.on_prediction(options, KEY, self._on_prediction)
            hooks.on_pass(options, KEY, self._on_pass)
            return self.call.run()

    def _finish_step(self, step: int, *_: Any) -> None:
        if self._captured is not None:
            sigma, features = self._captured
            if not features.isfinite().all():
                raise ValueError(
                    f"Block {self.block} gave NaN or infinity at step {step + 1}, so the video "
                    "would be black too. Lower cfg, or load the model in higher precision."
                )
            where = f"block {self.block}, frame {self.frame}"
            caption = f"Step {step + 1} of {self.steps}\nsigma {sigma:.3f}, {where}"
            self.maps.append(FeatureMap(principal_components(features), caption))
            # A step that a cache skipped stays pending, so the next one is drawn in its place.
            self._pending = [pending for pending in self._pending if pending > step]
        elif not self.maps:
            raise ValueError(
                "The feature map saw no positive pass over the whole video in the first step. Take "
                "off context windows, areas and timestep ranges, and caches from other packs."
            )
        self._step, self._captured = step + 1, None

    def _on_prediction(self, x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        self._captured = None  # a second-order sampler also predicts between its steps
        return predict()

    def _on_pass(self, model_pass: ModelPass) -> Tensor:
        is_positive, video = self.call.positive_chunks(model_pass), self.call.video
        if (
            self._captured is None
            and any(step <= self._step for step in self._pending)
            and any(is_positive)
            and model_pass.video_shape[2:] == video.shape[2:]
        ):
            row = is_positive.index(True) * len(video)
            sigma = float(model_pass.sigma[row])

            def capture(tokens: Tensor) -> None:
                self._captured = sigma, self._frame_tokens(tokens[row])

            model_pass.watch_block(self.block, capture)
        return model_pass.run()

    def _frame_tokens(self, tokens: Tensor) -> Tensor:
        frames, height, width = self.grid
        start, end = self.frame * height * width, (self.frame + 1) * height * width
        # Fewer tokens are fine: LTX drops some of the guides that it appends.
        if not end <= len(tokens) <= frames * height * width:
            raise ValueError(
                f"The feature map cannot find frame {self.frame} in this model, because "
                "references or guides are mixed in. Choose an earlier frame, or take those off."
            )
        # A copy: later blocks work in place, and a view would keep the whole video alive.
        return tokens[start:end].to("cpu", copy=True).reshape(height, width, -1)


def _resolve_index(name: str, index: int, count: int, automatic: int, owner: str) -> int:
    if index == AUTOMATIC:
        return min(automatic, count - 1)
    if not 0 <= index < count:
        raise ValueError(
            f"{name} is {index}, but this {owner}'s {name}s are 0 to {count - 1}. "
            f"Choose one of them, or {AUTOMATIC} for the default."
        )
    return index
