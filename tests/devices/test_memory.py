"""The host's clean-up between two models in one node, and the memory that is left for the next."""

import inspect
import re
from contextlib import ExitStack
from itertools import groupby
from types import SimpleNamespace

import comfy.memory_management
import comfy.model_management
import comfy.model_prefetch
import comfy_aimdo.model_vbar
import execution
import nodes
import pytest
import tiny_jobs
import tiny_models
import torch
from scripted_clips import Scripted, clip
from stored_models import load_stored

from unfreeze.nodes.metrics import VideoMetrics
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.host.memory import available_memory, clean_up
from unfreeze.sampler.intensity import with_intensity

STEPS = {
    "cleanup_prefetch_queues": comfy.model_prefetch,
    "reset_cast_buffers": comfy.model_management,
    "vbars_reset_watermark_limits": comfy_aimdo.model_vbar,
}
SETTINGS = {"seed": 1, "steps": 4, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}


@pytest.fixture(scope="module")
def job():
    """Made before `events`, since the host builds no weights under Dynamic VRAM."""
    return tiny_jobs.wan_i2v("wan22")


@pytest.fixture(scope="module")
def low():
    return tiny_models.load("wan22", seed=1)


@pytest.fixture
def events(monkeypatch):
    """Turns Dynamic VRAM's switch on, and lists the host's clean-up steps as they run."""
    seen = []
    for name, module in STEPS.items():
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda name=name, real=real: (seen.append(name), real()))
    monkeypatch.setattr(comfy.memory_management, "aimdo_enabled", True)
    with torch.inference_mode():
        yield seen


class Announcing(Scripted):
    def __init__(self, events, *clips):
        super().__init__(*clips)
        self.events = events

    def decode(self, latent):
        self.events.append("vae")
        return super().decode(latent)

    def encode(self, frames):
        self.events.append("vae")
        return torch.zeros(self.decoded[-1])


def announce(events, name, network):
    return network.register_forward_pre_hook(lambda *_: events.append(name))


def assert_cleaned_between(events, names):
    """Each of `names` ran, and none straight after another."""
    assert set(events) == names | STEPS.keys()
    turns = [(ran, set(group)) for ran, group in groupby(events, names.__contains__)]
    assert all(len(group) == 1 if ran else group == STEPS.keys() for ran, group in turns), turns


def test_the_steps_are_those_that_the_host_runs_after_a_node(events):
    after_a_node = re.search(r"aimdo_enabled:\n(.*?)\n\n", inspect.getsource(execution), re.DOTALL)
    clean_up()
    assert set(events) == set(re.findall(r"(\w+)\(\)", after_a_node[1])) - {"analyze"}


def test_without_dynamic_vram_nothing_is_done(events, monkeypatch):
    monkeypatch.setattr(comfy.memory_management, "aimdo_enabled", False)
    clean_up()
    monkeypatch.delattr(comfy.memory_management, "aimdo_enabled")
    clean_up()
    assert events == []


@pytest.mark.parametrize("missing", STEPS)
def test_a_missing_step_is_logged_and_the_others_still_run(events, monkeypatch, caplog, missing):
    monkeypatch.delattr(STEPS[missing], missing)
    clean_up()
    assert events == [name for name in STEPS if name != missing]
    assert missing in caplog.text


def test_the_sampler_cleans_up_between_its_experts_and_the_vae(job, low, events):
    with ExitStack() as stack:
        for name, model in (("high", job.model), ("low", low)):
            stack.enter_context(announce(events, name, model.model.diffusion_model))
        MotionStoneSampler.execute(
            object_motion=1,
            camera_motion=5,
            model=job.model,
            low_noise_model=low,
            switch_step=3,
            positive=job.positive,
            negative=job.negative,
            latent_image=job.latent,
            vae=Announcing(events, (1, 8), (1, 5)),
            **SETTINGS,
        )
    assert_cleaned_between(events, {"high", "low", "vae"})


def test_the_scout_cleans_up_between_the_model_and_the_vae(job, events):
    model = MotionStoneScout.execute(job.model, vae=Announcing(events, (1, 1), (1, 5)))[0]
    conds = {"positive": with_intensity(job.positive, 1, 5), "negative": job.negative}
    with announce(events, "model", job.model.model.diffusion_model):
        nodes.KSampler().sample(model, latent_image=job.latent, **conds, **SETTINGS)
    assert_cleaned_between(events, {"model", "vae"})


def test_video_metrics_cleans_up_between_two_encoders_and_not_for_one(events):
    def encoder(name):
        def encode_image(pictures, crop):
            events.append(name)
            return SimpleNamespace(image_embeds=pictures.mean((1, 2)))

        return SimpleNamespace(encode_image=encode_image)

    VideoMetrics.execute(clip(), 16, subject_encoder=encoder("dino"))
    assert set(events) == {"dino"}
    events.clear()
    VideoMetrics.execute(clip(), 16, None, encoder("dino"), encoder("clip"))
    assert_cleaned_between(events, {"dino", "clip"})


def test_what_the_host_can_unload_counts_as_available(use_gpu):
    use_gpu()
    host, model = comfy.model_management, load_stored("wan22", "fp16")
    unloaded = available_memory(model.load_device, weights=1000)
    assert unloaded == host.get_free_memory() - host.extra_reserved_memory() - 1000
    host.load_models_gpu([model])  # The fake card's free memory stays as it was.
    assert available_memory(model.load_device, weights=1000) - unloaded == model.model_size() > 0
