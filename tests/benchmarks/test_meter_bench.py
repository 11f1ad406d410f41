"""`unfreeze bench meter`, and the meter on real generations."""

from dataclasses import replace

import pytest

from unfreeze.benchmarks.meter import known
from unfreeze.benchmarks.meter.cases import KINDS, draw_cases
from unfreeze.benchmarks.meter.labelled import HALVES, labelled_clips, pairs_ranked_right, sources
from unfreeze.cli.main import main
from unfreeze.motion.meter import measure


def test_only_pairs_with_different_labels_count_and_a_tie_is_wrong():
    assert pairs_ranked_right([0, 0, 1, 2], [2.0, 1.0, 3.0, 3.0]) == 4 / 5
    assert pairs_ranked_right([0, 1], [2.0, 1.0]) == 0


@pytest.mark.parametrize("words", ["round a parked car", "model landscape"])
def test_real_parallax_scores_object_3_or_less(words):
    (clip,) = (clip for clip in labelled_clips() if words in clip.shows)
    motion = measure(clip.frames(), clip.fps)
    assert motion.object_motion <= 3 < motion.camera_motion


def test_the_halves_share_no_clip_and_each_is_large_enough():
    used = []
    for half in HALVES:
        cases = list(draw_cases(half, 20))
        assert cases == list(draw_cases(half, 20)) != list(draw_cases(half, 20, seed=1))
        assert (len(cases), {case.kind for case in cases}) == (440, set(KINDS))
        used.append({source.name for case in cases for source in (case.source, *case.others)})
        assert used[-1] <= {source.name for source in sources(half)}
        assert len(used[-1]) >= 60
    assert not used[0] & used[1]


@pytest.mark.parametrize("half", HALVES)
def test_a_wrong_answer_is_counted_and_only_the_tuning_half_names_it(half, monkeypatch, capsys):
    stall = next(case for case in draw_cases("tuning", 1) if case.kind == "stall")
    mislabelled = replace(stall, kind="held frame", live=False)  # said to stall, but never moves
    monkeypatch.setattr(known, "draw_cases", lambda *_: [stall, mislabelled])
    known.known_answers(half, 1, 0)
    printed = capsys.readouterr().out
    (total,) = (line for line in printed.splitlines() if line.startswith("all"))
    assert total.count("1 of 2") == 2
    assert (stall.source.name in printed) == (half == "tuning")


def test_the_command_prints_the_part_asked_for(capsys):
    assert main(["bench", "meter", "--only", "scenes", "--scenes", "4"]) == 0
    printed = capsys.readouterr().out
    assert "over 36 scenes" in printed
    assert "cuts found: 4 of 4" in printed
    assert "DIS" not in printed
