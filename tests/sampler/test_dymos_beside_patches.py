"""DyMoS beside other patches, caches, guiders and attention, in both node orders."""

import comfy.ldm.flux.math
import comfy.ldm.modules.attention as host_attention
import comfy.ldm.wan.model
import comfy.samplers
import nodes
import pytest
import tiny_jobs
import tiny_models
import torch
from comfy.patcher_extension import CallbacksMP, WrappersMP
from comfy_extras.nodes_context_windows import ContextWindowsManualNode
from comfy_extras.nodes_custom_sampler import DualCFGGuider
from comfy_extras.nodes_torch_compile import TorchCompileModel
from literal_dymos import with_literal_dymos
from other_patches import (
    CACHES,
    GUIDERS,
    PATCHES,
    empty_prediction,
    no_velocity,
    on_two_devices,
    with_attention,
)
from scripted_clips import scripted_for
from tiny_jobs import JOBS, passes_per_step, reference_job, report_on, watching

from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.intensity import with_intensity

DYMOS = {"strength": 1.0, "duration": 0.5}  # two of 4 steps
OVERRIDE = "optimized_attention_override"
both_orders = pytest.mark.parametrize("dymos_first", [True, False], ids=["first", "last"])


@pytest.fixture(scope="module")
def job():
    return reference_job()


@pytest.fixture(scope="module")
def stock(job):
    return job.sample()


@pytest.fixture(scope="module")
def expected(job):
    return literal(job).sample()


def literal(job, **options):
    return with_literal_dymos(job, 1.0, job.sigmas(4)[:2], **options)


def stacked(job, patch, dymos_first, **settings):
    if dymos_first:
        return job.but(model=patch(job.with_dymos(**DYMOS | settings).model))
    return job.but(model=patch(job.model)).with_dymos(**DYMOS | settings)


def assert_matches(ours, expected, without):
    effect = (expected - without).abs().max()
    assert effect > 2e-3
    assert (ours - expected).abs().max() < effect / 100


def video_of(result, job):
    samples = job.latent["samples"]
    video = samples.unbind()[0] if samples.is_nested else samples
    return result.flatten()[: video.numel()].view(video.shape)


def entry_on(latent):
    (entry,) = report_on(latent)["dymos"]
    return entry


@both_orders
@pytest.mark.parametrize("name", ["RescaleCFG", "CFGZeroStar", "APG", "TCFG", "LoRA"])
def test_composes(job, name, dymos_first):
    alone = job.but(model=PATCHES[name](job.model))
    ours = stacked(job, PATCHES[name], dymos_first).sample()
    assert_matches(ours, literal(alone).sample(), alone.sample())


@both_orders
@pytest.mark.parametrize("cfg", [1.0, 3.0])
@pytest.mark.parametrize(
    ("name", "mode"), [("wan22", "full"), ("ltx23", "full"), ("minimax_h3", "filtered_only")]
)
def test_with_alg_the_pass_that_sees_the_blurred_image_is_biased(name, mode, cfg, dymos_first):
    job, alg = JOBS[name](), {"duration": 0.25, "mode": mode}
    ours = stacked(job, lambda m: job.but(model=m).with_alg(**alg).model, dymos_first)
    ours = ours.sample(cfg=cfg)
    video = video_of(ours, job)
    assert report_on(video)["alg"][0]["filtered_steps"] == [1]
    assert (entry_on(video)["biased_steps"], entry_on(video)["biased_passes"]) == ([1, 2], 2)
    assert_matches(
        ours, literal(job).with_alg(**alg).sample(cfg=cfg), job.with_alg(**alg).sample(cfg=cfg)
    )


def test_skip_layer_guidance_has_both_of_the_positives_passes_biased(job):
    entry = entry_on(stacked(job, PATCHES["SLG"], True).sample())
    assert entry["biased_passes"] == 4
    assert "skipped or replaced 1 of 2 layers" in entry["text"]


@pytest.mark.parametrize("name", ["wan22", "ltxv_guides", "kandinsky5"])
def test_every_clip_of_a_batch_is_biased(name):
    job = JOBS[name]()
    job = job.but(latent=job.latent | {"samples": torch.cat([job.latent["samples"]] * 2)})
    assert_matches(job.with_dymos(**DYMOS).sample(), literal(job).sample(), job.sample())


