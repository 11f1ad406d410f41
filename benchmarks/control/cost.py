"""What a pass of Wan 14B and its VAE cost, by counting operations."""

from collections.abc import Callable

import comfy.ops
import torch
from comfy.ldm.modules.attention import attention_basic
from comfy.ldm.modules.diffusionmodules.model import pytorch_attention
from comfy.ldm.wan.model import WanModel
from comfy.ldm.wan.vae import AttentionBlock, WanVAE
from comfy.taesd.taehv import TAEHV, apply_model_with_memblocks
from torch.utils.flop_counter import FlopCounterMode

from ..printing import print_table
from ..speed import WAN_14B

FRAMES, HEIGHT, WIDTH = 81, 480, 832
WAN_VAE = {"dim": 96, "z_dim": 16, "attn_scales": [], "temperal_downsample": [False, True, True]}
# The sampler's passes, decodes and encodes.
TYPICAL_RUNS = {"4 steps": (7, 3, 2), "20 steps": (26, 4, 3), "20 steps with cfg": (52, 4, 3)}
# ComfyUI's default attention asks the device for its free memory, which the meta device lacks.
_BASIC_ATTENTION = {"optimized_attention_override": lambda _, *a, **k: attention_basic(*a, **k)}


def report_vae_cost() -> None:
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
    print_table(f"Wan 14B at {WIDTH}x{HEIGHT} and {FRAMES} frames", ("", "TFLOP"), costs.items())

    rows = []
    for name, (passes, decodes, encodes) in TYPICAL_RUNS.items():
        in_vae = decodes * decode + encodes * encode
        share = in_vae / (in_vae + passes * one_pass)
        rows.append((name, passes, decodes, encodes, f"{share:.1%}"))
    print_table("The VAE's share of a run", ("", "passes", "decodes", "encodes", "share"), rows)


def _teraflops(task: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        task()
    return float(counter.get_total_flops()) / 1e12
