"""What decodes and encodes add to a real Wan run, by operation counts. No weights are needed."""

from collections.abc import Callable, Iterator
from typing import Any

import comfy.ops
import torch
from comfy.ldm.modules.attention import attention_basic
from comfy.ldm.modules.diffusionmodules.model import pytorch_attention
from comfy.ldm.wan.model import WanModel
from comfy.ldm.wan.vae import AttentionBlock, WanVAE
from comfy.taesd.taehv import TAEHV, apply_model_with_memblocks
from torch.utils.flop_counter import FlopCounterMode

FRAMES, HEIGHT, WIDTH = 81, 480, 832
WAN_14B = {"in_dim": 36, "dim": 5120, "ffn_dim": 13824, "num_heads": 40, "num_layers": 40}
WAN_VAE = {"dim": 96, "z_dim": 16, "attn_scales": [], "temperal_downsample": [False, True, True]}
RUNS = ((7, 3, 2), (26, 4, 3), (52, 4, 3))  # passes, decodes and encodes: 4 steps, 20, 20 with cfg
# The host's own choice asks the device for its free memory, which the meta device cannot tell.
_PLAIN_ATTENTION = {"optimized_attention_override": lambda _, *a, **k: attention_basic(*a, **k)}


def _teraflops(run: Callable[[], Any]) -> float:
    with FlopCounterMode(display=False) as counter:
        run()
    return float(counter.get_total_flops()) / 1e12


def report_cost() -> Iterator[str]:
    shape = (FRAMES + 3) // 4, HEIGHT // 8, WIDTH // 8
    with torch.inference_mode(False), torch.no_grad(), torch.device("meta"):
        wan = WanModel(**WAN_14B, operations=comfy.ops.disable_weight_init, dtype=torch.float32)
        vae, tiny, latent = WanVAE(**WAN_VAE), TAEHV(16).decoder, torch.empty(1, 16, *shape)
        for block in vae.modules():
            if isinstance(block, AttentionBlock):
                block.optimized_attention = pytorch_attention
        inputs = torch.empty(1, 36, *shape), torch.empty(1), torch.empty(1, 512, 4096)
        step = _teraflops(lambda: wan(*inputs, transformer_options=_PLAIN_ATTENTION))
        decode = _teraflops(lambda: vae.decode(latent))
        encode = _teraflops(lambda: vae.encode(torch.empty(1, 3, FRAMES, HEIGHT, WIDTH)))
        small = _teraflops(
            lambda: apply_model_with_memblocks(tiny, latent.movedim(2, 1), True, False)
        )
    yield (
        f"Wan 14B at {WIDTH}x{HEIGHT} and {FRAMES} frames, in TFLOP: a pass {step:.0f}, a decode "
        f"{decode:.0f}, an encode {encode:.0f}, a tiny decode {small:.1f}"
    )
    for passes, decodes, encodes in RUNS:
        codec = decodes * decode + encodes * encode
        share = codec / (codec + passes * step)
        yield f"  {passes} passes, {decodes} decodes, {encodes} encodes: the VAE is {share:.1%}"
