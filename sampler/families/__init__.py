"""Where each family of models keeps its start image. A new family is one function in FAMILIES.

They go by the conditioning, not the model's class: Wan 2.2's I2V experts load as text-to-video.
"""

from collections.abc import Callable

from .concatenated import concatenated
from .held_frames import held_frames
from .start_image import Cond, Filter, Inputs, StartImage


def kandinsky(inputs: Inputs) -> StartImage | None:
    key = "time_dim_replace"
    if inputs.first(key) is None:
        return None
    return StartImage(
        "Kandinsky start image", key=key, feeds=(key, "c_concat"), companions=("concat_mask",)
    )


def hunyuan_custom(inputs: Inputs) -> StartImage | None:
    key = "ref_latent"
    if inputs.first(key) is None:
        return None
    return StartImage("HunyuanCustom start image", key=key, feeds=(key,))


def minimax_h3(inputs: Inputs) -> StartImage | None:
    def is_picture(keyframe: Cond) -> bool:
        return keyframe.get("latent") is not None

    def soften(keyframes: list[Cond], low_pass: Filter) -> list[Cond]:
        return [{**k, "latent": low_pass(k["latent"])} if is_picture(k) else k for k in keyframes]

    if not any(map(is_picture, inputs.first("minimax_keyframes") or ())):
        return None
    return StartImage(
        "H3 keyframes",
        key="minimax_keyframes",
        soften=soften,
        feeds=("minimax_payload",),
        companions=("minimax_frame_count", "cross_attn"),
    )


def wan_editing(inputs: Inputs) -> None:
    """VACE and Animate pack a start image, references and a source video into one tensor."""
    is_animate = type(inputs.patcher.model).__name__ == "WAN22_Animate"
    if is_animate or inputs.first("vace_frames") is not None:
        raise ValueError(
            f"ALG does not support Wan {'Animate' if is_animate else 'VACE'}: its start image "
            "cannot be told apart from its control video. Take ALG off this sampler's model, or "
            "use an image-to-video model with WanImageToVideo."
        )


FAMILIES: tuple[Callable[[Inputs], StartImage | None], ...] = (
    wan_editing,
    concatenated,
    held_frames,
    kandinsky,
    hunyuan_custom,
    minimax_h3,
)


def find_start_images(inputs: Inputs) -> list[StartImage]:
    """Every picture that anchors this video; an error that gives the remedy if there is none."""
    model = type(inputs.patcher.model).__name__
    if inputs.video.ndim != 5:
        raise ValueError(
            f"ALG does not support {model} with this latent, which is not a video's. Use an "
            "image-to-video model such as Wan, LTX or HunyuanVideo, or take ALG off this model."
        )
    found = [image for family in FAMILIES if (image := family(inputs))]
    if not found:
        raise ValueError(
            f"ALG found no start image for {model}. Connect a picture to the image-to-video node "
            "(such as WanImageToVideo or LTXVImgToVideo), at a strength above 0, and send that "
            "node's conditioning and latent to this sampler. Control videos, reference images and "
            "inpainting sources do not count. For text-to-video, take ALG off the model."
        )
    return found
