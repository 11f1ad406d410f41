"""Making a model that ComfyUI loaded for sampling fit to train an adapter on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import comfy.model_management
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from ...motion.embedding import Adapter, LowRank
from ...sampler.families import family_of
from .base import Base


def load_for_training(base: Base, dtype: torch.dtype) -> None:
    """Put the whole model on its device, to compute in `dtype` however its weights are stored."""
    # Autocast narrows float32, but refuses to mix float16 with bfloat16.
    if base.model.model.get_dtype_inference() not in (dtype, torch.float32):
        base.model = base.model.clone()
        base.model.set_model_compute_dtype(dtype)
    comfy.model_management.load_models_gpu([base.model], force_full_load=True)


@contextmanager
def attached(base: Base, adapter: Adapter, gradient_checkpointing: bool) -> Iterator[None]:
    """Make the model differentiable, with the adapter's LoRA beside its frozen layers."""
    transformer = base.model.model.diffusion_model
    with ExitStack() as undo:
        undo.callback(setattr, comfy.model_management, "in_training", False)
        comfy.model_management.in_training = True  # Its fused kernels have no gradients.
        for name, change in adapter.lora.items():
            layer = transformer.get_submodule(name)
            undo.enter_context(layer.register_forward_hook(partial(_add_change, change)))
        for block in transformer.get_submodule(family_of(base.model).blocks):
            forward = block.forward
            if base.sites.blocks_work_in_place:
                forward = partial(_unmutated, forward)
            if gradient_checkpointing:
                forward = partial(checkpoint, forward, use_reentrant=False)
            block.forward = forward
            undo.callback(delattr, block, "forward")
        yield


def _add_change(change: LowRank, _layer: nn.Module, inputs: Any, output: Tensor) -> Any:
    return output + change(inputs[0]).to(output.dtype)


def _unmutated(forward: Callable[..., Any], tokens: Any, *args: Any, **kwargs: Any) -> Any:
    """LTX's blocks add to their input in place, which would spoil what the gradient needs."""
    # LTX-2's tokens are (video, sound).
    copy = tokens.clone() if isinstance(tokens, Tensor) else tuple(map(Tensor.clone, tokens))
    with _NormsCopy():
        return forward(copy, *args, **kwargs)


class _NormsCopy(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.rms_norm:
            args = (args[0].clone(), *args[1:])
        return func(*args, **(kwargs or {}))
