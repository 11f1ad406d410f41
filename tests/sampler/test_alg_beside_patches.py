"""ALG beside other patches, caches and guiders, in both node orders."""

import comfy.samplers
import comfy.sd
import nodes
import pytest
import tiny_jobs
import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.torch_helpers import set_torch_compile_wrapper
from comfy_extras import nodes_cfg, nodes_custom_sampler, nodes_easycache, nodes_slg
from comfy_extras.nodes_apg import APG
from comfy_extras.nodes_context_windows import WanContextWindowsManualNode
from comfy_extras.nodes_differential_diffusion import DifferentialDiffusion
from comfy_extras.nodes_model_advanced import RescaleCFG
from comfy_extras.nodes_nag import NAGuidance
from comfy_extras.nodes_perpneg import PerpNegGuider
from comfy_extras.nodes_tcfg import TCFG
from literal_alg import blur, edited
from tiny_jobs import passes_per_step, reference_job, seeded, watching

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


def lora(model):
    name = "diffusion_model.blocks.0.self_attn.v"
    weights = {
        f"{name}.lora_up.weight": seeded(48, 4, seed=0) / 4,
        f"{name}.lora_down.weight": seeded(4, 48, seed=1) / 4,
    }
    return comfy.sd.load_lora_for_models(model, None, weights, 1.0, 0)[0]


def context_windows(model):
    return WanContextWindowsManualNode.execute(
        model, 5, 4, "standard_static", 1, False, "pyramid", freenoise=False
    )[0]


PATCHES = {
    "RescaleCFG": lambda m: RescaleCFG().patch(m, 0.7)[0],
    "CFGNorm": lambda m: nodes_cfg.CFGNorm.execute(m, 1.0)[0],
    "CFGZeroStar": lambda m: nodes_cfg.CFGZeroStar.execute(m)[0],
    "APG": lambda m: APG.execute(m, 0.5, 5.0, 0.2)[0],
    "TCFG": lambda m: TCFG.execute(m)[0],
    "NAG": lambda m: NAGuidance.execute(m, 5.0, 0.5, 1.5)[0],
    "SLG": lambda m: nodes_slg.SkipLayerGuidanceDiT.execute(m, 2.0, 0.0, 0.5, "1")[0],
    "SLGSimple": lambda m: nodes_slg.SkipLayerGuidanceDiTSimple.execute(m, 0.0, 0.5, "1")[0],
    "LoRA": lora,
    "context_windows": context_windows,
}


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


def tea_cache(model):
    """Works as that pack does: a switch set before each pass, and one residual a branch."""
    model, residuals = model.clone(), {}

    def switch_on(apply_model, call):
        call["c"]["transformer_options"]["enable_teacache"] = True
        return apply_model(call["input"], call["timestep"], **call["c"])

    def always_reuse(executor, x, *args, **kwargs):
        options = next(a for a in args if isinstance(a, dict))
        branches = options["cond_or_uncond"]
        if not (options["enable_teacache"] and residuals.keys() >= set(branches)):
            output = executor(x, *args, **kwargs)
            residuals.update(zip(branches, output.chunk(len(branches)), strict=True))
        return torch.cat([residuals[branch] for branch in branches])

    model.set_model_unet_function_wrapper(switch_on)
    model.add_wrapper_with_key(WrappersMP.DIFFUSION_MODEL, "tea", always_reuse)
    return model


CACHES = {
    "EasyCache": lambda m: nodes_easycache.EasyCacheNode.execute(m, 100.0, 0.0, 1.0, False)[0],
    "LazyCache": lambda m: nodes_easycache.LazyCacheNode.execute(m, 100.0, 0.0, 1.0, False)[0],
    "TeaCache": tea_cache,
}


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


def on_two_devices(model):
    model, second = model.clone(), reference_job().model
    second.load_device = second.offload_device = torch.device("cpu", 1)
    second.is_multigpu_base_clone = True
    model.set_additional_models("multigpu", [second])
    return model


@both_orders
@pytest.mark.parametrize("cfg", [1.0, 3.0])
def test_multigpu_passes_go_through_the_hosts_scheduler(job, alg_first, cfg):
    patched = stacked(job, on_two_devices, alg_first)
    (second,) = patched.model.get_additional_models_with_key("multigpu")
    with watching(job) as here, watching(job.but(model=second)) as there:
        ours = patched.sample(cfg=cfg)
    assert torch.allclose(ours, job.with_alg(**ALG).sample(cfg=cfg), atol=1e-4)
    assert (passes_per_step(here)[0], passes_per_step(there)[0]) == (2, 1)


GUIDERS = {
    "DualCFG": lambda m, j: nodes_custom_sampler.DualCFGGuider.execute(
        m, j.positive, j.positive, j.negative, 3.0, 3.0, "regular"
    ),
    "PerpNeg": lambda m, j: PerpNegGuider.execute(m, j.positive, j.negative, j.negative, 3.0, 1.0),
    "DualModel": lambda m, j: nodes_custom_sampler.DualModelGuider.execute(
        m, j.positive, 3.0, j.model, j.negative
    ),
}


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
