"""ComfyUI's real video VAEs and tiny decoders, through its own loader, with seeded weights.

The loader fixes most VAEs' widths, so their networks are built narrow while it runs. Their strides,
ranges and memory estimates are the real ones.
"""

import atexit
import json
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import comfy.sd
import torch
from comfy.ldm.hunyuan_video import vae_refiner
from comfy.ldm.minimax import vae as h3
from comfy.ldm.wan import vae2_2
from comfy.taesd.taehv import TAEHV

LTX_CONFIG = {
    "dims": 3,
    "latent_channels": 128,
    "patch_size": 4,
    "causal_decoder": True,  # so that a tile in time opens as the whole clip does
    "norm_layer": "pixel_norm",
    "latent_log_var": "uniform",
    "encoder_base_channels": 8,
    "decoder_base_channels": 8,
    "blocks": [["res_x", 1], *[["compress_all", 1]] * 3, ["res_x", 1]],
}

# The keys, and their shapes, by which the loader knows each VAE.
TELLTALE_KEYS = {
    "wan21": {
        "decoder.middle.0.residual.0.gamma": (16, 1, 1, 1),
        "decoder.head.0.gamma": (4, 1, 1, 1),
        "decoder.head.2.weight": (3, 4, 3, 3, 3),
        "encoder.conv1.weight": (4, 3, 3, 3, 3),
    },
    "wan22": {
        "decoder.middle.0.residual.0.gamma": (1,),
        "decoder.upsamples.0.upsamples.0.residual.2.weight": (1,),
    },
    "ltx": {"decoder.up_blocks.0.res_blocks.0.conv1.conv.weight": (1,)},
    "hunyuan15": {"decoder.conv_in.conv.weight": (1, 32)},
    "h3": {
        "decoder.transformer_blocks.0.scale1": (1,),
        "encoder.down.5.block.0.conv1.weight": (1,),
    },
}
NARROW_SIZES = [
    (vae2_2.WanVAE, {"dim": 4, "dec_dim": 4, "num_res_blocks": 1}),
    *(
        (half, {"block_out_channels": [4, 8, 16, 32, 64], "num_res_blocks": 1})
        for half in (vae_refiner.Encoder, vae_refiner.Decoder)
    ),
    (h3.MiniMaxH3VideoVAE, {"ch": 32, "ch_mult": (1,) * 6, "num_res_blocks": 1}),
    (h3.ViT3DDecoder, {"num_layers": 1, "heads": 1}),
]


@contextmanager
def _narrow_networks():
    def narrowed(build, sizes):
        return lambda self, *args, **kwargs: build(self, *args, **kwargs | sizes)

    with ExitStack() as stack:
        for network, sizes in NARROW_SIZES:
            stack.enter_context(
                patch.object(network, "__init__", narrowed(network.__init__, sizes))
            )
        yield


def _seeded(network):
    """The host's modules start uninitialised, so every tensor is filled here."""
    generator, filled = torch.Generator().manual_seed(0), {}
    for key, tensor in network.state_dict().items():
        values = torch.randn(tensor.shape, generator=generator)
        if "std" in key or key.endswith("gamma") or (tensor.ndim == 1 and key.endswith("weight")):
            filled[key] = 1 + values / 10
        else:
            filled[key] = values / (tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 10)
    return filled


def build(name):
    """The VAE that Load VAE would give, on the host's current device."""
    metadata = {"config": json.dumps({"vae": LTX_CONFIG})}
    keys = {key: torch.zeros(shape) for key, shape in TELLTALE_KEYS[name].items()}
    # The telltale keys choose the network, but their shapes do not fit it.
    unloaded = patch.object(torch.nn.Module, "load_state_dict", return_value=([], []))
    with _narrow_networks(), unloaded:
        vae = comfy.sd.VAE(keys, metadata=metadata, dtype=torch.float32)
    vae.first_stage_model.load_state_dict(_seeded(vae.first_stage_model))
    return vae


load = cache(build)
atexit.register(load.cache_clear)


def tiny_decoder(channels, stored_as=torch.float32):
    """At its real size. The host takes one of 16 channels for taehv if it is stored in fp16."""
    weights = {key: tensor.to(stored_as) for key, tensor in _seeded(TAEHV(channels)).items()}
    return comfy.sd.VAE(weights, dtype=torch.float32)
