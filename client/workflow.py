"""API workflows: finding one, and putting a start image, a prompt and a seed into it."""

import json
import os
from copy import deepcopy
from pathlib import Path

from ..media.texts import read_bytes
from .errors import WorkflowError
from .graph import Graph, is_link, is_node, sources, title
from .inputs import Schemas, declared_inputs, parse_value
from .installation import PACK_ROOT
from .places import find_inputs, image_inputs, inputs_near, prompt_inputs, seed_inputs

WORKFLOWS = PACK_ROOT / "workflows"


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
    content = read_bytes(path)
    try:
        graph = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise WorkflowError(f"{path} is not JSON ({error}). {remedy}") from error
    if isinstance(graph, dict) and isinstance(graph.get("nodes"), list):
        raise WorkflowError(f"{path} is a canvas workflow, which cannot be queued. {remedy}")
    if isinstance(graph, dict):
        graph = graph.get("prompt", graph)  # the body of a request to /prompt
    if not (isinstance(graph, dict) and graph and all(map(is_node, graph.values()))):
        raise WorkflowError(f"{path} is not a workflow in API format. {remedy}")
    for node in graph.values():
        if lost := [source for source in sources(node) if source not in graph]:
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
    for value, places in ((image, image_inputs), (prompt, prompt_inputs), (seed, seed_inputs)):
        for node_id, name in places(graph) if value is not None else ():
            graph[node_id]["inputs"][name] = value
    return graph


def with_setting(graph: Graph, target: str, text: str, schemas: Schemas | None = None) -> Graph:
    """A copy with `NODE.INPUT` set. NODE is an id, a title or a class, or is left out for all.

    With the server's `schemas`, the value is checked in full, and the input may be an optional one
    that the file lacks.
    """
    graph = deepcopy(graph)
    places = find_inputs(graph, target, schemas)
    if not places:
        raise WorkflowError(
            f"The workflow has no input {target}. {inputs_near(graph, target, schemas)}"
        )
    for node_id, name in places:
        inputs = graph[node_id]["inputs"]
        declared = declared_inputs(graph[node_id]["class_type"], schemas).get(name)
        inputs[name] = parse_value(target, text, inputs.get(name), declared)
    return graph


def model_links() -> dict[str, dict[str, str]]:
    """The `url` and `directory` of each model file that the pack's workflows use, by name."""
    return {
        model["name"]: model
        for file in WORKFLOWS.glob("*.json")
        for node in json.loads(file.read_bytes())["nodes"]
        for model in node["properties"].get("models", ())
    }


def _add_image_loader(graph: Graph) -> None:
    """The miniature's workflows come with a start image of its own, and so load none."""
    for node in list(graph.values()):
        link = node["inputs"].get("start_image")
        if is_link(link) and graph[link[0]]["class_type"] == "UnfreezeMiniature":
            graph["start_image"] = {"class_type": "LoadImage", "inputs": {}}
            node["inputs"]["start_image"] = ["start_image", 0]
