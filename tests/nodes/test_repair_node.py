"""MotionRepair, with the host's own video types and interpolation model."""

import json
from fractions import Fraction

import pytest
import torch
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import InputImpl, Types
from comfy_extras.frame_interpolation_models.ifnet import IFNet
from comfy_extras.nodes_frame_interpolation import FrameInterpolate
from repair_scenes import film, heard, sliding

from unfreeze.media.decoding import VideoError
from unfreeze.media.video import write_video
from unfreeze.nodes.repair import MotionRepair
from unfreeze.training.synthetic.faults import beeps

FPS, RATE = 16, 44_100


def video(frames, audio=None, bit_depth=8):
    parts = Types.VideoComponents(frames, Fraction(FPS), audio)
    return InputImpl.VideoFromComponents(parts, bit_depth=bit_depth)


def test_a_video_that_needs_nothing_is_passed_on_itself():
    given = video(film(sliding(1, 16)))
    output = MotionRepair.execute(given)
    assert output[0] is given
    assert json.loads(output[1])["changed"] is False
    assert output.ui["text"][0].startswith("Nothing to repair")


@pytest.mark.parametrize("ask", [0, 1, 10])
def test_the_sound_keeps_its_pitch_and_stays_in_step(ask, tmp_path):
    frames, times = film(sliding(24, 30)), [1.8, 2.4, 3.0]
    audio = {"waveform": beeps(times, 54 / FPS, RATE).expand(1, 2, -1), "sample_rate": RATE}
    repaired, report = MotionRepair.execute(video(frames, audio, 10), object_motion=ask).args
    speed = json.loads(report)["speed"]
    assert speed == {0: 1, 1: 0.5, 10: 2.5}[ask]

    repaired.save_to(str(tmp_path / "saved.mp4"))
    saved = InputImpl.VideoFromFile(str(tmp_path / "saved.mp4"))
    parts = saved.get_components()
    assert (saved.get_bit_depth(), parts.frame_rate, len(parts.images)) == (10, FPS, 30 / speed + 1)
    found, pitch = heard(parts.audio["waveform"][0, 1].numpy(), RATE)
    assert found == pytest.approx([(time - 23 / FPS) / speed for time in times], abs=1 / 30)
    assert pitch == pytest.approx(880, abs=15)


def test_a_wired_model_makes_the_frames_that_the_hosts_node_makes():
    torch.manual_seed(0)
    network = IFNet(channels=(8,) * 5).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    patcher = ModelPatcher(network, torch.device("cpu"), torch.device("cpu"))
    frames = film(sliding(1, 8))
    with torch.inference_mode():
        slowed = MotionRepair.execute(video(frames), object_motion=1, interp_model=patcher)[0]
        hosts = FrameInterpolate.execute(patcher, frames, 2)[0]
    assert torch.allclose(slowed.get_components().images, hosts, atol=1e-5)


def test_a_bad_ask_is_refused_before_the_job_runs():
    assert "1 to 10" in MotionRepair.validate_inputs(object_motion=0.4)
    assert "Set speed back to 1" in MotionRepair.validate_inputs(object_motion=4, speed=2)
    assert "0.25 to 4" in MotionRepair.validate_inputs(speed=0)
    assert MotionRepair.validate_inputs(object_motion=4, speed=None) is True


def test_a_trimmed_file_is_repaired_within_its_trim(tmp_path):
    write_video(path := tmp_path / "clip.mp4", film(sliding(32, 30)), FPS)
    trimmed = InputImpl.VideoFromFile(str(path)).as_trimmed(0.5, 3)
    repaired, report = MotionRepair.execute(trimmed).args
    assert json.loads(report)["trimmed"] == [{"start": 0, "end": 23 / FPS}]
    assert len(repaired.get_components().images) == 3 * FPS - 23


@pytest.mark.parametrize(("name", "cause"), [("", "Upload a clip"), ("bad.mp4", "is not a video")])
def test_a_file_that_cannot_be_read_is_named_with_the_cause(name, cause, tmp_path):
    (tmp_path / "bad.mp4").write_text("words")
    with pytest.raises(VideoError, match=cause):
        MotionRepair.execute(InputImpl.VideoFromFile(str(tmp_path / name)))
