"""A file with uneven timing gets the same answer from every node and command."""

import json
from fractions import Fraction

import av
import folder_paths
import numpy as np
import pytest
import torch
from comfy_api.latest import InputImpl
from repair_scenes import film, heard, sliding

from unfreeze.cli.main import main
from unfreeze.media.video import VideoClip
from unfreeze.nodes.estimate import MotionStoneEstimate
from unfreeze.nodes.metrics import VideoMetrics
from unfreeze.nodes.repair import MotionRepair
from unfreeze.training.synthetic.faults import beeps

FPS, RATE, TICKS = 24, 48_000, 600  # TICKS a second is the time base that phones use
FROZEN, MOVING = 32, 36  # frames
BEEPS = [2.0, 2.5]  # seconds on the picture's clock
FRAMES = film(sliding(FROZEN, MOVING, step=0.02))
STEADY = {index: index * TICKS // FPS for index in range(len(FRAMES))}
# Each has the timestamp of every frame that is stored, and the time at which the sound starts.
FILES = {
    "dropped frames": ({i: tick for i, tick in STEADY.items() if i % 6 != 4}, 0),
    "a held frame": ({i: tick for i, tick in STEADY.items() if not 0 < i < FROZEN}, 0),
    "a late timestamp": (STEADY | {50: STEADY[50] + 20}, 0),
    "late sound": (STEADY, 0.75),
}


@pytest.fixture(params=FILES)
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path / "temp"))
    timestamps, sound_start = FILES[request.param]
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        video = container.add_stream("libx264", FPS, {"crf": "10", "bf": "0"})
        video.height, video.width = FRAMES.shape[1:3]
        video.time_base = video.codec_context.time_base = Fraction(1, TICKS)
        audio = container.add_stream("aac", RATE, layout="mono")
        for index, tick in timestamps.items():
            frame = av.VideoFrame.from_ndarray(FRAMES[index].mul(255).byte().numpy(), "rgb24")
            frame.pts = tick
            container.mux(video.encode(frame))
        skipped = round(sound_start * RATE)
        samples = beeps(BEEPS, len(FRAMES) / FPS, RATE)[None, skipped:].numpy()
        sound = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        sound.sample_rate, sound.time_base, sound.pts = RATE, Fraction(1, RATE), skipped
        container.mux([*audio.encode(sound), *audio.encode(None), *video.encode(None)])
    return tmp_path / "clip.mp4"


def command(capsys, *words):
    assert main([*map(str, words), "--format", "json"]) == 0
    (clip,) = json.loads(capsys.readouterr().out)["clips"]
    return clip


def frames_of(path):
    return torch.stack(list(VideoClip.open(path).frames()))


def test_every_node_and_command_measures_it_alike(path, capsys):
    video = InputImpl.VideoFromFile(str(path))
    measured = json.loads(MotionStoneEstimate.PREPARE_CLASS_CLONE(None).execute(video=video)[5])
    assert (measured["verdict"], measured["fps"]) == ("starts late", FPS)
    assert measured["frames"] == len(FRAMES)
    others = [
        json.loads(VideoMetrics.execute(frames_of(path), FPS)[0]),  # it takes only frames
        json.loads(MotionRepair.execute(video)[1])["before"],
        command(capsys, "measure", path),
        command(capsys, "repair", path, "-o", path.parent / "new")["before"],
    ]
    for other in others:
        assert other["verdict"] == measured["verdict"]
        for score in ("object_motion", "camera_motion"):
            assert other[score] == pytest.approx(measured[score], abs=1e-5)


def test_the_node_and_the_command_repair_it_alike_with_the_sound_in_step(path, capsys):
    by_command = command(capsys, "repair", path, "-o", path.parent / "new")
    video, report = MotionRepair.execute(InputImpl.VideoFromFile(str(path))).args
    video.save_to(str(saved := path.with_name("saved.mp4")))
    output = by_command.pop("output")
    assert {"file": str(path)} | json.loads(report) == by_command
    assert torch.equal(frames_of(saved), frames_of(output))

    (cut,) = by_command["trimmed"]
    assert cut == {"start": 0, "end": pytest.approx((FROZEN - 1) / FPS)}
    for result in (saved, output):
        assert VideoClip.open(result).fps == FPS
        with av.open(str(result)) as container:
            samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        times, _ = heard(samples, RATE)
        assert times == pytest.approx([beep - cut["end"] for beep in BEEPS], abs=0.5 / FPS)
