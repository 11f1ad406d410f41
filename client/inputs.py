"""Finding a workflow's inputs: by name, or as its start image, prompt or seed."""

from difflib import get_close_matches

from .errors import WorkflowError
from .graph import NODE_ALIASES, Graph, InputId, Node, is_link, of_class, title, upstream
from .schemas import Schemas, input_specs

IMAGE_TITLE = "Start image"
PROMPT_TITLE = "Prompt"
SEED_INPUTS = ("seed", "noise_seed")
_TEXT_INPUTS = ("text", "prompt", "positive_prompt", "value", "string")
_TYPO_SIMILARITY = 0.75  # difflib's ratio, 0 to 1, from which a name is suggested


def find_inputs(graph: Graph, target: str, schemas: Schemas | None = None) -> list[InputId]:
    """The inputs that match `NODE.INPUT`, or a bare `INPUT` on any node, ignoring case."""
    return [
        (node_id, name)
        for node_id, node in graph.items()
        for name in _input_names(node, schemas)
        for prefix in {"", *_prefixes(node_id, node)}
        if target.casefold() == prefix + name.casefold()
    ]


def suggest_inputs(graph: Graph, target: str, schemas: Schemas | None) -> str:
    """A hint for the error message when `target` matches no input."""
    for node_id, node in graph.items():
        if target.casefold().startswith(_prefixes(node_id, node)):
            return f"{title(node)} has: {', '.join(_input_names(node, schemas))}."
    names = [(n["class_type"], name) for n in graph.values() for name in _input_names(n, schemas)]
    typed = target.rpartition(".")[2].casefold()
    if closest := get_close_matches(typed, [name for _, name in names], 1, _TYPO_SIMILARITY):
        options = dict.fromkeys(f"{kind}.{name}" for kind, name in names if name in closest)
        return f"Did you mean {' or '.join(options)}?"
    classes = ", ".join(sorted({node["class_type"] for node in graph.values()}))
    return f"Write NODE.INPUT, where NODE is an id, a title or one of: {classes}."


def image_inputs(graph: Graph) -> list[InputId]:
    return [(_require_one(image_nodes(graph), IMAGE_TITLE), "image")]


def prompt_inputs(graph: Graph) -> list[InputId]:
    node_id = _require_one(prompt_nodes(graph), PROMPT_TITLE)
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
    return _titled(graph, loaders, IMAGE_TITLE) or [k for k in loaders if k in feeding] or loaders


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
    return _titled(graph, with_text, PROMPT_TITLE) or [key for key in with_text if key in feeding]


def _prefixes(node_id: str, node: Node) -> tuple[str, ...]:
    """Each `NODE.` that refers to this node, in lower case."""
    names = [node_id, title(node), node["class_type"]]
    names += [alias for alias, classes in NODE_ALIASES.items() if node["class_type"] in classes]
    return tuple(f"{name.casefold()}." for name in names)


def _input_names(node: Node, schemas: Schemas | None) -> list[str]:
    """The inputs in the file, then the optional widgets that only the schema lists."""
    specs = input_specs(node["class_type"], schemas)
    widgets = [name for name, spec in specs.items() if spec.is_widget]
    return list(dict.fromkeys([*node["inputs"], *widgets]))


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
