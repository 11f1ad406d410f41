"""Telling the user, on a model patch's node and in the log, what happened in a later sampler."""

import logging
from typing import Any

from comfy_api.latest import io, ui
from comfy_execution.utils import get_executing_context
from torch import Tensor

log = logging.getLogger("unfreeze")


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
