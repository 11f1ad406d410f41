"""Trim points, retimed speeds, interpolated frames and sound, against the original clips."""

import os
from collections.abc import Sequence
from itertools import cycle, pairwise
from pathlib import Path
from time import process_time

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ...motion import scale
from ...motion.meter import measure
from ...motion.repair import RepairSettings
from ...motion.repair.retime import FASTEST, SLOWEST
from ...motion.vision.interpolate import interpolate_frame
from ...training.synthetic import faults
from ..clips import RealClip
from ..printing import count_true, print_table
from . import files, judge
from .in_memory import filter_frames
from .inputs import Clips, load_opening
from .judge import ByteFrames

SIDE, INTERPOLATION_SIDE = 256, 352  # pixels
SECONDS = 3.0
MIN_FPS = 15  # so that at half its rate a clip still has about the 8 that the meter reads
MIN_SUBJECT_SPEED = 4.0  # percent of the short side per second: a score of about 2
SAMPLE_RATE = 48_000
FREEZE_NOISE = 2 / 255  # a generated freeze is never an exact copy
SLOWDOWNS = (1.5, 2.0, 1.25, 0.7)  # the last plays too fast
DROPPED_FRAMES = 10
TRIM_TOLERANCE = 0.2  # seconds
SCORE_TOLERANCE = 0.3  # points


def report_trim(names: Sequence[str], folder: Path) -> None:
    """Each clip freezes for 1 to 2 s, at its start, middle or end."""
    rng, rows, untouched = np.random.default_rng(0), [], []
    for name, where in zip(tqdm(names, unit="clip", leave=False), cycle((0, 0.5, 1)), strict=False):
        clip = load_opening(name, SIDE, fps=15)
        at, count = round(where * (len(clip.pixels) - 1)), round(rng.uniform(1, 2) * clip.fps)
        frames = faults.add_colour_noise(faults.freeze(clip.frames, at, count), FREEZE_NOISE)
        source = files.save(frames, clip.fps, folder / f"{name}.mp4")
        _, report = files.run_repair(source, RepairSettings())
        # The copy to keep is the last of a frozen start, and the first of any other freeze.
        start = at + 1 if at else 0
        misses = [max(abs(c.start - start), abs(c.stop - start - count)) for c in report.plan.cut]
        rows.append((name, at / clip.fps, min(misses, default=np.inf) / clip.fps))

        intact = files.save(clip.frames, clip.fps, folder / f"intact {name}.mp4")
        untouched.append(not files.run_repair(intact, RepairSettings())[1].plan.changes)

    errors = np.array([error for *_, error in rows])
    median = "median", "", np.median(errors)
    print_table("Trim points, in seconds", ("clip", "frozen at", "off by"), [*rows, median])
    print(f"Both points within {TRIM_TOLERANCE} s:", count_true(errors <= TRIM_TOLERANCE))
    print("Left untouched without the fault:", count_true(untouched))


def subject_moves(clip: RealClip) -> bool:
    """By OpenCV, in the clip's first two seconds."""
    opening = clip.pixels[: round(2 * clip.fps)].numpy()
    return judge.subject_speed(opening, clip.fps) >= MIN_SUBJECT_SPEED


