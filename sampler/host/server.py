"""The ways out of a running job: to the page that queued it, and into /history.

Any of these may raise on another ComfyUI. Imports are inside them, so the nodes load even then.
"""

from typing import Any

from torch import Tensor

from .graph import JobGraph

EVENT = "unfreeze.acted"  # web/unfreeze.js listens to it
META_KEY = "unfreeze"

EntriesBySampler = dict[str, list[dict[str, Any]]]  # a patch node's JSON, by sampler's canvas id


def send_to_canvas(graph: JobGraph, node: str, entries: EntriesBySampler) -> None:
    from server import PromptServer

    by_node = {graph.nodes[node].display_id: entries}
    content = {"prompt_id": graph.execution.prompt_id, "by_node": by_node}
    PromptServer.instance.send_sync(EVENT, content, PromptServer.instance.client_id)


def write_meta(graph: JobGraph, node: str, entries: EntriesBySampler) -> None:
    """Write to a node's `_meta`, which /history and saved files keep and the cache ignores."""
    from comfy_execution.progress import get_progress_state
    from server import PromptServer

    # Saved files embed the executor's copy of the prompt, and /history is made from the queue's.
    prompts = [get_progress_state().dynprompt.get_original_prompt()]
    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    prompts += [prompt for _, job, prompt, *_ in running if job == graph.execution.prompt_id]
    for prompt in prompts:
        prompt[graph.nodes[node].display_id].setdefault("_meta", {})[META_KEY] = entries


def save_animation(frames: Tensor, fps: float) -> dict[str, str]:
    """Save a (T, H, W, 3) clip in the temp folder. Returns the arguments of /view for it."""
    from comfy_api.latest import io, ui

    saved = ui.ImageSaveHelper.save_animated_webp(
        frames, "unfreeze", io.FolderType.temp, None, fps, lossless=False, quality=85, method=0
    )
    return dict(saved)
