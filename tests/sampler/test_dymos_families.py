"""DyMoS on every family, against a version that builds the whole bias matrix."""

import gc
import weakref
from contextlib import ExitStack

import pytest
import tiny_jobs
import torch
from comfy.ldm.modules.attention import attention_pytorch
from comfy_extras import nodes_lt, nodes_wan
from comfy_extras.nodes_wan import WanImageToVideo
from literal_alg import edited
from literal_dymos import with_literal_dymos
from other_patches import with_attention
from refused_jobs import REFUSED
from tiny_jobs import JOBS, ltx_i2v, pictures, seeded, watching, with_guide
from torch.profiler import profile

from unfreeze.nodes.cogvideox import CogVideoXStartImage
from unfreeze.nodes.miniature import UnfreezeMiniature

ODD = {"width": 56, "height": 40, "start_image": pictures()}  # a latent of 7 by 5


def with_text(job, length, padding=0):
    """Both prompts at another length, of which the last `padding` words are masked out."""
    mask = {"attention_mask": (torch.arange(length)[None] < length - padding).long()}

    def resized(conditioning, seed):
        ((words, values),) = conditioning
        has_mask = padding or "attention_mask" in values
        return [
            [seeded(1, length, words.shape[-1], seed=seed), values | (mask if has_mask else {})]
        ]

    return job.but(positive=resized(job.positive, 1), negative=resized(job.negative, 2))


def with_sound_as_long_as_the_video(job):
    video, audio = job.latent["samples"].unbind()
    samples = type(job.latent["samples"])([video, audio.new_zeros(1, 8, video[0, 0].numel(), 16)])
    return job.but(latent={"samples": samples, "noise_mask": job.latent["noise_mask"].unbind()[0]})


CASES = {name: make for name, make in JOBS.items() if name != "cosmos_predict2"} | {
    "wan_odd": lambda: tiny_jobs.conditioned(nodes_wan.WanImageToVideo, "wan22", **ODD),
    "cogvideox_odd": lambda: tiny_jobs.conditioned(CogVideoXStartImage, "cogvideox", **ODD),
    "ltxv_odd": lambda: tiny_jobs.conditioned(
        nodes_lt.LTXVImgToVideo, "ltxv", tiny_jobs.LTX_VAE, 160, 96, image=pictures(), strength=1.0
    ),
    "wan_reference": lambda: tiny_jobs.wan_control(
        nodes_wan.Wan22FunControlToVideo,
        "wan22_fun_reference",
        start_image=pictures(),
        ref_image=pictures(seed=2),
    ),
    "ltxv_weak_opening_guide": lambda: with_guide(ltx_i2v(strength=0), 1, 0, 0.6),
    "ltxv_image_and_control_guides": lambda: with_guide(
        with_guide(ltx_i2v(strength=0), 33, 0), 1, 0
    ),
    "ltxv_dilated_control": lambda: with_guide(
        ltx_i2v(), 9, 0, iclora_parameters={"reference_downscale_factor": 2}
    ),
    "hunyuan_padded_text": lambda: with_text(JOBS["hunyuan_v1"](), 6, padding=2),
    # With as many words as video tokens, shapes cannot tell self-attention from the other kinds.
    "wan_long_text": lambda: with_text(JOBS["wan22"](), 36),
    "kandinsky5_long_text": lambda: with_text(JOBS["kandinsky5"](), 36),
    "hunyuan15_long_text": lambda: with_text(JOBS["hunyuan15"](), 72),
    "ltxv_long_text": lambda: with_text(ltx_i2v(), 120),
    "ltx2_long_sound": lambda: with_sound_as_long_as_the_video(JOBS["ltx2"]()),
}


def check_against_literal(job, cfg, strength, steps=2, sampler="euler"):
    def sample(job):
        return job.sample(steps, cfg, sampler)

    expected = sample(with_literal_dymos(job, strength, job.sigmas(steps)[:1]))
    ours = sample(job.with_dymos(strength=strength, duration=1 / steps))
    effect = (expected - sample(job)).abs().max()
    error = (ours - expected).abs().max()
    assert effect > 2e-3
    assert error < effect / 100


