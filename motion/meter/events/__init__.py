"""What happens in a clip and when: one detector for each kind of event."""

from torch import Tensor

from .event import Event

THUMBNAIL_SIZE = 48, 48  # pixels, whatever the clip's shape


class EventScanner:
    """Finds the events that need every frame, holding a few seconds of thumbnails at a time."""

    def add(self, seconds: float, thumbnail: Tensor) -> None:
        """Take the next frame, area-averaged to (3, *THUMBNAIL_SIZE) RGB in 0..1, on the CPU."""

    def finish(self) -> list[Event]:
        return []
