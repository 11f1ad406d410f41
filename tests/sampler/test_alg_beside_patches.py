"""ALG beside other patches, caches and guiders, in both node orders."""

import comfy.samplers
import comfy.sd
import nodes
import pytest
import tiny_jobs
import torch
from comfy_api.torch_helpers import set_torch_compile_wrapper
from comfy_extras.nodes_differential_diffusion import DifferentialDiffusion
from literal_alg import blur, edited
from other_patches import CACHES, GUIDERS, PATCHES, on_two_devices
from tiny_jobs import passes_per_step, reference_job, watching

ALG = {"duration": 0.25, "restore_first_frame": False}
both_orders = pytest.mark.parametrize("alg_first", [True, False], ids=["alg_first", "alg_last"])


@pytest.fixture(scope="module")
def job():
    return reference_job()


def stacked(job, patch, alg_first, **settings):
    if alg_first:
        return job.but(model=patch(job.with_alg(**ALG | settings).model))
    return job.but(model=patch(job.model)).with_alg(**ALG | settings)


def by_hand(job, steps=8, cfg=3.0, **options):
    """The first quarter of the steps made from plain passes, under the job's own patches."""
    guider = job.guider(cfg)
    soft = {f"soft_{name}": getattr(job, name) for name in ("positive", "negative")}
    guider.inner_set_conds({n: edited(c, "concat_latent_image", blur) for n, c in soft.items()})

    def plain(args):
        return comfy.samplers.calc_cond_batch(
            args["model"], args["conds"], args["input"], args["sigma"], args["model_options"]
        )

    passes = job.model.model_options.get("sampler_calc_cond_batch_function", plain)

    def three_terms(args):
        if args["sigma"][0] <= job.sigmas(steps)[steps // 4]:
            return passes(args)
        soft = [guider.conds["soft_positive"], guider.conds["soft_negative"]]
        cond, uncond = passes(args | {"conds": soft})
        _, clean = passes(args | {"conds": [None, guider.conds["negative"]]})
        return [clean + cond - uncond, clean]

    guider.model_options = guider.model_options | {"sampler_calc_cond_batch_function": three_terms}
    return job.sample(steps, guider=guider, **options)


@both_orders
@pytest.mark.parametrize("name", PATCHES)
def test_composes(job, name, alg_first):
    if name == "NAG":
        job = tiny_jobs.JOBS["hunyuan15"]()  # The host's Wan has no hook for it.
    ours = stacked(job, PATCHES[name], alg_first).sample(8)
    alone = job.but(model=PATCHES[name](job.model))
    assert (ours - by_hand(alone)).abs().max() < 1e-3
    assert (ours - alone.sample(8)).abs().max() > 0.01
    assert (ours - job.with_alg(**ALG).sample(8)).abs().max() > 0.01


def test_cfg_pp_samplers_get_the_sharp_negative(job):
    options = {"cfg": 1.0, "sampler": "euler_cfg_pp"}
    ours = job.with_alg(**ALG).sample(8, **options)
    assert (ours - by_hand(job, **options)).abs().max() < 1e-3


def test_areas_and_timestep_ranges_keep_their_own_prompts(job):
    ((text, image),) = job.positive
    region = [[text.flip(1) * 2, image | {"area": (3, 6, 10, 0, 0, 0), "strength": 1.0}]]
    (early,) = nodes.ConditioningSetTimestepRange().set_range([[-text, image]], 0.0, 0.1)
    regional = job.but(positive=job.positive + region + early)

    def blurred(conditioning):
        return edited(conditioning, "concat_latent_image", blur)

    soft = regional.but(positive=blurred(regional.positive), negative=blurred(job.negative))
    ours = regional.with_alg(duration=1, mode="filtered_only", restore_first_frame=False)
    assert (ours.sample() - soft.sample()).abs().max() < 1e-3


@both_orders
def test_a_mask_that_changes_by_step_is_followed(alg_first):
    job = tiny_jobs.ltx_i2v(strength=0.6)
    patched = stacked(job, lambda m: DifferentialDiffusion.execute(m)[0], alg_first)
    with watching(job) as calls:
        patched.sample()
    # At the first step that node holds the frame wholly, whatever its strength.
    assert torch.allclose(calls[0].x[:1, :, 0], blur(job.latent["samples"][:, :, 0]), atol=1e-5)


@pytest.mark.parametrize("name", ["wan22", "ltxv_partial"])
def test_each_clip_of_a_batch_is_what_it_is_alone(name):
    job = tiny_jobs.JOBS[name]().with_alg(duration=0.5, mode="fast")
    samples = job.latent["samples"]
    pair = job.but(latent=job.latent | {"samples": torch.cat([samples, samples])}).sample()
    assert torch.allclose(pair[:1], job.sample(), atol=1e-4)
    assert not torch.allclose(pair[0], pair[1], atol=0.1)


@both_orders
@pytest.mark.parametrize("name", CACHES)
def test_caches_with_skips_forced_skip_only_after_the_window(job, name, alg_first):
    job = job.but(latent={"samples": job.latent["samples"].repeat(2, 1, 1, 1, 1)})

    def trajectory(job):
        denoised, computed = [], []
        head = job.model.model.diffusion_model.head
        hook = head.register_forward_hook(lambda *_: computed.append(len(denoised)))
        job.sample(12, callback=lambda step, x0, *_: denoised.append(x0))
        hook.remove()
        return torch.stack(denoised), computed

    cached, computed = trajectory(stacked(job, CACHES[name], alg_first, duration=0.4))
    exact, _ = trajectory(job.with_alg(**ALG | {"duration": 0.4}))
    assert torch.equal(cached[:6], exact[:6])
    assert computed[:11] == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]
    assert len(set(computed)) < 10


