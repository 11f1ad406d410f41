"""The speed benchmark's rig counts the right things. Its times belong to the benchmark."""

import pytest
import torch

from unfreeze.benchmarks.speed import ARMS, CPU, Rig, Timing, seeded_wan


@pytest.fixture
def rig():
    with torch.inference_mode():
        yield Rig(seeded_wan(CPU, dim=128, ffn_dim=32, num_heads=1, num_layers=1), 5.0, 5, 32, 32)


def test_each_arm_makes_the_passes_that_the_docs_give(rig):
    timings = rig.timed(ARMS, 50)
    assert [timings[arm].passes for arm in ARMS] == [100, 110, 103, 100, 110]
    assert {len(timing.steps) for timing in timings.values()} == {50}


def test_the_arms_take_turns_step_by_step_and_none_is_always_first(rig, monkeypatch):
    order = []

    def sample(arm, steps, on_step):
        for _ in range(steps):
            order.append(arm)
            on_step()

    monkeypatch.setattr(rig, "sample", sample)
    rig.timed("abc", 3)
    assert "".join(order) == "abcbcacab"


def test_the_time_of_a_pass_leaves_out_set_up(rig, monkeypatch):
    monkeypatch.setattr(rig, "timed", lambda *_: {"stock": Timing([5.0, 0.8, 0.6], passes=6)})
    assert rig.seconds_a_pass() == pytest.approx(0.3)
