"""The nodes that sample, on a fake GPU, against the same weights on the CPU."""

import json

import nodes
import pytest
import torch
from comfy_extras.nodes_wan import WanImageToVideo
from stored_models import DTYPES, STORAGES, load_stored
from tiny_jobs import JOBS, Job, wan_i2v

from unfreeze.nodes.filters import ALGFilterGaussian
from unfreeze.nodes.intensity import MotionStoneIntensity
from unfreeze.nodes.miniature import UnfreezeMiniature
from unfreeze.nodes.report import UnfreezeReport
from unfreeze.nodes.sampler import MotionStoneSampler
from unfreeze.nodes.scout import MotionStoneScout

# Each storage with the whole model on the GPU, and with its weights left on the CPU.
SET_UPS = [(storage, low_memory) for storage in DTYPES for low_memory in (False, True)]


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


def assert_near(found, expected, *, unlike):
    """Rounding moves a result less than half as far as the node does."""
    assert (found.cpu() - expected).norm() < (unlike - expected).norm() / 2


@pytest.mark.parametrize(
    ("family", "storage", "low_memory", "mode"),
    [
        *(("wan22", storage, low, "full") for storage in STORAGES for low in (False, True)),
        ("wan21", "fp16", False, "fast"),
        ("wan22_5b", "fp8", True, "fast"),
        ("ltxv", "bf16", False, "filtered_only"),
        ("ltx23", "fp8", True, "full"),
        ("hunyuan15", "fp16", False, "full"),
        ("cogvideox", "bf16", True, "full"),
        ("kandinsky5", "bf16", False, "full"),
        ("minimax_h3", "bf16", False, "full"),
    ],
)
def test_alg(use_gpu, family, storage, low_memory, mode):
    job = JOBS[family]()
    settings = {"duration": 0.7, "mode": mode}
    if mode == "fast":
        settings["filter"] = ALGFilterGaussian.execute(sigma=80, kernel_size=0.5)[0]
    on_cpu = job.but(model=load_stored(family, storage))
    sigmas = job.sigmas(3) if family != "cogvideox" else torch.tensor([2.0, 1.0, 0.5, 0.0])
    stock, expected = (
        on_cpu.sample(sigmas=sigmas),
        on_cpu.with_alg(**settings).sample(sigmas=sigmas),
    )

    gpu = use_gpu(low_memory=low_memory)
    model = load_stored(family, storage)
    assert_near(
        job.but(model=model).with_alg(**settings).sample(sigmas=sigmas), expected, unlike=stock
    )
    assert any(file.startswith(("sampler/alg/", "sampler/lever/")) for file in gpu.used)
    assert any(p.device.type == "cpu" for p in model.model.parameters()) == low_memory


def miniature(storage, adapter=False):
    model, vae, positive, negative, image = UnfreezeMiniature.execute(adapter=adapter).result
    model.model.diffusion_model.to(DTYPES[storage])
    if model.load_device.type == "cuda":
        model.set_model_compute_dtype(torch.bfloat16 if storage == "bf16" else torch.float16)
    else:
        model.set_model_compute_dtype(torch.float32)
    wired = WanImageToVideo.execute(positive, negative, vae, 128, 128, 9, 1, start_image=image)
    return Job(model, *wired.result), vae


def sample(job, model, asked=None, seed=1):
    positive = (
        MotionStoneIntensity.execute(model, job.positive, *asked)[0] if asked else job.positive
    )
    settings = seed, 6, 1.0, "euler", "simple"
    return nodes.KSampler().sample(model, *settings, positive, job.negative, job.latent)[0][
        "samples"
    ]


@pytest.mark.parametrize(("storage", "low_memory"), SET_UPS)
def test_the_adapter(use_gpu, storage, low_memory):
    job, _ = miniature(storage, adapter=True)
    expected, slower = (sample(job, job.model, asked) for asked in ((8, 8), (2, 2)))
    use_gpu(low_memory=low_memory)
    job, _ = miniature(storage, adapter=True)
    assert_near(sample(job, job.model, (8, 8)), expected, unlike=slower)


@pytest.mark.parametrize(("storage", "low_memory"), [("fp16", False), ("bf16", True)])
def test_the_scout(use_gpu, storage, low_memory):
    use_gpu(low_memory=low_memory)
    job, vae = miniature(storage)
    model = MotionStoneScout.execute(job.model, drafts=3, vae=vae)[0]
    found = sample(job, model, (2, 9))
    seed = UnfreezeReport.execute({"samples": found})[1]
    assert seed != 1
    assert_near(found, sample(job, job.model, seed=seed), unlike=sample(job, job.model))


def test_the_scout_on_the_latent_preview(use_gpu):
    job = wan_i2v("wan22", width=256, height=256)  # first, since other tests share its model
    gpu = use_gpu(low_memory=True)
    job = job.but(model=load_stored("wan22", "scaled fp8"))
    found = sample(job, MotionStoneScout.execute(job.model, drafts=2)[0], (2, 9))
    seed = UnfreezeReport.execute({"samples": found})[1]
    assert_near(found, sample(job, job.model, seed=seed), unlike=sample(job, job.model, seed=2))
    assert any(file.startswith("sampler/drafts/") for file in gpu.used)


@pytest.mark.parametrize(
    ("storage", "low_memory", "asked", "kinds"),
    [
        ("bf16", False, {"object_motion": 3, "camera_motion": 4}, {"reference"}),
        ("fp8", True, {"object_motion": 4.5, "camera_motion": 1}, {"continuation", "finish"}),
    ],
)
def test_the_sampler_that_steers(use_gpu, storage, low_memory, asked, kinds):
    gpu = use_gpu(low_memory=low_memory)
    job, vae = miniature(storage)
    wires = {"model": job.model, "positive": job.positive, "negative": job.negative, "vae": vae}
    settings = {"seed": 1, "steps": 4, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
    settings["max_runs"] = 2
    output = MotionStoneSampler.execute(**asked, latent_image=job.latent, **wires, **settings)
    facts = json.loads(output[3])
    assert {action["kind"] for action in facts["actions"]} >= kinds, facts["text"]
    assert facts["got"]["camera_motion"] == pytest.approx(asked["camera_motion"], abs=1)
    worker = "sampler/steering/reference.py" if "reference" in kinds else "motion/vision/warp.py"
    assert worker in gpu.used
    outputs = output[0]["samples"], output[4], output[5]["samples"]
    assert {each.device.type for each in outputs} == {"cpu"}
