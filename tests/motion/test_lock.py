"""The lock's views, against the camera that filmed the scene."""

from dataclasses import replace

import pytest
import torch
from repair_scenes import SIZE, drift, film, sliding, texture

from unfreeze.motion.frames import with_times
from unfreeze.motion.meter import Event, measure_stream
from unfreeze.motion.repair import RepairSettings, repair
from unfreeze.motion.repair.lock import ALREADY_FIXED, NO_BACKDROP, PARALLAX, TOO_FAR, plan_lock
from unfreeze.motion.repair.proxy import open_proxy
from unfreeze.motion.vision.camera import mean_displacement

FPS = 16
TIMES = torch.arange(25) / FPS
STEADY = sliding(1, 24)
PAN = drift(TIMES, pan=0.04)
GREY = torch.full((1, 3, 8, 8), 0.5)


def lock_of(frames, subject_mask=None, events=None):
    with open_proxy(FPS) as proxy:
        motion = measure_stream(proxy.record(with_times(frames, FPS)))
        motion = motion if events is None else replace(motion, events=events)
        return plan_lock(proxy, motion, range(len(frames)), subject_mask)


def wander(lock, path, frames=slice(None)):
    """In percent of the short side."""
    assert lock.reason is None
    left = (path.inverse() @ lock.views)[frames]
    return mean_displacement(left[0].inverse() @ left, SIZE).max()


def test_a_close_up_that_sways_is_not_taken_for_the_backdrop():
    sway = 0.06 * torch.sin(5 * TIMES)
    path = drift(TIMES, zoom=0.04, pan=0.02)
    close_up = {"half": 1.05, "y": 0.3, "backdrop": 0.4 + 0.3 * texture(0)}
    assert wander(lock_of(film(sway, path, **close_up)), path) < 0.1
    assert lock_of(film(sway, **close_up)).reason == ALREADY_FIXED


def test_a_subject_alone_on_a_blank_backdrop_is_not_held():
    assert lock_of(film(sliding(1, 24, step=0.005), half=0.6, backdrop=GREY)).reason == NO_BACKDROP


@pytest.mark.parametrize("masks", [1, len(TIMES)])
def test_a_subject_mask_says_what_not_to_hold(masks):
    frames = film(torch.zeros(len(TIMES)), PAN)
    frames[:, 36:] = film(torch.zeros(len(TIMES)), drift(TIMES, pan=-0.04), seed=3)[:, 36:]
    mask = torch.zeros(masks, 32, 48)
    mask[:, 9:] = 1
    assert wander(lock_of(frames, mask), PAN) < 0.15
    if masks == 1:
        assert wander(lock_of(frames), drift(TIMES, pan=-0.04)) < 0.15


def test_a_logo_does_not_pass_for_the_backdrop():
    frames = film(STEADY, PAN)
    frames[:, 4:24, 4:60] = film([0], seed=9)[0, :20, :56].round()
    assert wander(lock_of(frames), PAN) < 0.1


def test_a_lock_does_not_slip_along_a_pattern_that_repeats():
    squares = torch.arange(512) // 5
    board = ((squares[:, None] + squares) % 2 * 0.2 + 0.6).expand(1, 3, -1, -1)
    path = drift(TIMES, zoom=0.04, pan=0.02)
    frames = film(sliding(1, 24, step=0.012), path, half=0.7, y=0.3, backdrop=board)
    assert wander(lock_of(frames), path) < 0.2


def test_a_jolt_is_locked_on_a_keyframe_and_between_them():
    path = PAN.clone()
    path[[6, 16], 1, 2] += 0.1  # 6 pixels, for one frame. Every fourth frame is a keyframe.
    assert wander(lock_of(film(STEADY, path)), path) < 0.1


def test_blank_and_flashed_frames_are_bridged_even_the_first():
    frames = film(STEADY, PAN)
    frames[0], frames[12] = 0, 1
    frames[1] = (4 * frames[1] - 1).clamp(0, 1)
    lock = lock_of(frames, events=(Event("flash", 1 / FPS, 2 / FPS),))
    assert (lock.flashed, lock.crop) == ({0, 1, 12}, 0)
    assert wander(lock, PAN, slice(2, None)) < 0.1


def test_a_backdrop_that_is_hidden_for_long_is_refused():
    frames = film(STEADY, PAN)
    frames[10:13] = film(STEADY[10:13], seed=7)
    assert wander(lock_of(frames), PAN) < 0.1
    frames[8:18] = film(STEADY[8:18], seed=7)
    assert lock_of(frames).reason == NO_BACKDROP


def test_a_move_that_no_warp_can_undo_is_left_with_the_reason():
    depths = [film(STEADY, drift(TIMES, pan=0.02 * near)) for near in range(-2, 6)]
    orbit = torch.cat([d.chunk(8, 1)[band] for band, d in enumerate(depths)], 1)
    assert lock_of(orbit).reason in (PARALLAX, NO_BACKDROP)
    assert lock_of(film(STEADY, drift(TIMES, zoom=-0.05, pan=0.5))).reason == TOO_FAR


def test_a_lock_that_would_set_much_of_the_picture_moving_is_refused():
    frames = film(STEADY, PAN)
    frames[:, 88:] = film(STEADY, seed=3)[:, 88:]
    assert lock_of(frames).views is None


def test_locking_a_locked_clip_changes_nothing():
    settings = RepairSettings(trim_frozen=False, lock_camera=True)
    frames = film(STEADY, drift(TIMES, zoom=0.06, roll=0.02), y=0.9, half=0.3)
    locked, _ = repair(frames, FPS, settings)
    assert locked is not frames
    assert lock_of(locked).reason == ALREADY_FIXED
