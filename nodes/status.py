"""What a node shows: on the canvas, and in /history."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io

from ..sampler.reporting import restore_meta


def node_ui(
    text: str, images: Sequence[dict[str, str]] = (), *, report: str = "", summary: str = ""
) -> dict[str, Any]:
    """A node's `ui`, which ComfyUI caches, sends again, and keeps in the history.

    `report` is JSON for programs. The canvas shows `summary`, if there is one, in place of `text`.
    """
    texts = {"text": text, "report": report, "summary": summary}
    parts: dict[str, Any] = {name: [value] for name, value in texts.items() if value}
    return parts | ({"images": list(images)} if images else {})


class PatchNode(io.ComfyNode):
    """A node that patches a model, and so acts later, in a sampler.

    Its schema must be `not_idempotent`. The host then caches it by node id, so that reports reach
    the right one of two equal nodes.
    """

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        restore_meta()  # This is the only method of a cached node that the host calls.
