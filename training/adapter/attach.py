"""Patches that make a model which ComfyUI loaded for inference differentiable, with LoRA."""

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
from .base import FrozenModel


def load_for_training(base: FrozenModel, dtype: torch.dtype) -> None:
    """Put the whole model on its device, to compute in `dtype` however its weights are stored."""
    # Autocast casts float32 down, but cannot mix float16 with bfloat16.
    if base.model.model.get_dtype_inference() not in (dtype, torch.float32):
        base.model = base.model.clone()
        base.model.set_model_compute_dtype(dtype)
    comfy.model_management.load_models_gpu([base.model], force_full_load=True)


@contextmanager
def attached(base: FrozenModel, adapter: Adapter, gradient_checkpointing: bool) -> Iterator[None]:
    """Within the block, the model is differentiable and its layers add the adapter's LoRA."""
    transformer = base.model.model.diffusion_model
    with ExitStack() as undo:
        undo.callback(setattr, comfy.model_management, "in_training", False)
        comfy.model_management.in_training = True  # ComfyUI's fused kernels have no backward.
        for name, lora in adapter.lora.items():
            layer = transformer.get_submodule(name)
            undo.enter_context(layer.register_forward_hook(partial(_add_lora, lora)))
        for block in transformer.get_submodule(family_of(base.model).blocks):
            forward = block.forward
            if base.sites.blocks_work_in_place:
                forward = partial(_forward_on_copy, forward)
            if gradient_checkpointing:
                forward = partial(checkpoint, forward, use_reentrant=False)
            block.forward = forward
            undo.callback(delattr, block, "forward")
        yield


def _add_lora(lora: LowRank, _layer: nn.Module, inputs: Any, output: Tensor) -> Any:
    return output + lora(inputs[0]).to(output.dtype)


def _forward_on_copy(forward: Callable[..., Any], tokens: Any, *args: Any, **kwargs: Any) -> Any:
    """LTX's blocks add to their input in place, which overwrites tensors saved for backward."""
    # LTX-2's tokens are a (video, audio) pair.
    copy = tokens.clone() if isinstance(tokens, Tensor) else tuple(map(Tensor.clone, tokens))
    with _CloneNormInputs():
        return forward(copy, *args, **kwargs)


class _CloneNormInputs(TorchFunctionMode):
    """Gives `rms_norm` a copy of its input, which it saves for backward."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.rms_norm:
            args = (args[0].clone(), *args[1:])
        return func(*args, **(kwargs or {}))
