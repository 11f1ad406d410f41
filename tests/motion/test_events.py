"""The meter's events, on real generations with a known fault put in, and on their look-alikes."""

import json
import math
from dataclasses import replace
from functools import cache

import pytest
import torch
from PIL import ImageColor

from unfreeze.benchmarks.clips import load_clip
from unfreeze.motion.frames import with_times
from unfreeze.motion.meter import Event, measure
from unfreeze.motion.meter.events import MARGIN, THUMBNAIL_SIZE, WINDOW, EventScanner
from unfreeze.motion.meter.events.cuts import find_cuts
from unfreeze.motion.plot import EVENT_BANDS, plot
from unfreeze.training.synthetic import faults

FPS = 16
DANCER, LANDSCAPE = "image_to_video_wan-1", "video_wan2.1_fun_camera_v1.1_1.3B-1"


@cache
def real(name):
    return faults.resize(load_clip(name, side=96, fps=FPS).frames[:32], (96, 96)).contiguous()


def shot(name=DANCER):
    return real(name).clone()


def still(count=32, name=LANDSCAPE):
    return real(name)[:1].repeat(count, 1, 1, 1)


def scan(frames, fps=FPS):
    """Each event's kind and frames, without the cost of the rest of the meter."""
    scanner = EventScanner()
    for seconds, frame in with_times(frames, fps):
        scanner.add(seconds, frame)
    return [(kind, round(start * fps), round(end * fps)) for kind, start, end in scanner.finish()]


@pytest.mark.parametrize("name", [DANCER, LANDSCAPE])
def test_an_untouched_shot_has_no_events(name):
    assert scan(shot(name)) == []


@pytest.mark.parametrize("count", [4, 8, 16])
def test_a_dissolve_is_a_cut(count):
    motion = measure(faults.dissolve(shot()[: 8 + count], shot(LANDSCAPE)[: 8 + count], count), FPS)
    ((kind, start, end),) = motion.events
    assert (kind, motion.verdict, motion.cuts) == ("dissolve", "cut", ((start + end) / 2,))
    assert (start * FPS, end * FPS) == pytest.approx((8, 8 + count), abs=1)


@pytest.mark.parametrize("blank", [0, 1])
@pytest.mark.parametrize("count", [6, 16])
def test_a_fade_of_one_shot_is_no_event(blank, count):
    opacity = (torch.arange(32) / count).clamp(max=1).view(-1, 1, 1, 1)
    faded = opacity * shot() + (1 - opacity) * blank
    assert scan(faded) == scan(faded.flip(0)) == []


def test_a_fade_under_a_logo_is_no_dissolve():
    faded = still() * (torch.arange(32) / 12).clamp(max=1).view(-1, 1, 1, 1)
    faded[:, 80:86, 70:90] = 0.3
    assert scan(faded) == []


def test_a_hard_cut_is_one_event_though_colour_and_position_step_too():
    motion = measure(torch.cat([shot()[:11], shot(LANDSCAPE)[:11]]), FPS)
    assert motion.events == (Event("cut", 11 / FPS, 11 / FPS),)
    assert motion.other_events() == ""


@pytest.mark.parametrize(
    ("correlations", "cuts"),
    [
        ([0.95, 0.83, 0.63, 0.72, 0.77], []),  # as measured on a train that rushes past
        ([0.95, 0.83, 0.53, 0.72, 0.77], [range(2, 3)]),  # no part of the picture matches
        ([0.95, 0.83, 0.63, 0.90, 0.90], [range(2, 3)]),  # over at once, under a logo
    ],
)
def test_what_sweeps_over_most_of_the_picture_is_no_cut(correlations, cuts):
    (pair,) = measure(still(2), FPS).pairs
    changes = zip(correlations, [0.01, 0.14, 0.99, 0.2, 0.17], strict=True)
    assert find_cuts([replace(pair, correlation=c, layout_change=n) for c, n in changes]) == cuts


@pytest.mark.parametrize(("at", "count"), [(0, 1), (0, 4), (1, 5), (15, 1), (14, 3), (29, 3)])
def test_burnt_and_blank_frames_are_named_to_the_frame(at, count):
    black = shot().index_fill(0, torch.arange(at, at + count), 0)
    burnt = faults.burn(shot(), at, [1, 0.7, 0.9, 0.6, 0.4][:count])
    assert scan(black) == scan(burnt) == [("flash", at, at + count)]


