"""A workflow in ComfyUI's API format, and following its wires."""

from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]
Graph = dict[str, Node]
Place = tuple[str, str]  # a node's id, and the name of one of its inputs
ALG = ("ALGPatchModel", "ALGGuider")  # the classes that have ALG's settings


def title(node: Node) -> str:
    return str(node.get("_meta", {}).get("title") or node["class_type"])


def is_link(value: object) -> bool:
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
    return [link[0] for name, link in node["inputs"].items() if is_link(link) and name not in skip]


def upstream(graph: Graph, keys: list[str], skip: tuple[str, ...] = ()) -> Iterator[str]:
    pending, seen = list(keys), set()
    while pending:
        if (key := pending.pop()) not in seen:
            seen.add(key)
            yield key
            pending += sources(graph[key], skip)
