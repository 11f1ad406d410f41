"""A repair's report is true of its result, and one repair is enough."""

import errno
import io
import random
from dataclasses import replace

import pytest
import torch
from repair_scenes import drift, film, sliding

from unfreeze.media.decoding import VideoFile
from unfreeze.media.video import write_video
from unfreeze.motion.repair import RepairSettings, _DecodedOnce, planner, proxy, repair, repair_file
from unfreeze.motion.repair.camera import CameraFix
from unfreeze.motion.repair.lock import NO_BACKDROP

FPS = 16
LOCK = RepairSettings(lock_camera=True)


def drifting(xs, **move):
    return film(xs, drift(torch.arange(len(xs)) / FPS, **move))


@pytest.fixture
def wrong_locks(monkeypatch):
    """Locks that add the given pan to the picture."""

    def install(pan, **changes):
        def plan_lock(*arguments, real=planner.plan_lock):
            lock = real(*arguments)
            views = lock.views @ drift(torch.tensor(lock.shot) / FPS, pan=pan)
            return replace(lock, views=views, **changes)

        monkeypatch.setattr(planner, "plan_lock", plan_lock)

    return install


def test_a_lock_that_moves_the_camera_more_is_not_delivered(wrong_locks, tmp_path):
    wrong_locks(pan=0.2)
    write_video(source := tmp_path / "clip.mp4", drifting(sliding(1, 16), pan=0.04), FPS)
    path, report = repair_file(source, tmp_path / "new", LOCK)
    assert (path, list(tmp_path.iterdir())) == (None, [source])
    assert "undone" in report.text()
    assert "smooth_camera" in report.text()
    assert not report.complete


def test_the_other_steps_outlast_an_undone_one(wrong_locks):
    wrong_locks(pan=0.2)
    frames = drifting(sliding(1, 16), pan=0.04)
    assert torch.equal(repair(frames, FPS, replace(LOCK, speed=2))[0], frames[::2])


@pytest.mark.parametrize(
    ("pan", "crop", "is_delivered"), [(0.08, 0, True), (0.08, 0.1, False), (0.04, 0.1, True)]
)
def test_a_partial_lock_is_incomplete_and_must_earn_its_crop(pan, crop, is_delivered, wrong_locks):
    wrong_locks(pan, crop=crop)
    _, report = repair(drifting(sliding(1, 16), pan=0.12), FPS, LOCK)
    assert report.plan.changes == is_delivered
    assert ("Partly locked" if is_delivered else "undone") in report.text()
    assert not report.complete


@pytest.mark.parametrize("shakes", [True, False])
def test_a_partial_lock_gives_way_only_to_a_smoothing_that_acts(shakes, wrong_locks):
    wrong_locks(pan=0.04)
    jolts = 0.15 * shakes * torch.rand(17, generator=torch.Generator().manual_seed(0))
    frames = film(sliding(1, 16), drift(torch.arange(17) / FPS + jolts, pan=0.12))
    text = repair(frames, FPS, replace(LOCK, smooth_camera=True))[1].text()
    assert ("Smoothed" in text, "Partly locked" in text) == (shakes, not shakes), text


def test_an_undone_lock_takes_back_the_cut_that_only_it_called_for(monkeypatch):
    def holds_only_the_start(*arguments, real=planner.plan_lock):
        lock = real(*arguments)
        slip = drift((torch.tensor(lock.shot) / FPS - 1.3).clamp(min=0), pan=0.07)
        return replace(lock, views=lock.views @ slip, crop=0.1)

    monkeypatch.setattr(planner, "plan_lock", holds_only_the_start)
    frames = drifting(sliding(20, 20), pan=0.1)
    result, report = repair(frames, FPS, replace(LOCK, speed=2))
    assert "undone" in report.text()
    assert torch.equal(result, frames[::2])


@pytest.mark.parametrize("frozen", [1, 20])
def test_where_the_meter_is_unsure_a_mask_tells_a_frozen_start_and_no_end(frozen):
    xs = torch.linspace(-0.6, 0.65, 49)
    blank = torch.full((1, 3, 8, 8), 0.5)
    frames = film(torch.cat([xs[:1].repeat(frozen - 1), xs]), half=0.5, backdrop=blank, y=0)
    where_it_starts = torch.zeros(128, 192)
    where_it_starts[16:112, :70] = 1
    result, _ = repair(frames, FPS, RepairSettings(), subject_mask=where_it_starts)
    assert torch.equal(result, frames[-49:])


