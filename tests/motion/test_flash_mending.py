"""The plan for flashes and joins, against the clip without the fault."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from repair_scenes import drift, error, film, sliding

from unfreeze.motion.meter import Event, measure
from unfreeze.motion.repair.flashes import HAS_SOUND, NO_BETTER, FlashPlan, plan_flashes
from unfreeze.motion.repair.proxy import open_proxy
from unfreeze.motion.vision.tones import apply_curves
from unfreeze.training.synthetic import faults

FPS, COUNT, SIZE = 12, 30, (48, 72)
XS = sliding(1, COUNT - 1, step=0.04)
CLEAN = film(XS, drift(torch.arange(COUNT) / FPS, pan=0.08, size=SIZE), SIZE, half=0.4)


@cache
def clean_motion():
    return measure(CLEAN, FPS)


def plan_for(frames, *events, cuts=(), foreground=tuple):
    """An event is a kind, a first frame and, for a flash, the first good frame after it."""
    timed = tuple(Event(kind, span[0] / FPS, span[-1] / FPS) for kind, *span in events)
    with open_proxy(FPS) as proxy:
        for frame in frames:
            proxy.add(frame)
        return plan_flashes(proxy, replace(clean_motion(), events=timed, cuts=cuts), foreground)


def graded(frames, plan):
    kept = (index for index in range(len(frames)) if index not in plan.dropped)
    return torch.stack(
        [apply_curves(frames[n], plan.curves[n]) if n in plan.curves else frames[n] for n in kept]
    )


def blanked(frames):
    return CLEAN.index_fill(0, torch.tensor(frames), 0)


@pytest.mark.parametrize("at", [0, 12, COUNT - 4])
def test_burnt_frames_take_their_neighbours_tones(at):
    burnt = faults.burn(CLEAN, at, [0.5, 0.4, 0.3, 0.2])
    plan = plan_for(burnt, ("flash", at, at + 4))
    assert sorted(plan.curves) == list(range(at, at + 4))
    assert error(graded(burnt, plan), CLEAN) < 0.25 * error(burnt, CLEAN)
    assert [reason for _, reason in plan.outcomes] == [None]


def test_a_burnt_frame_is_made_anew_where_nothing_moves():
    burnt = faults.burn(CLEAN[[0] * COUNT], 1, [1, 0.8])
    assert plan_for(burnt, ("flash", 1, 3)).replaced == {1, 2}


@pytest.mark.parametrize("frames", [[0], [11, 12, 13, 14, 15], [COUNT - 2, COUNT - 1]])
def test_blank_frames_are_made_anew(frames):
    plan = plan_for(blanked(frames), ("flash", frames[0], frames[-1] + 1))
    assert (plan.replaced, plan.dropped, plan.curves) == (set(frames), set(), {})


def test_a_blank_start_that_is_too_long_to_hold_is_cut_off():
    assert plan_for(blanked(range(5)), ("flash", 0, 5)).dropped == set(range(5))


def test_a_flare_at_the_end_is_cut_off_but_not_under_speech():
    flared, flare = faults.add_flare(CLEAN, 20, 4, 0.2j, 0.3), ("flash", 20, COUNT)
    assert plan_for(flared, flare, foreground=lambda: [(0, 1.5)]).dropped == set(range(20, COUNT))
    spoken = plan_for(flared, flare, foreground=lambda: [(1, 2)])
    assert (spoken.dropped, [reason for _, reason in spoken.outcomes]) == (set(), [HAS_SOUND])


def test_each_join_loses_its_doubled_frame_and_its_step_in_colour():
    chain = faults.freeze(faults.freeze(CLEAN, 19, 1), 9, 1)
    for first in (10, 21):
        chain[first:] = faults.grade(chain[first:], (1.1, 1.03, 0.95))
    plan = plan_for(chain, ("join", 10), ("join", 21))
    assert (plan.dropped, plan.replaced) == ({10, 21}, set())
    assert error(graded(chain, plan), CLEAN) < 0.003


def test_a_joins_colours_end_at_a_cut():
    chain = torch.cat([CLEAN[:10], faults.grade(CLEAN[10:], (1.1, 1, 1))])
    assert sorted(plan_for(chain, ("join", 10), cuts=(20 / FPS,)).curves) == list(range(10, 20))


@pytest.mark.parametrize("doubled", [0, 1])
@pytest.mark.parametrize("move", [{"pan": 0.04}, {"zoom": 0.06}])
def test_a_step_in_position_is_eased_with_no_empty_border(move, doubled):
    xs, is_after = faults.freeze(XS, 14, doubled), torch.arange(COUNT + doubled) >= 15
    path = drift(is_after, **move, size=SIZE)
    plan = plan_for(film(xs, path, SIZE, half=0.4), ("join", 15))
    assert (plan.dropped, plan.replaced, plan.curves) == ({15} if doubled else set(), set(), {})

    views = torch.stack([plan.views.get(index, torch.eye(3)) for index in range(len(xs))]).double()
    corners = torch.tensor([[-1, -1, 1], [1, 1, 1]], dtype=torch.float64).T
    assert (views @ corners).abs().max() <= 1 + 1e-6
    before, after = ((each @ corners).diff(dim=0).abs() for each in (path, views.inverse() @ path))
    assert after.max() < 0.3 * before.max()


def test_what_shows_no_fault_is_left():
    assert plan_for(CLEAN) == FlashPlan()
    join = Event("join", 15 / FPS, 15 / FPS)
    assert plan_for(CLEAN, ("join", 15)) == FlashPlan(outcomes=((join, NO_BETTER),))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_curves_keep_a_frames_format_and_its_alpha(channels):
    frame = torch.rand(8, 8, channels, generator=torch.Generator().manual_seed(0)).half()
    halved = apply_curves(frame, torch.linspace(0, 0.5, 17).expand(3, -1))
    factors = {1: [0.5], 2: [0.5, 1], 3: [0.5] * 3, 4: [0.5] * 3 + [1]}[channels]
    torch.testing.assert_close(halved, frame * frame.new_tensor(factors))
