"""API workflows: finding one, and putting a start image, a prompt and a seed into it."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from .installation import PACK_ROOT

Node = dict[str, Any]
Graph = dict[str, Node]

WORKFLOWS = PACK_ROOT / "workflows"
IMAGE_TITLE = "Start image"
PROMPT_TITLE = "Prompt"
_TEXT_INPUTS = ("text", "prompt", "positive_prompt", "value", "string")


class WorkflowError(ValueError):
    """A workflow that cannot be read, or has no place for what it was given."""


def shipped_workflows() -> list[str]:
    return sorted(file.stem for file in (WORKFLOWS / "api").glob("*.json"))


def load_workflow(name_or_file: str | os.PathLike[str]) -> Graph:
    """A file in ComfyUI's API format, or one of the pack's own workflows by its name."""
    path = Path(name_or_file)
    if path.is_file() and path.resolve().parent == WORKFLOWS.resolve():
        path = WORKFLOWS / "api" / path.name
    elif not path.is_file():
        name = str(path).lower().removesuffix(".json")
        if name not in shipped_workflows():
            raise WorkflowError(
                f"There is no workflow {path}. "
                f"Give a file, or one of: {', '.join(shipped_workflows())}."
            )
        path = WORKFLOWS / "api" / f"{name}.json"

    remedy = "Open it in ComfyUI and save it with File > Export (API)."
    try:
        graph = json.loads(path.read_bytes())
    except ValueError as error:
        raise WorkflowError(f"{path} is not JSON ({error}). {remedy}") from error
    if isinstance(graph, dict) and isinstance(graph.get("nodes"), list):
        raise WorkflowError(f"{path} is a canvas workflow, which cannot be queued. {remedy}")
    if isinstance(graph, dict):
        graph = graph.get("prompt", graph)  # the body of a request to /prompt
    if not (isinstance(graph, dict) and graph and all(map(_is_node, graph.values()))):
        raise WorkflowError(f"{path} is not a workflow in API format. {remedy}")
    for node in graph.values():
        if lost := [source for source in _sources(node) if source not in graph]:
            raise WorkflowError(
                f"In {path}, {title(node)} is wired to node {lost[0]}, which is missing. {remedy}"
            )
    return graph


def with_inputs(
    graph: Graph, *, image: str | None = None, prompt: str | None = None, seed: int | None = None
) -> Graph:
    """A copy with what is given filled in. `image` is a name from `Client.upload`."""
    graph = deepcopy(graph)
    if image is not None:
        _add_image_loader(graph)
        _the_one(graph, image_nodes(graph), IMAGE_TITLE)["inputs"]["image"] = image
    if prompt is not None:
        node = _the_one(graph, prompt_nodes(graph), PROMPT_TITLE)
        node["inputs"][_text_input(node)] = prompt
    if seed is not None:
        places = [
            (node["inputs"], name)
            for node in graph.values()
            for name in ("seed", "noise_seed")
            if name in node["inputs"]
        ]
        if not places:
            raise WorkflowError("The workflow has no input named seed or noise_seed to set.")
        for inputs, name in places:
            inputs[name] = seed
    return graph


def with_setting(graph: Graph, target: str, text: str) -> Graph:
    """A copy with `NODE.INPUT` set. NODE is an id, a title or a class, or is left out for all."""
    graph = deepcopy(graph)
    matches = [
        (node["inputs"], name)
        for node_id, node in graph.items()
        for name in node["inputs"]
        for start in {"", f"{node_id}.", f"{title(node)}.", f"{node['class_type']}."}
        if (start + name).casefold() == target.casefold()
    ]
    if not matches:
        raise WorkflowError(
            f"The workflow has no input {target}. Write NODE.INPUT, where NODE is an id, a title "
            f"or one of: {', '.join(sorted({node['class_type'] for node in graph.values()}))}."
        )
    for inputs, name in matches:
        inputs[name] = _like(inputs[name], text, target)
    return graph


def image_nodes(graph: Graph) -> list[str]:
    """The nodes that may load the start image."""
    loaders = [key for key, node in graph.items() if node["class_type"] == "LoadImage"]
    starts = [
        node["inputs"][name][0]
        for node in graph.values()
        for name in ("start_image", "first_frame")
        if is_link(node["inputs"].get(name))
    ]
    feeding = set(_upstream(graph, starts))
    return _titled(graph, loaders, IMAGE_TITLE) or [k for k in loaders if k in feeding] or loaders


def prompt_nodes(graph: Graph) -> list[str]:
    """The nodes that may hold the prompt: text that reaches a sampler as its positive."""
    with_text = [key for key, node in graph.items() if _text_input(node)]
    positives = [
        node["inputs"][name][0]
        for node in graph.values()
        for name in ("positive", "conditioning" if "Guider" in node["class_type"] else "cond1")
        if is_link(node["inputs"].get(name))
    ]
    feeding = set(_upstream(graph, positives, skip=("negative", "latent", "model", "clip", "vae")))
    return _titled(graph, with_text, PROMPT_TITLE) or [key for key in with_text if key in feeding]


def model_links() -> dict[str, dict[str, str]]:
    """The `url` and `directory` of each model file that the pack's workflows use, by name."""
    return {
        model["name"]: model
        for file in WORKFLOWS.glob("*.json")
        for node in json.loads(file.read_bytes())["nodes"]
        for model in node["properties"].get("models", ())
    }


