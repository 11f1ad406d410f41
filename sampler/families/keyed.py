"""Models that take the start image under a key of their own in the conditioning."""

from ..host.conds import Cond
from ..host.sampling import SamplerCall
from .start_image import FilterFunction, StartImage


def kandinsky(call: SamplerCall) -> StartImage | None:
    key = "time_dim_replace"
    if call.positive_value(key) is None:
        return None
    return StartImage(
        "Kandinsky start image",
        key=key,
        model_inputs=(key, "c_concat"),
        related_keys=("concat_mask",),
    )


def hunyuan_custom(call: SamplerCall) -> StartImage | None:
    key = "ref_latent"
    if call.positive_value(key) is None:
        return None
    return StartImage("HunyuanCustom start image", key=key, model_inputs=(key,))


def minimax_h3(call: SamplerCall) -> StartImage | None:
    def is_picture(keyframe: Cond) -> bool:
        return keyframe.get("latent") is not None

    def apply_filter(keyframes: list[Cond], low_pass: FilterFunction) -> list[Cond]:
        return [{**k, "latent": low_pass(k["latent"])} if is_picture(k) else k for k in keyframes]

    pictures = [k for k in call.positive_value("minimax_keyframes") or () if is_picture(k)]
    if not pictures:
        return None
    return StartImage(
        "H3 keyframes",
        opens_clip=any(picture["resolved_frame_index"] == 0 for picture in pictures),
        key="minimax_keyframes",
        apply_filter=apply_filter,
        model_inputs=("minimax_payload",),
        related_keys=("minimax_frame_count", "cross_attn"),
    )
