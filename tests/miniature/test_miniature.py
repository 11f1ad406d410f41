"""The bundled weights, judged by the meter: the base, its adapter, and the scout on it."""

import logging
import re

import nodes
import numpy as np
import pytest
import torch
from comfy_extras.nodes_wan import WanImageToVideo
from skimage import data

from unfreeze.benchmarks.control.arms import ARMS, Rig, Trial
from unfreeze.miniature.loader import ADAPTER, WEIGHTS
from unfreeze.miniature.network import FPS, PROMPTS
from unfreeze.miniature.scenes import start_image
from unfreeze.motion.meter import measure
from unfreeze.nodes.alg import ALGPatchModel
from unfreeze.nodes.miniature import UnfreezeMiniature
from unfreeze.nodes.scout import MotionStoneScout


@pytest.fixture(scope="module")
def rig():
    return Rig(WEIGHTS, cfg=1.0)


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


def test_both_files_fit_in_10_mb():
    assert WEIGHTS.stat().st_size + ADAPTER.stat().st_size < 10_000_000


def test_the_seed_varies_both_axes_widely(rig):
    found = np.array([rig.plain(Trial(7, seed))[:2] for seed in range(12)])
    assert (np.ptp(found, axis=0) > 4).all()


@pytest.mark.parametrize("scene", range(len(PROMPTS)))
def test_a_clip_starts_on_its_image_and_the_camera_follows_the_prompt(rig, scene):
    request = Trial(scene, seed=1, asked=(3, 6))
    model, vae, *_ = UnfreezeMiniature.execute().result
    (frames,) = nodes.VAEDecode().decode(vae, {"samples": rig.sample(model, request)})
    assert (frames[0] - start_image(scene)[0]).abs().mean() < 0.03
    assert measure(frames, FPS).camera_move == request.prompt


def test_a_photo_comes_back_from_the_codec_blurred_but_not_repainted(rig):
    photo = torch.tensor(data.astronaut()[None, ::4, ::4]) / 255
    assert (rig.vae.decode(rig.vae.encode(photo))[0] - photo).abs().mean() < 0.12


@pytest.mark.parametrize("duration", [0, 0.1], ids=["alone", "with ALG"])
@pytest.mark.parametrize("asked", [(2, 2), (8, 2), (2, 8), (8, 8)], ids=str)
def test_the_adapter_gives_what_is_asked(rig, asked, duration):
    model = ALGPatchModel.execute(UnfreezeMiniature.execute()[0], duration=duration)[0]
    found = [rig.make(model, Trial(scene, scene, asked))[:2] for scene in (11, 12)]
    assert np.mean(found, axis=0) == pytest.approx(asked, abs=1)


def test_the_scout_comes_nearer_than_one_run_and_equals_a_plain_run(rig, caplog):
    caplog.set_level(logging.INFO, "unfreeze")
    scout = MotionStoneScout.execute(rig.model, vae=rig.vae)[0]
    misses = []
    for request in (Trial(20, 1, (8, 3)), Trial(21, 2, (2, 8)), Trial(22, 3, (3, 3))):
        scouted = rig.make(scout, request)
        seed = int(re.findall(r"Finished draft \d of \d: seed (\d+)", caplog.text)[-1])
        assert scouted[:2] == rig.plain(Trial(request.scene, seed))[:2]
        assert scouted.passes <= 0.35 * 8 * 20
        clips = scouted, ARMS["plain"](rig)(request)
        misses.append([np.hypot(*np.subtract(clip[:2], request.asked)) for clip in clips])
    ours, plain = np.mean(misses, axis=0)
    assert ours < plain / 1.5


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"width": 256}, "set width and height to 128"),
        ({"start_image": None}, "needs a start image"),
        ({"positive": [[torch.zeros(1, 4, 4096), {}]]}, "another model's prompts"),
    ],
)
def test_other_wiring_is_refused_with_the_remedy(change, remedy):
    model, vae, positive, negative, image = UnfreezeMiniature.execute(adapter=False).result
    inputs = {"positive": positive, "negative": negative, "vae": vae, "start_image": image}
    sizes = {"width": 128, "height": 128, "length": 9, "batch_size": 1}
    wired = WanImageToVideo.execute(**inputs | sizes | change).result
    with pytest.raises(ValueError, match=remedy):
        nodes.KSampler().sample(model, 0, 2, 1.0, "euler", "simple", *wired)


@pytest.mark.parametrize("with_alg", [False, True])
@pytest.mark.parametrize("side", [128, 512])
def test_an_empty_latent_image_is_refused_with_the_remedy(side, with_alg):
    model, vae, positive, negative, image = UnfreezeMiniature.execute().result
    model = ALGPatchModel.execute(model)[0] if with_alg else model
    wired = WanImageToVideo.execute(positive, negative, vae, 128, 128, 9, 1, start_image=image)
    (empty,) = nodes.EmptyLatentImage().generate(side, side)
    with pytest.raises(ValueError, match="from WanImageToVideo, not from an Empty Latent"):
        nodes.KSampler().sample(model, 0, 2, 1.0, "euler", "simple", *wired.result[:2], empty)
