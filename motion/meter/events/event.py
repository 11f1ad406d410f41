from ..measurement import Event, EventKind, listed

__all__ = ["Event", "EventKind", "listed"]