ONE_OF_EACH = ["wan21", "wan22", "wan22_5b", "ltxv", "ltx2", "hunyuan_v1", "hunyuan15"]
ONE_OF_EACH += ["cogvideox", "kandinsky5", "minimax_h3"]


@pytest.mark.parametrize(
    ("name", "cfg", "strength"),
    [
        *((name, *run) for name in CASES for run in ((1.0, 1.0), (3.0, -1.0))),
        *((name, *run) for name in ONE_OF_EACH for run in ((1.0, -1.0), (3.0, 1.0))),
    ],
)
def test_matches_the_whole_bias_matrix(name, cfg, strength):
    job = CASES[name]()
    if name in ("hunyuan_custom", "hunyuan_padded_text"):
        # The host fails on a batch of these, which a negative of another length prevents.
        job = job.but(negative=with_text(job, 7).positive)
    if name == "minimax_h3":
        job = job.but(negative=[[-job.positive[0][0], job.positive[0][1]]])
    check_against_literal(job, cfg, strength, sampler=tiny_jobs.sampler_for(name))


@pytest.fixture(scope="module")
def long_job():
    """5 frames of 1,089 tokens: the 4,356 that are biased take two calls."""
    return tiny_jobs.wan_i2v("wan22", width=528, height=528, length=17)


def test_matches_with_more_queries_than_one_call_takes(long_job):
    check_against_literal(long_job, 1.0, 1.0, steps=1)


def test_no_tensor_has_tokens_by_tokens_values(long_job):
    model = with_attention(
        long_job.model, lambda _, *args, **rest: attention_pytorch(*args, **rest)
    )
    with profile(profile_memory=True) as profiler:
        long_job.but(model=model).with_dymos().sample(1, 1.0)
    largest = max(event.self_cpu_memory_usage for event in profiler.events())
    assert 5445 * 48 * 4 <= largest < 5445**2 / 4  # bytes


@pytest.mark.parametrize("off", [{"strength": 0}, {"duration": 0}], ids=str)
@pytest.mark.parametrize("name", ["wan22", "ltx23", "hunyuan15", "kandinsky5", "cogvideox"])
def test_0_is_stock_bit_for_bit(name, off):
    job = JOBS[name]()
    ours = job.with_dymos(**off).sample(2)
    assert torch.equal(ours, job.sample(2))


def test_the_steps_after_the_window_carry_nothing_of_ours():
    job = JOBS["wan22"]()
    with watching(job) as calls:
        job.with_dymos().sample()
    hooked = ["optimized_attention_override" in c.inputs["transformer_options"] for c in calls]
    assert hooked == [True, False, False, False]
    assert [len(call.x) for call in calls] == [2] * 4
    assert not any(module._forward_pre_hooks for module in job.model.model.modules())


def test_a_biased_pass_frees_its_input_without_the_garbage_collector():
    job, inputs = JOBS["wan22"](), []

    def watch(apply_model, call):
        inputs.append(weakref.ref(call["input"]))
        return apply_model(call["input"], call["timestep"], **call["c"])

    model = job.model.clone()
    model.set_model_unet_function_wrapper(watch)
    gc.disable()
    try:
        job.but(model=model).with_dymos(duration=1).sample(2)
        assert [each() is None for each in inputs] == [True, True]
    finally:
        gc.enable()


def outputs_of(job, name):
    found = []
    layer = job.model.model.diffusion_model.get_submodule(name)
    with layer.register_forward_hook(lambda _, inputs, output: found.append(output.clone())):
        job.sample(1, 1.0)
    return found[-1]


