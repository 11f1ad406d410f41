"""DyMoS on a fake GPU, against the same weights on the CPU."""

import pytest
import torch
from stored_models import STORAGES, load_stored
from tiny_jobs import JOBS


@pytest.mark.parametrize(
    ("name", "family", "storage", "low_memory"),
    [
        *(("wan22", "wan22", storage, low) for storage in STORAGES for low in (False, True)),
        ("wan22_5b", "wan22_5b", "fp8", True),
        ("ltxv_guides", "ltxv", "bf16", False),
        ("ltx23", "ltx23", "fp8", True),
        ("hunyuan15", "hunyuan15", "fp16", False),
        ("cogvideox", "cogvideox", "bf16", True),
        ("kandinsky5", "kandinsky5", "bf16", False),
        ("minimax_h3", "minimax_h3", "bf16", False),
    ],
)
@torch.inference_mode()
def test_dymos(use_gpu, name, family, storage, low_memory):
    job, settings = JOBS[name](), {"strength": -2.0, "duration": 1.0}
    sigmas = job.sigmas(2) if family != "cogvideox" else torch.tensor([2.0, 1.0, 0.0])
    on_cpu = job.but(model=load_stored(family, storage))
    stock, expected = (j.sample(sigmas=sigmas) for j in (on_cpu, on_cpu.with_dymos(**settings)))

    gpu = use_gpu(low_memory=low_memory)
    model = load_stored(family, storage)
    found = job.but(model=model).with_dymos(**settings).sample(sigmas=sigmas)
    # Rounding moves the result less than half as far as DyMoS does.
    assert (found.cpu() - expected).norm() < (stock - expected).norm() / 2
    assert any(file.startswith("sampler/dymos/") for file in gpu.used)
    assert any(p.device.type == "cpu" for p in model.model.parameters()) == low_memory
