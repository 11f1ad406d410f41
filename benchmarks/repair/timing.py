"""Retimed speeds, evened paces and interpolated frames, against the original clips."""

from itertools import pairwise

import cv2
import numpy as np
import torch
from scipy.ndimage import maximum_filter1d

from ...motion import scale
from ...motion.meter import measure
from ...motion.repair import RepairSettings
from ...motion.repair.retime import FASTEST, SLOWEST
from ...motion.vision.interpolate import interpolate_frame
from ...training.synthetic import faults
from ..clips import RealClip
from ..opencv import ByteFrames, flow, subject_speed
from ..profiling import cpu_clock
from ..tables import Row, Rows
from . import judge
from .inputs import Inputs
from .methods import SAMPLE_RATE, filter_frames, read, read_sound, repair_frames, run_repair, save

MIN_SUBJECT_SPEED = 4.0  # percent of the short side per second: a score of about 2

RETIME_SIDE, SECONDS = 256, 3.0
MIN_FPS = 15  # so that at half its rate a clip still has about the 8 that the meter reads
SLOWDOWNS = (1.5, 2.0, 1.25, 0.7)  # the last plays too fast
SCORE_TOLERANCE = 0.3  # points

PACE_SIDE, PACE_SECONDS = 192, 5.0
FAST, SLOW = 1.5, 0.5  # times the original's speed
FAST_SHARE = 0.6  # of the original
MAX_JUMP = 1.4  # times
EVEN_PACE = RepairSettings(trim_frozen=False, even_pace=True)

INTERPOLATION_SIDE, DROPPED_FRAMES = 352, 10
REPEAT_BELOW = 0.35  # of the largest change among a frame and its neighbours


