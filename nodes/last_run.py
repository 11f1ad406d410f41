"""What each node of a canvas should show: its last run, from the jobs that its tab queued.

A model patch acts inside a later sampler, so its reports are not in ComfyUI's history. They are
kept here for as long as that is, and found again when ComfyUI reuses the sampler's result.
"""

import hashlib
import json
import sys
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import nodes
from aiohttp import web
from comfy_execution.graph_utils import is_link
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context

Json = dict[str, Any]

DID_NOT_ACT = (
    "Did not act in the last run. Either no sampler ran with this model, or a later node of the "
    "same kind took its place."
)


@dataclass(frozen=True)
class _Sampled:
    job: str
    inputs: str  # The sampler node's digest.
    by_node: list[Json]


_sampled: deque[_Sampled] = deque(maxlen=10_000)  # The length of ComfyUI's history.


def announce(by_node: list[Json]) -> None:
    """Keep and send the patches' reports, each {node, text, images?}, as their sampler ends."""
    if (server := _server()) and (context := get_executing_context()):
        graph = get_progress_state().dynprompt  # It knows the nodes that a loop has made.
        by_node = [entry | {"node": graph.get_display_node_id(entry["node"])} for entry in by_node]
        inputs = _digests(graph.get_original_prompt())(graph.get_real_node_id(context.node_id))
        _sampled.append(_Sampled(context.prompt_id, inputs, by_node))
        message = {"prompt_id": context.prompt_id, "by_node": by_node}
        server.send_sync("unfreeze.acted", message, server.client_id)


def add_route() -> None:
    if server := _server():
        server.routes.post("/unfreeze/last_run")(_answer)


def _server() -> Any:
    """None in a script that calls our nodes, which need not load the server."""
    server_class = getattr(sys.modules.get("server"), "PromptServer", None)
    return getattr(server_class, "instance", None)


async def _answer(request: web.Request) -> web.Response:
    """For the `job`s of a form: what to show on each node, and the jobs that still matter."""
    asked = set(map(str, (await request.post()).getall("job", ())))
    queue = _server().prompt_queue
    with queue.mutex:  # Or a job that ends now could be in neither list.
        running, waiting = queue.get_current_queue_volatile()
        history = queue.get_history(map_function=lambda entry: entry)  # Without a deep copy.

    shown: dict[str, Json] = {}
    for job, entry in history.items():
        if job in asked:
            shown |= _after(job, entry, shown)
    for _, job, prompt, *_ in running:
        if job in asked:
            shown |= _labelled(job, prompt, _patch_reports(job, ()))
    unfinished = asked & {job for _, job, *_ in (*running, *waiting)}
    jobs = unfinished | {output["job"] for output in shown.values()}
    return web.json_response({"nodes": shown, "jobs": list(jobs), "unfinished": list(unfinished)})


def _after(job: str, entry: Json, before: Iterable[str]) -> dict[str, Json]:
    """What a finished job changes. It says nothing of nodes that it had no need to run."""
    _, _, prompt, _, targets = entry["prompt"]
    if not entry["status"]["completed"]:
        return _labelled(job, prompt, entry["outputs"] | _patch_reports(job, ()))

    needed = _upstream(prompt, targets)
    cached = dict(entry["status"]["messages"])["execution_cached"]["nodes"]
    reused = map(_digests(prompt), _upstream(prompt, needed.intersection(cached)))
    outputs: dict[str, Json] = {key: {} for key in needed}
    if any(_is_sampler(prompt[key]) for key in needed):
        outputs |= {key: {} for key in before if key not in prompt}
        outputs |= {key: {"text": [DID_NOT_ACT]} for key in prompt if _is_patch(prompt[key])}
    return _labelled(job, prompt, outputs | entry["outputs"] | _patch_reports(job, reused))


def _patch_reports(job: str, reused: Iterable[str]) -> dict[str, Json]:
    """Those of a job's own samplers, and of the job that last ran each sampler that it reused."""
    samplers = list(_sampled)
    last_job = {sampler.inputs: sampler.job for sampler in samplers}
    wanted = {(last_job[inputs], inputs) for inputs in reused if inputs in last_job}
    outputs: dict[str, Json] = {}
    for sampler in samplers:
        if sampler.job == job or (sampler.job, sampler.inputs) in wanted:
            for entry in sampler.by_node:
                output = outputs.setdefault(entry["node"], {"text": [], "images": []})
                output["text"] = list(dict.fromkeys([*output["text"], entry["text"]]))
                output["images"] = entry.get("images") or output["images"]
    return outputs


def _labelled(job: str, prompt: Json, outputs: dict[str, Json]) -> dict[str, Json]:
    return {
        key: {"job": job, "type": prompt.get(key, {}).get("class_type"), "output": output}
        for key, output in outputs.items()
    }


def _is_sampler(node: Json) -> bool:
    takes_model = node["inputs"].keys() & {"model", "guider"}
    return bool(takes_model) and "LATENT" in _class_of(node).RETURN_TYPES


def _is_patch(node: Json) -> bool:
    kind = _class_of(node)
    ours = kind.__module__.startswith(f"{__package__}.")
    return ours and "model" in node["inputs"] and kind.RETURN_TYPES[0] in ("MODEL", "GUIDER")


def _class_of(node: Json) -> Any:
    return nodes.NODE_CLASS_MAPPINGS[node["class_type"]]


def _upstream(prompt: Json, keys: Iterable[str]) -> set[str]:
    found, pending = set(), list(keys)
    while pending:
        if (key := pending.pop()) not in found and key in prompt:
            found.add(key)
            pending += [link[0] for link in prompt[key]["inputs"].values() if is_link(link)]
    return found


def _digests(prompt: Json) -> Callable[[str], str]:
    """A digest of a node and all that feeds it, equal where ComfyUI's cache finds nodes equal."""

    @cache
    def digest(key: str) -> str:
        node = prompt[key]
        inputs = {
            name: [digest(value[0]), value[1]] if is_link(value) else value
            for name, value in node["inputs"].items()
        }
        own_id = getattr(_class_of(node), "NOT_IDEMPOTENT", False) and key
        described = json.dumps([node["class_type"], own_id, inputs], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()

    return digest
