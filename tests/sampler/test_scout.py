"""The scout: what it picks, what it says, and that its result is a plain run's."""

import gc
import logging
import re

import comfy.model_management
import comfy.samplers
import nodes
import pytest
import tiny_jobs
import torch
import torch.nn.functional as F
from comfy_extras.nodes_easycache import EasyCacheNode
from tiny_jobs import JOBS, passes_per_step, seeded, watching

from unfreeze.filters.lowpass import DownUp
from unfreeze.motion.scale import camera_speed
from unfreeze.nodes.intensity import MotionStoneIntensity
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler.drafts.choice import SHOWN
from unfreeze.sampler.drafts.reader import Reader
from unfreeze.sampler.drafts.scout import Scout, patch_model
from unfreeze.sampler.families.start_image import Inputs


@pytest.fixture(autouse=True)
def _reports(caplog):
    caplog.set_level(logging.INFO, "unfreeze")


@pytest.fixture(scope="module")
def job():
    return tiny_jobs.wan_i2v("wan22", width=32, height=32)


def asking(job, model, asked):
    (positive,) = MotionStoneIntensity.execute(model, job.positive, *asked).result
    return job.but(model=model, positive=positive)


def scouting(job, asked=(1, 5), **settings):
    return asking(job, MotionStoneScout.execute(job.model, **settings)[0], asked)


