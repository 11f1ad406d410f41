"""`unfreeze bench control --replay`: its judge passes honest results, and flags made-up faults."""

import pytest
import torch
import torch.nn.functional as F
from retimed_clips import frames_at

from unfreeze.benchmarks.clips import load_clip
from unfreeze.benchmarks.control.replay import trials
from unfreeze.benchmarks.control.replay.footage import as_footage
from unfreeze.benchmarks.control.replay.trials import ReplayedClip, with_drift
from unfreeze.cli.main import main
from unfreeze.media.video import write_video
from unfreeze.motion.repair import RepairSettings, repair
from unfreeze.training.synthetic.faults import to_bytes, zoom_towards

SQUIRREL = "video_ltx2_canny_to_video-1"  # under a fixed camera
FACE = "video_wan2_2_14B_t2v-1"
LENGTH = 17
NUMBERS = torch.arange(LENGTH)
TURNS_ROUND = [*range(11), *range(9, 3, -1)]


@pytest.fixture(scope="module", autouse=True)
def _as_in_the_queue():
    with torch.inference_mode():
        yield


def footage_of(name):
    return as_footage(load_clip(name), LENGTH, area=160 * 160)


@pytest.fixture(scope="module")
def face():
    return ReplayedClip(footage_of(FACE), length=LENGTH)


@pytest.fixture(scope="module")
def drifting():
    return ReplayedClip(with_drift(footage_of(SQUIRREL)), length=LENGTH)


@pytest.fixture(scope="module")
def locked(drifting):
    settings = RepairSettings(trim_frozen=False, lock_camera=True)
    return repair(drifting.plain, drifting.footage.fps, settings)[0]


def match(clip, frames, **options):
    return clip.judge.match(to_bytes(frames).numpy(), **options)


def melted(frames):
    """The middle of the last frame sags by 4% of its height."""
    grid = F.affine_grid(torch.eye(2, 3)[None], (1, 3, *frames.shape[1:3]), align_corners=False)
    grid[..., 1] -= 0.08 * (-8 * grid.square().sum(-1)).exp()
    last = F.grid_sample(frames[-1:].movedim(-1, 1), grid, align_corners=False).movedim(1, -1)
    return torch.cat([frames[:-1], last])


@pytest.mark.parametrize("speed", [0.5, 0.6, 1, 1.3, 1.5, 2])
def test_an_honest_retime_is_unspoiled_and_its_speed_is_read(face, speed):
    found = match(face, frames_at(face.footage.frames, NUMBERS * speed))
    assert not found.is_spoiled, found.flaws
    assert found.speed == pytest.approx(speed, abs=0.03)


def test_a_clip_that_turns_round_is_out_of_order(face):
    assert match(face, face.plain[TURNS_ROUND]).flaws["out of order"]


def test_a_melted_face_is_unlike_the_footage(face):
    assert match(face, melted(face.plain)).flaws["unlike"] == [LENGTH - 1]


def test_a_frame_blended_with_the_first_is_unlike_the_footage(face):
    assert LENGTH - 1 in match(face, face.plain.lerp(face.plain[0], 0.3)).flaws["unlike"]


@pytest.mark.parametrize("speed", [1, 1.5])
def test_a_frame_doubled_at_a_join_is_found_even_after_a_retime(face, speed):
    joined = face.footage.frames[[*range(13), *range(12, 32)]]
    found = match(face, frames_at(joined, NUMBERS * speed))
    assert found.flaws["doubled or skipped"]
    assert all(12 < frame * speed <= 15 for frame in found.flaws["doubled or skipped"])


def test_a_colour_step_at_a_join_is_found(face):
    tinted = face.plain.clone()
    tinted[9:, ..., 0] -= 3 / 255
    assert match(face, tinted.clamp(0, 1)).flaws["colour step"] == [9]


def test_a_warp_is_allowed_only_where_a_lock_was_asked_for(face, tabulate):
    zoomed = zoom_towards(face.plain, 1 - NUMBERS / 100, 0j)
    assert tabulate(face.judged("move", zoomed, passed=True)).tally("move", "unlike") == (1, 1)


def test_the_repairs_lock_is_met_and_the_plain_take_is_not_locked(drifting, locked, tabulate):
    for clip, expected in ((locked, (1, 1)), (drifting.plain, (0, 1))):
        printed = tabulate(drifting.judged("drift", clip, passed=True))
        assert printed.tally("drift", "met") == expected
        assert printed.tally("locked, where the repair locks", "holds in") == expected


def test_a_lock_hides_no_flaw(drifting, locked):
    assert match(drifting, locked[TURNS_ROUND], may_be_locked=True).flaws["out of order"]
    assert match(drifting, melted(locked), may_be_locked=True).flaws["unlike"] == [LENGTH - 1]


def test_only_an_unspoiled_clip_at_the_speed_counts_whatever_the_node_claims(face, tabulate):
    fast = face.footage.frames[::2]
    results = fast, melted(fast), face.plain
    printed = tabulate(row for clip in results for row in face.judged("2x", clip, passed=True))
    counts = {"out of order": 0, "unlike": 1, "doubled or skipped": 0, "colour step": 0}
    for column, count in {**counts, "met": 1, "plain would do": 0, "false pass": 2}.items():
        assert printed.tally("2x", column) == (count, 3)


def test_a_folder_is_run_through_the_node(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "ASKS", ["still"])
    clip = load_clip(SQUIRREL, side=128)
    write_video(tmp_path / "squirrel.mp4", clip.frames[:65], clip.fps)
    printed = bench("control", "--replay", tmp_path)
    claim = "a take on target costs one run, one decode and no encode"
    assert printed.tally("still", "met") == printed.tally(claim, "holds in") == (1, 1)


def test_a_short_clip_is_refused_by_name_before_any_sampling(tmp_path, capsys):
    write_video(tmp_path / "short.mp4", torch.rand(9, 32, 32, 3), 16)
    assert main(["bench", "control", "--replay", str(tmp_path)]) == 1
    assert "short.mp4 is too short. It has 9 frames" in capsys.readouterr().err
