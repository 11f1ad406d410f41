"""What a node shows: on the canvas, and in /history."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io

from ..sampler import record


def shown(
    text: str, images: Sequence[dict[str, str]] = (), *, report: str = "", summary: str = ""
) -> dict[str, Any]:
    """A node's `ui`, which ComfyUI caches, sends again, and keeps in the history.

    `report` is JSON for programs. The canvas shows `summary`, if there is one, in place of `text`.
    """
    texts = {"text": text, "report": report, "summary": summary}
    parts: dict[str, Any] = {name: [value] for name, value in texts.items() if value}
    return parts | ({"images": list(images)} if images else {})


class PatchNode(io.ComfyNode):
    """A node whose work is done later, in a sampler. Its schema must be `not_idempotent`."""

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        """The one call that a cached node gets in a job, in which its sampler may be cached too."""
        record.restate()
        return None
