"""`unfreeze bench meter`, and the meter on real generations."""

from dataclasses import replace

import pytest

from unfreeze.benchmarks.clips import HALVES, LEVELS, labelled_clips, pairs_ranked_right
from unfreeze.benchmarks.meter import known
from unfreeze.benchmarks.meter.kinds import KINDS, draw_cases
from unfreeze.benchmarks.meter.shots import label_shots
from unfreeze.media.video import write_video
from unfreeze.motion.meter import measure
from unfreeze.training.synthetic.scenes import Scene, load_stills, render


def test_only_pairs_with_different_labels_count_and_a_tie_is_wrong():
    assert pairs_ranked_right([0, 0, 1, 2], [2.0, 1.0, 3.0, 3.0]) == 4 / 5
    assert pairs_ranked_right([0, 1], [2.0, 1.0]) == 0
    assert pairs_ranked_right([0, None, 1], [1.0, 9.0, 2.0]) == 1


@pytest.mark.parametrize("words", ["round a parked car", "model landscape"])
def test_real_parallax_scores_object_3_or_less(words):
    (clip,) = (clip for clip in labelled_clips("tuning") if words in clip.shows)
    motion = measure(clip.load_full_size().frames, clip.fps)
    assert motion.object_motion <= 3 < motion.camera_motion


def test_the_halves_share_no_clip_and_each_is_large_enough():
    used = []
    for half in HALVES:
        clips = labelled_clips(half)
        cases = list(draw_cases(clips, 20))
        assert cases == list(draw_cases(clips, 20)) != list(draw_cases(clips, 20, seed=1))
        assert (len(cases), {case.kind for case in cases}) == (440, set(KINDS))
        used.append({source.name for case in cases for source in (case.source, *case.others)})
        assert used[-1] <= {source.name for source in clips}
        assert len(used[-1]) >= 60
    assert not used[0] & used[1]


@pytest.mark.parametrize("half", HALVES)
def test_a_wrong_answer_is_counted_and_only_the_tuning_half_names_it(half, monkeypatch, bench):
    stall = next(c for c in draw_cases(labelled_clips("tuning"), 1) if c.kind == "stall")
    mislabelled = replace(stall, kind="held frame", plays=False)  # said to stall, but never moves
    monkeypatch.setattr(known, "draw_cases", lambda *_: [stall, mislabelled])
    printed = bench("meter", "--only", "known", "--half", half)
    for column in ("verdict right", "times within 0.2 s"):
        assert printed.tally("all", column) == (1, 2)
    assert (stall.source.name in printed) == (half == "tuning")


def test_only_the_part_that_was_asked_for_runs(bench):
    printed = bench("meter", "--only", "scenes", "--scenes", "4")
    assert printed.tally("cut", "called cut") == (4, 4)
    assert printed.number("all", "Spearman: object") > 0.9
    assert "DIS" not in printed


@pytest.mark.usefixtures("three_clips")
def test_real_clips_are_ranked_against_their_labels(bench):
    printed = bench("meter", "--only", "real")
    for axis in ("object", "camera"):
        assert printed.number("meter", f"pairs ranked right: {axis}") == 100
    assert printed.tally("a fixed camera", "as labelled") == (1, 1)


def test_synthetic_scenes_score_alike_at_any_size_and_rate_and_parallax_is_no_subject(bench):
    printed = bench("meter", "--only", "invariance", "parallax", "--scenes", "4")
    changes = [printed.number(row, "most") for row in ("8 to 60 fps", "halving 480p, and again")]
    assert 0 < max(changes) < 0.3
    assert printed.number("crane", "median object motion at rest") < 1.5
    assert printed.number("crane", "median object motion as a box moves") > 1.5


def test_a_pair_counts_only_if_the_livelier_take_scores_higher(tmp_path, bench):
    stills = load_stills()
    for page, speeds in {"right": (10, 40), "swapped": (40, 10)}.items():
        (pair := tmp_path / page / "one").mkdir(parents=True)
        for name, speed in zip(("calm", "lively"), speeds, strict=True):
            frames = render(Scene(object_speed=speed), stills, frames=3, fps=8, size=(96, 128))
            write_video(pair / f"{name}.mp4", frames, 8)
    printed = bench("meter", "--only", "pairs", "--folder", tmp_path)
    counts = [printed.tally(name, "scores higher") for name in ("right", "swapped", "all")]
    assert counts == [(1, 1), (0, 1), (1, 2)]


def test_a_folders_shots_are_taken_in_turn_and_labelled_without_the_meter(tmp_path):
    stills = load_stills()
    scenes = {"a/1": Scene(object_speed=30), "a/2": Scene(), "b/3": Scene(camera_speed=10)}
    for name, scene in scenes.items():
        (path := tmp_path / f"{name}.mp4").parent.mkdir(exist_ok=True)
        write_video(path, render(scene, stills, frames=5, fps=8, size=(256, 256)), 8)
    shots = label_shots(tmp_path)
    assert shots[1].name == "3"
    labels = {shot.name: (shot.object_level, "fixed" in shot.tags) for shot in shots}
    assert labels == {"1": (LEVELS["strong"], True), "2": (None, True), "3": (None, False)}
    assert not list(draw_cases(shots, 1))  # too few to take backdrops from
