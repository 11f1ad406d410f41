"""An adapter on each family, against a plain checkpoint that has it folded into its weights."""

import logging

import comfy.sd
import nodes
import pytest
import tiny_models
import torch
from safetensors.torch import load_file
from tiny_jobs import JOBS, passes_per_step, watching

from unfreeze.media.weights import WeightsError, load_weights, save_weights
from unfreeze.motion.embedding import KIND, VERSION, Adapter, load_adapter, save_adapter
from unfreeze.nodes.intensity import MotionStoneAdapter, MotionStoneIntensity
from unfreeze.sampler.adapter import apply_adapter
from unfreeze.sampler.families import adapter_sites

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
# The last bias of each time embedding: adding a vector to it adds that vector to the embedding.
TIME_BIAS = {
    "wan21": "time_embedding.2.bias",
    "wan22_5b": "time_embedding.2.bias",
    "ltxv": "adaln_single.emb.timestep_embedder.linear_2.bias",
    "ltx23": "adaln_single.emb.timestep_embedder.linear_2.bias",
    "cogvideox": "time_embedding_linear_2.bias",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mine.safetensors"


def write_random_adapter(path, model):
    family, network = adapter_sites(model), model.model.diffusion_model
    torch.manual_seed(0)
    adapter = Adapter(family.name, family.width(network), family.layers(network), 2, "decoupled")
    for tensor in adapter.named_tensors().values():
        tensor.detach().normal_(std=0.1)
    save_adapter(path, adapter, {})


def adapted(job, path, strength=1.0):
    write_random_adapter(path, job.model)
    return job.but(model=apply_adapter(job.model, path, strength))


def ask(job, subject, camera, conditioning=None):
    return MotionStoneIntensity.execute(job.model, conditioning or job.positive, subject, camera)[0]


def asking(job, subject, camera):
    return job.but(positive=ask(job, subject, camera))


def folded(name, path, intensities, strength):
    weights, file = tiny_models.weights(name), load_file(path)
    for key in (key for key in file if key.endswith("lora_up.weight")):
        layer = key.removeprefix("diffusion_model.").replace("lora_up.", "")
        weights[layer] += strength * file[key].float() @ file[key.replace("_up.", "_down.")].float()
    vector = load_adapter(path).embedding(torch.tensor([intensities]))
    weights[TIME_BIAS[name]] += strength * vector[0]
    return comfy.sd.load_diffusion_model_state_dict(weights, metadata=tiny_models.metadata(name))


@pytest.mark.parametrize("name", TIME_BIAS)
@pytest.mark.parametrize("duration", [0, 0.5], ids=["alone", "with ALG"])
def test_it_equals_a_checkpoint_with_the_adapter_folded_in(name, duration, path):
    job = JOBS[name]()
    stock = job.with_alg(duration=duration).sample(2)
    ours = asking(adapted(job, path, 0.8), 8.0, 2.0).with_alg(duration=duration).sample(2)
    literal = job.but(model=folded(name, path, (8.0, 2.0), 0.8)).with_alg(duration=duration)
    assert (ours - literal.sample(2)).norm() < 1e-3 * (ours - stock).norm()
    assert torch.equal(job.with_alg(duration=duration).sample(2), stock)


def test_each_intensity_owns_half_of_the_channels(path):
    write_random_adapter(path, JOBS["wan22"]().model)
    embed = load_adapter(path).embedding
    low, subject, camera = (embed(torch.tensor([pair]))[0] for pair in ((1, 1), (9, 1), (1, 9)))
    half = torch.arange(len(low)) < len(low) // 2
    assert torch.equal(subject != low, half)
    assert torch.equal(camera != low, ~half)


@pytest.mark.parametrize("cfg", [1.0, 3.0])
def test_two_regions_follow_their_own_object_intensities(path, cfg):
    job = adapted(JOBS["wan22"](), path)
    left = (torch.arange(8) < 4).float().expand(1, 6, 8)

    def region(subject, mask):
        return nodes.ConditioningSetMask().append(ask(job, subject, 1), mask, "default", 1.0)[0]

    both = job.but(positive=region(2, left) + region(9, 1 - left)).sample(1, cfg)
    slow, fast = (asking(job, subject, 1).sample(1, cfg) for subject in (2, 9))
    assert (slow - fast).abs().mean() > 0.01
    torch.testing.assert_close(both, torch.cat([slow[..., :4], fast[..., 4:]], -1), **CLOSE)


def test_timestep_ranges_switch_the_intensities(path):
    job = adapted(JOBS["wan22"](), path)

    def during(subject, start, end):
        return nodes.ConditioningSetTimestepRange().set_range(ask(job, subject, 1), start, end)[0]

    def predictions(job):
        seen = []
        job.sample(4, callback=lambda step, denoised, x, total: seen.append(denoised))
        return torch.stack(seen)

    switched = predictions(job.but(positive=during(2, 0, 0.4) + during(9, 0.4, 1)))
    steady = predictions(asking(job, 2, 1))
    torch.testing.assert_close(switched[:2], steady[:2], **CLOSE)
    assert (switched[2] - steady[2]).abs().mean() > 0.01


def test_it_adds_no_pass_and_strength_0_is_stock(path):
    job = JOBS["wan22"]()
    with watching(job) as calls:
        off = asking(adapted(job, path, 0), 9, 9).sample()
    assert passes_per_step(calls) == [2] * 4
    assert torch.equal(off, job.sample())


def test_it_says_when_it_was_asked_for_nothing(path, caplog):
    caplog.set_level(logging.INFO, "unfreeze")
    adapted(JOBS["wan22"](), path).sample(1)
    assert "Put Motion Target" in caplog.text


def test_an_error_in_a_pass_leaves_no_hook_behind(path):
    job = JOBS["wan22"]()
    stock, block = job.sample(1), job.model.model.diffusion_model.blocks[0]
    with block.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        asking(adapted(job, path), 9, 9).sample(1)
    assert torch.equal(job.sample(1), stock)


def test_intensities_that_nothing_honours_or_that_are_off_the_scale_are_refused(path):
    job = JOBS["wan22"]()
    with pytest.raises(ValueError, match=r"would ignore the target.*MotionStoneScout"):
        asking(job.with_alg(), 5, 5).sample()
    for value in (0, 11, float("nan")):
        with pytest.raises(ValueError, match="camera_motion is"):
            ask(adapted(job, path), 5, value)


def test_a_file_for_another_model_is_refused_by_name(path):
    write_random_adapter(path, JOBS["ltxv"]().model)
    with pytest.raises(WeightsError, match=r"mine\.safetensors is an adapter for LTX, but.*Wan"):
        apply_adapter(JOBS["wan22"]().model, path)
    with pytest.raises(WeightsError, match=r"adapter\.safetensors was trained for a Wan model of"):
        MotionStoneAdapter.execute(JOBS["wan22"]().model, "miniature (bundled)")
    with pytest.raises(ValueError, match="Adapters work with Wan, LTX, CogVideoX"):
        apply_adapter(JOBS["hunyuan15"]().model, path)
    with pytest.raises(ValueError, match="already has the adapter mine"):
        apply_adapter(adapted(JOBS["ltxv"](), path).model, path)


def test_a_damaged_or_newer_file_is_refused_by_name(path):
    model = JOBS["wan22"]().model
    write_random_adapter(path, model)
    whole, good = path.read_bytes(), load_weights(path, kind=KIND, version=VERSION)

    def save(tensors=good.tensors, version=VERSION):
        save_weights(path, tensors, kind=KIND, version=version, settings=good.settings)

    faults = [
        ("is damaged", lambda: path.write_bytes(whole[:-100])),
        ("is damaged.*checksum", lambda: path.write_bytes(whole[:-4] + b"1234")),
        ("is damaged", lambda: save(dict(list(good.tensors.items())[1:]))),
        ("is damaged.*NaN", lambda: save({k: t * torch.nan for k, t in good.tensors.items()})),
        ("has adapter format version 2.*Update Unfreeze", lambda: save(version=VERSION + 1)),
    ]
    for cause, spoil in faults:
        spoil()
        with pytest.raises(WeightsError, match=rf"mine\.safetensors {cause}"):
            apply_adapter(model, path)
