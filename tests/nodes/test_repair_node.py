"""MotionRepair, with the host's own video types and interpolation model."""

import io
import json
from collections.abc import Mapping
from fractions import Fraction

import av
import folder_paths
import pytest
import torch
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import InputImpl, Types
from comfy_extras.frame_interpolation_models.ifnet import IFNet
from comfy_extras.nodes_frame_interpolation import FrameInterpolate
from repair_scenes import film, heard, sliding

from unfreeze.media.decoding import VideoError
from unfreeze.media.video import write_video
from unfreeze.nodes.repair import MotionRepair, MotionRepairFrames
from unfreeze.training.synthetic.faults import beeps

FPS, RATE = 16, 44_100


@pytest.fixture(autouse=True)
def _own_temp_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path / "temp"))


class LazyAudio(Mapping):
    """As VideoHelperSuite gives it: any use decodes the sound, and fails if there is none."""

    def __init__(self, waveform=None):
        self.waveform, self.was_read = waveform, False

    def decoded(self):
        self.was_read = True
        if self.waveform is None:
            raise Exception("The file has no sound.")
        return {"waveform": self.waveform, "sample_rate": RATE}

    def __getitem__(self, key):
        return self.decoded()[key]

    def __iter__(self):
        return iter(self.decoded())

    def __len__(self):
        return len(self.decoded())


