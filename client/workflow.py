"""Loading a workflow in API format, and making changed copies of it."""

import json
import os
from copy import deepcopy
from pathlib import Path

from ..media.texts import read_bytes
from .errors import WorkflowError
from .graph import (
    Graph,
    image_inputs,
    is_link,
    of_class,
    prompt_inputs,
    seed_inputs,
    sources,
    title,
    upstream,
)
from .installation import PACK_ROOT
from .settings import Schemas, find_inputs, input_specs, parse_value, suggest_inputs

WORKFLOWS = PACK_ROOT / "workflows"
REPORT_NODE = "UnfreezeReport"
_REPORTED_NODES = ("ALG", "DyMoS", "MotionStoneScout", "MotionStoneAdapter", "MotionStoneIntensity")


def shipped_workflows() -> list[str]:
    return sorted(file.stem for file in (WORKFLOWS / "api").glob("*.json"))


def canvas_files() -> dict[str, Path]:
    """The canvas form of each of the pack's workflows, by name."""
    files = [*WORKFLOWS.glob("*.json"), *WORKFLOWS.glob("more/*.json")]
    return {_name_in(file): file for file in files}


def _name_in(file: Path) -> str:
    """A template's file has its name in brackets: `03 More motion (wan22_4step).json`."""
    return file.stem.rpartition("(")[2].removesuffix(")")


def shipped_name(name_or_file: str | os.PathLike[str]) -> str | None:
    """The name to look up among the pack's workflows, or None for a user's own file."""
    path = Path(name_or_file)
    if path.is_file():
        in_pack = path.resolve().is_relative_to(WORKFLOWS.resolve())
        return _name_in(path) if in_pack and _name_in(path) in shipped_workflows() else None
    return str(path).lower().removesuffix(".json")


def load_workflow(name_or_file: str | os.PathLike[str]) -> Graph:
    """A file in ComfyUI's API format, or one of the pack's own workflows by its name."""
    path, name = Path(name_or_file), shipped_name(name_or_file)
    if name in shipped_workflows():
        path = WORKFLOWS / "api" / f"{name}.json"
    elif not path.is_file():
        raise WorkflowError(
            f"There is no workflow {path}. "
            f"Give a file, or one of: {', '.join(shipped_workflows())}."
        )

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
    if not (isinstance(graph, dict) and graph and all(map(_is_node, graph.values()))):
        raise WorkflowError(f"{path} is not a workflow in API format. {remedy}")
    for node in graph.values():
        if absent := [source for source in sources(node) if source not in graph]:
            raise WorkflowError(
                f"In {path}, {title(node)} is wired to node {absent[0]}, which is missing. {remedy}"
            )
    return graph


def _is_node(node: object) -> bool:
    match node:
        case {"class_type": str(), "inputs": dict(), **rest}:
            return isinstance(rest.get("_meta", {}), dict)
    return False


def with_inputs(
    graph: Graph, *, image: str | None = None, prompt: str | None = None, seed: int | None = None
) -> Graph:
    """A copy with the given inputs set. `image` is a name from `Client.upload`."""
    graph = deepcopy(graph)
    if image is not None:
        _add_image_loader(graph)
    for value, find in ((image, image_inputs), (prompt, prompt_inputs), (seed, seed_inputs)):
        if value is not None:
            for node_id, name in find(graph):
                graph[node_id]["inputs"][name] = value
    return graph


def with_setting(graph: Graph, target: str, text: str, schemas: Schemas | None = None) -> Graph:
    """A copy with `NODE.INPUT` set. NODE is an id, a title or a class, or is left out for all.

    With the server's `schemas`, the value is checked in full, and the input may be an optional one
    that the file lacks.
    """
    graph = deepcopy(graph)
    found = find_inputs(graph, target, schemas)
    if not found:
        raise WorkflowError(
            f"The workflow has no input {target}. {suggest_inputs(graph, target, schemas)}"
        )
    for node_id, name in found:
        inputs = graph[node_id]["inputs"]
        spec = input_specs(graph[node_id], schemas).get(name)
        inputs[name] = parse_value(target, text, inputs.get(name), spec)
    return graph


def executed_nodes(graph: Graph, schemas: Schemas) -> set[str]:
    """The output nodes and their ancestors."""
    outputs = [
        key
        for key, node in graph.items()
        # An unknown class counts as an output, so the user gets the server's missing-node error.
        if schemas.get(node["class_type"], {"output_node": True}).get("output_node")
    ]
    return set(upstream(graph, outputs))


def with_report(graph: Graph, schemas: Schemas) -> Graph:
    """A copy with a report node after each final sampler, if it has none and something to report.

    A report is an output node, which would force a sampler behind a lazy input to run, so those
    get none.
    """
    graph, eager = deepcopy(graph), deepcopy(graph)
    has_report = of_class(graph, REPORT_NODE)
    if has_report or REPORT_NODE not in schemas or not of_class(graph, *_REPORTED_NODES):
        return graph
    for node in eager.values():
        for name, spec in input_specs(node, schemas).items():
            if spec.options.get("lazy"):
                node["inputs"].pop(name, None)
    executed = executed_nodes(eager, schemas)
    samplers = {key for key in executed if is_link(graph[key]["inputs"].get("latent_image"))}
    earlier = set(upstream(graph, [source for key in samplers for source in sources(graph[key])]))
    wires = [value for key in executed for value in graph[key]["inputs"].values() if is_link(value)]
    for source, slot in sorted(set(map(tuple, wires))):
        output_types = schemas.get(graph[source]["class_type"], {}).get("output", [])
        if source in samplers - earlier and output_types[slot : slot + 1] == ["LATENT"]:
            report = {"class_type": REPORT_NODE, "inputs": {"latent": [source, slot]}}
            graph.setdefault(f"{source} report", report | {"_meta": {"title": "Report"}})
    return graph


def model_links() -> dict[str, dict[str, str]]:
    """The `url` and `directory` of each model file that the pack's workflows use, by name."""
    return {
        model["name"]: model
        for file in canvas_files().values()
        for node in json.loads(file.read_bytes())["nodes"]
        for model in node["properties"].get("models", ())
    }


def _add_image_loader(graph: Graph) -> None:
    """Where the miniature supplies its own start image, wire a Load Image node instead."""
    for node in list(graph.values()):
        link = node["inputs"].get("start_image")
        if is_link(link) and graph[link[0]]["class_type"] == "UnfreezeMiniature":
            graph["start_image"] = {"class_type": "LoadImage", "inputs": {}}
            node["inputs"]["start_image"] = ["start_image", 0]