def pan(intensity, fps=16, frames=9, side=128):
    """A picture that slides as fast as this camera intensity means."""
    texture = F.interpolate(seeded(1, 3, 32, 64, seed=0), scale_factor=side // 32, mode="bicubic")
    shifts = torch.arange(frames) * camera_speed(intensity) / 100 * side / fps
    clip = [
        torch.lerp(*(texture[0, :, :side, int(s) + i :][..., :side] for i in (0, 1)), s % 1)
        for s in shifts
    ]
    return torch.stack(clip).movedim(1, -1).sigmoid()


class Scripted:
    """A VAE that decodes each draft to the next of some clips whose motion is known."""

    def __init__(self, *clips):
        self.clips = [pan(clip) if isinstance(clip, int) else clip for clip in clips]

    def decode(self, latent):
        self.clips.append(self.clips.pop(0))
        return self.clips[-1][None]


def winner(caplog):
    found = re.findall(
        r"Finished draft (\d+) of (\d+): seed (\d+)(?:, ALG factor ([\d.]+))?\.", caplog.text
    )
    number, tried, seed, factor = found[-1]
    return int(number), int(tried), int(seed), factor and float(factor)


def test_finishes_the_nearest_draft_and_counts_its_passes(job, caplog):
    scout = scouting(
        job, drafts=4, draft_length=0.2, stop_when_near=False, vae=Scripted(1, 9, 5, 7)
    )
    with watching(job) as calls:
        result = scout.sample(10)
    number, tried, seed, _ = winner(caplog)
    assert (number, tried) == (3, 4)
    assert torch.equal(result, job.sample(10, seed=seed))
    assert sum(passes_per_step(calls)) == 4 * 2 * 2 + 20
    assert "36 passes: 16 in drafts of 2 steps" in caplog.text
    assert "Draft 1, seed 1: object 1.0, camera 1.0" in caplog.text


def test_stops_at_the_first_draft_that_is_near(job, caplog):
    scouting(job, vae=Scripted(1, 7, 5)).sample()
    assert winner(caplog)[:2] == (3, 3)
    scouting(job, tolerance=2.5, vae=Scripted(1, 7, 5)).sample()
    assert winner(caplog)[:2] == (2, 2)


def test_passes_over_a_cut_and_says_when_none_came_near(job, caplog):
    cut = torch.cat([pan(5), pan(5).flip(1, 2, 3)])
    scouting(job, drafts=2, vae=Scripted(cut, 9)).sample()
    assert winner(caplog)[0] == 2
    assert "(cut: passed over)" in caplog.text
    assert "No draft came within 1 of that" in caplog.text


@pytest.mark.parametrize(
    ("clips", "steer", "factor"), [((1, 5), True, 4), ((9, 5), True, 1.6), ((1, 5), False, 2.5)]
)
@pytest.mark.parametrize("alg_first", [True, False])
def test_steers_alg_and_reports_what_to_set(job, clips, steer, factor, alg_first, caplog):
    settings = {"vae": Scripted(*clips), "steer_alg": steer}
    job = tiny_jobs.wan_i2v("wan22")
    scout = (
        scouting(job.with_alg(), **settings) if alg_first else scouting(job, **settings).with_alg()
    )
    result = scout.sample()
    _, _, seed, reported = winner(caplog)
    assert reported == factor
    assert caplog.text.count("ALG (full)") == 1
    assert torch.equal(result, job.with_alg(filter=DownUp(factor)).sample(seed=seed))


def test_does_not_steer_a_window_that_a_later_sampler_shares(job, caplog):
    scouting(job.with_alg(duration=0.5), vae=Scripted(1, 5)).sample(sigmas=job.sigmas(8)[:3])
    assert winner(caplog)[3] == 2.5


@pytest.mark.parametrize("name", JOBS)
def test_every_family_equals_a_plain_run(name, caplog):
    job = JOBS[name]().with_alg()
    result = scouting(job, steer_alg=False, vae=Scripted(1, 5), fps=16).sample(3, 1.0)
    number, _, seed, _ = winner(caplog)
    assert number == 2
    assert torch.equal(result, job.sample(3, 1.0, seed=seed))


@pytest.mark.parametrize("name", ["wan22", "ltx23", "kandinsky5", "cogvideox", "minimax_h3"])
def test_small_previews_are_read_but_not_trusted(name, caplog):
    scouting(JOBS[name](), drafts=1).sample(2, 1.0)
    assert "too coarse to trust: wire the VAE" in caplog.text


@pytest.mark.parametrize("fps", [0, 32])
def test_previews_are_scored_on_the_final_clips_scale(fps, caplog):
    """Wan's latent has a frame for every four, and its clip plays at 16 fps unless we say."""
    job = tiny_jobs.wan_i2v("wan22", width=512, height=512, length=17)
    colours = torch.tensor(job.model.model.latent_format.latent_rgb_factors)
    frames = pan(6, fps=(fps or 16) / 4, frames=5, side=64)
    latent = ((frames * 2 - 1) @ colours.pinverse()).movedim(-1, 0)[None]
    model = job.model.clone()
    model.set_model_sampler_calc_cond_batch_function(lambda call: [latent, latent])
    scouting(job.but(model=model), drafts=1, fps=fps).sample(2)
    camera = float(re.search(r"Draft 1.*camera ([\d.]+)", caplog.text)[1])
    assert camera == pytest.approx(6, abs=0.3)
    assert "too coarse" not in caplog.text


def test_guide_frames_are_no_part_of_a_draft():
    job = JOBS["ltxv_guides"]()
    guider = job.guider(1.0)
    video = job.latent["samples"]
    inputs = Inputs(job.model, guider.original_conds["positive"], [], video, None)
    frames, fps = Reader(inputs, None, 0).read(video)
    assert (video.shape[2], len(frames), fps) == (8, 5, 3)


@pytest.mark.parametrize("sampler", ["heun", "uni_pc", "dpmpp_2m_sde", "euler_ancestral", "lcm"])
def test_split_runs_under_stock_samplers_equal_plain_ones(job, sampler, caplog):
    def split(high, low, seed):
        def stage(job, latent, noise, seed, start, end, leftover):
            return nodes.KSamplerAdvanced().sample(
                job.model, noise, seed, 6, 1.0, sampler, "simple", job.positive, job.negative,
                latent, start, end, leftover,
            )[0]  # fmt: skip

        halfway = stage(high, job.latent, "enable", seed, 0, 3, "enable")
        return stage(low, halfway, "disable", 0, 3, 6, "disable")["samples"]

    scout = scouting(job, vae=Scripted(1, 5))
    result = split(scout, scout, 1)
    assert "no drafts in this sampler" in caplog.text
    assert torch.equal(result, split(job, job, winner(caplog)[2]))


def test_a_cache_starts_afresh_for_each_draft(job, caplog):
    cached = job.but(model=EasyCacheNode.execute(job.model, 100.0, 0.0, 1.0, False)[0])
    result = scouting(cached, draft_length=0.5, vae=Scripted(1, 5)).sample(8)
    assert "in drafts of 4 steps" in caplog.text
    assert torch.equal(result, cached.sample(8, seed=winner(caplog)[2]))


def test_nothing_is_kept_of_most_drafts(job):
    def kept(drafts):
        counts, choices = [], []

        def count(step, denoised, x, total):
            if step == total - 1:
                counts.append(sum(type(o) is torch.Tensor for o in gc.get_objects()))

        scout = Scout(drafts, vae=Scripted(pan(1, frames=3)))
        model = patch_model(job.model, scout, lambda report, choice: choices.append(choice))
        gc.collect()
        asking(job, model, (1, 5)).sample(2, 1.0, callback=count)
        assert len(choices[0].drafts) == drafts
        assert choices[0].sheet()[0].shape[0] == 3
        return counts[0]

    assert kept(2 * SHOWN) <= kept(SHOWN) + 2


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


def test_what_it_cannot_do_is_refused_before_any_pass(job):
    scout = scouting(job)
    latent = job.latent["samples"]
    euler = comfy.samplers.sampler_object("euler")
    cases = {
        "Put Set Object and Camera Motion": scout.but(positive=job.positive).sample,
        "several intensities": scout.but(
            positive=scout.positive + scouting(job, (9, 9)).positive
        ).sample,
        "batch_size to 1": scout.but(latent={"samples": latent.repeat(2, 1, 1, 1, 1)}).sample,
        "one frame": scout.but(latent={"samples": latent[:, :, :1]}).sample,
        "its seed alone": lambda: scout.guider(3.0).sample(
            seeded(*latent.shape, seed=9), latent, euler, job.sigmas(4), seed=1
        ),
        "drafts is 0": lambda: scouting(job, drafts=0),
        "fps is nan": lambda: scouting(job, fps=float("nan")),
    }
    for reason, attempt in cases.items():
        with watching(job) as calls, pytest.raises(ValueError, match=reason):
            attempt()
        assert calls == []