def write_with_sound(path, frames, samples, layout="mono"):
    with av.open(str(path), "w") as container:
        picture = container.add_stream("libx264", FPS, {"crf": "10"}, pix_fmt="yuv444p")
        picture.height, picture.width = frames.shape[1:3]
        track = container.add_stream("aac", RATE, layout=layout)
        for pixels in frames.mul(255).byte().numpy():
            container.mux(picture.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        channels = samples.expand(track.layout.nb_channels, -1).contiguous().numpy()
        sound = av.AudioFrame.from_ndarray(channels, "fltp", layout)
        sound.sample_rate = RATE
        container.mux([*track.encode(sound), *track.encode(None), *picture.encode(None)])
    return path


def saved(video, folder):
    """As Save Video writes it."""
    video.save_to(str(folder / "saved.mp4"), Types.VideoContainer.AUTO, Types.VideoCodec.AUTO)
    return InputImpl.VideoFromFile(str(folder / "saved.mp4"))


def video(frames, audio=None, bit_depth=8):
    parts = Types.VideoComponents(frames, Fraction(FPS), audio)
    return InputImpl.VideoFromComponents(parts, bit_depth=bit_depth)


def test_a_video_that_needs_nothing_is_passed_on_itself():
    given = video(film(sliding(1, 16)))
    output = MotionRepair.execute(given)
    assert output[0] is given
    assert json.loads(output[1])["changed"] is False
    assert output.ui["text"][0].startswith("Nothing to repair")


@pytest.mark.parametrize(
    ("ask", "speed"), [({}, 1), ({"speed": 0.5}, 0.5), ({"object_motion": 10}, 2.5)]
)
def test_the_sound_keeps_its_pitch_and_stays_in_step(ask, speed, tmp_path):
    frames, times = film(sliding(24, 30)), [0.5, 1.8, 2.4, 3.0]
    audio = {"waveform": beeps(times, 54 / FPS, RATE).expand(1, 2, -1), "sample_rate": RATE}
    repaired, report = MotionRepair.execute(video(frames, audio, 10), cut_sound=True, **ask).args
    assert json.loads(report)["speed"] == speed

    result = saved(repaired, tmp_path)
    parts = result.get_components()
    assert (result.get_bit_depth(), parts.frame_rate, len(parts.images)) == (
        10,
        FPS,
        30 / speed + 1,
    )
    found, pitch = heard(parts.audio["waveform"][0, 1].numpy(), RATE)
    assert found == pytest.approx([(time - 23 / FPS) / speed for time in times[1:]], abs=1 / 30)
    assert pitch == pytest.approx(880, abs=15)


def test_a_wired_model_makes_the_frames_that_the_hosts_node_makes():
    torch.manual_seed(0)
    network = IFNet(channels=(8,) * 5).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    patcher = ModelPatcher(network, torch.device("cpu"), torch.device("cpu"))
    frames = film(sliding(1, 8))
    with torch.inference_mode():
        slowed = MotionRepair.execute(video(frames), speed=0.5, interp_model=patcher)[0]
        hosts = FrameInterpolate.execute(patcher, frames, 2)[0]
    assert torch.allclose(slowed.get_components().images, hosts, atol=1e-5)


def test_a_bad_ask_is_refused_before_the_job_runs():
    assert "1 to 10" in MotionRepair.validate_inputs(object_motion=0.4)
    assert "Set speed back to 1" in MotionRepair.validate_inputs(object_motion=4, speed=2)
    assert "0.25 to 4" in MotionRepair.validate_inputs(speed=0)
    assert MotionRepair.validate_inputs(object_motion=4, speed=None) is True
    assert "fps is 0" in MotionRepairFrames.validate_inputs(fps=0)
    assert "0.25 to 4" in MotionRepairFrames.validate_inputs(fps=16, speed=5)


def test_the_frames_node_spares_a_sound_and_gives_the_new_rate():
    frames, audio = film(sliding(24, 16)), LazyAudio(beeps([0.7, 2], 2.5, RATE)[None, None])
    images, fps, sound, report = MotionRepairFrames.execute(
        frames, FPS, audio, speed=2, frame_rate=2 * FPS
    ).args
    assert torch.equal(images, frames)
    assert fps == json.loads(report)["output_fps"] == 2 * FPS
    assert "cut_sound" in json.loads(report)["text"]
    assert sound["waveform"].shape == (1, 1, 1.25 * RATE)
    assert heard(sound["waveform"][0, 0].numpy(), RATE)[0] == pytest.approx([0.35, 1], abs=0.02)


def test_frames_that_would_not_fit_in_memory_are_refused_at_once():
    frames = torch.zeros(1, 1, 1, 3).expand(10_000, 2160, 3840, 3)
    with pytest.raises(ValueError, match="600,000 frames"):
        MotionRepairFrames.execute(frames, FPS, speed=0.25, frame_rate=240)


def test_lazy_sound_is_read_only_to_be_edited_and_may_turn_out_to_be_missing():
    frames, audio = film(sliding(1, 8)), LazyAudio()
    assert MotionRepairFrames.execute(frames, FPS, audio, frame_rate=8)[2] is audio
    assert not audio.was_read
    assert MotionRepairFrames.execute(frames, FPS, audio, speed=2)[2] is None


def test_a_trimmed_file_is_repaired_within_its_trim_sound_and_all(tmp_path):
    sound = beeps([0.1, 2.9, 3.7], 4, RATE)
    path = write_with_sound(tmp_path / "clip.mp4", film(sliding(32, 30)), sound)
    in_memory = io.BytesIO(path.read_bytes())  # as the nodes for online services give a file
    trimmed = InputImpl.VideoFromFile(in_memory).as_trimmed(0.5, 3)
    repaired, report = MotionRepair.execute(trimmed, cut_sound=True).args
    assert json.loads(report)["trimmed"] == [{"start": 0, "end": 23 / FPS}]
    parts = repaired.get_components()
    assert len(parts.images) == 3 * FPS - 23
    times, _ = heard(parts.audio["waveform"][0, 0].numpy(), RATE)
    assert times == pytest.approx([2.9 - 0.5 - 23 / FPS], abs=1 / 30)


def test_an_odd_size_and_eight_channels_go_through_save_video(tmp_path):
    frames, sound = film(sliding(1, 8))[:, 1:, 1:], beeps([0.2], 0.5, RATE)
    path = write_with_sound(tmp_path / "clip.mp4", frames, sound, "7.1")
    result = saved(MotionRepair.execute(InputImpl.VideoFromFile(str(path)), speed=2)[0], tmp_path)
    assert result.get_dimensions() == (191, 127)
    assert result.get_components().audio["waveform"].shape[1] == 8


def test_a_gif_that_needs_nothing_goes_through_save_video(tmp_path):
    write_video(path := tmp_path / "clip.gif", film(sliding(1, 8)), 10)
    output = MotionRepair.execute(InputImpl.VideoFromFile(str(path)))
    assert json.loads(output[1])["changed"] is False
    assert "Converted" in output.ui["text"][0]
    assert saved(output[0], tmp_path).get_frame_count() == 9


@pytest.mark.parametrize(("name", "cause"), [("", "Upload a clip"), ("bad.mp4", "is not a video")])
def test_a_file_that_cannot_be_read_is_named_with_the_cause(name, cause, tmp_path):
    (tmp_path / "bad.mp4").write_text("words")
    with pytest.raises(VideoError, match=cause):
        MotionRepair.execute(InputImpl.VideoFromFile(str(tmp_path / name)))
