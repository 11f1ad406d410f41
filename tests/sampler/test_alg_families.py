"""Every family against a literal three-pass guider, with its image blurred by hand."""

import numpy as np
import pytest
import tiny_jobs
import torch
from comfy.nested_tensor import NestedTensor
from comfy_extras.nodes_wanmove import WanMoveTrackToVideo
from literal_alg import LiteralGuider, blur, blur_part, edited
from refused_jobs import REFUSED
from tiny_jobs import JOBS, pictures, watching


def in_conds(key, change=blur):
    def soften(job):
        positive, negative = (edited(c, key, change) for c in (job.positive, job.negative))
        return job.but(positive=positive, negative=negative)

    return soften


def in_latent(*frames):
    def soften(job):
        samples = job.latent["samples"]
        video, *audio = samples.unbind() if samples.is_nested else [samples]
        video = blur_part(video, np.s_[:, :, frames])
        samples = NestedTensor([video, *audio]) if audio else video
        return job.but(latent=job.latent | {"samples": samples})

    return soften


concat = in_conds("concat_latent_image")
beside_control = in_conds("concat_latent_image", lambda both: blur_part(both, np.s_[:, 16:]))
keyframes = in_conds(
    "minimax_keyframes", lambda ks: [k | {"latent": blur(k["latent"])} for k in ks]
)
BY_HAND = dict.fromkeys(JOBS, concat) | {
    "wan21_fun_control": beside_control,
    "wan22_fun_control": beside_control,
    "wan22_5b": in_latent(0),
    "ltxv": in_latent(0),
    "ltxv_partial": in_latent(0),
    "ltxv_guides": in_latent(5, 6, 7),
    "ltxv_control": in_latent(0),
    "ltx2": in_latent(0),
    "ltx23": in_latent(0, 5),
    "hunyuan_v2": in_latent(0),
    "hunyuan_custom": in_conds("ref_latent"),
    "kandinsky5": in_conds("time_dim_replace"),
    "cosmos_predict2": in_latent(0),
    "minimax_h3": keyframes,
}


def check_against_literal(name, cfg, mode):
    job = twin = JOBS[name]()
    if name in ("hunyuan_v1", "hunyuan_v2", "hunyuan_custom"):
        # The host's node conditions only the positive.
        twin = job.but(negative=[[job.negative[0][0], job.positive[0][1] | job.negative[0][1]]])
    window, sampler = job.sigmas(4)[:2], tiny_jobs.sampler_for(name)
    literal = LiteralGuider(job, BY_HAND[name](twin), cfg, window, twin.negative, mode == "full")

    expected = job.sample(guider=literal, sampler=sampler)
    patched = job.with_alg(duration=0.5, mode=mode, restore_first_frame=False)
    ours = patched.sample(cfg=cfg, sampler=sampler)

    effect = (expected - job.sample(cfg=cfg, sampler=sampler)).abs().max()
    assert effect > 2e-3
    assert (ours - expected).abs().max() < effect / 100


@pytest.mark.parametrize("name", JOBS)
def test_matches_literal_guider(name):
    # HunyuanCustom crashes in the host above cfg 1, and H3 has no negative.
    check_against_literal(name, 1.0 if name == "minimax_h3" else 3.0, "full")


@pytest.mark.parametrize(
    "name", ["wan22", "wan22_5b", "ltx23", "hunyuan15", "hunyuan_custom", "kandinsky5"]
)
def test_matches_literal_guider_at_cfg_1(name):
    check_against_literal(name, 1.0, "full")


@pytest.mark.parametrize("name", ["wan22", "ltxv_partial", "ltx23"])
@pytest.mark.parametrize("cfg", [1.0, 3.0])
def test_filtered_only_matches_literal_guider(name, cfg):
    check_against_literal(name, cfg, "filtered_only")


