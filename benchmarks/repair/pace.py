"""`even_pace` on real clips with a threefold jump of speed put in, and on the untouched clips."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from ...motion.repair import RepairSettings
from ..clips import RealClip
from ..printing import count_true, print_table
from . import judge
from .in_memory import filter_frames, repair_frames
from .inputs import Clips
from .judge import ByteFrames
from .timing import subject_moves

SIDE, SECONDS, MIN_SECONDS = 192, 5.0, 3.0  # pixels, and seconds of the original
FAST, SLOW = 1.5, 0.5  # times the original's speed
FAST_SHARE = 0.6  # of the original
MAX_JUMP = 1.4  # times
SETTINGS = RepairSettings(trim_frozen=False, even_pace=True)


def report_pace(clips: Clips, folder: Path) -> None:
    def suits(clip: RealClip) -> bool:
        is_long = len(clip.pixels) >= MIN_SECONDS * clip.fps
        return is_long and subject_moves(clip)

    rows, shifts, is_final = [], [], []
    chosen = tqdm(clips.load(SIDE, SECONDS, suits), unit="clip", leave=False)
    for index, (name, clip) in enumerate(chosen):
        slows_down = index % 4 < 2  # people and other clips take turns, and each gets both
        original, fps = clip.pixels.numpy(), clip.fps
        chained, join = _chain(clip, slows_down=slows_down)
        ours = repair_frames(chained, fps, SETTINGS)
        ffmpegs = filter_frames(chained, fps, "mpdecimate", folder)
        joins = [(each, judge.nearest_frame(chained[join], each)) for each in (ours, ffmpegs)]
        own = original, judge.nearest_frame(chained[join], original)
        seen = [_seen_jump(*each, fps) for each in (own, (chained, join), *joins)]
        step = SLOW / FAST if slows_down else FAST / SLOW
        known = [_factor(step * _balance(chained, join) / _balance(*each)) for each in joins]
        rows.append((name, *seen, *known))
        is_final.append(repair_frames(ours, fps, SETTINGS) is ours)
        shifts.append(_largest_shift(original, repair_frames(original, fps, SETTINGS)) / fps)

    jumps = np.array([row[1:] for row in rows]).T
    rows.append(("median", *np.median(jumps, axis=1)))
    rows.append((f"at most {MAX_JUMP}", *(str((each <= MAX_JUMP).sum()) for each in jumps)))
    header = "clip", "original", "chained", "ours", "mpdecimate", "ours*", "mpdecimate*"
    title = "The jump of speed by OpenCV's flow over 1 s to each side, or (*) against the original"
    print_table(title, header, rows)
    print("Unchanged by a second repair:", count_true(is_final))
    print("Originals left untouched:", count_true(shift == 0 for shift in shifts))
    print(f"The furthest that a moment of an original was moved: {max(shifts):.2f} s")


def _chain(clip: RealClip, *, slows_down: bool) -> tuple[ByteFrames, int]:
    """The clip at two speeds, with blends for its in-between frames, and the frame at the join."""
    last = len(clip.pixels) - 1
    first_speed, second_speed = (FAST, SLOW) if slows_down else (SLOW, FAST)
    first = torch.arange(0, last * (FAST_SHARE if slows_down else 1 - FAST_SHARE), first_speed)
    positions = torch.cat([first[:-1], torch.arange(float(first[-1]), last, second_speed)])
    frames, index = clip.frames, positions.long()
    blended = frames[index].lerp_(frames[index + 1], positions.frac().view(-1, 1, 1, 1))
    return blended.mul_(255).round_().byte().numpy(), len(first) - 1


def _seen_jump(frames: ByteFrames, join: int, fps: float) -> float:
    sides = frames[max(0, join - round(fps)) : join + 1], frames[join : join + round(fps) + 1]
    before, after = (_picture_speed(side, fps) for side in sides)
    return _factor(after / before) if before and after else np.inf


def _picture_speed(frames: ByteFrames, fps: float) -> float:
    """The mean length of DIS flow over about 1/8 s, in pixels. 0 for too few frames."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(1)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames[:: max(1, round(fps / 8))]]
    flows = [dis.calc(first, second, None) for first, second in pairwise(greys)]
    return float(np.linalg.norm(flows, axis=-1).mean()) if flows else 0


def _balance(frames: ByteFrames, join: int) -> float:
    """How long the clip lasts after the join, over how long before it."""
    return max(1, len(frames) - 1 - join) / max(1, join)


def _factor(ratio: float) -> float:
    return max(ratio, 1 / ratio)


def _largest_shift(original: ByteFrames, result: ByteFrames) -> int:
    """In frames, among those at each eighth of the clip."""
    if result is original:
        return 0
    indices = (len(original) * eighth // 8 for eighth in range(1, 8))
    return max(1, *(abs(judge.nearest_frame(original[n], result) - n) for n in indices))
