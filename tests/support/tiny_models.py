"""Seeded checkpoints of ComfyUI's real model classes, small enough to sample in a moment."""

import atexit
import json
import zlib
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import torch
from safetensors.torch import save_file


@dataclass(frozen=True)
class Tiny:
    architecture: str  # Under comfy.ldm.
    sizes: dict
    text_width: int = 32  # The last axis of the text conditioning that it takes.
    in_metadata: bool = False  # Whether the host reads `sizes` from the file, not from its shapes.


def wan(architecture="WanModel", **sizes):
    sizes = dict(dim=48, ffn_dim=64, num_heads=2, num_layers=2, text_dim=32) | sizes
    return Tiny(f"wan.model.{architecture}", sizes, in_metadata=True)


def ltx(architecture, text_width, **sizes):
    sizes |= dict(attention_head_dim=32, num_attention_heads=2, cross_attention_dim=64)
    sizes |= dict(caption_channels=32, num_layers=2)
    return Tiny(f"lightricks.{architecture}", sizes, text_width, in_metadata=True)


def ltx_av(text_width, **sizes):
    sizes |= dict(audio_attention_head_dim=16, audio_num_attention_heads=2)
    sizes |= dict(audio_cross_attention_dim=32, connector_num_layers=1, rope_type="split")
    sizes |= dict(connector_attention_head_dim=16, connector_num_attention_heads=2)
    return ltx("av_model.LTXAVModel", text_width, use_middle_indices_grid=True, **sizes)


def hunyuan(**sizes):
    shared = dict(in_channels=16, out_channels=16, vec_in_dim=768, context_in_dim=32, theta=256)
    shared |= dict(hidden_size=128, mlp_ratio=4.0, num_heads=1, depth=1, depth_single_blocks=1)
    shared |= dict(axes_dim=[16, 56, 56], patch_size=[1, 2, 2], qkv_bias=True, guidance_embed=True)
    shared |= dict(byt5=False, meanflow=False, meanflow_sum=False, vision_in_dim=None)
    shared |= dict(use_cond_type_embedding=False)
    return Tiny("hunyuan_video.model.HunyuanVideo", shared | sizes)


FAMILIES = {
    "wan21": wan(model_type="i2v", in_dim=36),
    "wan22": wan(in_dim=36),
    "wan_t2v": wan(in_dim=16),
    "wan21_fun_control": wan(model_type="i2v", in_dim=48),
    "wan22_fun_control": wan(in_dim=52),
    "wan22_fun_reference": wan(in_dim=52, in_dim_ref_conv=16),
    "wan21_camera": wan("CameraWanModel", model_type="camera", in_dim=32),
    "wan22_camera": wan("CameraWanModel", model_type="camera_2.2", in_dim=36),
    "wan_vace": wan("VaceWanModel", vace_layers=1, vace_in_dim=96),
    "wan22_5b": wan(in_dim=48, out_dim=48),
    "ltxv": ltx("model.LTXVModel", 32),
    "ltx2": ltx_av(64),
    "ltx23": ltx_av(64, cross_attention_adaln=True, apply_gated_attention=True),
    "hunyuan_v1": hunyuan(in_channels=33),
    "hunyuan_v2": hunyuan(),
    "hunyuan15": hunyuan(
        in_channels=65,
        out_channels=32,
        patch_size=[1, 1, 1],
        vec_in_dim=None,
        guidance_embed=False,
        vision_in_dim=1152,
        meanflow_sum=True,
        use_cond_type_embedding=True,
    ),
    "cogvideox": Tiny(
        "cogvideo.model.CogVideoXTransformer3DModel",
        dict(num_attention_heads=1, in_channels=32, time_embed_dim=32, num_layers=1)
        | dict(text_embed_dim=32, use_rotary_positional_embeddings=True),
    ),
    "kandinsky5": Tiny(
        "kandinsky5.model.Kandinsky5",
        dict(model_dim=64, time_dim=32, ff_dim=64, num_text_blocks=1, num_visual_blocks=1),
        text_width=3584,
    ),
    "cosmos_predict2": Tiny(
        "cosmos.predict2.MiniTrainDIT",
        dict(max_img_h=240, max_img_w=240, max_frames=128, in_channels=17, out_channels=16)
        | dict(patch_spatial=2, patch_temporal=1, model_channels=192, pos_emb_cls="rope3d")
        | dict(pos_emb_learnable=True, use_adaln_lora=True, adaln_lora_dim=256),
        text_width=1024,
    ),
    "minimax_h3": Tiny(
        "minimax.model.MiniMaxH3Model",
        dict(hidden_size=64, num_layers=1, token_refiner_num_layers=1, num_attention_heads=1)
        | dict(ffn_hidden_size=64, text_dim=32, time_embed_hidden_size=32, time_embed_dim=32),
    ),
}


def weights(family, seed=0):
    """The host's modules start uninitialised, so every tensor is filled here."""
    import comfy.ops

    tiny = FAMILIES[family]
    module, name = f"comfy.ldm.{tiny.architecture}".rsplit(".", 1)
    network = getattr(import_module(module), name)(
        **tiny.sizes, dtype=torch.float32, device="cpu", operations=comfy.ops.disable_weight_init
    )
    filled = {}
    for key, tensor in network.state_dict().items():
        generator = torch.Generator().manual_seed(zlib.crc32(key.encode()) + seed)
        values = torch.randn(tensor.shape, generator=generator)
        if tensor.ndim > 1:
            filled[key] = values / tensor[0].numel() ** 0.5
        else:
            filled[key] = values / 10 + key.endswith(("weight", "scale"))
    return filled


def metadata(family):
    tiny = FAMILIES[family]
    return {"config": json.dumps({"transformer": tiny.sizes})} if tiny.in_metadata else None


def write_checkpoint(family, path, seed=0):
    """A file for UNETLoader."""
    save_file(weights(family, seed), str(path), metadata(family))


@cache
def load(family, seed=0):
    """The model patcher that UNETLoader would give. Shared: clone it before changing it."""
    import comfy.sd

    return comfy.sd.load_diffusion_model_state_dict(
        weights(family, seed), metadata=metadata(family)
    )


atexit.register(load.cache_clear)
