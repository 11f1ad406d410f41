"""What happens in a clip and when: one detector for each kind of event.

Hard cuts and stalls are read from the meter's pairs, about 8 a second. The other kinds can lie
between two of those, so they are read from a thumbnail of every frame.
"""

import torch
from torch import Tensor

from ...frames import crop_bars, find_bars, thumbnail
from ..measurement import Event, EventKind
from .dissolves import find_dissolves
from .flashes import find_flashes
from .joins import find_joins
from .reversals import find_reversals
from .thumbnails import MAX_SPAN, Thumbnails

THUMBNAIL_SIZE = 48, 48  # pixels, whatever the clip's shape
MARGIN = 2 * MAX_SPAN  # frames at each end of a window, which only give context to the rest
WINDOW = 4 * MARGIN  # frames that are held and scanned at once
MIN_FRAMES = 4
MIN_FPS = 5  # at a lower rate, any frame may differ from the last as much as an event does


class EventScanner:
    """Finds the events that need every frame, holding one window of thumbnails at a time."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._window = torch.empty(WINDOW, 3, *THUMBNAIL_SIZE, dtype=torch.float32)
        self._reported = 0  # frames of the window whose events an earlier window gave
        self._events: list[Event] = []

    def add(self, seconds: float, frame: Tensor) -> None:
        if self._times and seconds <= self._times[-1]:
            return
        if len(self._times) == WINDOW:
            self._scan(until=WINDOW - MARGIN)
            self._window[: 2 * MARGIN] = self._window[-2 * MARGIN :]
            self._times, self._reported = self._times[-2 * MARGIN :], MARGIN
        self._window[len(self._times)] = thumbnail(frame, THUMBNAIL_SIZE)
        self._times.append(seconds)

    def finish(self) -> list[Event]:
        self._scan(until=len(self._times))
        return self._events

    def _scan(self, until: int) -> None:
        count = len(self._times)
        if count < MIN_FRAMES:
            return
        fps = (count - 1) / (self._times[-1] - self._times[0])
        if fps < MIN_FPS:
            return
        frames = self._window[:count]
        pixels = crop_bars(frames, find_bars(frames)).clamp(0, 1).numpy()
        clip = Thumbnails(pixels, fps, opens_clip=not self._reported)
        times = [*self._times, self._times[-1] + 1 / fps]
        # Each event's frames. Of two that touch, the kind listed first explains the other.
        found: dict[EventKind, list[range]] = {
            "dissolve": find_dissolves(clip),
            "flash": find_flashes(clip),
            "reversal": [range(frame, frame) for frame in find_reversals(clip)],
            "join": [range(frame, frame) for frame in find_joins(clip)],
        }
        taken: list[range] = []
        for kind, spans in found.items():
            for span in spans:
                if all(span.start > other.stop + 1 or span.stop < other.start for other in taken):
                    taken.append(span)
                    if self._reported <= span.start < until:
                        self._events.append(Event(kind, times[span.start], times[span.stop]))
