"""The ways out of a running job: to the page that queued it, and into /history.

Any of these may raise on another ComfyUI. Imports are inside them, so the nodes load even then.
"""

from typing import Any

from torch import Tensor

from .graph import JobGraph


def send_event(graph: JobGraph, event: str, content: dict[str, Any]) -> None:
    from server import PromptServer

    server = PromptServer.instance
    server.send_sync(event, {"prompt_id": graph.execution.prompt_id, **content}, server.client_id)


def write_meta(graph: JobGraph, node: str, key: str, content: Any) -> None:
    """Write to a node's `_meta`, which /history and saved files keep and the cache ignores."""
    from comfy_execution.progress import get_progress_state
    from server import PromptServer

    # Saved files embed the executor's copy of the prompt, and /history is made from the queue's.
    prompts = [get_progress_state().dynprompt.get_original_prompt()]
    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    prompts += [prompt for _, job, prompt, *_ in running if job == graph.execution.prompt_id]
    for prompt in prompts:
        prompt[graph.nodes[node].display_id].setdefault("_meta", {})[key] = content


def save_animation(frames: Tensor, fps: float) -> dict[str, str]:
    """Save a (T, H, W, 3) clip in the temp folder. Returns the arguments of /view for it."""
    from comfy_api.latest import io, ui

    saved = ui.ImageSaveHelper.save_animated_webp(
        frames, "unfreeze", io.FolderType.temp, None, fps, lossless=False, quality=85, method=0
    )
    return dict(saved)
