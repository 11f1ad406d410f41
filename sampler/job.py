"""Old names, until their callers have moved."""

from types import SimpleNamespace

from .host.graph import output_is_wired, running_node, upstream_inputs
from .record import save_preview

Job = SimpleNamespace(now=lambda: SimpleNamespace(inputs=dict, upstream=upstream_inputs))
__all__ = ["Job", "output_is_wired", "running_node", "save_preview"]
