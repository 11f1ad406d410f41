"""The smoothing's views, against the camera that filmed the scene."""

import pytest
import torch
from repair_scenes import SIZE, drift, film, sliding

from unfreeze.motion.frames import with_times
from unfreeze.motion.repair import RepairSettings, repair, smooth
from unfreeze.motion.repair.proxy import open_proxy
from unfreeze.motion.vision.camera import mean_displacement

FPS = 16
TIMES = torch.arange(25) / FPS
STEADY = sliding(1, 24)
PAN = drift(TIMES, pan=0.3)
BOB = 0.03 * torch.sin(16 * TIMES)
CLOSE_UP = {"half": 1.05, "y": 0.3}


def shaken(path, amount=1):
    waves = [torch.sin(rate * TIMES + rate).double() for rate in (17, 23, 31)]
    shake = drift(waves[0], roll=0.005 * amount)
    shake[:, :2, 2] = 0.012 * amount * torch.stack(waves[1:], 1)
    return shake @ path


def smoothing_of(frames, subject_mask=None):
    with open_proxy(FPS) as proxy:
        list(proxy.record(with_times(frames, FPS)))
        return smooth.plan_smoothing(proxy, range(len(frames)), subject_mask)


def shake_left(fix, shaky, move):
    """The RMS distance from the `move`, under a fixed crop, in percent of the short side."""
    assert fix.reason is None
    left = move @ shaky.inverse() @ fix.views
    return mean_displacement(left.mean(0).inverse() @ left, SIZE).square().mean().sqrt()


@pytest.mark.parametrize("move", [PAN, drift(TIMES, zoom=0.15)], ids=["pan", "push in"])
def test_the_shake_goes_and_the_move_stays_with_no_border_and_no_needless_crop(move):
    fix = smoothing_of(film(STEADY, shaken(move)))
    assert shake_left(fix, shaken(move), move) < 0.15  # of 0.75
    corners = fix.views @ fix.views.new_tensor([[-1, 1, -1, 1], [-1, -1, 1, 1], [1, 1, 1, 1]])
    assert 0.997 < (corners[:, :2] / corners[:, 2:]).abs().max() < 1 + 1e-6
    assert fix.crop < 0.025


def test_parallax_does_not_matter():
    depths = [film(STEADY, shaken(drift(TIMES, pan=0.06 * near))) for near in range(4)]
    travel = torch.cat([d.chunk(4, 1)[band] for band, d in enumerate(depths)], 1)
    assert shake_left(smoothing_of(travel), shaken(PAN), PAN) < 0.15


def test_a_close_up_that_bobs_is_no_shake():
    for bob in (BOB, 0.4 * BOB):
        assert smoothing_of(film(bob, PAN, **CLOSE_UP)).reason == smooth.ALREADY_SMOOTH
    assert shake_left(smoothing_of(film(BOB, shaken(PAN), **CLOSE_UP)), shaken(PAN), PAN) < 0.25
    alone = film(BOB, half=0.6, backdrop=torch.full((1, 3, 8, 8), 0.5))
    assert smoothing_of(alone).views is None


def test_a_subject_mask_says_what_not_to_follow():
    frames = film(STEADY, shaken(PAN))
    frames[:, 36:] = film(STEADY, shaken(PAN, -1), seed=3)[:, 36:]
    mask = torch.zeros(SIZE)
    mask[36:] = 1
    assert shake_left(smoothing_of(frames, mask), shaken(PAN), PAN) < 0.2


def test_a_blank_frame_and_the_ends_of_blocks_put_no_kink_in_a_pan(monkeypatch):
    monkeypatch.setattr(smooth, "BLOCK_SECONDS", 0.6)
    monkeypatch.setattr(smooth, "OVERLAP_SECONDS", 0.3)
    assert shake_left(smoothing_of(film(STEADY, shaken(PAN))), shaken(PAN), PAN) < 0.15
    frames = film(STEADY, PAN)
    frames[12] = 0
    assert smoothing_of(frames).reason == smooth.ALREADY_SMOOTH


def test_where_a_lock_is_refused_the_camera_is_smoothed_and_only_once():
    settings = RepairSettings(trim_frozen=False, lock_camera=True, smooth_camera=True)
    frames = film(STEADY, shaken(drift(TIMES, pan=0.6)))
    smoothed, _ = repair(frames, FPS, settings)
    assert smoothed is not frames
    assert repair(smoothed, FPS, settings)[0] is smoothed
