"""On trained weights, the scout's drafts rank seeds as their finished clips do."""

import pytest
import tiny_jobs
import torch
from comfy.sample import fix_empty_latent_channels
from scipy.stats import spearmanr

from unfreeze.benchmarks.control.arms import Rig, Trial
from unfreeze.benchmarks.control.judge import judge
from unfreeze.miniature.loader import WEIGHTS
from unfreeze.nodes.scout import MotionStoneScout
from unfreeze.sampler import record
from unfreeze.sampler.drafts.scout import ScoutReport
from unfreeze.sampler.intensity import with_intensity

LTX_DISTILLED = torch.tensor([1, 0.99375, 0.9875, 0.98125, 0.975, 0.909375, 0.725, 0.421875, 0])


@pytest.mark.parametrize("sigmas", [None, LTX_DISTILLED], ids=["shift 8", "LTX's distilled sigmas"])
@torch.inference_mode()
def test_drafts_predict_the_ranking_where_the_first_steps_are_all_noise(sigmas):
    rig = Rig(WEIGHTS, cfg=1.0)
    wired = rig.inputs(rig.model, Trial(3, 0, shift=8))
    empty = fix_empty_latent_channels(wired["model"], wired["latent_image"]["samples"])
    job = tiny_jobs.Job(wired["model"], wired["positive"], wired["negative"], {"samples": empty})
    model = MotionStoneScout.execute(job.model, drafts=10, stop_when_near=False, vae=rig.vae)[0]
    scouted = job.but(model=model, positive=with_intensity(job.positive, 5, 5))
    (scout_report,) = record.find(scouted.sample(10, 1.0, sigmas=sigmas)).reports(ScoutReport)

    finished = [
        job.sample(10, 1.0, sigmas=sigmas, seed=draft.seed) for draft in scout_report.drafts
    ]
    truth = [judge(rig.decode(latent)).object_motion for latent in finished]
    assert spearmanr([draft.object_motion for draft in scout_report.drafts], truth).statistic > 0.7
