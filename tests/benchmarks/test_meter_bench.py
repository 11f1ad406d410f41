"""`unfreeze bench meter`, and the meter on real generations."""

import pytest

from unfreeze.benchmarks.meter.labelled import labelled_clips, pairs_ranked_right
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


def test_the_command_prints_the_part_asked_for(capsys):
    assert main(["bench", "meter", "--only", "scenes", "--scenes", "4"]) == 0
    printed = capsys.readouterr().out
    assert "over 36 scenes" in printed
    assert "cuts found: 4 of 4" in printed
    assert "DIS" not in printed