@pytest.mark.parametrize(
    ("area", "opens_clip"),
    [((3, 4, 6, 0, 2, 2), True), ((4, 6, 2, 2), True), ((2, 4, 6, 1, 2, 2), False)],
)
def test_an_area_is_biased_if_it_holds_the_first_frame(area, opens_clip):
    job = JOBS["wan22"]()
    ((text, image),) = job.positive
    job = job.but(positive=[*job.positive, [-text, image | {"area": area, "strength": 1.0}]])
    by_hand = literal(job, opens_clip=lambda x, _: opens_clip or x.shape[-1] == 8)
    assert_matches(job.with_dymos(**DYMOS).sample(), by_hand.sample(), job.sample())


def in_two_samplers(job, high, low):
    latent = job.latent
    for model, noise, first, last in ((high, "enable", 0, 1), (low, "disable", 1, 4)):
        (latent,) = nodes.KSamplerAdvanced().sample(
            model, noise, 1, 4, 3.0, "euler", "simple", job.positive, job.negative, latent,
            first, last, "enable",
        )  # fmt: skip
    return latent


def test_split_samplers_share_one_window(job, expected, stock):
    model = job.with_dymos(**DYMOS).model
    latent = in_two_samplers(job, model, model)
    assert_matches(latent["samples"], expected, stock)
    assert [entry["biased_steps"] for entry in report_on(latent)["dymos"]] == [[1], [2]]


def test_each_of_two_experts_is_biased_in_its_own_steps():
    high = JOBS["wan22"]()
    low = high.but(model=tiny_models.load("wan22", seed=1))

    def sample(patch):
        return in_two_samplers(high, patch(high).model, patch(low).model)["samples"]

    assert_matches(sample(lambda j: j.with_dymos(**DYMOS)), sample(literal), sample(lambda j: j))


@pytest.mark.parametrize("name", GUIDERS)
def test_guiders_that_alg_refuses_have_only_the_positive_biased(job, name):
    biased = []

    def watch(backend, *args, mask=None, **kwargs):
        if mask is not None:
            biased.append(len(args[0]))
        return backend(*args, mask=mask, **kwargs)

    ours = job.but(model=with_attention(job.model, watch)).with_dymos(**DYMOS)
    with watching(job) as calls:
        found = job.sample(guider=GUIDERS[name](ours.model, job)[0])
    assert (set(biased), entry_on(found)["biased_passes"]) == ({1}, 2)
    assert len(set(passes_per_step(calls))) == 1
    assert (found - job.sample(guider=GUIDERS[name](job.model, job)[0])).abs().max() > 0.01


def test_dual_cfg_whose_middle_is_the_negative_is_plain_cfg(job, expected, stock):
    (guider,) = DualCFGGuider.execute(
        job.with_dymos(**DYMOS).model, job.positive, job.negative, job.negative, 3.0, 2.0, "regular"
    ).result
    assert_matches(job.sample(guider=guider), expected, stock)


def test_a_guider_that_never_runs_the_positive_is_refused(job):
    class OnlyNegative(comfy.samplers.CFGGuider):
        def predict_noise(self, x, sigma, model_options, seed=None):
            conds = [self.conds["negative"]]
            return comfy.samplers.calc_cond_batch(self.inner_model, conds, x, sigma, model_options)[
                0
            ]

    guider = OnlyNegative(job.with_dymos().model)
    guider.set_conds(job.positive, job.negative)
    with pytest.raises(ValueError, match="DyMoS cannot work with OnlyNegative"):
        job.sample(guider=guider)


@both_orders
def test_the_scouts_drafts_are_biased_and_its_result_is_a_plain_runs(dymos_first):
    job = tiny_jobs.wan_i2v("wan22", width=32, height=32)
    vae = scripted_for(job, (1, 1), (1, 5))
    scout = stacked(job, lambda m: MotionStoneScout.execute(m, vae=vae)[0], dymos_first)
    ours = scout.but(positive=with_intensity(job.positive, 1, 5)).sample(8)
    report = report_on(ours)
    assert [step for entry in report["dymos"] for step in entry["biased_steps"]] == [1, 2, 3, 4]
    assert report["seed"] != 1
    assert torch.equal(ours, job.with_dymos(**DYMOS).sample(8, seed=report["seed"]))