@pytest.mark.parametrize("name", ["ltx2", "ltx23"])
def test_audio_reaches_the_model_untouched(name):
    job = JOBS[name]().with_alg()
    with watching(job) as calls:
        job.sample()
    (soft_video, soft_audio), (sharp_video, sharp_audio) = calls[0].x, calls[1].x
    assert torch.equal(soft_audio[:1], sharp_audio)
    assert torch.equal(soft_video[:1, :, 1:5], sharp_video[:, :, 1:5])
    assert not torch.equal(soft_video[:1, :, 0], sharp_video[:, :, 0])


@pytest.mark.parametrize("name", ["wan21", "wan_five_frames", "wan_nine_frames", "wan_first_last"])
def test_masks_and_given_frames_survive(name):
    job = JOBS[name]().with_alg()
    with watching(job) as calls:
        job.sample()
    soft, sharp, later = (call.x[:1, 16:] for call in calls[:3])
    assert torch.equal(soft[:, :4], sharp[:, :4])
    assert torch.allclose(soft[:, 4:], blur(sharp[:, 4:]), atol=1e-5)
    assert torch.equal(later, sharp)


def changed_frames(job):
    job = job.with_alg()
    with watching(job) as calls:
        job.sample(steps=2)
    return (calls[0].x[:1] != calls[1].x).any(dim=(0, 1, 3, 4)).nonzero().flatten().tolist()


def test_ic_lora_guides_stay_sharp():
    halved = {"reference_downscale_factor": 2}
    dilated = tiny_jobs.with_guide(tiny_jobs.ltx_i2v(), 9, 0, iclora_parameters=halved)
    assert changed_frames(dilated) == [0]

    short = tiny_jobs.with_guide(tiny_jobs.ltx_i2v(), 9, 0)
    assert changed_frames(short) == [0, 5, 6]
    with_lora = short.model.clone()
    with_lora.set_attachments("lora_metadata", {"reference_downscale_factor": "1"})
    assert changed_frames(short.but(model=with_lora)) == [0]


def inpainting_mask(frames, height, width, first):
    mask = torch.zeros(1, 1, frames, height, width)
    mask[:, :, first:, 1:3, 1:3] = 1
    return mask


def test_an_inpainting_source_in_the_latent_stays_sharp():
    job = tiny_jobs.ltx_i2v()
    source = {"samples": tiny_jobs.seeded(1, 128, 5, 4, 6, seed=0)}
    with_start = job.but(latent=source | {"noise_mask": inpainting_mask(5, 4, 6, first=1)})
    assert changed_frames(with_start) == [0]
    with pytest.raises(ValueError, match="no start image"):
        changed_frames(job.but(latent=source | {"noise_mask": inpainting_mask(5, 4, 6, first=0)}))


def test_an_inpainting_source_in_the_conditioning_stays_sharp():
    job = tiny_jobs.wan_i2v(frames=9)
    assert changed_frames(in_conds("concat_mask", lambda _: inpainting_mask(3, 6, 8, 1))(job)) == [
        0
    ]


def test_wan_moves_tracks_stay_sharp():
    tracks = {"track_path": torch.linspace(8, 40, 9)[:, None, None].expand(9, 1, 2)}
    inputs = {"start_image": pictures(), "tracks": tracks, "strength": 1.0}
    assert changed_frames(tiny_jobs.conditioned(WanMoveTrackToVideo, "wan21", **inputs)) == [0]


def test_tracks_that_only_the_positive_carries_stay_sharp():
    job = tiny_jobs.wan_i2v()
    tracks = torch.cat([torch.zeros(1, 16, 1, 6, 8), tiny_jobs.seeded(1, 16, 2, 6, 8, seed=0)], 2)
    tracked = edited(job.positive, "concat_latent_image", lambda image: image + tracks)
    assert changed_frames(job.but(positive=tracked)) == [0]


@pytest.mark.parametrize("case", REFUSED)
def test_is_refused_before_any_pass(case):
    make, reason = REFUSED[case]
    job = make().with_alg(delay=0.5)
    with watching(job) as calls, pytest.raises(ValueError, match=reason):
        job.sample()
    assert calls == []
