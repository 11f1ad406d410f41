"""A real generation, given two faults, beside its repair."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..benchmarks.meter.clips import load_clip
from ..filters.warp import warp
from ..media.captions import resize
from ..motion import plot
from ..motion.meter import Measurement
from ..motion.repair import Asks, Report, repair
from .layout import FPS, GAP, PAPER, WIDTH, heading, page, row

CLIP = "video_wan2_2_14B_fun_control-1"
CREDIT = "Clip: Wan 2.2, from ComfyUI's template video_wan2_2_14B_fun_control (Comfy Org, MIT)."
FAULTS = "Put in: a frozen start of 1.3 s, and a camera drift. The slow motion is the clip's own."
FROZEN, MOVING = 21, 66  # frames
ZOOM = 0.09  # of the picture by the end, towards its right edge
ASKS = Asks(lock_camera=True, object_motion=4)
SIDE = (WIDTH - GAP) // 2


def scene() -> tuple[Iterator[Tensor], Report]:
    """Raises ValueError if ComfyUI's templates lack the clip."""
    frames = load_clip(CLIP).frames[:MOVING]
    drifting = (warp(frame, _view(n / MOVING)) for n, frame in enumerate(frames))
    before = torch.stack([*[frames[0]] * FROZEN, *drifting])
    after, report = repair(before, FPS, ASKS)
    return _pages((before, after), report), report


def _view(share: float) -> Tensor:
    size = 1 - ZOOM * share
    return torch.tensor([[size, 0, 1 - size], [0, size, (1 - size) / 2], [0, 0, 1]])


def _pages(clips: tuple[Tensor, Tensor], report: Report) -> Iterator[Tensor]:
    title = heading("A real generation, before and after Repair Motion", FAULTS, CREDIT)
    captions = "Before", "After: trimmed, locked, retimed"
    plots = [_plot(motion) for motion in (report.plan.before, report.after)]
    for index in range(len(clips[0])):
        pictures = [clip[index % len(clip)] for clip in clips]
        played = [
            _with_playhead(chart, index % len(clip) / len(clip))
            for chart, clip in zip(plots, clips, strict=True)
        ]
        gap = torch.full((len(played[0]), GAP, 3), PAPER)
        tiles = list(zip(pictures, captions, strict=True))
        yield page(title, row(tiles, SIDE), torch.cat([played[0], gap, played[1]], 1))


def _plot(motion: Measurement) -> Tensor:
    return resize(plot.plot(motion)[0], SIDE * plot.HEIGHT // plot.WIDTH, SIDE)


def _with_playhead(chart: Tensor, share: float) -> Tensor:
    places = plot.LEFT + share * (plot.RIGHT - plot.LEFT), plot.TOP, plot.BOTTOM
    x, top, bottom = (round(place * SIDE / plot.WIDTH) for place in places)
    chart = chart.clone()
    chart[top:bottom, x] = 1
    return chart
