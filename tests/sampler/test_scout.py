"""The scout: what it picks, what it says, and that its result is a plain run's."""

import gc
import logging
import random

import comfy.model_management
import comfy.sample
import comfy.samplers
import nodes
import pytest
import tiny_jobs
import torch
from comfy.patcher_extension import WrappersMP
from comfy_extras.nodes_custom_sampler import BasicScheduler
from comfy_extras.nodes_easycache import EasyCacheNode
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from scripted_clips import Scripted, clip, scripted_for
from tiny_jobs import JOBS, passes_per_step, seeded, watching

from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler import record
from unfreeze.sampler.alg.patch import ALGReport
from unfreeze.sampler.drafts.ranking import MAX_THUMBNAILS
from unfreeze.sampler.drafts.scout import MAX_READ_NOISE, ScoutReport
from unfreeze.sampler.intensity import with_intensity

SECOND_WINS = (1, 1), (1, 5)


@pytest.fixture(scope="module")
def job():
    return tiny_jobs.wan_i2v("wan22", width=32, height=32)


def shifted(job, shift):
    return job.but(model=ModelSamplingSD3().patch(job.model, shift)[0])


def scouting(job, asked=(1, 5), clips=SECOND_WINS, **settings):
    settings.setdefault("vae", scripted_for(job, *clips))
    model = MotionStoneScout.execute(job.model, **settings)[0]
    return job.but(model=model, positive=with_intensity(job.positive, *asked))


def last_record():
    """The one that was recorded last; a plain run of the same seed has the same checksum."""
    return next(reversed(record._records.values()))


def scout_report():
    (found,) = last_record().reports(ScoutReport)
    return found


def test_finishes_the_nearest_draft_and_counts_its_passes(job):
    clips = (1, 1), (1, 9), (1, 5), (1, 7)
    scout = scouting(shifted(job, 1), clips=clips, drafts=4, stop_when_near=False)
    with watching(job) as calls:
        result = scout.sample(10)
    found = scout_report()
    assert (found.winner, len(found.drafts), record.find(result).seed) == (3, 4, found.seed)
    assert torch.equal(result, shifted(job, 1).sample(10, seed=found.seed))
    assert sum(passes_per_step(calls)) == found.passes == 4 * 3 * 2 + 20
    assert "44 passes: 24 in drafts of 3 steps, read at noise 0.80" in found.text()
    assert "Draft 1, seed 1: object 1.0, camera 1.0" in found.text()


@pytest.mark.parametrize(("tolerance", "tried"), [(1, 3), (2.5, 2)])
def test_stops_at_the_first_draft_that_is_near(job, tolerance, tried):
    scouting(job, clips=[(1, 1), (1, 7), (1, 5)], tolerance=tolerance).sample()
    assert scout_report().winner == len(scout_report().drafts) == tried


def test_passes_over_a_cut_and_says_when_none_came_near(job):
    cut = torch.cat([clip(1, 5), clip(1, 5).flip(1, 2, 3)])
    scouting(job, clips=[cut, (1, 9)], drafts=2).sample()
    assert scout_report().winner == 2
    assert "(cut)" in scout_report().text()
    assert "No draft came within 1 of that" in scout_report().text()


@pytest.mark.parametrize(
    ("first", "steer", "strength"),
    [((3, 8), True, 1.5), ((9, 1), True, 0.5), ((7, 8), True, 1), ((3, 8), False, 1)],
)
@pytest.mark.parametrize("alg_first", [True, False])
def test_algs_strength_follows_the_subject_alone(first, steer, strength, alg_first):
    job = tiny_jobs.wan_i2v("wan22")
    settings = {"asked": (7, 1), "clips": [first, (7, 1)], "steer_alg": steer}
    scout = (
        scouting(job.with_alg(), **settings) if alg_first else scouting(job, **settings).with_alg()
    )
    result = scout.sample()
    found, (alg,) = scout_report(), last_record().reports(ALGReport)
    assert found.alg_strength == alg.strength == strength
    assert torch.equal(result, job.with_alg(strength=strength).sample(seed=found.seed))


def test_what_alg_knows_before_the_first_pass_is_said_then_and_once(job, caplog):
    caplog.set_level(logging.INFO, "unfreeze")
    said = []
    scouting(job.with_alg(strength=0)).sample(callback=lambda *_: said.append(caplog.text))
    assert said[0].count("ALG is off") == caplog.text.count("ALG is off") == 1


