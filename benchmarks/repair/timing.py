"""Trim points, retimed speeds, interpolated frames and sound, against the original clips."""

from collections.abc import Sequence
from itertools import cycle, pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ...motion import scale
from ...motion.meter import measure
from ...motion.repair import RepairSettings
from ...motion.vision.interpolate import interpolate_frame
from ...training.synthetic import faults
from ..printing import count_true, print_table
from . import files, judge
from .inputs import load_opening

SIDE, INTERPOLATION_SIDE = 256, 352  # pixels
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


def report_retime(names: Sequence[str], folder: Path) -> None:
    """Each clip plays at the wrong speed after a frozen second, and is asked for its own score."""
    rows = []
    for name, slowdown in zip(tqdm(names, leave=False), cycle(SLOWDOWNS), strict=False):
        clip = load_opening(name, SIDE)
        original, fps = clip.pixels.numpy(), round(clip.fps / slowdown)
        asked = measure(clip.frames, clip.fps)
        beep_frames = [len(original) * quarter // 4 for quarter in (1, 2, 3)]
        late = faults.freeze(clip.frames, at=0, count=fps)
        source = _save_with_beeps(late, fps, [1 + n / fps for n in beep_frames], folder / name)
        path, report = files.run_repair(source, RepairSettings(object_motion=asked.object_motion))

        result = files.read(path)
        ratio = judge.subject_speed(result, fps) / judge.subject_speed(original, clip.fps)
        scores = scale.object_intensity(asked.object_speed * ratio), report.after.object_motion
        sound = np.frombuffer(files.ffmpeg(folder, "-i", path.name, "-f", "f32le", "-"), "<f4")
        heard = fps * np.array(judge.beep_times(sound, SAMPLE_RATE))
        seen = [judge.nearest_frame(original[index], result) for index in beep_frames]
        offset = np.abs(heard - seen).max() if len(heard) == len(seen) else np.inf
        rows.append((name, clip.fps / fps, report.plan.speed, asked.object_motion, *scores, offset))

    header = "clip", "right speed", "speed", "ask", "by OpenCV", "by the meter", "sound offset"
    print_table("Object motion after retiming, and the sound's offset in frames", header, rows)
    asks, by_opencv, by_meter, offsets = np.transpose([row[3:] for row in rows])
    checks = [
        ("score by OpenCV", np.abs(by_opencv - asks), SCORE_TOLERANCE),
        ("score by the meter", np.abs(by_meter - asks), SCORE_TOLERANCE),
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


def report_interpolation(names: Sequence[str], folder: Path) -> None:
    """Every other frame is dropped, and interpolated from its neighbours."""
    psnrs = []
    for name in tqdm(names, unit="clip", leave=False):
        frames = judge.drop_repeats(load_opening(name, INTERPOLATION_SIDE).pixels.numpy())
        kept, dropped = frames[::2], frames[1::2][:DROPPED_FRAMES]
        pictures = torch.from_numpy(kept[: DROPPED_FRAMES + 1]) / 255
        ours = torch.stack([interpolate_frame(*pair) for pair in pairwise(pictures)])
        blend = (pictures[1:] + pictures[:-1]) / 2
        # minterpolate needs two more frames to look ahead.
        ffmpegs = files.minterpolate(kept[: DROPPED_FRAMES + 3], folder)[:DROPPED_FRAMES]
        made = faults.to_bytes(ours).numpy(), faults.to_bytes(blend).numpy(), ffmpegs
        psnrs.append([cv2.PSNR(each, dropped) for each in made])

    rows = [(name, *row) for name, row in zip(names, psnrs, strict=True)]
    mean = "mean", *np.mean(psnrs, axis=0)
    print_table("PSNR in dB", ("clip", "ours", "blend", "minterpolate"), [*rows, mean])
    print("Better than blending:", count_true(row[0] > row[1] for row in psnrs))
    print("Better than minterpolate:", count_true(row[0] > row[2] for row in psnrs))
