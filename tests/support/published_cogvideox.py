"""CogVideoX-5B-I2V as diffusers builds and saves it, made narrow and shallow."""

import torch

# The published configuration, but for the last line's sizes: 48, 42, 4096 and 512 there.
CONFIG = dict(attention_head_dim=64, in_channels=32, out_channels=16, max_text_seq_length=226)
CONFIG |= dict(patch_size=2, sample_frames=49, sample_height=60, sample_width=90)
CONFIG |= dict(spatial_interpolation_scale=1.875, temporal_interpolation_scale=1.0)
CONFIG |= dict(use_learned_positional_embeddings=True, use_rotary_positional_embeddings=True)
CONFIG |= dict(num_attention_heads=3, num_layers=1, text_embed_dim=32, time_embed_dim=32)


def publish(folder, **changes):
    """Returns diffusers' model, and the first of the files that it is split into."""
    from diffusers import CogVideoXTransformer3DModel

    network = CogVideoXTransformer3DModel(**CONFIG | changes).eval().requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for name, tensor in network.state_dict().items():
        values = torch.randn(tensor.shape, generator=generator)
        if name.endswith("pos_embedding"):
            tensor.copy_(values)
        elif tensor.ndim > 1:
            tensor.copy_(values / tensor[0].numel() ** 0.5)
        else:
            # Sharp attention, or an average over 17,776 tokens would hide their positions.
            gain = 2 if ".norm_" in name else 1
            tensor.copy_(values / 10 + gain * name.endswith("weight"))
    network.save_pretrained(folder, max_shard_size="6MB")
    return network, min(folder.glob("*.safetensors"))
