"""A ComfyUI whose hooks have changed gives a clear error, not a patch that does nothing."""

import comfy.samplers
import pytest
import tiny_jobs
import torch
from comfy.patcher_extension import WrappersMP

from unfreeze.sampler.host.hooks import HostError


@pytest.mark.parametrize("hook", ["OUTER_SAMPLE", "PREDICT_NOISE", "APPLY_MODEL"])
def test_a_missing_hook_is_named(monkeypatch, hook):
    monkeypatch.delattr(WrappersMP, hook)
    with pytest.raises(HostError, match=rf"no {hook} hook\. Update"):
        tiny_jobs.wan_i2v().with_alg().sample()


def test_arguments_in_another_order_are_named(monkeypatch):
    monkeypatch.setattr(comfy.samplers.CFGGuider, "outer_sample", lambda self, sigmas, noise: None)
    with pytest.raises(HostError, match=r"samplers take \(sigmas, noise\)"):
        tiny_jobs.wan_i2v().with_alg()


def test_an_argument_that_a_newer_host_adds_is_passed_on():
    job, seen = tiny_jobs.wan_i2v(), []

    def add(executor, *args, **kwargs):
        return executor(*args, **kwargs, novelty=1)

    def take(executor, *args, novelty, **kwargs):
        seen.append(novelty)
        return executor(*args, **kwargs)

    outer = job.model.clone()
    outer.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "add", add)
    patched = job.but(model=outer).with_alg()
    patched.model.add_wrapper_with_key(WrappersMP.OUTER_SAMPLE, "take", take)
    assert torch.equal(patched.sample(), job.with_alg().sample())
    assert seen == [1]