def title(node: Node) -> str:
    return str(node.get("_meta", {}).get("title", node["class_type"]))


def is_link(value: object) -> bool:
    return isinstance(value, list) and [type(part) for part in value] == [str, int]


def _add_image_loader(graph: Graph) -> None:
    """The miniature's workflows come with a start image of its own, and so load none."""
    for node in list(graph.values()):
        link = node["inputs"].get("start_image")
        if is_link(link) and graph[link[0]]["class_type"] == "UnfreezeMiniature":
            graph["start_image"] = {"class_type": "LoadImage", "inputs": {}}
            node["inputs"]["start_image"] = ["start_image", 0]


def _like(current: object, text: str, target: str) -> object:
    """`text` as the type of an input's current value. JSON writes 5.0 as 5, so numbers are one."""
    if isinstance(current, str):
        return text
    if isinstance(current, bool):
        if text.lower() not in ("true", "false"):
            raise WorkflowError(f"{target} takes true or false, not {text!r}.")
        return text.lower() == "true"
    for number in (int, float):
        with suppress(ValueError):
            if math.isfinite(number(text)):
                return number(text)
    raise WorkflowError(f"{target} takes a number, not {text!r}. Write 0.5, for example.")


def _is_node(node: object) -> bool:
    return (
        isinstance(node, dict)
        and isinstance(node.get("class_type"), str)
        and isinstance(node.get("inputs"), dict)
        and isinstance(node.get("_meta", {}), dict)
    )


def _text_input(node: Node) -> str | None:
    return next((name for name in _TEXT_INPUTS if isinstance(node["inputs"].get(name), str)), None)


def _sources(node: Node, skip: tuple[str, ...] = ()) -> list[str]:
    return [link[0] for name, link in node["inputs"].items() if is_link(link) and name not in skip]


def _upstream(graph: Graph, keys: list[str], skip: tuple[str, ...] = ()) -> Iterator[str]:
    pending, seen = list(keys), set()
    while pending:
        if (key := pending.pop()) not in seen:
            seen.add(key)
            yield key
            pending += _sources(graph[key], skip)


def _titled(graph: Graph, keys: list[str], wanted: str) -> list[str]:
    return [key for key in keys if title(graph[key]).strip().casefold() == wanted.casefold()]


def _the_one(graph: Graph, keys: list[str], role: str) -> Node:
    if len(keys) == 1:
        return graph[keys[0]]
    found = f"nodes {', '.join(keys)} could each be it" if keys else "it seems to have none"
    raise WorkflowError(
        f"Cannot tell where the workflow takes its {role.lower()}: {found}. "
        f"Give one node the title '{role}' and export the workflow again."
    )
