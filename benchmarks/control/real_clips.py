"""The sampler's correction alone, on real clips that are altered so that the answer is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from ...motion.meter import measure
from ...sampler.steering.correction import corrected
from ..meter.clips import Clip
from ..meter.labelled import sources

ZOOM, PAN = 0.04, 0.015  # a second: the growth, and the slide in half widths


class Case(NamedTuple):
    given: Tensor
    answer: Tensor
    tempo: float = 1.0
    camera_speed: float | None = None


def drifted(frames: Tensor, fps: float, factor: float) -> tuple[Tensor, float]:
    """A clip under a steady zoom and pan, and that camera's speed on the meter's scale."""
    height, width = frames.shape[1:3]
    shrunk = (-factor * ZOOM * torch.arange(len(frames)) / fps).exp()
    views = shrunk[:, None, None] * torch.eye(2, 3)
    views[:, 0, 2] = (1 - shrunk) * PAN / ZOOM
    planes = frames.movedim(-1, 1)
    grid = F.affine_grid(views, list(planes.shape), align_corners=False)
    moved = F.grid_sample(planes, grid, "bicubic", "border", align_corners=False)
    velocity = factor * (ZOOM * grid[0] - torch.tensor([PAN, 0])) * torch.tensor([width, height])
    speed = 50 * float(velocity.norm(dim=-1).mean()) / min(height, width)
    return moved.clamp(0, 1).movedim(1, -1), speed


def cases(clip: Clip) -> dict[str, Case]:
    """From a clip with a fixed camera."""
    fast = clip.frames[::2]
    slow = clip.frames[: len(fast)]
    drifting, _ = drifted(slow, clip.fps, 1)
    moving, speed = drifted(slow, clip.fps, 3)
    return {
        "camera stopped": Case(drifting, slow, camera_speed=0),
        "camera 3 times as fast": Case(drifting, moving, camera_speed=speed),
        "subject half as fast": Case(fast, slow, tempo=0.5),
        "subject twice as fast": Case(slow, fast, tempo=2),
    }


def score(case: Case, fps: float) -> list[float]:
    """Before and after: the pixels' error of 255, then the object's and the camera's in points."""
    motion = measure(case.given, fps)
    result, _ = corrected(case.given, fps, motion, case.tempo, case.camera_speed)
    filmed = slice(int((len(result) - 1) / max(1, case.tempo)) + 1)  # the rest is made up
    pixels = [255 * float((c - case.answer)[filmed].abs().mean()) for c in (case.given, result)]
    right, both = measure(case.answer, fps), (motion, measure(result, fps))
    return [
        *pixels,
        *(abs(found.object_motion - right.object_motion) for found in both),
        *(abs(found.camera_motion - right.camera_motion) for found in both),
    ]


def report_real_clips(half: str = "blind", most: int | None = None) -> Iterator[str]:
    scores: dict[str, list[list[float]]] = {}
    fixed = [source for source in sources(half) if "fixed" in source.tags][:most]
    for source in tqdm(fixed, "real clips", leave=False):
        clip = source.load()
        for name, case in cases(clip).items():
            scores.setdefault(name, []).append(score(case, clip.fps))
    yield f"Distance from the right answer, before and after: means over {len(fixed)} real clips"
    yield f"{'':24}{'pixels, of 255':>16}{'object':>16}{'camera':>16}"
    for name, rows in scores.items():
        pairs = np.mean(rows, axis=0).reshape(3, 2)
        yield f"{name:24}" + "".join(f"{f'{a:.2f} to {b:.2f}':>16}" for a, b in pairs)
