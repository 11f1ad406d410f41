"""Both sampler nodes on every family's real model class, with scripted clips for its takes."""

import gc
import json
import weakref

import comfy.samplers
import comfy.utils
import nodes
import pytest
import tiny_jobs
import torch
from comfy.nested_tensor import NestedTensor
from comfy_extras import nodes_custom_sampler as custom
from comfy_extras import nodes_minimax_h3 as h3
from comfy_extras.nodes_wanmove import WanMoveTrackToVideo
from scripted_clips import ENCODED, Scripted, clip, scripted_for, video_of
from tiny_jobs import JOBS, pictures, report_on, watching

from unfreeze.nodes.dymos import DyMoSPatchModel
from unfreeze.nodes.sampler import MotionStoneSampler, MotionStoneSamplerCustom
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.drafts.ranking import MAX_THUMBNAILS
from unfreeze.sampler.intensity import with_intensity

FREE = {"object_rule": "any", "camera_rule": "any"}
FROZEN, LIVELY = (1, 1), (5, 1)  # scripted takes: object and camera motion


def h3_from_one_picture():
    positive, latent = h3.MiniMaxH3ImageToVideo.execute(
        tiny_jobs.H3Text(), tiny_jobs.Encoder(24, 16), "", 96, 64, 5, pictures()
    ).result
    return JOBS["minimax_h3"]().but(positive=positive, latent=latent)


def with_given_sound():
    job = JOBS["ltx2"]()
    video_mask, sound_mask = job.latent["noise_mask"].unbind()
    return job.but(latent=job.latent | {"noise_mask": NestedTensor([video_mask, 0 * sound_mask])})


def with_tracks():
    path = torch.linspace(8, 40, 9)[:, None, None].expand(9, 1, 2)
    images = {"start_image": pictures(), "tracks": {"track_path": path}, "strength": 1.0}
    return tiny_jobs.conditioned(WanMoveTrackToVideo, "wan21", **images)


SILENT = {
    name: JOBS[name]
    for name in (
        *("wan21", "wan22", "wan_fun_inpaint", "wan22_5b", "ltxv", "hunyuan_v1", "hunyuan_v2"),
        *("hunyuan_custom", "hunyuan15", "cogvideox", "kandinsky5", "cosmos_predict2"),
    )
} | {"ltxv_with_a_first_guide": lambda: tiny_jobs.with_guide(tiny_jobs.ltx_i2v(strength=0), 1, 0)}
WITH_SOUND = {"ltx2": JOBS["ltx2"], "minimax_h3": h3_from_one_picture, "given": with_given_sound}
FIXED = {name: JOBS[name] for name in JOBS.keys() - SILENT.keys() - {"ltx2", "ltxv_partial"}} | {
    "tracks": with_tracks
}


