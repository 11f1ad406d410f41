"""Each family's record, against the host's own classes and nodes."""

import pytest
import tiny_models
from comfy_extras import nodes_hunyuan, nodes_lt, nodes_minimax_h3
from tiny_jobs import Encoder, H3Text

from unfreeze.sampler.families import family_of


def hunyuan_latent(frames):  # Wan, CogVideoX and Kandinsky pack frames in the same way.
    return nodes_hunyuan.EmptyHunyuanLatentVideo.execute(32, 32, frames)[0]["samples"]


def ltx_latent(frames):
    return nodes_lt.EmptyLTXVLatentVideo.execute(64, 64, frames)[0]["samples"]


def h3_latent(frames):
    outputs = nodes_minimax_h3.MiniMaxH3ImageToVideo.execute(
        H3Text(), Encoder(24, 16), "", 64, 64, frames
    )
    return outputs[1]["samples"].unbind()[0]


@pytest.mark.parametrize(
    ("model", "name", "fps", "latent_of", "frames"),
    [
        ("wan22", "Wan", 16, hunyuan_latent, 81),
        ("wan21_camera", "Wan", 16, hunyuan_latent, 81),
        ("wan22_5b", "Wan 2.2 5B", 24, hunyuan_latent, 121),
        ("ltxv", "LTX", 24, ltx_latent, 97),
        ("ltx23", "LTX", 24, ltx_latent, 121),
        ("hunyuan15", "HunyuanVideo", 24, hunyuan_latent, 121),
        ("cogvideox", "CogVideoX", 8, hunyuan_latent, 49),
        ("kandinsky5", "Kandinsky 5", 24, hunyuan_latent, 121),
        ("cosmos_predict2", "Cosmos Predict2", 16, hunyuan_latent, 93),
        ("minimax_h3", "MiniMax H3", 24, h3_latent, 124),
    ],
)
def test_a_family_knows_its_timing_and_its_blocks(model, name, fps, latent_of, frames):
    patcher = tiny_models.load(model)
    family = family_of(patcher)
    assert (family.name, family.fps) == (name, fps)
    assert family.frames(latent_of(frames).shape[2]) == frames
    assert not family.blocks or len(patcher.model.diffusion_model.get_submodule(family.blocks))
