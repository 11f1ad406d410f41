"""The device's memory, for a node that runs several models in turn."""

import logging
from importlib import import_module

import comfy.model_management
import torch

# What the host calls after every node under Dynamic VRAM. The order is the newest host's, which
# drops what may point into the cast buffers before it frees them.
_CLEAN_UP_STEPS = (
    ("comfy.model_prefetch", "cleanup_prefetch_queues"),
    ("comfy.model_management", "reset_cast_buffers"),
    ("comfy_aimdo.model_vbar", "vbars_reset_watermark_limits"),
)


def clean_up() -> None:
    """Release the buffers and pinned memory of the model that ran last, before another runs.

    Never call it during a sampler's run or a model's pass, which use them. Between two runs of a
    `SamplerCall` is safe: that hook is outside the host's loading, and each run loads again.
    """
    # Without Dynamic VRAM the host does nothing, and the last step's library is not loaded.
    if not getattr(getattr(comfy, "memory_management", None), "aimdo_enabled", False):
        return
    for module, function in _CLEAN_UP_STEPS:
        try:
            getattr(import_module(module), function)()
        except Exception as error:
            logging.warning("Unfreeze skipped ComfyUI's %s: %r", function, error)


def available_memory(device: torch.device, weights: int) -> float:
    """The bytes that a model with `weights` bytes can work in, if the host unloads the others."""
    host = comfy.model_management
    free: float = host.get_free_memory(device)
    if device.type in ("cpu", "mps"):  # Loaded or not, weights are in the same memory.
        return free
    loaded = sum(each.loaded_size() for each in host.loaded_models() if each.load_device == device)
    return float(free + loaded - weights - host.extra_reserved_memory())