@pytest.fixture(autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def job():
    return tiny_jobs.wan_i2v("wan22", width=32, height=32)


def inputs(job, **changes):
    wires = {"model": job.model, "positive": job.positive, "negative": job.negative}
    widgets = {"seed": 1, "steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}
    return wires | widgets | {"latent_image": job.latent} | changes


def custom_inputs(job, guider=None, sampler="euler"):
    return {
        "noise": custom.Noise_RandomNoise(1),
        "guider": guider or custom.BasicGuider.execute(job.model, job.positive)[0],
        "sampler": comfy.samplers.sampler_object(sampler),
        "sigmas": job.sigmas(2),
        "latent_image": job.latent,
    }


def steer(job, takes=(LIVELY,), asked=LIVELY, **changes):
    changes.setdefault("vae", scripted_for(job, *takes))
    return MotionStoneSampler.execute(*asked, fps=16, **inputs(job, **changes))


def steer_custom(job, takes=(LIVELY,), asked=LIVELY, **changes):
    vae = scripted_for(job, *takes)
    return MotionStoneSamplerCustom.execute(*asked, fps=16, vae=vae, **custom_inputs(job) | changes)


def packed(latent):
    samples = latent["samples"]
    return comfy.utils.pack_latents(samples.unbind())[0] if samples.is_nested else samples


def report_of(output):
    return json.loads(output[3])


def kinds(output):
    return [action["kind"] for action in report_of(output)["actions"]]


@pytest.mark.parametrize("name", SILENT | WITH_SOUND)
def test_both_nodes_make_the_hosts_take_then_turn_dymos_up_for_a_frozen_one(name):
    job = (SILENT | WITH_SOUND)[name]()
    plain = packed(nodes.KSampler().sample(**inputs(job))[0])
    first, second = (node(job, (FROZEN, LIVELY), drafts=2) for node in (steer, steer_custom))
    assert torch.equal(packed(first[5]), plain)
    assert torch.equal(packed(second[5]), plain)
    assert torch.equal(packed(first[0]), packed(second[0]))

    report = report_of(second)
    assert (report["passed"], report["runs"], report["delivered"]) == (True, 2, 2)
    if name == "cosmos_predict2":
        assert "does not support Cosmos" in report["ruled_out"]["dymos"]
    else:  # The report says how to make that take with stock nodes.
        (model,) = DyMoSPatchModel.execute(job.model, strength=report["dymos_strength"]).result
        job = job.but(model=model)
        assert report_on(second[0])["dymos"][0]["biased_steps"] == [1]
    (again,) = nodes.KSampler().sample(**inputs(job, seed=report["seed"]))
    assert torch.equal(packed(again), packed(second[0]))


@pytest.mark.parametrize("name", SILENT | WITH_SOUND)
def test_a_reference_is_set_in_the_clip_alone_and_the_model_ends_the_run(name):
    job = (SILENT | WITH_SOUND)[name]()
    vae = scripted_for(job, (1, 8), (1, 5))
    vae.encode = lambda frames: torch.full(vae.decoded[-1], 1e3)
    with watching(job) as calls:
        output = steer(job, asked=(1, 5), vae=vae, steps=3, max_runs=2)
    assert kinds(output) == ["take", "reference"]
    assert calls[-1].sigma == calls[2].sigma
    video, *sound = calls[-1].x if isinstance(calls[-1].x, list) else [calls[-1].x]
    is_set = video.abs().amax((0, 1, 3, 4)) > 25
    assert is_set.nonzero().flatten().tolist() == list(range(1, vae.decoded[0][2]))
    assert all(each.abs().max() < 25 for each in sound)
    if sound:  # It is made with the picture, from pure noise.
        assert calls[3].sigma == calls[0].sigma


@pytest.mark.parametrize("name", SILENT)
def test_a_continuation_is_given_the_last_frame_as_its_start_image(name):
    job, whole = SILENT[name](), clip(4, 1, frames=17)
    with watching(job) as calls:
        output = steer(job, (whole[:9], whole[8:], (6, 1)), asked=(6, 1), max_runs=2)
    assert (kinds(output), output[2]) == (["take", "continuation", "finish"], True)
    assert (video_of(output[0])[:, :, :3] == ENCODED).all()

    def pictures_in(call):
        given = call.x, call.inputs.get("ref_latent"), call.inputs.get("time_dim_replace")
        return torch.cat([each.flatten(3).flatten(0, 2) for each in given if each is not None])

    plain, continued = pictures_in(calls[0]), pictures_in(calls[2])
    changed = continued[(plain != continued).any(1)]
    assert len(changed) >= video_of(job.latent).shape[1]
    assert (changed.std(1) < 0.02).all()  # The scripted VAE encodes every picture to a flat one.


@pytest.mark.parametrize("name", WITH_SOUND)
@pytest.mark.parametrize("asked", [3, 7])
def test_a_clip_with_sound_is_never_retimed_nor_its_reference_if_the_sound_is_given(name, asked):
    output = steer_custom(WITH_SOUND[name](), asked=(asked, 1), max_runs=3)
    assert set(kinds(output)) == ({"take"} if name == "given" else {"take", "reference"})
    assert torch.equal(packed(output[0]), packed(output[5]))
    assert "keep time with its" in output.ui["summary"][0]


def test_a_lock_leaves_the_sound_as_it_is():
    output = steer(WITH_SOUND["ltx2"](), ((5, 4), LIVELY))
    assert kinds(output) == ["take", "finish"]
    (video, sound), (_, plain_sound) = (output[at]["samples"].unbind() for at in (0, 5))
    assert (video == ENCODED).all()
    assert torch.equal(sound, plain_sound)


@pytest.mark.parametrize("name", sorted(FIXED))
def test_later_frames_tracks_and_controls_get_the_levers_alone(name):
    output = steer(FIXED[name](), ((7, 5),), max_runs=2)
    assert kinds(output) == ["take", "take"]
    ruled_out = report_of(output)["ruled_out"]
    assert all(
        ruled_out[way].startswith("this clip has") for way in ("reference", "retime", "lock")
    )


def test_dymos_that_cannot_act_is_done_without(job, monkeypatch):
    """As under a node that computes the attention itself."""
    for block in job.model.model.diffusion_model.blocks:
        monkeypatch.setattr(block.self_attn, "forward", lambda x, *_, **__: x)
    report = report_of(steer(job, (FROZEN, LIVELY)))
    assert (report["passed"], report["dymos_strength"], report["passes"]) == (True, None, 5)
    assert "another node computes" in report["ruled_out"]["dymos"]


def test_the_users_own_levers_are_turned_from_where_they_stand_and_back_after_a_cut(job):
    job = job.with_alg(strength=1.2)
    model = DyMoSPatchModel.execute(job.model, strength=0.4)[0]
    cut = torch.cat([clip(5, 1), 1 - clip(5, 1).flip(1)])
    output = steer(job, (FROZEN, cut, LIVELY), model=model)
    tried = [(d["alg_strength"], d["dymos_strength"]) for d in report_of(output)["drafts"]]
    assert tried == [(1.2, 0.4), (1.7, 1.0), (1.45, 0.7)]
    told = report_on(output[0])
    assert [run["strength"] for run in told["alg"] + told["dymos"]] == [1.45, 0.7]


def test_a_later_take_that_overflows_leaves_the_plain_one(job):
    output = steer(job, (FROZEN, torch.full_like(clip(), torch.nan)))
    assert kinds(output) == ["take", "stop"]
    assert "max_runs" not in output.ui["summary"][0]  # More runs would end in the same way.
    assert torch.equal(packed(output[0]), packed(output[5]))


def test_max_runs_holds_where_later_runs_cost_more(job):
    """A cache can skip passes of the plain take that it cannot skip under DyMoS."""
    model, predictions = job.model.clone(), []

    def skip_the_second(args):
        predictions.append(None)
        if len(predictions) == 2:
            return [args["input"] / 2] * len(args["conds"])
        conds, x, sigma = args["conds"], args["input"], args["sigma"]
        return comfy.samplers.calc_cond_batch(args["model"], conds, x, sigma, args["model_options"])

    model.set_model_sampler_calc_cond_batch_function(skip_the_second)
    with watching(job) as calls:
        output = steer(job, (FROZEN,), model=model, max_runs=2)
    assert (len(calls), kinds(output)) == (2, ["take", "stop"])


def test_passed_is_of_the_vaes_frames_whatever_a_tiny_decoder_saw(job):
    vae, tiny_vae = scripted_for(job, FROZEN), scripted_for(job, LIVELY)
    output = steer(job, vae=vae, tiny_vae=tiny_vae)
    assert (output[2], report_of(output)["tiny_decodes"]) == (False, 1)
    assert torch.equal(packed(output[0]), packed(output[5]))
    assert torch.equal(output[4], clip(*FROZEN))


@pytest.mark.parametrize(
    ("take", "asked", "words"),
    [
        (FROZEN, LIVELY, "what moves"),
        ((3, 1), (7, 1), "faster action"),
        ((8, 1), (2, 1), "calmer action"),
        ((5, 7), (5, 4), "fixed or slow camera"),
        (LIVELY, (5, 7), "Name a camera move"),
    ],
)
def test_a_miss_has_the_advice_for_its_cause(job, take, asked, words):
    cause, budget = report_of(steer(job, (take,), asked, max_runs=1))["advice"]
    assert words in cause
    assert "max_runs" in budget


def test_prompts_wired_past_the_image_to_video_node_are_named(job):
    output = steer(job, (FROZEN, FROZEN), positive=tiny_jobs.text("wan22", 1), max_runs=2)
    assert "from the image-to-video node" in report_of(output)["advice"][1]
    assert kinds(output) == ["take", "take"]


@pytest.mark.parametrize(
    ("name", "sampler", "scheduler"),
    [
        ("wan22", "uni_pc", "ddim_uniform"),
        ("wan22", "dpm_fast", "beta"),
        ("wan_first_last", "dpmpp_2m_sde", "simple"),
        ("wan22_5b", "ddim", "normal"),
        ("ltx23", "euler_ancestral", "simple"),
    ],
)
def test_a_take_on_target_is_ksamplers_bit_for_bit(name, sampler, scheduler):
    job, settings = JOBS[name]().with_alg(), {"sampler_name": sampler, "scheduler": scheduler}
    (plain,) = nodes.KSampler().sample(**inputs(job, steps=3, cfg=3.0, **settings))
    latent = steer(job, steps=3, cfg=3.0, **settings)[0]
    assert latent.keys() == plain.keys()
    assert torch.equal(packed(latent), packed(plain))


def test_any_guider_is_used_as_it_is_and_left_unchanged(job):
    conds = job.positive, job.negative, job.negative
    (guider,) = custom.DualCFGGuider.execute(job.model, *conds, 3.0, 2.0, "regular").result
    given = custom_inputs(job, guider, "res_multistep")
    output = steer_custom(job, (FROZEN, LIVELY), **given)
    assert (output[2], guider.model_patcher) == (True, job.model)
    assert torch.equal(packed(output[5]), packed(custom.SamplerCustomAdvanced.execute(**given)[0]))


def test_two_models_are_two_advanced_samplers_and_each_runs_once_in_a_run(job):
    high, low, order = job.model.clone(), job.model.clone(), []
    high.set_model_sampler_post_cfg_function(lambda step: order.append("H") or step["denoised"])
    low.set_model_sampler_post_cfg_function(lambda s: order.append("l") or 0.9 * s["denoised"])
    shared = 4, 1.0, "euler", "simple", job.positive, job.negative
    run = nodes.KSamplerAdvanced().sample
    (halfway,) = run(high, "enable", 1, *shared, job.latent, 0, 2, "enable")
    (plain,) = run(low, "disable", 0, *shared, halfway, 2, 4, "disable")
    order.clear()
    output = steer(job, (FROZEN, LIVELY), model=high, steps=4, low_noise_model=low)
    assert torch.equal(packed(output[5]), packed(plain))
    assert "".join(order) == "HHllHHll"


def test_with_both_on_any_nothing_is_tried_and_no_negative_is_needed(job):
    given = inputs(job, vae=scripted_for(job, FROZEN), **FREE)
    del given["negative"]
    output = MotionStoneSampler.execute(5, 3, **given)
    assert kinds(output) == ["take"]
    assert torch.equal(packed(output[0]), packed(nodes.KSampler().sample(**inputs(job))[0]))


def test_the_frames_of_few_takes_are_held(job):
    decoded, held = [], []

    class Counting(Scripted):
        def decode(self, latent):
            held.append(sum(frames() is not None for frames in decoded))
            frames = super().decode(latent).clone()
            decoded.append(weakref.ref(frames.untyped_storage()))
            return frames

    runs = MAX_THUMBNAILS + 2
    steer(job, drafts=runs, max_runs=runs, vae=Counting(clip(frames=3)))
    assert held == [0] + [1] * (runs - 1)


def test_nothing_holds_the_model_once_the_node_is_done(job):
    """Left to the garbage collector, ComfyUI would report a memory leak."""
    model = job.model.clone()
    gone = weakref.ref(model)
    gc.disable()
    try:
        output = steer(job, ((4, 1),), (6, 1), model=model, low_noise_model=job.model)
        assert "continuation" in kinds(output)
        del model
        assert gone() is None
    finally:
        gc.enable()


def test_bad_input_is_refused_before_any_pass(job):
    latent = job.latent["samples"]
    cases = {
        "must run down to 0": {"sigmas": job.sigmas(4)[:3]},
        "`sigmas` is empty": {"sigmas": torch.empty(0)},
        "switch_step is 2": {"low_noise_model": job.model, "switch_step": 2},
        "Take the scout off": {"model": MotionStoneScout.execute(job.model)[0]},
        "other motion than this node's dials": {"positive": with_intensity(job.positive, 9, 9)},
        "batch_size to 1": {"latent_image": {"samples": latent.repeat(2, 1, 1, 1, 1)}},
        "from the image-to-video node": {"latent_image": {"samples": torch.zeros(1, 4, 4, 4)}},
        "`tiny_vae` is for latents of 4": {"tiny_vae": Scripted(latent_channels=4)},
        "cfg 3 needs a `negative`": {"cfg": 3.0, "negative": None},
        "too slow to show it": {"camera_move": "pan left"},
        "object_rule 'roughly' is not a choice": {"object_rule": "roughly"},
        "camera_move 'orbit' is not a choice": {"camera_move": "orbit"},
        "camera_motion is nan": {"asked": (5, float("nan"))},
        "drafts is 0": {"drafts": 0},
        "max_runs is 0": {"max_runs": 0},
        "'skip' is not a choice": {"on_miss": "skip"},
    }
    for reason, changes in cases.items():
        with watching(job) as calls, pytest.raises(ValueError, match=reason):
            steer(job, **changes)
        assert calls == []
