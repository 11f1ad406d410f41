"""Types and traversal for a workflow in ComfyUI's API format: {id: {class_type, inputs}}."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]
Graph = dict[str, Node]
InputId = tuple[str, str]  # (node id, input name)
ALG_NODES = ("ALGPatchModel", "ALGGuider")  # the classes that have ALG's settings
DYMOS_NODE = "DyMoSPatchModel"
SAMPLER_NODES = ("MotionStoneSampler", "MotionStoneSamplerCustom")
REPAIR_NODES = ("MotionRepair", "MotionRepairFrames")
NODE_ALIASES = {  # what a setting may call these classes, as in ALG.strength
    "ALG": ALG_NODES,
    "DyMoS": (DYMOS_NODE,),
    "sampler": SAMPLER_NODES,
    "repair": REPAIR_NODES,
}


def title(node: Node) -> str:
    return str(node.get("_meta", {}).get("title") or node["class_type"])


def is_link(value: object) -> bool:
    """Whether an input's value is a wire, which is written [source node id, output index]."""
    return isinstance(value, list) and [type(part) for part in value] == [str, int]


def is_node(node: object) -> bool:
    return (
        isinstance(node, dict)
        and isinstance(node.get("class_type"), str)
        and isinstance(node.get("inputs"), dict)
        and isinstance(node.get("_meta", {}), dict)
    )


def of_class(graph: Graph, *classes: str) -> Graph:
    return {key: node for key, node in graph.items() if node["class_type"] in classes}


def sources(node: Node, skip: tuple[str, ...] = ()) -> list[str]:
    """The ids of the nodes wired to this node's inputs, apart from the inputs named in `skip`."""
    return [link[0] for name, link in node["inputs"].items() if is_link(link) and name not in skip]


def upstream(graph: Graph, keys: list[str], skip: tuple[str, ...] = ()) -> Iterator[str]:
    """`keys` and all their ancestors, not following the inputs named in `skip`."""
    pending, seen = list(keys), set()
    while pending:
        if (key := pending.pop()) not in seen:
            seen.add(key)
            yield key
            pending += sources(graph[key], skip)
