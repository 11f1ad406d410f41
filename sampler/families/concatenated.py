"""Models that take the start image as extra channels: Wan, HunyuanVideo v1 and 1.5, CogVideoX."""

import torch
from torch import Tensor

from ..host.graph import read_graph
from ..host.sampling import SamplerCall
from .start_image import FilterFunction, StartImage, filter_frames, frame_mask_values

KEY = "concat_latent_image"
_TRACK_FRAMES = 3  # opening latent frames that are searched for tracks


def concatenated(call: SamplerCall, *, may_have_control: bool = False) -> StartImage | None:
    """With `may_have_control`, twice the channels mean a control video, then the image."""
    condition: Tensor | None = call.positive_value(KEY)
    if condition is None:
        return None
    channels = _image_channels(call, condition, may_have_control)
    image, mask = condition[:, channels], call.positive_value("concat_mask")
    every_frame = list(range(image.shape[2]))
    given = _given_frames(image, mask)
    if not given:
        return None
    # The authors also filter the padding after the image. Those frames must be left alone if they
    # hold a video to inpaint, Wan-Move's tracks, or anything else that only the positive has.
    inpaints = mask is not None and frame_mask_values(mask).isinf().any()
    tracks = may_have_control and given == [0] and has_tracks(image[:, :, :_TRACK_FRAMES])
    differs = not all(_same(cond[KEY], condition) for cond in call.negative if KEY in cond)
    only_padding = not (inpaints or tracks or differs)
    frames = every_frame if only_padding else given

    def apply_filter(value: Tensor, low_pass: FilterFunction) -> Tensor:
        if only_padding and value.shape[1] == image.shape[1]:
            return low_pass(value)
        changed = value.clone()
        changed[:, channels] = filter_frames(value[:, channels], frames, low_pass)
        return changed

    is_first_frame = (
        0 in given
        and (mask is None or not mask[:, :, 0].any())
        and all(_same(cond.get(KEY, condition), condition) for cond in call.positive)
    )
    return StartImage(
        "concatenated start image" if 0 in given else "concatenated keyframe",
        opens_clip=0 in given,
        key=KEY,
        apply_filter=apply_filter,
        model_inputs=("c_concat",),
        related_keys=("concat_mask", "concat_mask_index"),
        first_frame=image[:, :, :1] if is_first_frame else None,
    )


def has_tracks(condition: Tensor) -> bool:
    """Wan-Move has no key of its own: it copies cells of the start image into the grey after it.

    At a strength other than 1 they are no exact copies, and only its node in the graph tells.
    """
    graph = read_graph()
    upstream = (graph.nodes[node] for node in graph.upstream())
    if any(
        node.class_type == "WanMoveTrackToVideo" and "tracks" in node.links for node in upstream
    ):
        return True
    cells = condition[0].flatten(2).permute(1, 2, 0).half().cpu().contiguous()  # (frame, cell, C)
    grey = cells[-1].float().median(0).values.half().numpy().tobytes()
    first = {cell.tobytes() for cell in cells[0].numpy()} - {grey}
    return any(cell.tobytes() in first for cell in cells[1:].flatten(0, 1).numpy())


def _same(a: Tensor, b: Tensor) -> bool:
    return a is b or torch.equal(a, b)


def _image_channels(call: SamplerCall, condition: Tensor, may_have_control: bool) -> slice:
    count = call.video.shape[1]
    if condition.ndim == 5 and condition.shape[1] == count:
        return slice(None)
    if may_have_control and condition.shape[1] == 2 * count:
        return slice(count, None)
    raise ValueError(
        "This conditioning is for an upscaling or inpainting model, which is given a whole video. "
        "Take ALG and DyMoS off this sampler's model."
    )


def _given_frames(image: Tensor, mask: Tensor | None) -> list[int]:
    """The latent frames that hold an image and not padding."""
    if mask is None:
        # Without a mask, a frame that was not given is constant in each channel.
        low, high = image.flatten(3).aminmax(dim=3)
        given = (high > low).any(dim=1).any(dim=0)
    elif mask.ndim == 5:
        given = frame_mask_values(mask)[: image.shape[2]] < 1
    else:
        return []
    frames: list[int] = given.nonzero().flatten().tolist()
    return frames
