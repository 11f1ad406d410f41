"""The paper's first-frame override: once denoising has ended, frame 0 is the start image again."""

from collections.abc import Callable

import comfy.utils
from torch import Tensor

from ..host import hooks
from ..lever.window import Window


def restorable_frame(window: Window) -> Tensor | None:
    """The start image as latent frame 0 of the batch, or None if it is not to replace that."""
    # If ALG was off in the earlier samplers, as on Wan 2.2's first expert, the clip is stock's.
    if not window.schedule.finishes or (window.was_off and not window.is_reached):
        return None
    frame = next((i.first_frame for i in window.images if i.first_frame is not None), None)
    video, mask = window.call.video, window.call.noise_mask
    if frame is None or frame.shape[-2:] != video.shape[-2:]:
        return None
    if mask is not None and (mask[:, :, 0] < 1).any():
        return None  # The user asked to keep what the latent has there.
    batch: Tensor = comfy.utils.resize_to_batch_size(frame, len(video))
    return batch


def run_restoring(window: Window, frame: Tensor | None) -> tuple[Tensor, bool]:
    """Sample. Returns the samples, and whether denoising finished and `frame` was restored."""
    call, schedule = window.call, window.schedule
    if frame is None:
        return call.run(), False
    # Another pack's sampler may run only a part of the sigmas that it is given.
    finished = call.is_stock_sampler

    def watch_for_last_step(x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        nonlocal finished
        finished |= schedule.step_at(sigma) >= schedule.steps[-1]
        return predict()

    def on_step(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
        # SamplerCustom makes its `denoised_output` from the last step's callback.
        if step + 1 >= total:
            denoised = _with_first_frame(denoised, call.patcher.model.process_latent_in(frame))
        if call.callback:
            call.callback(step, denoised, x, total)

    with call.temporary_options() as options:
        hooks.on_prediction(options, __name__, watch_for_last_step)
        samples = call.replace(callback=on_step).run()
    return (_with_first_frame(samples, frame) if finished else samples), finished


def _with_first_frame(video: Tensor, frame: Tensor) -> Tensor:
    restored = video.clone()
    restored[:, :, :1] = frame.to(video)
    return restored
