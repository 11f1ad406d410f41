"""Telling the user, on a model patch's node and in the log, what happened in a later sampler."""

import logging

from comfy_execution.utils import get_executing_context

log = logging.getLogger("unfreeze")


class NodeStatus:
    """Made while a node executes; shows on that node one line for each sampler of a job."""

    def __init__(self) -> None:
        context = get_executing_context()
        self.node_id = context and context.node_id
        self.job: str | None = None
        self.lines: dict[str, str] = {}

    def __call__(self, line: str) -> None:
        log.info(line)
        sampler = get_executing_context()
        if sampler is None or self.node_id is None:
            return  # Called from a script: there is no canvas.
        from server import PromptServer

        if sampler.prompt_id != self.job:
            self.job, self.lines = sampler.prompt_id, {}
        self.lines[sampler.node_id] = line
        server = PromptServer.instance
        server.send_progress_text("\n".join(self.lines.values()), self.node_id, server.client_id)
