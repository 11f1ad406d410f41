"""The repair's two streaming passes over a clip.

The first measures it and keeps the proxy, on which the repair is planned. The second renders the
new frames, and measures them as they are written. If that shows a step to have done harm, what was
written is thrown away, and the second pass runs again without that step.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor

from ...media.video import VideoClip
from ..frames import TimedFrame, validate_frames
from ..meter import Measurement, measure_stream
from ..vision.interpolate import Interpolator
from .plan import RepairPlan
from .planner import Foreground, Planner
from .proxy import open_proxy
from .render import render
from .report import RepairReport
from .settings import RepairSettings

T = TypeVar("T")
RepairProgress = Callable[[int, int], object]  # given the frames read, and both passes' total
# Opens somewhere for a plan's frames to go, and gives a function that appends one. If the block
# raises, it keeps nothing.
Destination = Callable[[RepairPlan], AbstractContextManager[Callable[[Tensor], object]]]


class _RejectedError(Exception):
    """Makes a `Destination` throw its frames away."""


@dataclass(frozen=True, kw_only=True)
class Passes:
    clip: VideoClip
    window: tuple[int, int | None] = (0, None)  # the clip's frames that are the input
    foreground: Foreground = tuple
    always_writes: bool = False  # even by a plan that changes nothing
    subject_mask: Tensor | None = None
    interpolator: Interpolator | None = None
    progress: RepairProgress | None = None
    device: torch.device | None = None

    def run(
        self, settings: RepairSettings, destination: Destination, length: int | None = None
    ) -> RepairReport:
        fps, mask = self.clip.fps, self.subject_mask
        with open_proxy(fps) as proxy:
            frames = self._read((frame for _, frame in self.clip.unconverted()), passes_done=0)
            timed = validate_frames((index / fps, frame) for index, frame in enumerate(frames))
            before = measure_stream(proxy.record(timed), subject_mask=mask, device=self.device)
            proxy.on_read = lambda: self._report_progress(passes_done=1)
            masks = None if mask is None else mask.reshape(-1, *mask.shape[-2:])
            planner = Planner(proxy, masks, self.foreground)
            plan = planner.plan(RepairPlan(settings, fps, proxy.count, before, proxy.bars, length))

            while plan.changes or self.always_writes:
                with suppress(_RejectedError), destination(plan) as write:
                    after = self._render(plan, planner, write)
                    rendered, plan = plan, planner.revised(plan, after)
                    if plan.renders_like(rendered):
                        return RepairReport(plan, after)
                    raise _RejectedError
        return RepairReport(plan, before)

    def _render(
        self, plan: RepairPlan, planner: Planner, write: Callable[[Tensor], object]
    ) -> Measurement:
        frames = self._read(self.clip.frames(exact=True), passes_done=1)
        on_device, time_map = (frame.to(self.device) for frame in frames), plan.time_map
        rendered = render(
            on_device, plan, time_map.sources, time_map.positions(), self.interpolator
        )

        def written() -> Iterator[TimedFrame]:
            for index, frame in enumerate(rendered):
                write(frame)
                yield index / plan.output_fps, frame

        mask = planner.mask_for(time_map.nearest_inputs)
        return measure_stream(written(), subject_mask=mask, device=self.device)

    def _read(self, frames: Iterable[T], passes_done: int) -> Iterator[T]:
        """The window's frames, with a report of progress after each."""
        start, stop = self.window
        for index, frame in enumerate(islice(frames, stop)):
            if index >= start:
                yield frame
            self._report_progress(passes_done, index + 1)

    def _report_progress(self, passes_done: int, frames_read: int = 0) -> None:
        if self.progress:
            total = min(self.clip.frame_count, self.window[1] or self.clip.frame_count)
            self.progress(passes_done * total + frames_read, 2 * total)