def test_does_not_steer_a_window_that_a_later_sampler_shares(job):
    scout = scouting(job.with_alg(duration=0.5), (7, 1), [(1, 1), (7, 1)])
    scout.sample(sigmas=job.sigmas(8)[:3])
    assert (scout_report().winner, scout_report().alg_strength) == (2, 1)


@pytest.mark.parametrize("name", JOBS)
def test_every_family_equals_a_plain_run(name):
    job = JOBS[name]().with_alg()
    result = scouting(job, steer_alg=False, fps=16).sample(2, 1.0)
    assert scout_report().winner == 2
    assert torch.equal(result, job.sample(2, 1.0, seed=scout_report().seed))


@pytest.mark.parametrize("case", range(27))
def test_any_schedule_is_drafted_until_its_noise_is_low(job, case):
    draw = random.Random(case)
    scheduler = comfy.samplers.SCHEDULER_NAMES[case % 9]
    kind = ("whole", "split", "partial")[case // 9]
    steps = draw.choice([2, 3, 4, 6, draw.randint(2, 50)])
    job = shifted(job, draw.choice([1, 5, 8]))
    denoise = draw.uniform(0.5, 0.95) if kind == "partial" else 1.0
    sigmas = BasicScheduler.execute(job.model, scheduler, steps, denoise)[0]
    if kind == "split":
        sigmas = sigmas[: draw.randint(2, steps)]
    with watching(job) as calls:
        result = scouting(job).sample(cfg=1.0, sigmas=sigmas)
    found = scout_report()

    draft = [call.sigma for call in calls[: found.draft_steps]]
    is_whole_run = sigmas[-1] == 0 and len(draft) == len(sigmas) - 1
    assert len(draft) >= 2
    assert draft[-1] <= MAX_READ_NOISE or is_whole_run
    assert draft[-1] == pytest.approx(found.noise_level)
    assert len(calls) == 2 * len(draft) + len(sigmas) - 1
    assert torch.equal(result, job.sample(cfg=1.0, sigmas=sigmas, seed=found.seed))


def test_a_first_sampler_of_one_step_drafts_on_past_its_end(job):
    scout = scouting(shifted(job, 5))
    with watching(job) as calls:
        stage(scout, scout.latent, "euler", steps=4, end=1)
    assert [call.sigma for call in calls[:3]] == pytest.approx([1, 0.9375, 0.625])
    assert scout_report().draft_steps == 3


def test_works_under_a_patch_that_replaces_the_callback(job):
    def own_preview(executor, noise, latent, sampler, sigmas, mask, callback, *rest, **named):
        return executor(noise, latent, sampler, sigmas, mask, lambda *_: None, *rest, **named)

    patched = job.but(model=job.model.clone())
    patched.model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "own_preview", own_preview)
    result = scouting(shifted(patched, 1)).sample(8, cfg=1.0)
    assert scout_report().passes == 2 * 3 + 8
    assert torch.equal(result, shifted(job, 1).sample(8, cfg=1.0, seed=scout_report().seed))


@pytest.mark.parametrize("fps", [0, 32])
def test_previews_are_scored_on_the_final_clips_scale(fps):
    """Wan's latent has a frame for every four, and its clip plays at 16 fps unless we say."""
    job = tiny_jobs.wan_i2v("wan22", width=512, height=512, length=17)
    latent_format = job.model.model.latent_format
    frames = clip(1, 6, fps=(fps or 16) / 4, frames=5, side=64)
    colours = frames * 2 - 1 - torch.tensor(latent_format.latent_rgb_factors_bias)
    latent = (colours @ torch.tensor(latent_format.latent_rgb_factors).pinverse()).movedim(-1, 0)
    model = job.model.clone()
    model.set_model_sampler_calc_cond_batch_function(lambda call: [latent[None]] * 2)
    scouting(job.but(model=model), drafts=1, fps=fps, vae=None).sample(2)
    assert scout_report().drafts[0].camera_motion == pytest.approx(6, abs=0.3)


def test_guide_frames_are_no_part_of_a_draft():
    job = JOBS["ltxv_guides"]()
    vae = scripted_for(job, (1, 5))
    scouting(job, vae=vae, drafts=1).sample(2, 1.0)
    assert (job.latent["samples"].shape[2], vae.decoded[0][2]) == (8, 5)


def stage(job, latent, sampler, seed=1, steps=6, start=0, end=6, leftover="enable"):
    return nodes.KSamplerAdvanced().sample(
        job.model, "disable" if start else "enable", seed, steps, 1.0, sampler, "simple",
        job.positive, job.negative, latent, start, end, leftover,
    )[0]  # fmt: skip


