"""API workflows: finding one, and putting a start image, a prompt and a seed into it."""

import json
import os
from copy import deepcopy
from pathlib import Path

from ..media.files import read_bytes
from .errors import WorkflowError
from .graph import Graph, Node, Place, is_link, is_node, sources, title, upstream
from .inputs import Schemas, declared_inputs, parse_value
from .installation import PACK_ROOT

WORKFLOWS = PACK_ROOT / "workflows"
IMAGE_TITLE = "Start image"
PROMPT_TITLE = "Prompt"
_TEXT_INPUTS = ("text", "prompt", "positive_prompt", "value", "string")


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
            f"The workflow has no input {target}. {_inputs_near(graph, target, schemas)}"
        )
    for node_id, name in places:
        inputs = graph[node_id]["inputs"]
        declared = declared_inputs(graph[node_id]["class_type"], schemas).get(name)
        inputs[name] = parse_value(target, text, inputs.get(name), declared)
    return graph


def find_inputs(graph: Graph, target: str, schemas: Schemas | None = None) -> list[Place]:
    """The inputs that `NODE.INPUT` names."""
    return [
        (node_id, name)
        for node_id, node in graph.items()
        for name in _input_names(node, schemas)
        if any(target.casefold() == (start + name).casefold() for start in _starts(node_id, node))
    ]


def image_inputs(graph: Graph) -> list[Place]:
    return [(_the_one(image_nodes(graph), IMAGE_TITLE), "image")]


def prompt_inputs(graph: Graph) -> list[Place]:
    node_id = _the_one(prompt_nodes(graph), PROMPT_TITLE)
    return [(node_id, _text_input(graph[node_id]))]


def seed_inputs(graph: Graph) -> list[Place]:
    names = ("seed", "noise_seed")
    places = [(key, name) for key in graph for name in names if name in graph[key]["inputs"]]
    if not places:
        raise WorkflowError("The workflow has no input named seed or noise_seed to set.")
    return places


def reads_mask(graph: Graph) -> bool:
    """Whether the start image's transparency is wired as a mask, and so hides nothing."""
    masks = [[node_id, 1] for node_id in image_nodes(graph)]
    return any(value in masks for node in graph.values() for value in node["inputs"].values())


def image_nodes(graph: Graph) -> list[str]:
    """The nodes that may load the start image."""
    loaders = [key for key, node in graph.items() if node["class_type"] == "LoadImage"]
    starts = [
        node["inputs"][name][0]
        for node in graph.values()
        for name in ("start_image", "first_frame")
        if is_link(node["inputs"].get(name))
    ]
    feeding = set(upstream(graph, starts))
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
    feeding = set(upstream(graph, positives, skip=("negative", "latent", "model", "clip", "vae")))
    return _titled(graph, with_text, PROMPT_TITLE) or [key for key in with_text if key in feeding]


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


def _starts(node_id: str, node: Node) -> list[str]:
    return ["", *(f"{name}." for name in (node_id, title(node), node["class_type"]))]


def _input_names(node: Node, schemas: Schemas | None) -> list[str]:
    declared = declared_inputs(node["class_type"], schemas)
    return list({**node["inputs"], **{name: 0 for name in declared if declared[name].is_widget}})


def _inputs_near(graph: Graph, target: str, schemas: Schemas | None) -> str:
    for node_id, node in graph.items():
        if target.casefold().startswith(tuple(map(str.casefold, _starts(node_id, node)[1:]))):
            return f"{title(node)} has: {', '.join(_input_names(node, schemas))}."
    classes = ", ".join(sorted({node["class_type"] for node in graph.values()}))
    return f"Write NODE.INPUT, where NODE is an id, a title or one of: {classes}."


def _text_input(node: Node) -> str:
    return next((name for name in _TEXT_INPUTS if isinstance(node["inputs"].get(name), str)), "")


def _titled(graph: Graph, keys: list[str], wanted: str) -> list[str]:
    return [key for key in keys if title(graph[key]).strip().casefold() == wanted.casefold()]


def _the_one(keys: list[str], role: str) -> str:
    if len(keys) == 1:
        return keys[0]
    found = f"nodes {', '.join(keys)} could each be it" if keys else "it seems to have none"
    raise WorkflowError(
        f"Cannot tell where the workflow takes its {role.lower()}: {found}. "
        f"Give one node the title '{role}' and export the workflow again."
    )
