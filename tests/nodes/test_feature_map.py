import folder_paths
import numpy as np
import pytest
import torch
from comfy_extras.nodes_context_windows import ContextWindowsManualNode
from comfy_extras.nodes_easycache import EasyCacheNode, LazyCacheNode
from comfy_extras.nodes_slg import SkipLayerGuidanceDiT
from nodes import common_ksampler
from scripted_clips import scripted_for
from tiny_jobs import JOBS, wan_i2v

from unfreeze.nodes import feature_map
from unfreeze.nodes.feature_map import ALGFeatureMap
from unfreeze.nodes.intensity import MotionStoneIntensity
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.features import choose_steps

SAMPLING = {"seed": 1, "steps": 4, "cfg": 3.0, "sampler_name": "euler", "scheduler": "simple"}


@pytest.fixture(autouse=True)
def drawn(tmp_path, monkeypatch):
    """The component maps and captions of the latest sheet."""
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path))
    latest, draw_sheet = {}, feature_map.draw_sheet

    def spy(maps, captions):
        latest.update(maps=maps, steps=[int(caption.split()[1]) for caption in captions])
        return draw_sheet(maps, captions)

    monkeypatch.setattr(feature_map, "draw_sheet", spy)
    with torch.inference_mode():
        yield latest


@pytest.fixture(scope="module")
def wan():
    return wan_i2v(length=21)


def look(job, **inputs):
    wires = job.model, job.positive, job.negative, job.latent
    return ALGFeatureMap.execute(*wires, **(SAMPLING | inputs)).result


def ksampler(job, **inputs):
    wires = {"positive": job.positive, "negative": job.negative, "latent": job.latent}
    return common_ksampler(job.model, **wires, **(SAMPLING | inputs))[0]


def same(latent, other):
    parts = zip(latent["samples"].unbind(), other["samples"].unbind(), strict=True)
    return all(torch.equal(a, b) for a, b in parts)


def positive_passes(job, block, **inputs):
    """Stock KSampler's latent, and what a torch hook saw of `block` in each positive pass."""
    network, branches, seen = job.model.model.diffusion_model, [], []

    def before(module, args, kwargs):
        branches[:] = kwargs["transformer_options"]["cond_or_uncond"]

    def after(module, args, output):
        if 0 in branches:
            video = output if torch.is_tensor(output) else output[0]
            seen.append(video.chunk(len(branches))[branches.index(0)][0].clone())

    with (
        network.register_forward_pre_hook(before, with_kwargs=True),
        network.get_submodule(block).register_forward_hook(after),
    ):
        return ksampler(job, **inputs), seen


def assert_components(maps, passes, frame):
    for components, tokens in zip(maps, passes, strict=True):
        points = tokens.split(components[..., 0].numel())[frame].numpy()
        left, values, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
        expected = np.abs(left * values)[:, :3]
        np.testing.assert_allclose(components.flatten(0, 1).abs(), expected, atol=2e-3 * values[0])


@pytest.mark.parametrize("alg", [False, True], ids=["stock", "ALG"])
@pytest.mark.parametrize(
    ("name", "block", "grid"),
    [
        ("wan21", "blocks.1", (3, 4)),
        ("wan22_5b", "blocks.0", (2, 3)),
        ("ltxv", "transformer_blocks.1", (4, 6)),
        ("ltxv_guides", "transformer_blocks.0", (4, 6)),
        ("ltx2", "transformer_blocks.1", (4, 6)),
        ("hunyuan_v1", "double_blocks.0", (3, 4)),
    ],
)
def test_it_draws_the_positive_pass_and_changes_no_result(name, block, grid, alg, drawn):
    job = JOBS[name]().with_alg(duration=0.5) if alg else JOBS[name]()
    expected, passes = positive_passes(job, block)
    sheet, latent = look(job, block=int(block[-1]), frame=1)
    assert same(latent, expected)
    assert (sheet.shape[0], sheet.shape[3], drawn["maps"][0].shape) == (1, 3, (*grid, 3))
    assert_components(drawn["maps"], passes, frame=1)


def test_a_second_order_sampler_is_drawn_at_its_steps_not_between(wan, drawn):
    _, passes = positive_passes(wan, "blocks.1", sampler_name="heun")
    look(wan, sampler_name="heun")
    assert_components(drawn["maps"], passes[::2], frame=4)