def retime(inputs: Inputs) -> Rows:
    """Each clip plays at the wrong speed after a frozen second, and is asked for its own score.

    FFmpeg's setpts gets it without the freeze, and the plain ratio of the meter's two speeds.
    """
    clips = inputs.clips(RETIME_SIDE, SECONDS, lambda c: c.fps >= MIN_FPS and _subject_moves(c))
    for index, clip in enumerate(clips):
        slowdown = SLOWDOWNS[index // 2 % len(SLOWDOWNS)]  # people and other clips take turns
        original, fps = clip.pixels.numpy(), round(clip.fps / slowdown)
        asked, late = measure(clip.frames, clip.fps), faults.freeze(clip.frames, at=0, count=fps)
        beep_frames = [len(original) * quarter // 4 for quarter in (1, 2, 3)]
        sound = faults.beeps([1 + n / fps for n in beep_frames], len(late) / fps, SAMPLE_RATE)
        source = save(late, fps, inputs.work / f"{clip.name}.mp4", sound.numpy())
        path, report = run_repair(source, RepairSettings(object_motion=asked.object_motion))

        ours = read(path)
        ratio = (asked.object_speed + 1e-3) / (measure(clip.frames, fps).object_speed + 1e-3)
        setpts = f"setpts=PTS/{np.clip(ratio, SLOWEST, FASTEST)},fps={fps}"
        unit = asked.object_speed / subject_speed(original, clip.fps)
        theirs = filter_frames(original, fps, setpts)
        for name, score in {
            "ours, by OpenCV": scale.object_intensity(unit * subject_speed(ours, fps)),
            "ours, by the meter": report.after.object_motion,
            "setpts, by OpenCV": scale.object_intensity(unit * subject_speed(theirs, fps)),
        }.items():
            error = abs(score - asked.object_motion)
            yield Row(name, {"on target": error <= SCORE_TOLERANCE, "median error": error})

        heard = fps * np.array(judge.beep_times(read_sound(path), SAMPLE_RATE))
        seen = [judge.nearest_frame(original[index], ours) for index in beep_frames]
        in_sync = len(heard) == len(seen) and np.abs(heard - seen).max() <= 1
        yield Row("ours", {"sound within a frame": in_sync})


def pace(inputs: Inputs) -> Rows:
    """A threefold jump of speed is put in."""
    clips = inputs.clips(PACE_SIDE, PACE_SECONDS, lambda c: c.lasts(SECONDS) and _subject_moves(c))
    for index, clip in enumerate(clips):
        # People and other clips take turns, and each gets both a jump down and a jump up.
        chained, join = _chain(clip, slows_down=index % 4 < 2)
        original, fps = clip.pixels.numpy(), clip.fps
        ours = repair_frames(chained, fps, EVEN_PACE)
        for name, frames in {
            "original": original,
            "chained": chained,
            "ours": ours,
            "mpdecimate": filter_frames(chained, fps, "mpdecimate"),
        }.items():
            at = join if frames is chained else judge.nearest_frame(chained[join], frames)
            jump = _jump(frames, at, fps)
            yield Row(name, {"median jump of speed": jump, f"at most {MAX_JUMP}": jump <= MAX_JUMP})
        for name, frames in {"our result": ours, "original": original}.items():
            yield Row(name, {"left alone": repair_frames(frames, fps, EVEN_PACE) is frames})


def between(inputs: Inputs) -> Rows:
    """Every other frame is dropped, and interpolated from its neighbours."""

    def suits(clip: RealClip) -> bool:
        # minterpolate needs two more frames to look ahead.
        return len(_without_repeats(clip)) > 2 * (DROPPED_FRAMES + 2) and _subject_moves(clip)

    for clip in inputs.clips(INTERPOLATION_SIDE, SECONDS, suits):
        frames = _without_repeats(clip)
        kept, dropped = frames[::2][: DROPPED_FRAMES + 3], frames[1::2][:DROPPED_FRAMES]
        pictures, start = torch.from_numpy(kept[: DROPPED_FRAMES + 1]) / 255, cpu_clock()
        ours = torch.stack([interpolate_frame(*pair) for pair in pairwise(pictures)])
        our_seconds = cpu_clock() - start
        for name, (made, seconds) in {
            "ours": (faults.to_bytes(ours).numpy(), our_seconds),
            "minterpolate": _minterpolate(kept),
            "blend": (faults.to_bytes((pictures[1:] + pictures[:-1]) / 2).numpy(), np.nan),
        }.items():
            psnr = cv2.PSNR(made[:DROPPED_FRAMES], dropped)
            yield Row(name, {"mean PSNR, dB": psnr, "mean CPU seconds": seconds / len(made)})


def _subject_moves(clip: RealClip) -> bool:
    """By OpenCV, in the clip's first two seconds."""
    return subject_speed(clip.pixels[: round(2 * clip.fps)].numpy(), clip.fps) >= MIN_SUBJECT_SPEED


def _chain(clip: RealClip, *, slows_down: bool) -> tuple[ByteFrames, int]:
    """The clip at two speeds, and the frame at the join."""
    last = len(clip.pixels) - 1
    first_speed, second_speed = (FAST, SLOW) if slows_down else (SLOW, FAST)
    first = torch.arange(0, last * (FAST_SHARE if slows_down else 1 - FAST_SHARE), first_speed)
    positions = torch.cat([first[:-1], torch.arange(float(first[-1]), last, second_speed)])
    return faults.to_bytes(faults.play_at(clip.frames, positions)).numpy(), len(first) - 1


def _jump(frames: ByteFrames, join: int, fps: float) -> float:
    """The mean flow over about 1/8 s in the second on each side: the larger over the smaller."""
    speeds = []
    for side in (frames[max(0, join - round(fps)) : join + 1], frames[join:][: round(fps) + 1]):
        flows = [flow(*pair) for pair in pairwise(side[:: max(1, round(fps / 8))])]
        speeds.append(float(np.linalg.norm(flows, axis=-1).mean()) if flows else 0)
    return max(speeds) / min(speeds) if all(speeds) else np.inf


def _without_repeats(clip: RealClip) -> ByteFrames:
    """Many previews show some frames twice, and a copy is no test of interpolation."""
    frames = clip.pixels.numpy()
    changes = np.array([cv2.norm(*pair) for pair in pairwise(frames)])
    return np.asarray(frames[np.r_[True, changes > REPEAT_BELOW * maximum_filter1d(changes, 3)]])


def _minterpolate(frames: ByteFrames) -> tuple[ByteFrames, float]:
    """FFmpeg's frames between these, and its CPU seconds less those of a run with no filter."""
    clock = [cpu_clock()]
    for filters in ("null", "minterpolate=fps=20"):
        doubled = filter_frames(frames, 10, filters)
        clock.append(cpu_clock())
    return doubled[1::2], float(np.diff(clock, 2)[0])
