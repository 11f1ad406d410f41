import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import color

from unfreeze.motion.frames import ClipError
from unfreeze.motion.metrics import FidelityTally, colour_drift, palette


def grey(level):
    return torch.full((16, 16, 3), float(level))


def dial(pictures):
    """An encoder whose cosines are known: brightness 0 to 1 turns a vector half a circle."""
    angle = pictures.mean((1, 2, 3)) * math.pi
    return 3 * torch.stack([angle.cos(), angle.sin()], dim=1)


def drift(start, end):
    return colour_drift(palette(start), palette(end))


def tally(levels, *arguments):
    counter = FidelityTally(*arguments)
    for index, level in enumerate(levels):
        counter.add(index / 8, grey(level))
    return counter.result()


@settings(max_examples=10)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=12), st.floats(0, 1))
def test_scores_match_the_definitions(levels, start):
    def cosine(a, b):
        return max(0, math.cos((a - b) * math.pi))

    pairs = list(zip(levels, levels[1:], strict=False))  # noqa: RUF007
    steps = [cosine(a, b) for a, b in pairs]
    scores = tally(levels, grey(start), dial)

    flicker = 1 - sum(abs(a - b) for a, b in pairs) / len(pairs)
    subject = sum(cosine(a, b) + cosine(levels[0], b) for a, b in pairs) / 2 / len(pairs)
    best = max(cosine(start, level) for level in levels)
    i2v = 0.4 * best + 0.3 * sum(steps) / len(steps) + 0.3 * min(steps)
    assert scores.temporal_flickering == pytest.approx(flicker, abs=1e-5)
    assert scores.subject_consistency == pytest.approx(subject, abs=1e-5)
    assert scores.i2v_subject_consistency == pytest.approx(i2v, abs=1e-5)
    assert scores.identity_drift == pytest.approx(1 - cosine(start, levels[-1]), abs=1e-5)


def test_slow_drift_escapes_i2v_consistency_but_not_identity_drift():
    scores = tally(torch.linspace(0, 0.5, 40), grey(0), dial)
    assert scores.i2v_subject_consistency > 0.99
    assert scores.identity_drift > 0.99


def test_each_encoder_gives_its_own_score():
    scores = tally([0, 1 / 3], None, dial, lambda pictures: dial(pictures * 0))
    assert (scores.subject_consistency, scores.background_consistency) == pytest.approx((0.5, 1))
    assert tally([0, 1]).subject_consistency is None


def test_colour_drift_of_flat_colours_is_their_cielab_distance():
    a, b = torch.tensor([0.8, 0.5, 0.4]), torch.tensor([0.7, 0.55, 0.5])
    expected = color.deltaE_cie76(color.rgb2lab(a.numpy()), color.rgb2lab(b.numpy()))
    assert drift(a.expand(8, 8, 3), b.expand(8, 8, 3)) == pytest.approx(expected, abs=0.01)


def test_colour_drift_ignores_motion_but_sees_lost_contrast():
    picture = torch.rand(64, 64, 3, generator=torch.Generator().manual_seed(0))
    assert drift(picture, picture.roll(20, 1)) < 0.01
    assert drift(picture, 0.25 + picture / 2) > 10


def test_a_colour_shift_that_passes_is_reported_with_its_time():
    scores = tally([0.5, 0.6, 0.8, 0.5])
    expected = color.rgb2lab([0.8] * 3)[0] - color.rgb2lab([0.5] * 3)[0]
    assert (scores.colour_drift, scores.worst_colour_drift_at) == (0, 0.25)
    assert scores.worst_colour_drift == pytest.approx(expected, abs=0.01)


def test_the_start_image_is_cropped_as_the_clip_was():
    wide = torch.cat([grey(1), grey(0.5), grey(0)], dim=1)
    assert tally([0.5, 0.5], wide).colour_drift < 0.01


def test_a_start_image_with_nan_is_refused():
    with pytest.raises(ClipError, match="start image"):
        tally([0, 1], grey(math.nan))


def test_what_lies_under_transparent_pixels_does_not_flicker():
    tally = FidelityTally()
    for seconds, hidden in enumerate((0.0, 1.0)):
        tally.add(seconds, torch.tensor([hidden] * 3 + [0]).expand(32, 32, 4))
    assert tally.result().temporal_flickering == 1