def report_retime(clips: Clips, folder: Path) -> None:
    """Each clip plays at the wrong speed after a frozen second, and is asked for its own score.

    FFmpeg's setpts gets it without the freeze, and the plain ratio of the meter's two speeds.
    """
    rows = []
    chosen = clips.load(SIDE, SECONDS, lambda clip: clip.fps >= MIN_FPS and subject_moves(clip))
    for index, (name, clip) in enumerate(tqdm(chosen, unit="clip", leave=False)):
        slowdown = SLOWDOWNS[index // 2 % len(SLOWDOWNS)]  # people and other clips take turns
        original, fps = clip.pixels.numpy(), round(clip.fps / slowdown)
        asked = measure(clip.frames, clip.fps)
        beep_frames = [len(original) * quarter // 4 for quarter in (1, 2, 3)]
        late = faults.freeze(clip.frames, at=0, count=fps)
        source = _save_with_beeps(late, fps, [1 + n / fps for n in beep_frames], folder / name)
        path, report = files.run_repair(source, RepairSettings(object_motion=asked.object_motion))

        result = files.read(path)
        ratio = (asked.object_speed + 1e-3) / (measure(clip.frames, fps).object_speed + 1e-3)
        setpts = f"setpts=PTS/{np.clip(ratio, SLOWEST, FASTEST)},fps={fps}"
        per_judged_speed = asked.object_speed / judge.subject_speed(original, clip.fps)
        ours, ffmpegs = (
            scale.object_intensity(per_judged_speed * judge.subject_speed(each, fps))
            for each in (result, filter_frames(original, fps, setpts, folder))
        )
        scores = ours, report.after.object_motion, ffmpegs
        sound = np.frombuffer(files.ffmpeg(folder, "-i", path.name, "-f", "f32le", "-"), "<f4")
        heard = fps * np.array(judge.beep_times(sound, SAMPLE_RATE))
        seen = [judge.nearest_frame(original[index], result) for index in beep_frames]
        offset = np.abs(heard - seen).max() if len(heard) == len(seen) else np.inf
        rows.append((name, clip.fps / fps, report.plan.speed, asked.object_motion, *scores, offset))

    header = "clip", "right speed", "speed", "ask", "by OpenCV", "by the meter", "setpts", "sound"
    print_table("Object motion after retiming, and the sound's offset in frames", header, rows)
    asks, by_opencv, by_meter, by_setpts, offsets = np.transpose([row[3:] for row in rows])
    checks = [
        ("score by OpenCV", np.abs(by_opencv - asks), SCORE_TOLERANCE),
        ("score by the meter", np.abs(by_meter - asks), SCORE_TOLERANCE),
        ("setpts, by OpenCV", np.abs(by_setpts - asks), SCORE_TOLERANCE),
        ("sound, in frames", offsets, 1.0),
    ]
    summary = [
        (name, limit, count_true(errors <= limit), np.median(errors), errors.max())
        for name, errors, limit in checks
    ]
    print_table("Errors", ("", "limit", "within it", "median", "worst"), summary)


def _save_with_beeps(frames: Tensor, fps: float, times: Sequence[float], stem: Path) -> Path:
    silent, path = files.save(frames, fps, stem.with_name("silent.mp4")), Path(f"{stem}.mp4")
    sound = faults.beeps(times, len(frames) / fps, SAMPLE_RATE).numpy().tobytes()
    inputs = ("-i", silent.name, "-f", "f32le", "-ar", SAMPLE_RATE, "-i", "-")
    files.ffmpeg(path.parent, *inputs, "-c:v", "copy", path.name, stdin=sound)
    return path


def report_interpolation(clips: Clips, folder: Path) -> None:
    """Every other frame is dropped, and interpolated from its neighbours."""

    def suits(clip: RealClip) -> bool:
        # minterpolate needs two more frames to look ahead.
        is_long = len(judge.drop_repeats(clip.pixels.numpy())) > 2 * (DROPPED_FRAMES + 2)
        return is_long and subject_moves(clip)

    rows, our_seconds, ffmpeg_seconds = [], 0.0, 0.0
    for name, clip in tqdm(clips.load(INTERPOLATION_SIDE, SECONDS, suits), leave=False):
        frames = judge.drop_repeats(clip.pixels.numpy())
        kept, dropped = frames[::2][: DROPPED_FRAMES + 3], frames[1::2][:DROPPED_FRAMES]
        pictures, start = torch.from_numpy(kept[: DROPPED_FRAMES + 1]) / 255, process_time()
        ours = [interpolate_frame(*pair) for pair in pairwise(pictures)]
        our_seconds += (process_time() - start) / len(ours)
        ffmpegs, seconds = _minterpolate(kept, folder)
        ffmpeg_seconds += seconds / len(ffmpegs)
        blend = (pictures[1:] + pictures[:-1]) / 2
        made = faults.to_bytes(torch.stack(ours)).numpy(), faults.to_bytes(blend).numpy(), ffmpegs
        rows.append((name, *(cv2.PSNR(each[:DROPPED_FRAMES], dropped) for each in made)))

    psnrs = np.array([row[1:] for row in rows])
    mean = "mean", *psnrs.mean(0)
    print_table("PSNR in dB", ("clip", "ours", "blend", "minterpolate"), [*rows, mean])
    print("Better than blending:", count_true(psnrs[:, 0] > psnrs[:, 1]))
    print("Better than minterpolate:", count_true(psnrs[:, 0] > psnrs[:, 2]))
    print(f"CPU time for a frame, against minterpolate's: {our_seconds / ffmpeg_seconds:.2f}")


def _minterpolate(frames: ByteFrames, folder: Path) -> tuple[ByteFrames, float]:
    """FFmpeg's frames between these, and its CPU seconds less those of a run with no filter."""
    clock = [_children_seconds()]
    for filters in ("null", "minterpolate=fps=20"):
        doubled = filter_frames(frames, 10, filters, folder)
        clock.append(_children_seconds())
    return doubled[1::2], float(np.diff(clock, 2)[0])


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
