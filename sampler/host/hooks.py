"""ComfyUI's wrapper hooks inside a sampler, with the order of their arguments.

Each `on_*` function adds a wrapper to one run's options, in place of any under the same key.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from torch import Size, Tensor

from .conds import ID_KEY, Cond

Options = dict[str, Any]  # a patcher's `model_options`, or one run's copy of them
StepCallback = Callable[[int, Any, Any, int], Any]  # step, prediction, noisy latent, total steps


class HostError(RuntimeError):
    """This ComfyUI lacks a hook that sampling needs."""

    def __init__(self, lack: str) -> None:
        super().__init__(
            f"Unfreeze cannot work with this ComfyUI, {lack}. Update both, or bypass this node."
        )


def add_wrapper(
    wrappers: dict[str, Any], hook: str, key: str, wrapper: Any, *, outermost: bool = False
) -> None:
    """Add to a table of wrappers by hook and key. `hook` is a name in `WrappersMP`."""
    if not hasattr(WrappersMP, hook):
        raise HostError(f"which has no {hook} hook")
    hook = getattr(WrappersMP, hook)
    others = {name: chain for name, chain in wrappers.get(hook, {}).items() if name != key}
    ours = {key: [wrapper]}
    wrappers[hook] = ours | others if outermost else others | ours


def wrappers_in(options: Options) -> dict[str, Any]:
    wrappers: dict[str, Any] = options["transformer_options"].setdefault("wrappers", {})
    return wrappers


def wrap_network(model: Any, key: str, wrapper: Callable[..., Tensor]) -> None:
    """Change a patcher that we loaded, so that it runs `wrapper(forward, *args, **kwargs)`."""
    add_wrapper(model.wrappers, "DIFFUSION_MODEL", key, wrapper)


def set_loader(model: Any, load: Callable[..., Any], *args: Any) -> None:
    """Tell the host that `load(*args)` makes a second copy of this patcher, as for another GPU."""
    model.cached_patcher_init = load, args


def on_step(options: Options, key: str, callback: StepCallback) -> None:
    """Call back after each step, even under a patch that replaces the sampler's own callback."""

    def wrapped(executor: Any, *args: Any, **kwargs: Any) -> Any:
        guider, sigmas, extra_args, original_callback, *rest = args

        def both(*progress: Any) -> None:
            if original_callback is not None:
                original_callback(*progress)
            callback(*progress)

        return executor(guider, sigmas, extra_args, both, *rest, **kwargs)

    add_wrapper(wrappers_in(options), "SAMPLER_SAMPLE", key, wrapped)


def on_prediction(
    options: Options, key: str, wrapper: Callable[[Tensor, Tensor, Callable[[], Tensor]], Tensor]
) -> None:
    """Run `wrapper(x, sigma, predict)` whenever the sampler asks for a guided prediction."""

    def wrapped(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return wrapper(x, sigma, partial(executor, x, sigma, *args, **kwargs))

    add_wrapper(wrappers_in(options), "PREDICT_NOISE", key, wrapped, outermost=True)


def on_conds(options: Options, key: str, change: Callable[[Cond], Cond]) -> None:
    """Change each cond just before the host batches it with the others."""

    def wrapped(executor: Any, model: Any, conds: Any, *args: Any, **kwargs: Any) -> Any:
        changed = [branch and [change(cond) for cond in branch] for branch in conds]
        return executor(model, changed, *args, **kwargs)

    add_wrapper(wrappers_in(options), "CALC_COND_BATCH", key, wrapped)


@dataclass
class ModelPass:
    """One forward pass that is about to run, on a batch of one or more conds."""

    x: Tensor
    sigma: Tensor
    inputs: dict[str, Any]
    transformer_options: dict[str, Any]
    _executor: Any
    _other_args: list[Any]

    @property
    def network(self) -> torch.nn.Module:
        network: torch.nn.Module = self._executor.class_obj.diffusion_model
        return network

    @property
    def video_shape(self) -> Size:
        return Size(self.inputs.get("latent_shapes", [self.x.shape])[0])

    @property
    def first_frame_index(self) -> int | None:
        """Where the clip's first latent frame is in this pass. A context window may lack it."""
        window = self.transformer_options.get("context_window")
        if window is None:
            return 0
        anchor = getattr(window, "causal_anchor_index", None)  # a frame put before the window's
        frames = list(window.index_list) if anchor is None else [anchor, *window.index_list]
        return frames.index(0) if 0 in frames else None

    @property
    def guides_in_window(self) -> list[int] | None:
        """Which of LTX's appended guide frames a context window has. None if there is no window."""
        window = self.transformer_options.get("context_window")
        return None if window is None else list(window.guide_frames_indices)

    def chunks_that_start_later(self, conds: list[Cond]) -> list[bool]:
        """For each chunk: whether it is of one of `conds` whose area leaves out the first frame."""
        # An area is (frames, height, width), then its offset on each. A picture's has no frames.
        later = {c[ID_KEY] for c in conds if len(c.get("area") or ()) == 6 and c["area"][3]}
        return [cond in later for cond in self.transformer_options["uuids"]]

    def run(self) -> Tensor:
        denoised: Tensor = self._executor(
            self.x, self.sigma, *self._other_args, self.transformer_options, **self.inputs
        )
        return denoised

    def watch_block(self, index: int, watcher: Callable[[Tensor], None]) -> None:
        """In this pass, call `watcher` with the video tokens that leave a transformer block."""
        patches, key = self.transformer_options.get("patches_replace", {}), ("double_block", index)
        other_patch = patches.get("dit", {}).get(key)

        def watch(inputs: dict[str, Any], extra: dict[str, Any]) -> Any:
            outputs = other_patch(inputs, extra) if other_patch else extra["original_block"](inputs)
            tokens = outputs["img"]
            watcher(tokens if isinstance(tokens, Tensor) else tokens[0])  # LTX-2: (video, audio)
            return outputs

        patches = patches | {"dit": patches.get("dit", {}) | {key: torch.compiler.disable(watch)}}
        self.transformer_options = self.transformer_options | {"patches_replace": patches}


def on_pass(options: Options, key: str, wrapper: Callable[[ModelPass], Tensor]) -> None:
    """Run `wrapper` in place of each forward pass."""

    def wrapped(executor: Any, x: Tensor, sigma: Tensor, *args: Any, **inputs: Any) -> Tensor:
        *other_args, transformer_options = args
        return wrapper(ModelPass(x, sigma, inputs, transformer_options, executor, other_args))

    add_wrapper(wrappers_in(options), "APPLY_MODEL", key, wrapped)
