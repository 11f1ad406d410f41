"""The speed benchmark's rig counts the right things. Its times belong to the benchmark."""

import pytest
import torch

from unfreeze.benchmarks.speed import ARMS, CPU, Rig, Timing, seeded_wan


@pytest.fixture
def rig():
    with torch.inference_mode():
        yield Rig(seeded_wan(CPU, dim=128, ffn_dim=32, num_heads=1, num_layers=1), 5.0, 5, 32, 32)


def test_each_arm_makes_the_passes_that_the_docs_give(rig):
    assert [rig.timed(arm, 50).passes for arm in ARMS] == [100, 110, 102, 100, 110]


def test_the_time_of_a_pass_leaves_out_set_up_and_clean_up(rig, monkeypatch):
    monkeypatch.setattr(rig, "timed", lambda *_: Timing([5.0, 0.8, 0.6, 0.001], passes=6))
    assert rig.seconds_a_pass() == pytest.approx(0.3)