@both_orders
def test_a_compiled_model_gives_the_same_result_and_keeps_its_weights(job, alg_first):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def compiled(model):
        model = model.clone()
        set_torch_compile_wrapper(model, backend=backend, keys=["diffusion_model.head"])
        return model

    torch.compiler.reset()
    patched = stacked(job, compiled, alg_first)
    assert torch.allclose(patched.sample(cfg=1.0), job.with_alg(**ALG).sample(cfg=1.0), atol=1e-4)
    assert len(graphs) == 1  # At cfg 1 every pass has stock's batch size.
    assert not patched.model.patches


@both_orders
@pytest.mark.parametrize("cfg", [1.0, 3.0])
def test_multigpu_passes_go_through_the_hosts_scheduler(job, alg_first, cfg):
    patched = stacked(job, on_two_devices, alg_first)
    (second,) = patched.model.get_additional_models_with_key("multigpu")
    with watching(job) as here, watching(job.but(model=second)) as there:
        ours = patched.sample(cfg=cfg)
    assert torch.allclose(ours, job.with_alg(**ALG).sample(cfg=cfg), atol=1e-4)
    assert (passes_per_step(here)[0], passes_per_step(there)[0]) == (2, 1)


@pytest.mark.parametrize("name", GUIDERS)
def test_guiders_that_bypass_the_hook_are_refused_before_any_pass(job, name):
    guider = GUIDERS[name](job.with_alg(delay=0.5).model, job)[0]
    with watching(job) as calls, pytest.raises(ValueError, match=f"{name}.*Use CFGGuider"):
        job.sample(guider=guider)
    assert calls == []


def test_another_packs_guider_works_if_it_uses_the_hook(job):
    class Scheduled(comfy.samplers.CFGGuider):
        def predict_noise(self, x, sigma, model_options, seed=None):
            positive, negative = ([dict(c) for c in self.conds[k]] for k in self.conds)
            return comfy.samplers.sampling_function(
                self.inner_model, x, sigma, negative, positive, 3.0, model_options, seed
            )

    guider = Scheduled(job.with_alg().model)
    guider.set_conds(job.positive, job.negative)
    assert torch.equal(job.sample(guider=guider), job.with_alg().sample())
