"""The repair's scene: a real generation with two faults put in, beside its repair."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from ..media.captions import resize
from ..media.video import read_frames
from ..motion import plot
from ..motion.meter import Measurement
from ..motion.repair import RepairReport, RepairSettings, repair
from ..training.synthetic.faults import freeze, zoom_towards
from .layout import BACKGROUND, FPS, GAP, HALF, heading, page, row

PACKAGE, CLIP = "comfyui_workflow_templates_media_video", "video_wan2_2_14B_fun_control-1.webp"
CREDIT = "Clip: Wan 2.2, from ComfyUI's template video_wan2_2_14B_fun_control (Comfy Org, MIT)."
FAULTS = "The clip came out in slow motion. We added a frozen start and a camera drift."
FROZEN_FRAMES, MOVING_FRAMES = 21, 66
ZOOM = 0.09  # the share of the width that the drift crops away by the end
ZOOM_TARGET = 0.5 + 0.25j  # on the right edge, below the middle
SETTINGS = RepairSettings(lock_camera=True, object_motion=4)


def repair_scene() -> Iterator[Tensor]:
    """Raises FileNotFoundError if ComfyUI's templates lack the clip."""
    spec = find_spec(PACKAGE)
    path = Path(spec.origin).with_name("templates") / CLIP if spec and spec.origin else None
    if not (path and path.is_file()):
        raise FileNotFoundError(
            f"The real clip {CLIP} is not installed. "
            "Run: pip install comfyui-workflow-templates==0.11.27"
        )
    frames = torch.stack([frame for _, frame in islice(read_frames(path), MOVING_FRAMES)])
    scales = 1 - ZOOM * torch.arange(len(frames)) / MOVING_FRAMES
    before = freeze(zoom_towards(frames, scales, ZOOM_TARGET), at=0, count=FROZEN_FRAMES)
    return _pages(before, *repair(before, FPS, SETTINGS))


def _pages(before: Tensor, after: Tensor, report: RepairReport) -> Iterator[Tensor]:
    """Both clips over their motion charts. The repaired one is shorter, and loops."""
    [lock], speed = report.plan.locks, report.plan.speed
    done = f"After: trimmed, locked with a crop of {lock.crop:.0%}, and {speed:.1f} times as fast."
    title = heading("A real generation, before and after Repair Motion", FAULTS, done, CREDIT)
    chart_before, chart_after = _chart(report.plan.before), _chart(report.after)
    gap = torch.full((len(chart_before), GAP, 3), BACKGROUND)
    for index, frame in enumerate(before):
        looped = index % len(after)
        tiles = (frame, "Before"), (after[looped], "After")
        left = _with_playhead(chart_before, index / len(before))
        right = _with_playhead(chart_after, looped / len(after))
        yield page(title, row(tiles, HALF), torch.cat([left, gap, right], 1))


def _chart(motion: Measurement) -> Tensor:
    return resize(plot.plot(motion)[0], HALF * plot.HEIGHT // plot.WIDTH, HALF)


def _with_playhead(chart: Tensor, progress: float) -> Tensor:
    at_full_size = plot.LEFT + progress * (plot.RIGHT - plot.LEFT), plot.TOP, plot.BOTTOM
    x, top, bottom = (round(pixels * HALF / plot.WIDTH) for pixels in at_full_size)
    chart = chart.clone()
    chart[top:bottom, x] = 1
    return chart
