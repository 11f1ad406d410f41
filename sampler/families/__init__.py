"""One record for each family of models. Adding a family adds a record here, and its test."""

from dataclasses import replace
from functools import partial
from typing import Any

from ..host.sampling import SamplerCall
from . import keyed, tokens
from .concatenated import concatenated
from .family import AdapterSites, Family
from .held_frames import held_frames
from .start_image import StartImage
from .tokens import AttentionSites

_WAN_SITES = AdapterSites(
    "Wan",
    time_embedding="time_embedding",
    lora_layers=r"time_projection\.1|blocks\.\d+\.(self_attn\.[qkvo]|ffn\.[02])",
    text_encoder="WAN",
    pads_with_grey=True,
)
_WAN = Family(
    "Wan",
    ("WAN21",),
    start_image_finders=(partial(concatenated, may_have_control=True), held_frames),
    fps=16.0,
    pads_with_grey=True,
    control_keys=("camera_conditions", "vace_frames", "pose_video_latent", "control_video"),
    blocks="blocks",
    can_watch_blocks=True,
    adapter=_WAN_SITES,
    attention=AttentionSites(r"blocks\.\d+\.self_attn", tokens.video_only),
)
_MIXED_WITH_CONTROL = "its start image cannot be told apart from its control video"

FAMILIES = (
    _WAN,
    replace(
        _WAN,
        name="Wan 2.2 5B",
        host_classes=("WAN22",),
        fps=24.0,
        adapter=replace(_WAN_SITES, holds_first_frame=True, pads_with_grey=False),
    ),
    replace(_WAN, name="Wan VACE", host_classes=("WAN21_Vace",), refusal=_MIXED_WITH_CONTROL),
    replace(_WAN, name="Wan Animate", host_classes=("WAN22_Animate",), refusal=_MIXED_WITH_CONTROL),
    replace(
        _WAN,
        name="Wan Animate 2",
        host_classes=("WAN_Animate2",),
        refusal="its picture shows a character, and is not the clip's first frame",
    ),
    replace(
        _WAN,
        name="Causal Forcing",
        host_classes=("WAN21_CausalAR",),
        refusal="it makes its frames a few at a time, in a sampling loop of its own",
    ),
    Family(
        "LTX",
        ("LTXV", "LTXAV"),
        frames=lambda latent_frames: 8 * latent_frames - 7,
        attention=AttentionSites(r"transformer_blocks\.\d+\.attn1", tokens.ltx),
        blocks="transformer_blocks",
        can_watch_blocks=True,
        adapter=AdapterSites(
            "LTX",
            time_embedding="adaln_single.emb",
            lora_layers=r"adaln_single\.linear"
            r"|transformer_blocks\.\d+\.(attn1\.to_([qkv]|out\.0)|ff\.net\..+)",
            text_encoder="LTXV",
            holds_first_frame=True,
            blocks_work_in_place=True,
        ),
    ),
    Family(
        "HunyuanVideo",
        ("HunyuanVideo",),
        start_image_finders=(concatenated, held_frames, keyed.hunyuan_custom),
        attention=AttentionSites(r"(double|single)_blocks\.\d+", tokens.hunyuan),
        blocks="double_blocks",
        can_watch_blocks=True,
    ),
    Family(
        "CogVideoX",
        ("CogVideoX",),
        fps=8.0,
        attention=AttentionSites(r"blocks\.\d+", tokens.video_last),
        blocks="blocks",
        adapter=AdapterSites(
            "CogVideoX",
            time_embedding="time_embedding_linear_2",
            lora_layers=r"blocks\.\d+\.([qkv]|attn_out|ff_proj|ff_out|norm[12]\.linear)",
            text_encoder="COGVIDEOX",
        ),
    ),
    Family(
        "Kandinsky 5",
        ("Kandinsky5",),
        start_image_finders=(concatenated, keyed.kandinsky),
        unpredicted="time_dim_replace",
        attention=AttentionSites(
            r"visual_transformer_blocks\.\d+\.self_attention", tokens.video_only
        ),
    ),
    Family("Kandinsky 6", ("Kandinsky6",), refusal="it is newer than this Unfreeze"),
    Family("Cosmos", ("CosmosVideo",), frames=lambda latent_frames: 8 * latent_frames - 7),
    Family("Cosmos Predict2", ("CosmosPredict2",), fps=16.0),
    Family(
        "MiniMax H3",
        ("MiniMaxH3",),
        start_image_finders=(held_frames, keyed.minimax_h3),
        frames=lambda latent_frames: max(1, (latent_frames - 2) // 5 * 17 + 5),
        reference_key="minimax_refs",
        attention=AttentionSites(r"blocks\.\d+\.attn", tokens.minimax_h3),
    ),
)


def family_of(model: Any) -> Family:
    """A model patcher's family. A model that is not listed gets a family with the defaults."""
    class_names = [kind.__name__ for kind in type(model.model).__mro__]
    for name in class_names:
        for family in FAMILIES:
            if name in family.host_classes:
                return family
    ratio = model.get_model_object("latent_format").temporal_downscale_ratio
    return Family(class_names[0], (), frames=lambda latent_frames: ratio * (latent_frames - 1) + 1)


def adapter_sites(model: Any) -> AdapterSites:
    family = family_of(model)
    if family.adapter is None:
        names = dict.fromkeys(each.adapter.name for each in FAMILIES if each.adapter)
        raise ValueError(
            f"Adapters work with {', '.join(names)} models, and this one is {family.name}. "
            "Set the Motion (MotionStoneSampler) needs no adapter."
        )
    return family.adapter


def find_start_images(call: SamplerCall, lever: str) -> list[StartImage]:
    """Every image that this video is conditioned on. Raises, naming `lever`, if there is none."""
    family = family_of(call.patcher)

    def unsupported(name: str, why: str) -> ValueError:
        return ValueError(
            f"{lever} does not support {name}: {why}. Take {lever} off this sampler's model, or "
            "use an image-to-video model."
        )

    if family.refusal:
        raise unsupported(family.name, family.refusal)
    if call.video.ndim != 5:
        raise unsupported(f"{family.name} with this latent", "it is not a video's")
    if found := [image for find in family.start_image_finders if (image := find(call))]:
        return found
    if call.positive_value(family.reference_key):
        why = "its pictures show a subject, and none is a frame of the clip"
        raise unsupported(f"{family.name} reference-to-video", why)
    raise ValueError(
        f"{lever} found no start image for {family.name}. Connect a picture to the image-to-video "
        "node (such as WanImageToVideo or LTXVImgToVideo), at a strength above 0, and send that "
        "node's conditioning and latent to this sampler. Control videos, reference images and "
        f"inpainting sources do not count. For text-to-video, take {lever} off the model."
    )
