"""`bench speed` counts passes and shares the time fairly. No test checks a time itself."""

import pytest
import torch

from unfreeze.benchmarks import speed
from unfreeze.benchmarks.speed import ARMS, CPU, ArmTimes, SamplingTimer, seeded_wan


@pytest.fixture
def timer():
    with torch.inference_mode():
        yield SamplingTimer(
            seeded_wan(CPU, dim=128, ffn_dim=32, num_heads=1, num_layers=1), 5.0, 5, 32, 32
        )


def test_each_arm_makes_the_passes_that_the_docs_give(timer):
    timings = timer.time_arms(ARMS, 50)
    assert [timings[arm].passes for arm in ARMS] == [100, 110, 103, 100, 110]
    assert {len(timing.steps) for timing in timings.values()} == {50}


def test_the_arms_take_turns_step_by_step_and_none_is_always_first(timer, monkeypatch):
    order = []

    def sample(arm, steps, on_step):
        for _ in range(steps):
            order.append(arm)
            on_step()

    monkeypatch.setattr(timer, "sample", sample)
    timer.time_arms("abc", 3)
    assert "".join(order) == "abcbcacab"


def test_the_time_of_a_pass_leaves_out_set_up(timer, monkeypatch):
    monkeypatch.setattr(
        timer, "time_arms", lambda *_: {"stock": ArmTimes([5.0, 0.8, 0.6], passes=6)}
    )
    assert timer.seconds_per_pass() == pytest.approx(0.3)


def test_the_command_reports_each_arm(bench, monkeypatch):
    monkeypatch.setattr(speed, "WAN_FOR_CPU", {"dim": 128, "ffn_dim": 32, "num_heads": 1})
    monkeypatch.setattr(speed, "MIN_PASS_SECONDS", 0)
    monkeypatch.setattr(speed, "SET_UP_FRAMES", (5,))
    monkeypatch.setattr(speed, "DYMOS_CLIP_FOR_CPU", {"frames": 5, "height": 32, "width": 32})
    printed = bench("speed", "--cpu", "--steps", "5")
    passes = [printed.number(arm, "passes") for arm in ("stock", "full", "batch of three")]
    assert passes == [10, 11, 11]
    memory = {arm: printed.number(arm, "working memory") for arm in ARMS}
    assert memory["stock"] == 0 < memory["batch of three"] > memory["full"]
    for backend in ("pytorch", "sub_quad"):
        assert printed.number(f"{backend} at cfg 5", "working memory") > 0


def test_dymos_adds_no_pass_and_its_biased_steps_are_told_from_the_others(timer, monkeypatch):
    assert timer.time_arms(["dymos"], 6)["dymos"].passes == 12
    times = {"stock": ArmTimes([2.0] * 6), "dymos": ArmTimes([9.0, 3.0, 3.0, 2.0, 2.0, 1.0])}
    monkeypatch.setattr(timer, "time_arms", lambda *_: times)
    ratios = timer.dymos_ratios(1)
    assert (ratios["biased step"], ratios["other step"]) == (1.5, 1.0)
