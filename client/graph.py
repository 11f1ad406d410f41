"""Finding nodes and inputs in a workflow in ComfyUI's API format: {id: {class_type, inputs}}."""

from collections.abc import Iterator
from typing import Any

from .errors import WorkflowError

Node = dict[str, Any]
Graph = dict[str, Node]
InputId = tuple[str, str]  # (node id, input name)

NODE_ALIASES = {  # what a setting may call these classes, as in ALG.strength
    "ALG": ("ALGPatchModel", "ALGGuider"),
    "DyMoS": ("DyMoSPatchModel",),
    "sampler": ("MotionStoneSampler", "MotionStoneSamplerCustom"),
    "repair": ("MotionRepair", "MotionRepairFrames"),
}
SEED_INPUTS = ("seed", "noise_seed")
_IMAGE_TITLE, _PROMPT_TITLE = "Start image", "Prompt"
_TEXT_INPUTS = ("text", "prompt", "positive_prompt", "value", "string")


def alias(node: Node) -> str:
    """The node's name in `NODE_ALIASES`, or else its class."""
    names = (name for name, classes in NODE_ALIASES.items() if node["class_type"] in classes)
    return next(names, str(node["class_type"]))


def title(node: Node) -> str:
    return str(node.get("_meta", {}).get("title") or node["class_type"])


def is_link(value: object) -> bool:
    """Whether an input's value is a wire, which is written [source node id, output index]."""
    return isinstance(value, list) and [type(part) for part in value] == [str, int]


def of_class(graph: Graph, *names: str) -> Graph:
    """The nodes that have one of these classes or aliases."""
    return {k: node for k, node in graph.items() if {node["class_type"], alias(node)} & {*names}}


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


def image_inputs(graph: Graph) -> list[InputId]:
    return [(_require_one(image_nodes(graph), _IMAGE_TITLE), "image")]


def prompt_inputs(graph: Graph) -> list[InputId]:
    node_id = _require_one(prompt_nodes(graph), _PROMPT_TITLE)
    return [(node_id, _text_input(graph[node_id]))]


def seed_inputs(graph: Graph) -> list[InputId]:
    found = [(key, name) for key in graph for name in SEED_INPUTS if name in graph[key]["inputs"]]
    if not found:
        raise WorkflowError("The workflow has no input named seed or noise_seed to set.")
    return found


def reads_mask(graph: Graph) -> bool:
    """Whether the start image's MASK output is wired, so the upload must keep its alpha channel."""
    masks = [[node_id, 1] for node_id in image_nodes(graph)]
    return any(value in masks for node in graph.values() for value in node["inputs"].values())


def image_nodes(graph: Graph) -> list[str]:
    """The Load Image nodes titled as the start image, else those that feed one, else all."""
    loaders = list(of_class(graph, "LoadImage"))
    starts = [
        node["inputs"][name][0]
        for node in graph.values()
        for name in ("start_image", "first_frame")
        if is_link(node["inputs"].get(name))
    ]
    feeding = set(upstream(graph, starts))
    return _titled(graph, loaders, _IMAGE_TITLE) or [k for k in loaders if k in feeding] or loaders


def prompt_nodes(graph: Graph) -> list[str]:
    """The text nodes titled as the prompt, else those that feed a positive conditioning."""
    with_text = [key for key, node in graph.items() if _text_input(node)]
    positives = [
        node["inputs"][name][0]
        for node in graph.values()
        for name in ("positive", "conditioning" if "Guider" in node["class_type"] else "cond1")
        if is_link(node["inputs"].get(name))
    ]
    feeding = set(upstream(graph, positives, skip=("negative", "latent", "model", "clip", "vae")))
    return _titled(graph, with_text, _PROMPT_TITLE) or [key for key in with_text if key in feeding]


def _text_input(node: Node) -> str:
    return next((name for name in _TEXT_INPUTS if isinstance(node["inputs"].get(name), str)), "")


def _titled(graph: Graph, keys: list[str], wanted: str) -> list[str]:
    return [key for key in keys if title(graph[key]).strip().casefold() == wanted.casefold()]


def _require_one(keys: list[str], role: str) -> str:
    if len(keys) == 1:
        return keys[0]
    found = f"nodes {', '.join(keys)} could each be it" if keys else "it seems to have none"
    raise WorkflowError(
        f"Cannot tell where the workflow takes its {role.lower()}: {found}. "
        f"Give one node the title '{role}' and export the workflow again."
    )