def test_a_refused_lock_of_a_camera_that_reads_as_fixed_asks_for_no_new_take(monkeypatch):
    monkeypatch.setattr(planner, "plan_lock", lambda *given: CameraFix(given[2], 0, NO_BACKDROP))
    fixed, moving = (repair(drifting(sliding(1, 8), pan=pan), FPS, LOCK)[1] for pan in (0, 0.08))
    assert "it needs no lock" in fixed.text()
    assert "generate the clip" not in fixed.text()
    assert "generate the clip" in moving.text()


def test_the_report_says_what_the_meter_could_not_tell():
    _, report = repair(film(sliding(1, 8)), FPS, RepairSettings(speed=2))
    assert "subject_mask" not in report.text()
    assert "does not follow" not in report.text()
    before = replace(report.plan.before, ambiguous=True)
    unsure = replace(report, plan=replace(report.plan, before=before), after=before).text()
    assert "a frozen part may have been missed. A subject_mask" in unsure
    assert "does not follow the speed" in unsure


def test_a_step_that_had_nothing_to_do_says_so_beside_one_that_acted():
    _, report = repair(film(sliding(20, 16)), FPS, RepairSettings(smooth_camera=True))
    assert "frozen start.\nNothing else to repair: the camera does not shake.\n" in report.text()


def test_a_retime_that_moves_the_score_away_is_undone(monkeypatch):
    monkeypatch.setattr(planner.retime, "find_speed", lambda *_: 2.0)
    frames = film(sliding(1, 12))
    result, report = repair(frames, FPS, RepairSettings(object_motion=3))
    assert result is frames
    assert not report.complete


def test_a_frozen_start_that_shows_only_once_locked_is_cut_at_once(monkeypatch):
    def blind_at_first(proxy, motion, foreground, real=planner.trim.plan_trim):
        is_locked = motion.camera_motion < 1.5
        return real(proxy, motion, foreground) if is_locked else planner.trim.Trim()

    monkeypatch.setattr(planner.trim, "plan_trim", blind_at_first)
    _, report = repair(drifting(sliding(20, 16), zoom=0.04), FPS, LOCK)
    assert report.plan.cut == (range(19),)
    assert (report.after.verdict, report.complete) == ("moving", True)


@pytest.mark.parametrize("seed", range(4))
def test_repairing_a_repaired_clip_changes_nothing(seed):
    rng = random.Random(seed)
    xs = sliding(rng.choice([1, 18]), rng.randint(16, 22), rng.choice([0, 18]))
    frames = drifting(xs, **{part: rng.uniform(-0.03, 0.03) for part in ("pan", "zoom", "roll")})
    settings = RepairSettings(
        lock_camera=rng.random() < 0.7,
        object_motion=rng.choice([0, 4.2, 6]),
        frame_rate=rng.choice([0, 12, 20]),
        even_pace=rng.random() < 0.5,
        smooth_camera=rng.random() < 0.5,
        fix_flashes=rng.random() < 0.5,
    )
    once, first = repair(frames, FPS, settings)
    assert first.plan.changes
    twice, second = repair(once, first.plan.output_fps, settings)
    assert twice is once, second.text()


@pytest.mark.parametrize(("max_bytes", "is_kept"), [(10**6, True), (10**5, False)])
def test_only_a_short_file_is_kept_for_the_second_pass(max_bytes, is_kept, monkeypatch, tmp_path):
    monkeypatch.setattr("unfreeze.motion.repair.MAX_DECODED_BYTES", max_bytes)
    write_video(path := tmp_path / "clip.mp4", film(sliding(1, 5)), FPS)
    file = _DecodedOnce(**vars(VideoFile.open(path)))
    next(file.stream_frames())  # a reading that is broken off keeps nothing
    first, second = ([frame for _, frame, _ in file.stream_frames()] for _ in range(2))
    assert [old is new for old, new in zip(first, second, strict=True)] == [is_kept] * 6


def test_a_full_temporary_folder_is_named(monkeypatch, tmp_path):
    class FullDisk(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(proxy, "SpooledTemporaryFile", lambda _: FullDisk())
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(OSError, match="Make room on that disk") as raised:
        repair(film(sliding(1, 2)), FPS, RepairSettings())
    assert str(tmp_path) in str(raised.value)