def test_burnt_opening_frames_leave_a_late_start_and_its_scores_as_they_were():
    late = faults.freeze(shot()[:17], 0, 20)
    plain, burnt = measure(late, FPS), measure(faults.burn(late, 1, [1, 0.7, 0.9, 0.6, 0.4]), FPS)
    assert (burnt.verdict, burnt.onset) == ("starts late", plain.onset)
    assert burnt.object_motion == pytest.approx(plain.object_motion, abs=0.1)
    assert "Events: flash from 0.06 to 0.38 s" in burnt.summary()
    written = json.loads(json.dumps(burnt.as_dict()))
    assert written["events"] == [{"kind": "flash", "start": 1 / FPS, "end": 6 / FPS}]
    colour = torch.tensor(ImageColor.getrgb(EVENT_BANDS["flash"])) / 255
    assert [(plot(each) == colour).all(-1).any() for each in (plain, burnt)] == [False, True]


def test_a_flare_at_the_end_is_a_flash_and_no_motion():
    motion = measure(faults.add_flare(still(), 20, 6, 0.2 - 0.1j, 0.25), FPS)
    assert (motion.verdict, motion.events) == ("frozen", (Event("flash", 20 / FPS, 32 / FPS),))


def test_a_cut_to_a_brighter_shot_near_the_end_is_no_flash():
    assert scan(torch.cat([shot()[:26] * 0.3, (shot(LANDSCAPE)[:6] * 1.6).clamp(max=1)])) == []


@pytest.mark.parametrize("strengths", [[1, 1], [1, 0, 0.8], [1, 0.6, 0.35, 0.2, 0.1]])
def test_lightning_which_lights_one_side_is_no_event(strengths):
    night, light = still() * 0.4, torch.linspace(1, 0, 96).square().view(-1, 1)
    for index, strength in enumerate(strengths, 14):
        night[index] += 0.5 * strength * light
    assert scan(night) == []


def with_colour_step(frames, at):
    return torch.cat([frames[:at], faults.grade(frames[at:], (1.08, 1.03, 0.96))])


JOINS = {
    "doubled": lambda frames: faults.freeze(frames, 16, 1),
    "colour": lambda frames: with_colour_step(frames, 17),
    "both": lambda frames: with_colour_step(faults.freeze(frames, 16, 1), 17),
    "shifted": lambda frames: faults.reframe(frames, 17, 0.04),
    "cropped": lambda frames: faults.zoom_towards(frames, 1 - 0.06 * (torch.arange(32) >= 17), 0j),
}


@pytest.mark.parametrize("fault", JOINS)
def test_a_join_is_named_at_the_first_frame_after_it(fault):
    assert scan(JOINS[fault](shot(LANDSCAPE))) == [("join", 17, 17)]


def test_a_join_does_not_make_a_frozen_clip_move():
    motion = measure(faults.reframe(still(), 17, 0.04), FPS)
    assert (motion.verdict, motion.other_events()) == ("frozen", "join at 1.06 s")


@pytest.mark.parametrize("fps", [17, 20, 30, 32])
def test_the_repeats_of_a_change_of_rate_are_no_joins(fps):
    frames = shot(LANDSCAPE)[(torch.arange(2 * fps) * FPS + FPS // 2) // fps]
    assert scan(frames, fps) == []


def test_a_reversal_is_named_where_it_turns_and_the_clip_still_moves():
    there_and_back = faults.reverse(shot(), 18, 14)
    motion = measure(there_and_back, FPS)
    assert (motion.verdict, motion.other_events()) == ("moving", "reversal at 1.12 s")
    assert scan(faults.freeze(there_and_back, 18, 1)) == [("reversal", 18, 18)]


@pytest.mark.parametrize("period", [16, 32, 64])
def test_a_swing_is_no_reversal_though_its_frames_repeat_exactly(period):
    frames, ball = still(49), real(DANCER)[0, 30:60, 30:60]
    for index, frame in enumerate(frames):
        left = round(33 + 25 * math.cos(math.tau * (index - 24) / period))
        frame[40:70, left : left + 30] = ball
    assert scan(frames) == []


def test_a_stall_is_an_event_which_the_headline_names():
    motion = measure(faults.freeze(shot()[:21], 10, 20), FPS)
    assert motion.events == (Event("stall", *motion.stalls[0]),)
    assert "Events" not in motion.summary()


def test_a_long_clip_gives_each_event_once_wherever_its_windows_meet():
    frames = faults.resize(still(1), THUMBNAIL_SIZE).repeat(2 * WINDOW, 1, 1, 1)
    starts = [WINDOW - 2 * MARGIN, WINDOW - MARGIN - 1, WINDOW - 1, WINDOW + MARGIN, 2 * WINDOW - 2]
    for start in starts:
        frames[start : start + 2] = 1
    assert scan(frames) == [("flash", start, start + 2) for start in starts]


@pytest.mark.parametrize("fps", [1, 6, 240])
@pytest.mark.parametrize("count", [2, 4, 5, 9])
def test_a_few_frames_at_any_rate_can_be_scanned(count, fps):
    assert scan(still(count), fps) == scan(torch.zeros(count, 16, 16, 3), fps) == []
