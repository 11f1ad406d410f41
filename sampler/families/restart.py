"""Giving a job another start image, in the way that its family's image-to-video node would."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from ..host.conds import Cond
from ..host.sampling import SamplerCall
from . import family_of, find_start_images
from .start_image import filter_frames

GREY = 0.5


def restarted_from(
    call: SamplerCall, picture: Tensor, encode: Callable[[Tensor], Tensor]
) -> Callable[[SamplerCall], SamplerCall]:
    """A function that gives `call`, or a later stage's, the (H, W, 3) `picture` as its start image.

    For a clip whose only given frame is its first. `encode` takes frames and gives a latent.
    """
    family, images = family_of(call.patcher), find_start_images(call, "The continuation")

    @cache
    def encoded(latent_frames: int) -> Tensor:
        frames = torch.full((family.frames(latent_frames), *picture.shape), GREY)
        frames[0] = picture
        return encode(frames)

    def in_condition(old: Tensor) -> Tensor:
        new, count = old.clone(), old.shape[2] if family.pads_with_grey else 1
        new[:, :, :count] = encoded(count).to(old)
        return new

    def edited(cond: Cond) -> Cond:
        keyed = [image for image in images if image.key and image.key in cond]
        return cond | {
            str(image.key): image.apply_filter(cond[str(image.key)], in_condition)
            for image in keyed
        }

    def edited_conds(stage: SamplerCall) -> dict[str, list[Cond]]:
        return {name: [*map(edited, branch)] for name, branch in stage.conds.items()}

    latent = call.latent_image
    if held := [frame for image in images for frame in image.frames]:
        video = filter_frames(call.video, held, lambda old: encoded(1).to(old).expand_as(old))
        latent = call.with_video(latent, video)
    return lambda stage: stage.replace(conds=edited_conds(stage), latent_image=latent)
