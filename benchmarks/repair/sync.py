"""Sound against picture after a trim and a change of timing, from the command and from the node.

A square in the corner of each real clip brightens with each beep of its sound. The judge finds
the middle of both in the result, as a player would show them.
"""

from dataclasses import asdict
from itertools import cycle
from pathlib import Path

import av
import numpy as np
import torch
from comfy_api.latest import InputImpl

from ...motion.repair import RepairSettings
from ...nodes.repair import MotionRepair
from ...training.synthetic import faults
from ..clips import RealClip
from ..programs import ffmpeg
from ..tables import Row, Rows
from . import judge
from .inputs import Inputs
from .methods import RAW_SOUND, SAMPLE_RATE, run_repair, save

SIDE, SECONDS, FPS = 160, 2.5, 24
FROZEN_SECONDS = 1.25
PULSE_TIMES, PULSE_SECONDS = (0.8, 1.9), 0.35  # after the freeze; from a pulse's start to its peak
SQUARE = 16  # pixels
PULSE_BRIGHTNESS = 0.25  # dim, or the pulses would hide the clip's own pace
LIT = 0.1  # of the square's range of brightness

SETTINGS = {
    "trim": RepairSettings(),
    "speed 0.25": RepairSettings(speed=0.25),
    "speed 1.5": RepairSettings(speed=1.5),
    "speed 4": RepairSettings(speed=4),
    "speed 0.8 at 30 fps": RepairSettings(speed=0.8, frame_rate=30),
    "even pace": RepairSettings(even_pace=True),
    "speed 2, even pace": RepairSettings(speed=2, even_pace=True),
}
# For each kind of file: a video filter, the seconds by which the sound starts late, and a suffix.
TIMINGS = {
    "even": ("null", 0.0, ".mp4"),
    "late sound": ("null", 0.6, ".mp4"),
    "dropped frames": (r"select=lt(mod(n\,9)\,8)", 0.0, ".mp4"),
    "one held frame": (rf"select=not(between(t\,0.01\,{FROZEN_SECONDS - 0.1}))", 0.0, ".mkv"),
    "jitter, early sound": ("settb=1/600,setpts=PTS+0.3*random(0)/FR/TB", -0.4, ".mkv"),
}


def sync(inputs: Inputs) -> Rows:
    clips = inputs.clips(SIDE, SECONDS, lambda c: len(c.pixels) >= SECONDS * c.fps - 1, FPS)
    for clip, timing, change in zip(clips, cycle(TIMINGS), cycle(SETTINGS)):
        settings = SETTINGS[change]
        footage = _slow_then_fast(clip) if settings.even_pace else clip
        source = _make_file(footage, timing, inputs.work / f"{clip.name}.mp4")
        by_command, report = run_repair(source, settings)
        # A clip that is left as it was would be in step too.
        plan = report.plan
        yield Row("our plans", {"cut": bool(plan.cut), "retimed": plan.time_map.retimes})
        for name, path in {
            "command": by_command,
            "node": _by_node(source, settings),
            "setpts and atempo": _by_ffmpeg(source, settings, clip.fps),
        }.items():
            offset = _offset(path)
            figures = {"within a frame": offset <= 1, "median frames": offset, "most": offset}
            yield Row(name, figures, f"{clip.name}, {timing}, {change}" if offset > 1 else "")


def _slow_then_fast(clip: RealClip) -> RealClip:
    """As many frames, with a threefold jump of speed in the middle for `even_pace` to even out."""
    last = len(clip.pixels) - 1
    indices = np.interp(range(last + 1), [0, last / 2, last], [0, last / 4, last])
    return RealClip(clip.pixels[indices.round().astype(int).tolist()], clip.fps)


def _make_file(clip: RealClip, timing: str, path: Path) -> Path:
    video_filter, delay, suffix = TIMINGS[timing]
    frames = faults.freeze(clip.frames, 0, round(FROZEN_SECONDS * clip.fps))
    peaks = FROZEN_SECONDS + torch.tensor(PULSE_TIMES)
    distances = (torch.arange(len(frames))[:, None] / clip.fps - peaks).abs().amin(1)
    pulses = PULSE_BRIGHTNESS * (1 - distances / PULSE_SECONDS).relu()
    frames[:, :SQUARE, :SQUARE] = pulses[:, None, None, None]
    silent = save(frames, clip.fps, path.with_name("silent.mp4"))

    sound = faults.beeps((peaks - delay).tolist(), len(frames) / clip.fps - delay, SAMPLE_RATE)
    picture = ("-itsoffset", max(0, -delay), "-i", silent.name)
    beeps = ("-itsoffset", max(0, delay), *RAW_SOUND, "-i", "-")
    video = ("-vf", video_filter, "-vsync", "passthrough", "-enc_time_base:v", "1/600", "-crf", 16)
    path = path.with_suffix(suffix)
    ffmpeg(path.parent, *picture, *beeps, *video, path.name, stdin=sound.numpy().tobytes())
    return path


def _by_node(source: Path, settings: RepairSettings) -> Path:
    """From Load Video to Save Video."""
    given, path = InputImpl.VideoFromFile(str(source)), source.with_name(f"node {source.stem}.mp4")
    repaired = MotionRepair.execute(given, **asdict(settings)).args[0]
    repaired.save_to(str(path))
    if repaired is not given:
        Path(repaired.get_stream_source()).unlink()
    return path


def _by_ffmpeg(source: Path, settings: RepairSettings, fps: float) -> Path:
    """It is told where the freeze ends. It has no even pace, and so is spared that."""
    path, start = source.with_name(f"ffmpeg {source.stem}.mp4"), FROZEN_SECONDS
    video = (
        f"trim={start},setpts=(PTS-{start}/TB)/{settings.speed},fps={settings.frame_rate or fps}"
    )
    speed = settings.speed
    tempo = f"atempo={speed}" if speed >= 0.5 else f"atempo=0.5,atempo={2 * speed}"  # its limit
    sound = f"atrim={start},asetpts=PTS-STARTPTS,{tempo}"
    ffmpeg(path.parent, "-i", source.name, "-vf", video, "-af", sound, path.name)
    return path


def _offset(path: Path) -> float:
    """The most, in frames, by which a beep misses its pulse. Infinite if one of them is lost."""
    with av.open(str(path)) as container:
        fps = float(container.streams.video[0].guessed_rate or 0)
        middle = slice(SQUARE // 4, 3 * SQUARE // 4)
        times, levels = np.transpose(
            [
                (frame.time, frame.to_ndarray(format="gray")[middle, middle].mean())
                for frame in container.decode(video=0)
            ]
        )
    light = (levels - levels.min() - LIT * np.ptp(levels)).clip(0)
    seen = np.interp(judge.centres(light), range(len(times)), times)

    from_zero = f"aresample={SAMPLE_RATE}:async=1:first_pts=0"
    data = ffmpeg(path.parent, "-copyts", "-i", path.name, "-af", from_zero, "-f", "f32le", "-")
    heard = judge.beep_times(np.frombuffer(data, "<f4"), SAMPLE_RATE)
    if not len(seen) == len(heard) == len(PULSE_TIMES):
        return np.inf
    return float(np.abs(seen - heard).max() * fps)