def test_a_batch_shows_its_first_video_and_skipped_layers_are_not_drawn(drawn):
    job = wan_i2v(batch_size=2)
    job = job.but(model=SkipLayerGuidanceDiT.execute(job.model, 3, 0, 1, "0", "")[0])
    expected, passes = positive_passes(job, "blocks.1")
    assert same(look(job)[1], expected)
    assert_components(drawn["maps"], passes[::2], frame=2)


def test_another_patch_on_the_block_still_runs(wan):
    def doubled(inputs, extra):
        return {"img": 2 * extra["original_block"](inputs)["img"] + 1}

    job = wan.but(model=wan.model.clone())
    job.model.set_model_patch_replace(doubled, "dit", "double_block", 0)
    assert same(look(job, block=0)[1], ksampler(job))
    assert not same(ksampler(job), ksampler(wan))


@pytest.mark.parametrize("sampler_name", ["euler_ancestral", "uni_pc", "ddim", "dpmpp_2m_sde"])
def test_other_samplers_give_ksamplers_result(wan, sampler_name, drawn):
    assert same(look(wan, sampler_name=sampler_name)[1], ksampler(wan, sampler_name=sampler_name))
    assert drawn["steps"] == [1, 2, 3, 4]


@pytest.mark.parametrize("cache", [EasyCacheNode, LazyCacheNode])
def test_steps_that_a_cache_skipped_get_no_tile(wan, cache, drawn):
    job = wan.but(model=cache.execute(wan.model, 1000.0, 0.0, 0.9, False)[0])
    expected, passes = positive_passes(job, "blocks.1", steps=8)
    assert same(look(job, steps=8)[1], expected)
    assert len(drawn["steps"]) < 8
    assert_components(drawn["maps"], passes, frame=4)


def test_each_input_changes_the_sheet_and_nothing_else_does(wan):
    sheet = look(wan)[0]
    for change in (
        {"seed": 2},
        {"steps": 5},
        {"cfg": 1.0},
        {"sampler_name": "heun"},
        {"scheduler": "beta"},
        {"block": 0},
        {"frame": 0},
        {"tiles": 2},
        {"end_at_step": 2},
        {"sigmas": torch.tensor([1.0, 0.9, 0.5, 0.2, 0.0])},
    ):
        assert not torch.equal(look(wan, **change)[0], sheet), change
    assert not torch.equal(look(wan.with_alg())[0], sheet)
    assert torch.equal(look(wan)[0], sheet)


def test_under_the_scout_the_finished_run_is_drawn_not_a_draft(wan, drawn):
    vae = scripted_for(wan, (3, 3))
    (model,) = MotionStoneScout.execute(wan.model, drafts=2, stop_when_near=False, vae=vae).result
    (positive,) = MotionStoneIntensity.execute(model, wan.positive, 5, 5).result
    job = wan.but(model=model, positive=positive)
    expected, passes = positive_passes(job, "blocks.1")
    assert same(look(job)[1], expected)
    # At this shift a draft foretells nothing before its fourth step.
    assert (len(passes), drawn["steps"]) == (12, [1, 2, 3, 4])
    assert_components(drawn["maps"], passes[-4:], frame=4)


def test_stopping_early_hands_over_as_ksampler_advanced_does(wan):
    assert same(look(wan, end_at_step=2)[1], ksampler(wan, last_step=2))


def test_tiles_crowd_the_first_steps():
    assert choose_steps(50, 8) == [0, 1, 2, 4, 8, 15, 28, 49]
    for steps in range(1, 70):
        for tiles in range(2, 65):
            chosen = choose_steps(steps, tiles)
            assert (len(set(chosen)), max(chosen)) == (min(steps, tiles), steps - 1)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"block": 2}, "blocks are 0 to 1"),
        ({"frame": 6}, "frames are 0 to 5"),
        ({"sigmas": torch.zeros(0)}, "no step"),
    ],
)
def test_what_is_not_there_is_refused(wan, inputs, message):
    with pytest.raises(ValueError, match=message):
        look(wan, **inputs)


def test_what_cannot_be_drawn_is_refused_and_leaves_the_model_as_it_was(wan):
    with pytest.raises(ValueError, match="cannot look inside CogVideoX"):
        look(JOBS["cogvideox"]())
    with pytest.raises(ValueError, match="references or guides"):
        look(JOBS["hunyuan_custom"](), cfg=1.0)
    (windowed,) = ContextWindowsManualNode.execute(
        wan.model, 3, 1, "standard_static", 1, False, "pyramid", 2, False
    ).result
    before = ksampler(wan)
    with pytest.raises(ValueError, match="context windows"):
        look(wan.but(model=windowed))
    assert same(ksampler(wan), before)
