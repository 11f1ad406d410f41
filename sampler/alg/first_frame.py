"""The paper's first-frame override: once denoising has ended, frame 0 is the start image again."""

from collections.abc import Callable

import comfy.utils
from torch import Tensor

from .. import host
from ..families.start_image import StartImage
from ..host import SamplerCall
from ..schedule import Schedule


def restorable_frame(call: SamplerCall, images: list[StartImage]) -> Tensor | None:
    frame = next((image.first_frame for image in images if image.first_frame is not None), None)
    video, mask = call.video, call.noise_mask
    if frame is None or frame.shape[-2:] != video.shape[-2:]:
        return None
    if mask is not None and (mask[:, :, 0] < 1).any():
        return None  # The user asked to keep what the latent has there.
    batch: Tensor = comfy.utils.resize_to_batch_size(frame, len(video))
    return batch


def run_restoring(call: SamplerCall, frame: Tensor, schedule: Schedule) -> tuple[Tensor, bool]:
    """The samples, and whether they were finished and so have `frame` as their first."""
    # Another pack's sampler may run only a part of the sigmas that it is given.
    finished = call.is_stock_sampler

    def watch(x: Tensor, sigma: Tensor, predict: Callable[[], Tensor]) -> Tensor:
        nonlocal finished
        finished |= schedule.step_at(sigma) >= schedule.steps[-1]
        return predict()

    def on_step(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
        # SamplerCustom makes its `denoised_output` from the last step's callback.
        if step + 1 >= total:
            denoised = _with_first_frame(denoised, call.patcher.model.process_latent_in(frame))
        if call.callback:
            call.callback(step, denoised, x, total)

    host.on_prediction(call.options, __name__, watch)
    samples = call.but(callback=on_step).run()
    return (_with_first_frame(samples, frame) if finished else samples), finished


def _with_first_frame(video: Tensor, frame: Tensor) -> Tensor:
    restored = video.clone()
    restored[:, :, :1] = frame.to(video)
    return restored
