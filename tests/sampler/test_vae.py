"""The sampler and the scout through ComfyUI's real VAE classes, whole and in tiles."""

import copy
import json
from contextlib import contextmanager

import narrow_vaes
import nodes
import psutil
import pytest
import tiny_jobs
import tiny_models
import torch
import torch.nn.functional as F
from comfy_extras import nodes_hunyuan as hunyuan
from comfy_extras import nodes_lt as lt
from comfy_extras import nodes_minimax_h3 as h3
from comfy_extras import nodes_wan as wan
from scripted_clips import clip, scripted_for, video_of
from tiny_jobs import JOBS, Encoder, Job, conditioned, pictures, seeded, text, watching

from unfreeze.nodes.report import UnfreezeReport
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.intensity import with_intensity
from unfreeze.sampler.vae import decode, encode

HEIGHT = 64
SMALLEST_TILE = 256  # pixels
TWO_TILES = 288


def wan_5b_job(width):
    (latent,) = wan.Wan22ImageToVideoLatent.execute(
        Encoder(48, 16), width, HEIGHT, 5, 1, start_image=pictures()
    ).result
    return Job(tiny_models.load("wan22_5b"), text("wan22_5b", 1), text("wan22_5b", 2), latent)


def h3_job(width):
    positive, latent = h3.MiniMaxH3ImageToVideo.execute(
        tiny_jobs.H3Text(), Encoder(24, 16), "", width, HEIGHT, 5, pictures()
    ).result
    return Job(tiny_models.load("minimax_h3"), positive, [], latent)


# By VAE: its model's job, for a width.
JOB_OF = {
    "wan21": lambda width: tiny_jobs.wan_i2v("wan22", width=width, height=HEIGHT, length=5),
    "wan22": wan_5b_job,
    "ltx": lambda width: tiny_jobs.with_audio(
        conditioned(
            lt.LTXVImgToVideo,
            "ltx23",
            tiny_jobs.LTX_VAE,
            width,
            HEIGHT,
            image=pictures(),
            strength=1.0,
        )
    ),
    "hunyuan15": lambda width: conditioned(
        hunyuan.HunyuanVideo15ImageToVideo,
        "hunyuan15",
        Encoder(32, 16),
        width,
        HEIGHT,
        5,
        start_image=pictures(),
    ),
    "h3": h3_job,
}
TILED_BY_US = [name for name in JOB_OF if name != "h3"]


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


@pytest.fixture
def set_free_memory(monkeypatch):
    """The machine's answer, from which the host takes the CPU's free memory."""
    memory = psutil.virtual_memory()

    def set_to(available):
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory._replace(available=available))

    set_to(2**40)
    return set_to


@contextmanager
def shapes_given_to(vae, method):
    """The (frames, height, width) of each tensor that the VAE's network decodes or encodes."""
    network, shapes = vae.first_stage_model, []
    real = getattr(network, method)

    def watched(x, **options):
        shapes.append(tuple(x.shape[2:]))
        return real(x, **options)

    setattr(network, method, watched)
    try:
        yield shapes
    finally:
        delattr(network, method)


def showing(vae, *scores):
    """The VAE, with a clip of known motion painted over each that it decodes, in turn.

    Seeded weights decode to noise, in which there would be nothing to choose or correct.
    """
    painted, waiting = copy.copy(vae), list(scores)

    def paint(video):
        assert video.isfinite().all()
        waiting.append(waiting.pop(0))
        frames = clip(*waiting[-1], frames=video.shape[2], side=HEIGHT * 4).movedim(-1, 0)[None]
        frames = F.interpolate(frames, (video.shape[2], HEIGHT, HEIGHT), mode="area")
        return video.copy_(F.interpolate(frames, video.shape[2:], mode="trilinear"))

    painted.process_output = paint
    return painted