@pytest.mark.parametrize(
    ("name", "self_attention", "others"),
    [
        ("wan_long_text", "self_attn", ["cross_attn"]),
        ("ltxv_long_text", "attn1", ["attn2"]),
        (
            "ltx2_long_sound",
            "attn1",
            ["attn2", "audio_attn1", "audio_attn2", "audio_to_video_attn", "video_to_audio_attn"],
        ),
    ],
)
def test_cross_attention_and_the_sounds_own_get_no_bias(name, self_attention, others):
    job, running, masked = CASES[name](), [], {}

    def watch(backend, *args, mask=None, **kwargs):
        is_biased = mask is not None and bool(mask.any())
        masked[running[-1]] = masked.get(running[-1], False) or is_biased
        return backend(*args, mask=mask, **kwargs)

    model = with_attention(job.model, watch)
    with ExitStack() as hooks:
        for path, layer in model.model.diffusion_model.named_modules():
            if (kind := path.rpartition(".")[2]) in (self_attention, *others):
                hook = layer.register_forward_pre_hook(lambda *_, kind=kind: running.append(kind))
                hooks.enter_context(hook)
        job.but(model=model).with_dymos().sample(1, 1.0)
    assert masked == {self_attention: True} | dict.fromkeys(others, False)


def test_h3s_sound_and_text_attend_as_in_stock():
    job = JOBS["minimax_h3"]()
    stock, ours = (outputs_of(each, "blocks.0.attn") for each in (job, job.with_dymos()))
    changed = (ours - stock).abs().amax(dim=1) > 1e-5
    # The video comes last, in two frames of 6 tokens.
    assert changed.tolist() == [False] * (len(changed) - 6) + [True] * 6


def h3_with_an_end_frame():
    job = JOBS["minimax_h3"]()
    return job.but(positive=edited(job.positive, "minimax_keyframes", lambda both: both[1:]))


ONLY_BY_DYMOS = {
    "cosmos": (JOBS["cosmos_predict2"], "does not support Cosmos Predict2, only Wan"),
    "wan_end_frame": (lambda: tiny_jobs.wan_first_last(end_image=pictures()), "only later frames"),
    "ltx_end_frame": (lambda: with_guide(ltx_i2v(strength=0), 1, -1), "only later frames"),
    "h3_end_frame": (h3_with_an_end_frame, "only later frames"),
    "one_frame": (lambda: tiny_jobs.wan_i2v(length=1), "has one frame"),
}


@pytest.mark.parametrize("case", REFUSED | ONLY_BY_DYMOS)
def test_is_refused_before_any_pass(case):
    make, reason = (REFUSED | ONLY_BY_DYMOS)[case]
    job = make().with_dymos()
    with watching(job) as calls, pytest.raises(ValueError, match=reason) as refusal:
        job.sample()
    assert calls == []
    assert case == "upscaler" or str(refusal.value).startswith("DyMoS ")


def test_the_miniature_whose_tokens_cover_the_whole_clip_is_refused():
    model, vae, positive, negative, image = UnfreezeMiniature.execute(adapter=False).result
    wired = WanImageToVideo.execute(positive, negative, vae, 128, 128, 9, 1, start_image=image)
    job = tiny_jobs.Job(model, *wired.result).but(latent={"samples": torch.zeros(1, 12, 3, 16, 16)})
    with pytest.raises(ValueError, match="DyMoS has no later frames"):
        job.with_dymos().sample()


def test_a_wan_model_with_tokens_of_its_own_is_refused():
    job = JOBS["wan22"]()
    references = {"time_dim_concat": seeded(2, 36, 1, 6, 8, seed=0)}
    model = job.model.clone()
    model.set_model_unet_function_wrapper(
        lambda apply, call: apply(call["input"], call["timestep"], **call["c"], **references)
    )
    with pytest.raises(ValueError, match="cannot find the first frame, since this Wan model"):
        job.but(model=model).with_dymos().sample()
    assert not any(module._forward_pre_hooks for module in job.model.model.modules())


@pytest.mark.parametrize("settings", [{"strength": 2.5}, {"strength": float("nan")}], ids=str)
def test_a_strength_out_of_range_is_refused(settings):
    with pytest.raises(ValueError, match="strength"):
        JOBS["wan22"]().with_dymos(**settings)
