"""What a pass of Wan 14B and its VAE cost, by counting operations, and what a reference costs."""

import time
from collections.abc import Callable

import comfy.ops
import torch
import torch.nn.functional as F
from comfy.ldm.modules.attention import attention_basic
from comfy.ldm.modules.diffusionmodules.model import pytorch_attention
from comfy.ldm.wan.model import WanModel
from comfy.ldm.wan.vae import AttentionBlock, WanVAE
from comfy.taesd.taehv import TAEHV, apply_model_with_memblocks
from torch.utils.flop_counter import FlopCounterMode

from ...motion.meter import measure
from ...sampler.steering.reference import WAN_480P_VALUES, ReferenceChange, build_reference
from ..clips import load_clip
from ..speed import WAN_14B
from ..tables import Row, Rows

FRAMES, HEIGHT, WIDTH = 81, 480, 832
WAN_VAE = {"dim": 96, "z_dim": 16, "attn_scales": [], "temperal_downsample": [False, True, True]}
# The sampler's passes, decodes and encodes.
TYPICAL_RUNS = {
    "4 steps, on target": (4, 1, 0),
    "4 steps, one reference": (7, 2, 1),
    "4 steps, played faster": (12, 4, 2),
    "20 steps with cfg, played faster": (120, 4, 2),
}
REFERENCE_CLIP = "image_to_video_wan-1"
# ComfyUI's default attention asks the device for its free memory, which the meta device lacks.
_BASIC_ATTENTION = {"optimized_attention_override": lambda _, *a, **k: attention_basic(*a, **k)}


def operations_of_wan() -> Rows:
    """By counting operations on the meta device, which needs no weights."""
    shape = (FRAMES + 3) // 4, HEIGHT // 8, WIDTH // 8
    with torch.inference_mode(False), torch.no_grad(), torch.device("meta"):
        operations = comfy.ops.disable_weight_init
        wan = WanModel(in_dim=36, **WAN_14B, operations=operations, dtype=torch.float32)
        vae, tiny_decoder, latent = WanVAE(**WAN_VAE), TAEHV(16).decoder, torch.empty(1, 16, *shape)
        for block in vae.modules():
            if isinstance(block, AttentionBlock):
                block.optimized_attention = pytorch_attention
        inputs = torch.empty(1, 36, *shape), torch.empty(1), torch.empty(1, 512, 4096)
        one_pass = _teraflops(lambda: wan(*inputs, transformer_options=_BASIC_ATTENTION))
        decode = _teraflops(lambda: vae.decode(latent))
        encode = _teraflops(lambda: vae.encode(torch.empty(1, 3, FRAMES, HEIGHT, WIDTH)))
        tiny_decode = _teraflops(
            lambda: apply_model_with_memblocks(tiny_decoder, latent.movedim(2, 1), True, False)
        )
    costs = {"pass": one_pass, "decode": decode, "encode": encode, "tiny decode": tiny_decode}
    yield from (Row(name, {"TFLOP": cost}) for name, cost in costs.items())
    for name, (passes, decodes, encodes) in TYPICAL_RUNS.items():
        in_vae = decodes * decode + encodes * encode
        yield Row(name, {"the VAE's share": f"{in_vae / (in_vae + passes * one_pass):.1%}"})


def time_of_a_reference() -> Rows:
    """On the CPU, with another speed and another camera. The VAE's encode is not counted."""
    clip = load_clip(REFERENCE_CLIP)
    planes = F.interpolate(clip.frames.movedim(-1, 0)[None], (FRAMES, HEIGHT, WIDTH))
    frames = planes[0].movedim(0, -1).contiguous()
    motion, change = measure(frames, clip.fps), ReferenceChange(0.8, 5.0, "pan left")
    start = time.process_time()
    build_reference(frames, clip.fps, motion, change, WAN_480P_VALUES, torch.device("cpu"))
    yield Row("a reference", {"CPU seconds": time.process_time() - start})


def _teraflops(task: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        task()
    return float(counter.get_total_flops()) / 1e12
