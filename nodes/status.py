"""What a node shows: on the canvas, and in /history."""

from collections.abc import Sequence
from typing import Any

from ..sampler import record
from ..sampler.host.graph import JobStartNode


def node_ui(
    text: str, images: Sequence[dict[str, str]] = (), *, report: str = "", summary: str = ""
) -> dict[str, Any]:
    """A node's `ui`, which ComfyUI caches, sends again, and keeps in the history.

    `report` is JSON for programs. The canvas shows `summary`, if there is one, in place of `text`.
    """
    texts = {"text": text, "report": report, "summary": summary}
    parts: dict[str, Any] = {name: [value] for name, value in texts.items() if value}
    return parts | ({"images": list(images)} if images else {})


class PatchNode(JobStartNode):
    """A node that patches a model, and so acts later, in a sampler.

    Its schema must be `not_idempotent`. The host then caches it by node id, so that reports reach
    the right one of two equal nodes.
    """

    @classmethod
    def on_job_start(cls) -> None:
        record.restore_meta()
