"""Trim points, retimed speeds, in-between frames and sound, against the clips as they were."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from ...motion import scale
from ...motion.meter import measure
from ...motion.repair import Asks
from ...motion.repair.between import between
from . import clips, judge
from .faults import Frames, with_grain

SIDE = 256
RATE = 48_000
SLOWDOWNS = (1.5, 2.0, 1.25, 0.7)  # the last plays too fast


def trim(names: Sequence[str], folder: Path) -> None:
    """A held frame under fresh grain, for 1 to 2 s, at the start, middle or end of each clip."""
    random, errors, untouched = np.random.default_rng(0), [], 0
    for name, where in zip(names, cycle((0, 0.5, 1)), strict=False):
        original, fps = clips.load(name, SIDE, 15)
        held, extra = round(where * (len(original) - 1)), round(random.uniform(1, 2) * fps)
        repeats = 1 + extra * (np.arange(len(original)) == held)
        source = clips.saved(with_grain(original.repeat(repeats, 0)), fps, folder / f"{name}.mp4")
        cuts = clips.repaired(source, Asks())[1].plan.cut
        start = held + (where > 0)
        misses = [max(abs(c.start - start), abs(c.stop - start - extra)) / fps for c in cuts]
        errors.append(min(misses, default=np.inf))
        sound = clips.repaired(
            clips.saved(original, fps, source.with_stem(f"sound {name}")), Asks()
        )
        untouched += not sound[1].plan.changes
        print(f"{name:52} held at {held / fps:.1f} s  off by {errors[-1]:.2f} s", flush=True)
    within = sum(error <= 0.2 for error in errors)
    print(f"Both points within 0.2 s: {within} of {len(names)}; median {np.median(errors):.2f} s")
    print(f"Left untouched without the fault: {untouched} of {len(names)}")


def retime(names: Sequence[str], folder: Path) -> None:
    """Each clip plays at the wrong speed, after a frozen second, and is asked for its own score."""
    print(f"{'clip':52}{'true':>6}{'speed':>6}{'ask':>6}{'OpenCV':>7}{'meter':>6}{'sound':>6}")
    rows = []
    for name, slowdown in zip(names, cycle(SLOWDOWNS), strict=False):
        original, true_fps = clips.load(name, SIDE)
        fps = round(true_fps / slowdown)
        asked = measure(torch.from_numpy(original) / 255, true_fps)
        marks = [len(original) * n // 4 for n in (1, 2, 3)]
        frames = np.concatenate([original[[0] * fps], original])
        source = _with_beeps(
            frames, fps, [1 + mark / fps for mark in marks], folder / f"{name}.mp4"
        )
        path, report = clips.repaired(source, Asks(object_motion=asked.object_motion))

        result = clips.read(path)
        ratio = judge.subject_speed(result, fps) / judge.subject_speed(original, true_fps)
        reached = scale.object_intensity(asked.object_speed * ratio), report.after.object_motion
        samples = np.frombuffer(clips.ffmpeg(folder, "-i", path.name, "-f", "f32le", "-"), "f")
        beeps = judge.beep_times(samples, RATE)
        seen = [judge.moment_of(original[mark], result) for mark in marks]
        slip = np.abs(np.array(beeps) * fps - seen).max() if len(beeps) == len(seen) else np.inf
        rows.append([*(abs(got - asked.object_motion) for got in reached), slip])
        figures = true_fps / fps, report.plan.speed, asked.object_motion, *reached, slip
        print("{:52}{:6.2f}{:6.2f}{:6.1f}{:7.1f}{:6.1f}{:6.1f}".format(name, *figures), flush=True)
    theirs, ours, slips = np.array(rows).T
    for who, errors in (("OpenCV", theirs), ("the meter", ours)):
        hits = f"{(errors <= 0.3).sum()} of {len(rows)}"
        print(
            f"Within 0.3 by {who}: {hits}; median {np.median(errors):.2f}, worst {errors.max():.2f}"
        )
    print(f"Sound within a frame: {(slips <= 1).sum()} of {len(rows)}; worst {slips.max():.1f}")


def in_between(names: Sequence[str], folder: Path, count: int = 10) -> None:
    """Every other frame is dropped and made again."""
    print(f"{'PSNR in dB':52}{'ours':>7}{'blend':>7}{'minterpolate':>14}")
    rows = []
    for name in names:
        frames = judge.without_repeats(clips.load(name, 352)[0])
        kept, dropped = frames[::2][: count + 3], frames[1::2][:count]
        pictures = torch.from_numpy(kept[: count + 1]) / 255
        ours = torch.stack([between(*pair) for pair in pictures.unfold(0, 2, 1).movedim(-1, 1)])
        blend = (pictures[1:] + pictures[:-1]) / 2
        arms = [*(made.mul(255).round().byte().numpy() for made in (ours, blend))]
        rows.append([judge.psnr(a, dropped) for a in (*arms, _minterpolate(kept, folder)[:count])])
        print("{:52}{:7.2f}{:7.2f}{:14.2f}".format(name, *rows[-1]), flush=True)
    table = np.array(rows)
    print("{:52}{:7.2f}{:7.2f}{:14.2f}".format("mean", *table.mean(0)))
    wins = (table[:, :1] > table[:, 1:]).sum(0)
    print(f"Better than blending in {wins[0]} of {len(rows)}, and than minterpolate in {wins[1]}")


def _minterpolate(frames: Frames, folder: Path) -> Frames:
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24")
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    doubled = ("-vf", "format=yuv444p,minterpolate=fps=20")
    data = clips.ffmpeg(
        folder, *raw, "-s", size, "-r", 10, "-i", "-", *doubled, *raw, "-", data=frames.tobytes()
    )
    return np.frombuffer(data, np.uint8).reshape(-1, *frames.shape[1:])[1::2]


def _with_beeps(frames: Frames, fps: float, times: Sequence[float], path: Path) -> Path:
    silent = clips.saved(frames, fps, path.with_stem("silent"))
    clock = np.arange(round(len(frames) / fps * RATE)) / RATE
    loudness = sum((1 - ((clock - time) / 0.03) ** 2).clip(min=0) for time in times)
    samples = (0.5 * loudness * np.sin(2 * np.pi * 880 * clock)).astype("<f4")
    inputs = ("-i", silent.name, "-f", "f32le", "-ar", RATE, "-i", "-")
    clips.ffmpeg(path.parent, *inputs, "-c:v", "copy", path.name, data=samples.tobytes())
    return path