@pytest.mark.parametrize("zero_init", [no_velocity, empty_prediction])
def test_the_window_moves_past_a_step_that_zero_init_throws_away(job, zero_init):
    job = job.but(model=job.model.clone())
    zero_init(job.model)
    ours = job.with_dymos(**DYMOS).sample()
    assert entry_on(ours)["biased_steps"] == [2, 3]
    assert "threw away step 1" in entry_on(ours)["text"]
    assert_matches(ours, with_literal_dymos(job, 1.0, job.sigmas(4)[1:3]).sample(), job.sample())


@both_orders
@pytest.mark.parametrize("name", CACHES)
def test_caches_with_skips_forced_skip_only_after_the_window(job, name, dymos_first):
    def trajectory(job):
        denoised, computed = [], []
        head = job.model.model.diffusion_model.head
        with head.register_forward_hook(lambda *_: computed.append(len(denoised))):
            job.sample(12, callback=lambda step, x0, *_: denoised.append(x0))
        return torch.stack(denoised), computed

    cached, computed = trajectory(stacked(job, CACHES[name], dymos_first, duration=0.4))
    exact, _ = trajectory(job.with_dymos(**DYMOS | {"duration": 0.4}))
    assert torch.equal(cached[:6], exact[:6])
    assert computed[:6] == [0, 1, 2, 3, 4, 5]
    assert len(computed) < 10


@both_orders
@pytest.mark.parametrize("name", ["wan", "ltx"])
def test_only_context_windows_that_hold_the_first_frame_are_biased(name, dymos_first):
    def in_windows(model):
        return ContextWindowsManualNode.execute(
            model, 3, 1, "standard_static", 1, False, "pyramid", dim=2, freenoise=False
        )[0]

    def opens_clip(x, inputs):
        return inputs["transformer_options"]["context_window"].index_list[0] == 0

    job = tiny_jobs.wan_i2v("wan22", length=17)
    if name == "ltx":  # with a start image and an end frame, as guides
        job = tiny_jobs.with_guide(tiny_jobs.ltx_i2v("ltx23", strength=0), 1, -1)
        job = tiny_jobs.with_audio(tiny_jobs.with_guide(job, 1, 0))
    alone = job.but(model=in_windows(job.model))
    ours = stacked(job, in_windows, dymos_first).sample()
    assert entry_on(video_of(ours, job))["biased_passes"] == 2
    assert_matches(ours, literal(alone, opens_clip=opens_clip).sample(), alone.sample())


def test_the_hosts_compile_node_never_mixes_up_plain_and_biased_passes(job, expected, stock):
    """That node's guards ignore a pass's options, where the bias is. Each run follows the other."""
    runs = []

    def backend(graph, inputs, **_):
        return lambda *args: (runs.append(graph), graph(*args))[1]

    torch.compiler.reset()
    plain = job.but(model=TorchCompileModel.execute(job.model, backend)[0])
    for is_biased in (True, False, True):
        runs.clear()
        if is_biased:
            ours = plain.with_dymos(**DYMOS).sample(callback=lambda step, *_: runs.append(step))
            assert_matches(ours, expected, stock)
            assert runs[:2] == [0, 1]  # No graph ran in the window,
            assert runs[2] != 2  # and one ran after it.
        else:
            assert_matches(plain.sample(), stock, expected)


@both_orders
def test_on_several_gpus_the_positives_device_is_biased(job, expected, stock, dymos_first):
    patched = stacked(job, on_two_devices, dymos_first)
    (second,) = patched.model.get_additional_models_with_key("multigpu")
    with watching(job.but(model=second)) as there:
        assert_matches(patched.sample(), expected, stock)
    assert passes_per_step(there) == [1] * 4


def takes_masks(backend, *args, **kwargs):
    return host_attention.attention_basic(*args, **kwargs)


