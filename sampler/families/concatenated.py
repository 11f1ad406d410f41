"""Models that take the start image as extra channels: Wan, HunyuanVideo v1 and 1.5, CogVideoX."""

import torch
from torch import Tensor

from ..host import SamplerCall
from .start_image import Filter, StartImage, filter_frames, whole_frame_levels

KEY = "concat_latent_image"


def concatenated(call: SamplerCall, *, after_control: bool = False) -> StartImage | None:
    """With `after_control`, a condition of twice the channels opens with a control video."""
    condition: Tensor | None = call.first(KEY)
    if condition is None:
        return None
    channels = _image_channels(call, condition, after_control)
    image, mask = condition[:, channels], call.first("concat_mask")
    every_frame = list(range(image.shape[2]))
    given = _given_frames(image, mask)
    if not given:
        return None
    # The authors filter the padding too. Here that must not reach a source video or WanMove's
    # tracks, which only the positive carries.
    padded = not (mask is not None and whole_frame_levels(mask).isinf().any()) and all(
        _same(cond[KEY], condition) for cond in call.negative if KEY in cond
    )
    frames = every_frame if padded else given

    def filtered(value: Tensor, low_pass: Filter) -> Tensor:
        if padded and value.shape[1] == image.shape[1]:
            return low_pass(value)
        changed = value.clone()
        changed[:, channels] = filter_frames(value[:, channels], frames, low_pass)
        return changed

    opens = (
        0 in given
        and (mask is None or not mask[:, :, 0].any())
        and all(_same(cond.get(KEY, condition), condition) for cond in call.positive)
    )
    return StartImage(
        "concatenated start image" if 0 in given else "concatenated keyframe",
        key=KEY,
        filtered=filtered,
        feeds=("c_concat",),
        companions=("concat_mask", "concat_mask_index"),
        first_frame=image[:, :, :1] if opens else None,
    )


def _same(a: Tensor, b: Tensor) -> bool:
    return a is b or torch.equal(a, b)


def _image_channels(call: SamplerCall, condition: Tensor, after_control: bool) -> slice:
    count = call.video.shape[1]
    if condition.ndim == 5 and condition.shape[1] == count:
        return slice(None)
    if after_control and condition.shape[1] == 2 * count:
        return slice(count, None)
    raise ValueError(
        "ALG cannot tell a start image from the source video in this conditioning, which belongs "
        "to an upscaling or inpainting model. Take ALG off this sampler's model."
    )


def _given_frames(image: Tensor, mask: Tensor | None) -> list[int]:
    if mask is None:
        # Without a mask, a frame that was not given is left flat.
        low, high = image.flatten(3).aminmax(dim=3)
        given = (high > low).any(dim=1).any(dim=0)
    elif mask.ndim == 5:
        given = whole_frame_levels(mask)[: image.shape[2]] < 1
    else:
        return []
    frames: list[int] = given.nonzero().flatten().tolist()
    return frames