def wires(job):
    settings = {"seed": 1, "steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
    conds = {"positive": job.positive, "negative": job.negative}
    return {"model": job.model, "latent_image": job.latent, **conds, **settings}


def steer(job, vae, **inputs):
    asked = {"object_motion": 1, "object_rule": "any", "camera_motion": 2}
    return MotionStoneSampler.execute(**asked, vae=vae, fps=16, drafts=1, **wires(job), **inputs)


def scout(job, vae):
    model = MotionStoneScout.execute(job.model, drafts=2, fps=16, vae=vae)[0]
    job = job.but(model=model, positive=with_intensity(job.positive, 1, 1))
    return nodes.KSampler().sample(**wires(job))[0]


@pytest.mark.parametrize("name", JOB_OF)
@pytest.mark.parametrize("memory", ["ample", "short"])
def test_the_sampler_corrects_a_clip_through_each_vae(name, memory, set_free_memory):
    if memory == "short":
        set_free_memory(1)
    width = TWO_TILES if memory == "short" and name in TILED_BY_US else HEIGHT
    job, vae = JOB_OF[name](width), narrow_vaes.load(name)
    with shapes_given_to(vae, "decode") as decoded, shapes_given_to(vae, "encode") as encoded:
        output = steer(job, showing(vae, (1, 7), (1, 2)))

    assert json.loads(output[3])["corrections"]
    assert video_of(output[0]).shape == video_of(job.latent).shape
    assert video_of(output[0]).isfinite().all()
    widest = min(width, SMALLEST_TILE)
    assert max(shape[2] for shape in encoded) == widest
    assert max(shape[2] for shape in decoded) * vae.spacial_compression_decode() == widest


@pytest.mark.parametrize("name", JOB_OF)
@pytest.mark.parametrize("memory", ["ample", "short"])
def test_the_scout_chooses_a_seed_through_each_vae(name, memory, set_free_memory):
    if memory == "short":
        set_free_memory(1)
    width = TWO_TILES if memory == "short" and name in TILED_BY_US else HEIGHT
    job, vae = JOB_OF[name](width), narrow_vaes.load(name)
    with shapes_given_to(vae, "decode") as decoded:
        latent = scout(job, showing(vae, (1, 7), (1, 1)))

    seed = UnfreezeReport.execute(latent)[1]
    assert seed != 1
    (plain,) = nodes.KSampler().sample(**wires(job) | {"seed": seed})
    assert torch.equal(video_of(latent), video_of(plain))
    widest = max(shape[2] for shape in decoded) * vae.spacial_compression_decode()
    assert widest == min(width, SMALLEST_TILE)


@pytest.mark.parametrize("name", JOB_OF)
def test_a_clip_that_fits_is_coded_as_the_hosts_nodes_do(name, set_free_memory):
    vae, frames = narrow_vaes.load(name), pictures(9 if name == "ltx" else 5)[:, :64, :64]
    (latent,) = nodes.VAEEncode().encode(vae, frames)
    assert torch.equal(encode(vae, frames), latent["samples"])
    decoded = decode(vae, latent["samples"])
    assert torch.equal(decoded, nodes.VAEDecode().decode(vae, latent)[0])
    assert decoded.shape == frames.shape
    assert 0 <= decoded.min() < decoded.max() <= 1


@pytest.mark.parametrize("name", TILED_BY_US)
def test_tiles_in_time_keep_the_length_and_the_opening(name, set_free_memory):
    vae = narrow_vaes.load(name)
    side = 2 * vae.spacial_compression_decode()
    frames = pictures(41)[:, :side, :side]
    latent = encode(vae, frames)
    whole = decode(vae, latent)
    set_free_memory(1)
    with shapes_given_to(vae, "decode") as decoded, shapes_given_to(vae, "encode") as encoded:
        tiled_latent, tiled = encode(vae, frames), decode(vae, latent)

    assert len(decoded) == len(encoded) == 2
    assert (tiled_latent.shape, tiled.shape) == (latent.shape, whole.shape)
    assert (tiled_latent - latent)[:, :, :2].norm() < 0.2 * latent[:, :, :2].norm()
    assert (tiled - whole)[:5].abs().mean() < 0.2 * whole.std()


@pytest.mark.parametrize(
    ("fits", "expected"),
    [
        ((10, 2, 26), (10, 2, 26)),
        ((10, 2, 25), (10, 2, 24)),
        ((10, 2, 23), (10, 2, 16)),
        ((10, 2, 15), (10, 2, 8)),
        ((9, 2, 8), (8, 2, 8)),
        ((7, 2, 8), (4, 2, 8)),
    ],
)
def test_the_largest_tile_that_fits_is_used_and_time_is_split_last(fits, expected, set_free_memory):
    vae = narrow_vaes.load("ltx")
    set_free_memory(vae.memory_used_decode((1, 128, *fits), vae.vae_dtype))
    with shapes_given_to(vae, "decode") as decoded:
        assert decode(vae, seeded(1, 128, 10, 2, 26, seed=0)).shape == (73, 64, 832, 3)
    assert decoded[0] == expected


@pytest.mark.parametrize(("name", "channels"), [("wan21", 16), ("wan22", 48), ("ltx", 128)])
def test_the_right_tiny_decoder_measures_and_is_never_tiled(name, channels, set_free_memory):
    set_free_memory(1)
    job, tiny = JOB_OF[name](HEIGHT), narrow_vaes.tiny_decoder(channels)
    assert UnfreezeReport.execute(scout(job, showing(tiny, (1, 7), (1, 1))))[1] != 1

    with shapes_given_to(tiny, "decode") as decoded:
        frames = decode(tiny, 3 * seeded(1, channels, 9, 1, 1, seed=0))
    assert decoded == [(9, 1, 1)]
    assert 0 <= frames.min() < frames.max() <= 1


def test_taehv_suits_hunyuanvideo():
    taehv = showing(narrow_vaes.tiny_decoder(16, torch.float16), (1, 7), (1, 1))
    assert UnfreezeReport.execute(scout(JOBS["hunyuan_v1"](), taehv))[1] != 1


@pytest.mark.parametrize(
    ("name", "channels", "stored_as", "reason"),
    [
        ("wan22", 16, torch.float16, "as taehv"),
        ("hunyuan_v1", 16, torch.float32, "as lighttaew2_1"),
        ("cogvideox", 16, torch.float32, "as lighttaew2_1"),
        ("wan22", 48, torch.float32, "48 channels"),
    ],
)
def test_another_models_tiny_decoder_is_refused_and_the_right_ones_named(
    name, channels, stored_as, reason
):
    job, tiny = JOBS[name](), narrow_vaes.tiny_decoder(channels, stored_as)
    with watching(job) as calls:
        with pytest.raises(ValueError, match=f"`vae`.*{reason}.*lighttaew2_1 for Wan"):
            scout(job, tiny)
        with pytest.raises(ValueError, match=f"`tiny_vae`.*{reason}.*lighttaew2_1 for Wan"):
            steer(job, scripted_for(job), tiny_vae=tiny)
    assert calls == []


def test_the_sampler_refuses_a_tiny_decoder_as_its_vae():
    job = JOBS["wan22"]()
    with watching(job) as calls, pytest.raises(ValueError, match="this one to `tiny_vae`"):
        steer(job, narrow_vaes.tiny_decoder(16))
    assert calls == []