def drops_masks(backend, q, k, v, heads, mask=None, **kwargs):
    return host_attention.attention_basic(q, k, v, heads, **kwargs)


def rejects_masks(backend, q, k, v, heads, mask=None, **kwargs):
    assert mask is None, "This kernel takes no mask."
    return host_attention.attention_basic(q, k, v, heads, **kwargs)


@both_orders
@pytest.mark.parametrize("override", [takes_masks, drops_masks, rejects_masks])
def test_another_packs_attention_runs_unless_it_would_lose_the_bias(
    job, expected, stock, override, dymos_first
):
    masks = []

    def counted(*args, **kwargs):
        masks.append(kwargs.get("mask"))
        return override(*args, **kwargs)

    ours = stacked(job, lambda m: with_attention(m, counted), dymos_first).sample()
    assert_matches(ours, expected, stock)
    said = "ComfyUI's own ran in those steps" in entry_on(ours)["text"]
    biased_calls = sum(mask is not None for mask in masks)
    assert (said, biased_calls >= 4) == (override is not takes_masks, override is takes_masks)


@pytest.mark.parametrize("hook", ["step", "pass", "network"])
def test_an_override_that_puts_itself_back_on_top_keeps_the_bias(job, expected, stock, hook):
    calls = []

    def install(options):
        inner = options.get(OVERRIDE)

        def override(backend, *args, **kwargs):
            calls.append(1)
            return inner(backend, *args, **kwargs) if inner else backend(*args, **kwargs)

        options[OVERRIDE] = override

    def wrapper(executor, *args, **kwargs):
        install(next(arg for arg in args if isinstance(arg, dict)))
        return executor(*args, **kwargs)

    model = job.model.clone()
    if hook == "step":
        model.add_callback(
            CallbacksMP.ON_PREPARE_STATE,
            lambda _, sigma, options: install(options["transformer_options"]),
        )
    else:
        kind = WrappersMP.APPLY_MODEL if hook == "pass" else WrappersMP.DIFFUSION_MODEL
        model.add_wrapper(kind, wrapper)
    assert_matches(job.but(model=model).with_dymos(**DYMOS).sample(), expected, stock)
    assert calls


def bypassing(model, layers):
    """These layers' self-attention is computed without the pass's options, as by another kernel."""
    model = model.clone()
    for index in layers:
        path = f"diffusion_model.blocks.{index}.self_attn"
        layer = model.get_model_object(path)
        model.add_object_patch(
            f"{path}.forward",
            lambda x, freqs, layer=layer, **_: type(layer).forward(layer, x, freqs),
        )
    return model


def test_attention_that_is_bypassed_in_every_layer_is_refused_after_one_pass():
    job = reference_job()
    with watching(job) as calls, pytest.raises(ValueError, match=r"could not act on Wan.*sparse"):
        job.but(model=bypassing(job.model, [0, 1])).with_dymos().sample()
    assert len(calls) == 1


def test_attention_that_is_bypassed_in_some_layers_is_counted(stock):
    job = reference_job()
    ours = job.but(model=bypassing(job.model, [1])).with_dymos().sample()
    assert "another node skipped or replaced 1 of 2 layers" in entry_on(ours)["text"]
    assert (ours - stock).abs().max() > 0.01


# Without their kernels, Sage and Flash take the paths that they take when given a mask.
@pytest.mark.parametrize("backend", ["basic", "sub_quad", "split", "pytorch", "sage", "flash"])
@pytest.mark.parametrize("name", ["wan22", "ltxv_guides", "hunyuan15"])
def test_each_of_the_hosts_backends_applies_the_bias(name, backend, monkeypatch, caplog):
    job, chosen = JOBS[name](), getattr(host_attention, f"attention_{backend}")
    by_hand, stock = literal(job).sample(), job.sample()
    for module in (host_attention, comfy.ldm.wan.model, comfy.ldm.flux.math):
        monkeypatch.setattr(module, "optimized_attention", chosen)  # as its launch option does
    assert_matches(job.with_dymos(**DYMOS).sample(), by_hand, stock)
    if name == "wan22":  # The others have masks of their own.
        assert "Mask must not be set" not in caplog.text
