"""Which frozen frames go, and which stay."""

import io

import pytest
import torch
from repair_scenes import drift, film, sliding

from unfreeze.media.video import VideoClip
from unfreeze.motion.meter import measure_stream
from unfreeze.motion.repair.proxy import Proxy
from unfreeze.motion.repair.trim import (
    CARD,
    HAS_SOUND,
    TOO_SHORT,
    WHOLE_SHOT,
    Hold,
    Trim,
    keep_jumping_stalls,
    plan_trim,
)

FPS = 8
SHOT = film(sliding(1, 12, step=0.05))
PAN = film(sliding(1, 12, step=0.05), drift(torch.arange(len(SHOT)) / FPS, pan=0.9))
LATE = film(sliding(25, 12, step=0.05))
STILL = film([0], seed=5) / 12


def measured(frames, fps=FPS):
    proxy = Proxy(io.BytesIO(), fps)
    return proxy, measure_stream(proxy.record(VideoClip(frames, fps)))


def trimmed(*parts):
    proxy, motion = measured(torch.cat(parts))
    return keep_jumping_stalls(plan_trim(proxy, motion), proxy, {})


def title(count):
    card = torch.zeros_like(SHOT[0])
    card[54:74, 40:150] = (torch.arange(110) % 9 < 5)[:, None].float()
    return card.expand(count, -1, -1, -1)


def ramp(count):
    return torch.linspace(0, 1, count + 2)[1:-1, None, None, None]


CARDS = {
    "a title": (title(12), SHOT),
    "an end card": (SHOT, title(12)),
    "a card between shots": (SHOT, title(14), SHOT),
    "a title that dissolves": (title(12), title(5).lerp(SHOT[:5], ramp(5)), SHOT[5:]),
    "a dim title that dissolves into a fast pan": (
        title(12) / 2,
        (title(3) / 2).lerp(PAN[:3], ramp(3)),
        PAN[3:],
    ),
    "a very dim still that dissolves slowly into a fast pan": (
        STILL.expand(12, -1, -1, -1),
        STILL.lerp(PAN[:8], ramp(8)),
        PAN[8:],
    ),
    "a title that fades": (title(4) * ramp(4), title(14), title(4) * (1 - ramp(4)), SHOT),
    "a slow pan": (film(torch.zeros(16), drift(torch.arange(16) / FPS, pan=0.02), seed=5), SHOT),
}


@pytest.mark.parametrize("name", CARDS)
def test_a_whole_shot_stays(name):
    trim = trimmed(*CARDS[name])
    assert trim.cut == ()
    assert [hold.reason for hold in trim.holds] == [WHOLE_SHOT]


def test_a_title_that_slides_in_and_holds_stays_but_a_subject_on_a_plain_backdrop_is_cut():
    sliding_in = torch.cat([title(1).roll(2 * step, 1) for step in range(-8, 0)])
    trim = trimmed(sliding_in, title(12))
    assert (trim.cut, [hold.reason for hold in trim.holds]) == ((), [CARD])
    plain = film(sliding(12, 8, step=0.015), backdrop=torch.ones(1, 3, 8, 8))
    assert trimmed(plain) == Trim((range(11),))


def test_the_frozen_start_or_end_of_an_inner_shot_is_cut_with_no_stray_frame():
    other, late = film(sliding(1, 8, step=0.05), seed=5), LATE[10:]
    assert trimmed(other, late) == Trim((range(9, 23),))
    assert trimmed(late.flip(0), other) == Trim((range(13, 27),))


@pytest.fixture(scope="module")
def late():
    return measured(LATE)


@pytest.mark.parametrize(
    ("speech", "cut", "kept"),
    [
        ([], [range(24)], []),
        ([(3.1, 4)], [range(24)], []),
        ([(-0.3, 4)], [], [range(24)]),
        ([(2.05, 4)], [range(16)], [range(16, 24)]),
        ([(1.1, 1.9), (0.9, 1.2)], [range(7), range(16, 24)], [range(7, 16)]),  # two tracks
        ([(0.2, 1.5), (1.8, 4)], [], [range(24)]),  # short pauses
    ],
)
def test_frames_under_speech_stay_and_the_rest_go(late, speech, cut, kept):
    trim = keep_jumping_stalls(plan_trim(*late, speech), late[0], {})
    assert trim == Trim(tuple(cut), tuple(Hold(frames, HAS_SOUND) for frames in kept))


def test_what_speech_kept_is_kept_by_a_second_trim():
    assert plan_trim(*measured(LATE[16:]), [(0.05, 2)]).cut == ()


def test_the_sound_is_not_read_if_nothing_is_frozen():
    speech = iter([(0, 1)])
    assert plan_trim(*measured(SHOT), speech) == Trim()
    assert list(speech) == [(0, 1)]


def test_a_frozen_start_that_is_too_short_is_named():
    trim = plan_trim(*measured(film(sliding(15, 24, step=0.02)), fps=24))
    assert trim == Trim(holds=(Hold(range(14), TOO_SHORT),))