@pytest.mark.parametrize("sampler", ["heun", "uni_pc", "dpmpp_2m_sde", "euler_ancestral", "lcm"])
def test_split_runs_under_stock_samplers_equal_plain_ones(job, sampler):
    def split(job, seed):
        halfway = stage(job, job.latent, sampler, seed, end=3)
        return stage(job, halfway, sampler, 0, start=3)["samples"]

    result = split(scouting(job), 1)
    assert torch.equal(result, split(job, scout_report().seed))


@pytest.mark.parametrize("sampler", ["uni_pc", "dpmpp_2m_sde", "dpm_fast"])
def test_a_draft_is_the_very_start_of_its_plain_run(job, sampler):
    with watching(job) as calls:
        scouting(shifted(job, 1), drafts=1).sample(8, 1.0, sampler)
    count = scout_report().draft_passes
    assert count < 8
    assert all(torch.equal(calls[i].x, calls[count + i].x) for i in range(count))


def test_a_cache_starts_afresh_for_each_draft(job):
    cached = job.but(model=EasyCacheNode.execute(job.model, 100.0, 0.0, 1.0, False)[0])
    result = scouting(cached).sample(8)
    assert torch.equal(result, cached.sample(8, seed=scout_report().seed))


def test_nothing_is_kept_of_most_drafts(job):
    def kept(drafts):
        counts = []

        def count(step, denoised, x, total):
            if step == 2 * drafts + 1:
                gc.collect()
                counts.append(sum(type(o) is torch.Tensor for o in gc.get_objects()))

        scouting(job, clips=[clip(frames=3)], drafts=drafts).sample(2, 1.0, callback=count)
        return counts[0]

    assert kept(MAX_THUMBNAILS) + 2 >= kept(2 * MAX_THUMBNAILS)


def test_cancel_during_a_draft_leaves_nothing_behind(job):
    guider = scouting(job, drafts=2).guider(3.0)
    first, steps = job.sample(guider=guider), []

    def cancel(step, *_):
        steps.append(step)
        comfy.model_management.interrupt_current_processing()

    with pytest.raises(comfy.model_management.InterruptProcessingException):
        job.sample(guider=guider, callback=cancel)
    assert steps == [0]
    assert torch.equal(job.sample(guider=guider), first)


@pytest.mark.parametrize("name", ["wan22", "ltx23", "kandinsky5", "cogvideox", "minimax_h3"])
def test_a_preview_that_is_too_coarse_is_refused(name):
    job = JOBS[name]()
    with watching(job) as calls, pytest.raises(ValueError, match=r"too coarse.*Wire the model's"):
        scouting(job, vae=None).sample(2, 1.0)
    assert calls == []


def test_what_it_cannot_do_is_refused_before_any_pass(job):
    scout = scouting(job)
    latent = job.latent["samples"]
    euler = comfy.samplers.sampler_object("euler")
    cases = {
        "Put Motion Target": scout.but(positive=job.positive).sample,
        "several intensities": scout.but(
            positive=scout.positive + scouting(job, (9, 9)).positive
        ).sample,
        "batch_size to 1": scout.but(latent={"samples": latent.repeat(2, 1, 1, 1, 1)}).sample,
        "one frame": scout.but(latent={"samples": latent[:, :, :1]}).sample,
        "its seed alone": lambda: scout.guider(3.0).sample(
            seeded(*latent.shape, seed=9), latent, euler, job.sigmas(4), seed=1
        ),
        "adds no noise": lambda: stage(scout, scout.latent, "euler", start=3),
        "removes all noise after step 7 of 20": lambda: stage(
            scout, scout.latent, "euler", steps=20, end=7, leftover="disable"
        ),
        "latents of 4 channels": scouting(job, vae=Scripted(latent_channels=4)).sample,
        "drafts is 0": lambda: scouting(job, drafts=0),
        "fps is nan": lambda: scouting(job, fps=float("nan")),
    }
    for reason, attempt in cases.items():
        with watching(job) as calls, pytest.raises(ValueError, match=reason):
            attempt()
        assert calls == []


def test_a_later_stage_of_unknown_origin_is_sampled_plainly(job, monkeypatch):
    halfway = stage(job, job.latent, "euler", end=3)
    plain = stage(job, halfway, "euler", start=3)["samples"]
    unknown = record.LatentRecord(gaps={record.UNKNOWN_ORIGIN})
    monkeypatch.setattr(record, "find", lambda _: unknown)
    monkeypatch.setattr(record, "_continued", lambda *_: None)
    assert torch.equal(stage(scouting(job), halfway, "euler", start=3)["samples"], plain)
