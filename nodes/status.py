"""What a node shows: on the canvas, and in /history."""

import logging
from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io, ui
from comfy_execution.utils import get_executing_context
from torch import Tensor

from ..sampler import record

log = logging.getLogger("unfreeze")


def shown(text: str, images: Sequence[dict[str, str]] = ()) -> dict[str, Any]:
    """A node's `ui`. ComfyUI caches it, sends it again, and keeps it in the history."""
    return {"text": [text]} | ({"images": list(images)} if images else {})


class PatchNode(io.ComfyNode):
    """A node whose work is done later, in a sampler. Its schema must be `not_idempotent`."""

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        """The one call that a cached node gets in a job, in which its sampler may be cached too."""
        record.restate()
        return None


def _server() -> Any:
    # Imported late: a script that calls our nodes has no server, and need not load one.
    from server import PromptServer

    return PromptServer.instance


class NodeStatus:
    """Made while a node executes; shows on that node one report for each sampler of a job."""

    def __init__(self) -> None:
        context = get_executing_context()
        self.node_id: str | None = context and context.node_id
        self.job: str | None = None
        self.reports: dict[str, str] = {}

    def __call__(self, report: str) -> None:
        log.info(report)
        if self.node_id and (sampler := get_executing_context()):
            if sampler.prompt_id != self.job:
                self.job, self.reports = sampler.prompt_id, {}
            self.reports[sampler.node_id] = report
            text = "\n".join(self.reports.values())
            _server().send_progress_text(text, self.node_id, _server().client_id)

    def play(self, frames: Tensor, fps: float) -> None:
        """Show a clip on the node, as if it had been its output."""
        if self.node_id and (sampler := get_executing_context()):
            saved = ui.ImageSaveHelper.save_animated_webp(
                frames, "unfreeze", io.FolderType.temp, None, fps, False, quality=85, method=0
            )
            message = {
                "node": self.node_id,
                "display_node": self.node_id,
                "prompt_id": sampler.prompt_id,
                "output": {"images": [saved], "animated": [True]},
            }
            _server().send_sync("executed", message, _server().client_id)
