"""Models that take the start image under a key of their own in the conditioning."""

from ..host import Cond, SamplerCall
from .start_image import Filter, StartImage


def kandinsky(call: SamplerCall) -> StartImage | None:
    key = "time_dim_replace"
    if call.first(key) is None:
        return None
    return StartImage(
        "Kandinsky start image", key=key, feeds=(key, "c_concat"), companions=("concat_mask",)
    )


def hunyuan_custom(call: SamplerCall) -> StartImage | None:
    key = "ref_latent"
    if call.first(key) is None:
        return None
    return StartImage("HunyuanCustom start image", key=key, feeds=(key,))


def minimax_h3(call: SamplerCall) -> StartImage | None:
    def is_picture(keyframe: Cond) -> bool:
        return keyframe.get("latent") is not None

    def filtered(keyframes: list[Cond], low_pass: Filter) -> list[Cond]:
        return [{**k, "latent": low_pass(k["latent"])} if is_picture(k) else k for k in keyframes]

    if not any(map(is_picture, call.first("minimax_keyframes") or ())):
        return None
    return StartImage(
        "H3 keyframes",
        key="minimax_keyframes",
        filtered=filtered,
        feeds=("minimax_payload",),
        companions=("minimax_frame_count", "cross_attn"),
    )
