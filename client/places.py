"""Where a workflow takes its start image, its prompt, its seed and any named input."""

from difflib import get_close_matches

from .errors import WorkflowError
from .graph import ALG, Graph, Node, Place, is_link, of_class, title, upstream
from .inputs import Schemas, declared_inputs

IMAGE_TITLE = "Start image"
PROMPT_TITLE = "Prompt"
SEED_INPUTS = ("seed", "noise_seed")
_TEXT_INPUTS = ("text", "prompt", "positive_prompt", "value", "string")


def find_inputs(graph: Graph, target: str, schemas: Schemas | None = None) -> list[Place]:
    """The inputs that `NODE.INPUT` names."""
    return [
        (node_id, name)
        for node_id, node in graph.items()
        for name in _input_names(node, schemas)
        if any(target.casefold() == (start + name).casefold() for start in _starts(node_id, node))
    ]


def inputs_near(graph: Graph, target: str, schemas: Schemas | None) -> str:
    """What to tell someone whose `target` names no input."""
    for node_id, node in graph.items():
        if target.casefold().startswith(tuple(map(str.casefold, _starts(node_id, node)[1:]))):
            return f"{title(node)} has: {', '.join(_input_names(node, schemas))}."
    names = [(n["class_type"], name) for n in graph.values() for name in _input_names(n, schemas)]
    typed = target.rpartition(".")[2].casefold()
    if meant := get_close_matches(typed, [name for _, name in names], 1, 0.75):
        options = dict.fromkeys(f"{kind}.{name}" for kind, name in names if name in meant)
        return f"Did you mean {' or '.join(options)}?"
    classes = ", ".join(sorted({node["class_type"] for node in graph.values()}))
    return f"Write NODE.INPUT, where NODE is an id, a title or one of: {classes}."


def image_inputs(graph: Graph) -> list[Place]:
    return [(_the_one(image_nodes(graph), IMAGE_TITLE), "image")]


def prompt_inputs(graph: Graph) -> list[Place]:
    node_id = _the_one(prompt_nodes(graph), PROMPT_TITLE)
    return [(node_id, _text_input(graph[node_id]))]


def seed_inputs(graph: Graph) -> list[Place]:
    places = [(key, name) for key in graph for name in SEED_INPUTS if name in graph[key]["inputs"]]
    if not places:
        raise WorkflowError("The workflow has no input named seed or noise_seed to set.")
    return places


def reads_mask(graph: Graph) -> bool:
    """Whether the start image's transparency is wired as a mask, and so hides nothing."""
    masks = [[node_id, 1] for node_id in image_nodes(graph)]
    return any(value in masks for node in graph.values() for value in node["inputs"].values())


def image_nodes(graph: Graph) -> list[str]:
    """The nodes that may load the start image."""
    loaders = list(of_class(graph, "LoadImage"))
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


def _starts(node_id: str, node: Node) -> list[str]:
    names = node_id, title(node), node["class_type"], *["ALG"] * (node["class_type"] in ALG)
    return ["", *(f"{name}." for name in names)]


def _input_names(node: Node, schemas: Schemas | None) -> list[str]:
    declared = declared_inputs(node["class_type"], schemas)
    return list({**node["inputs"], **{name: 0 for name in declared if declared[name].is_widget}})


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
