"""The paper's first-frame override: once denoising has ended, frame 0 is the start image again."""

from collections.abc import Callable
from typing import Any

import comfy.utils
from torch import Tensor

from .filtered_inputs import Run

Callback = Callable[[int, Any, Any, int], Any]


def restorable_frame(run: Run) -> Tensor | None:
    frame = next((i.first_frame for i in run.images if i.first_frame is not None), None)
    video, mask = run.inputs.video, run.inputs.noise_mask
    if frame is None or frame.shape[-2:] != video.shape[-2:]:
        return None
    if mask is not None and (mask[:, :, 0] < 1).any():
        return None  # The user asked to keep what the latent has there.
    batch: Tensor = comfy.utils.resize_to_batch_size(frame, len(video))
    return batch


def with_first_frame(video: Tensor, frame: Tensor) -> Tensor:
    restored = video.clone()
    restored[:, :, :1] = frame.to(video)
    return restored


def restoring(callback: Callback, frame: Tensor, model: Any) -> Callback:
    """SamplerCustom makes its `denoised_output` from the last step's callback."""

    def on_step(step: int, denoised: Tensor, x: Tensor, total: int) -> Any:
        if step + 1 >= total:
            denoised = with_first_frame(denoised, model.process_latent_in(frame))
        return callback(step, denoised, x, total)

    return on_step
