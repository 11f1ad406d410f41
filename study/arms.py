"""Arms: the variants of a workflow that a study compares, written as BASE[,SETTING=VALUE...]."""

import json
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from ..client.workflow import Graph, Node, WorkflowError, is_link, load_workflow, with_setting

MODES = ("full", "fast", "filtered_only")
# Section B.1 of ALG's supplement.
_GRID = [f"full,duration={d},factor={f}" for d in (0.04, 0.1, 0.2) for f in (1.6, 2.5, 4)]
_GROUPS = {"modes": MODES, "grid": _GRID}
_BASES = ("stock", "as_is", "rope", *MODES)

_ALG_NODES = ("ALGPatchModel", "ALGGuider")
_ALG_WORDS = ("mode", "shape")
_ALG_VALUES = ("duration", "delay", "restore_first_frame", "factor")
_ROPE = {f"{kind}_{axis}": v for axis in "xyt" for kind, v in (("scale", 1.0), ("shift", 0.0))}
_ROPE["scale_t"] = 1.5


@dataclass(frozen=True)
class Arm:
    name: str
    graph: Graph
    seed_offset: int = 0


def build_arms(texts: Sequence[str], workflow: Graph, common: Sequence[str] = ()) -> list[Arm]:
    """The arms in order, each once. `common` settings go into all of them."""
    expanded: list[tuple[str, ...]] = []
    for text in texts:
        base, *settings = _split(text)
        members = _GROUPS.get(base.casefold())
        starts = [_split(member) for member in members] if members else [[base]]
        expanded += [(*start, *settings) for start in starts]
    unique = list(dict.fromkeys(expanded))
    names = [",".join([Path(base).name, *settings]) for base, *settings in unique]

    arms = []
    for name, (base, *settings) in zip(names, unique, strict=True):
        whole = ",".join([base, *settings])
        try:
            graph, offset = _build(base, settings, workflow, common)
        except WorkflowError as error:
            raise WorkflowError(f"Arm {whole}: {error}") from error
        arms.append(Arm(name if names.count(name) == 1 else whole, graph, offset))
    return arms


def _split(text: str) -> list[str]:
    """At each comma that starts a setting, so that a value or a path may hold one."""
    return [part.strip() for part in re.split(r",(?=[^,=]+=)", text)]


def _build(
    base: str, settings: Sequence[str], workflow: Graph, common: Sequence[str]
) -> tuple[Graph, int]:
    graph, offset = deepcopy(workflow), 0
    if base.casefold() not in _BASES:
        try:
            graph = load_workflow(base)
        except WorkflowError as error:
            raise WorkflowError(f"{error} Other arms: {', '.join([*_BASES, *_GROUPS])}.") from error
    # First, so that they may name a node that this arm then takes out.
    for setting in common:
        graph = _set(graph, *_parse(setting))

    if base.casefold() in MODES:
        if not _alg_nodes(graph):
            _patch_samplers(graph, "ALGPatchModel", {})
        _set_alg(graph, "mode", base)
    elif base.casefold() in ("stock", "rope"):
        _remove_alg(graph)
    if base.casefold() == "rope":
        _patch_samplers(graph, "ScaleROPE", _ROPE)

    for name, value in map(_parse, settings):
        if name.casefold() != "seed_offset":
            graph = _set(graph, name, value)
        elif value.isdecimal():
            offset = int(value)
        else:
            raise WorkflowError(f"seed_offset takes a whole number, not {value!r}.")
    return graph, offset


def _parse(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise WorkflowError(f"{setting} has no value. Write NODE.INPUT=VALUE.")
    return name.strip(), value.strip()


def _set(graph: Graph, name: str, value: str) -> Graph:
    """A name without its node is ALG's setting, or else every widget of that name."""
    if name.casefold() in (*_ALG_WORDS, *_ALG_VALUES) and _alg_nodes(graph):
        _set_alg(graph, name.casefold(), value)
        return graph
    return with_setting(graph, name, value)


def _alg_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.values() if node["class_type"] in _ALG_NODES]


def _set_alg(graph: Graph, name: str, text: str) -> None:
    """ALG's inputs are optional, so unlike others they may be absent from the file."""
    try:
        value = text.lower() if name in _ALG_WORDS else json.loads(text.lower())
    except ValueError:
        raise WorkflowError(f"{name} takes a number, true or false, not {text!r}.") from None
    if name == "factor":
        graph["study filter"] = {"class_type": "ALGFilterDownUp", "inputs": {"factor": value}}
        name, value = "filter", ["study filter", 0]
    for node in _alg_nodes(graph):
        node["inputs"][name] = value


def _patch_samplers(graph: Graph, class_type: str, inputs: dict[str, float]) -> None:
    """Put a node last on every MODEL wire that ends in a sampler or a guider."""
    samplers = [
        node
        for node in graph.values()
        if re.search("Sampler|Guider", node["class_type"]) and is_link(node["inputs"].get("model"))
    ]
    if not samplers:
        raise WorkflowError(
            f"The workflow has no sampler or guider with a model input to put {class_type} on. "
            "Add the node yourself, and give that file as the arm."
        )
    for sampler in samplers:
        source = sampler["inputs"]["model"]
        key = f"study {class_type} {source[0]} {source[1]}"
        graph[key] = {"class_type": class_type, "inputs": {"model": source, **inputs}}
        sampler["inputs"]["model"] = [key, 0]


def _remove_alg(graph: Graph) -> None:
    for key, node in list(graph.items()):
        if node["class_type"] == "ALGGuider":
            kept = ("model", "positive", "negative", "cfg")
            inputs = {name: value for name, value in node["inputs"].items() if name in kept}
            graph[key] = {"class_type": "CFGGuider", "inputs": inputs}
        elif node["class_type"] == "ALGPatchModel":
            del graph[key]
            for inputs in (other["inputs"] for other in graph.values()):
                wired = [name for name, value in inputs.items() if value == [key, 0]]
                inputs.update(dict.fromkeys(wired, node["inputs"].get("model")))
