"""The graph of the job that ComfyUI is running, copied out of its executor into plain data."""

import hashlib
import json
import logging
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from comfy_api.latest import io

log = logging.getLogger("unfreeze")

_SEED_INPUTS = {"seed", "noise_seed", "noise"}


@dataclass(frozen=True)
class GraphNode:
    class_type: str
    display_id: str  # on the canvas, where a loop's copies of a node are one node
    inputs: dict[str, Any]
    links: dict[str, list[Any]]  # of the wired inputs: [source node, output index]
    is_cached_by_id: bool
    # The nodes that can give this one a latent, each with whether it is sure to be used. A switch
    # leaves one of its lazy inputs unused.
    latent_sources: list[tuple[str, bool]]
    pipe_sources: list[str]  # over wires of a pack's own type, which may have a latent inside
    loads_latent: bool  # as Load Latent does: it gives one, and has no wire or size to make it from


@dataclass(frozen=True)
class JobGraph:
    """Empty when a script calls the nodes, and when this ComfyUI's graph cannot be read."""

    nodes: dict[str, GraphNode] = field(default_factory=dict)
    running: str | None = None  # the id of the running node
    execution: Any = None  # equal for as long as that node works on one item of its input lists
    is_unreadable: bool = False
    _signatures: dict[str | None, str] = field(default_factory=lambda: {None: ""})

    @property
    def running_display_id(self) -> str | None:
        return self.nodes[self.running].display_id if self.running else None

    def signature(self, node_id: str | None) -> str:
        """A hash of a node and all upstream of it, like the key that the host caches it under.

        It is "" for None, which is the running node of an empty graph.
        """
        if node_id is not None and node_id not in self._signatures:
            self._signatures[node_id] = ""  # Ends a cycle, which the host allows in unused nodes.
            node = self.nodes[node_id]
            links = {name: [self.signature(s), index] for name, (s, index) in node.links.items()}
            parts = [node.class_type, node_id if node.is_cached_by_id else "", node.inputs | links]
            text = json.dumps(parts, sort_keys=True, default=repr)
            self._signatures[node_id] = hashlib.sha256(text.encode()).hexdigest()
        return self._signatures[node_id]

    def upstream(self) -> list[str]:
        """The running node and all that it depends on, nearest first."""
        found = [] if self.running is None else [self.running]
        for node_id in found:
            sources = dict.fromkeys(source for source, _ in self.nodes[node_id].links.values())
            found += [source for source in sources if source not in found]
        return found

    def first_seed(self) -> int | None:
        """The seed typed into the first sampler of the chain that made the running node's input."""
        node, seed = self.nodes.get(self.running or ""), None
        while node and node.latent_sources:
            source, is_certain = node.latent_sources[0]
            if not is_certain:
                return None
            node = self.nodes[source]
            if _SEED_INPUTS & node.inputs.keys():
                seed = self._typed_seed(node)
        return seed

    def _typed_seed(self, node: GraphNode) -> int | None:
        names = {"value"} if node.class_type == "PrimitiveInt" else _SEED_INPUTS
        name = next((name for name in node.inputs if name in names), "")
        if name in node.links:
            return self._typed_seed(self.nodes[node.links[name][0]])
        value = node.inputs.get(name)
        # Other packs' seed nodes take a negative number to mean a random one.
        return value if isinstance(value, int) and value >= 0 else None


def read_graph() -> JobGraph:
    """The running job's graph. This never raises, whatever the host or another pack has changed."""
    try:
        from comfy_execution.progress import get_progress_state
        from comfy_execution.utils import get_executing_context

        execution, prompt = get_executing_context(), get_progress_state().dynprompt
        if execution is None and not prompt.all_node_ids():
            return JobGraph()
        nodes = {node_id: _read_node(prompt, node_id) for node_id in sorted(prompt.all_node_ids())}
        if execution.node_id not in nodes:
            raise LookupError("the running node is not in it")
        graph = JobGraph(nodes, execution.node_id, execution)
        for node_id in nodes:
            graph.signature(node_id)  # Here, since a very long chain of nodes overflows the stack.
        return graph
    except Exception as error:
        log.warning("Unfreeze cannot read this job's graph, so reports are incomplete: %r", error)
        return JobGraph(is_unreadable=True)


def _read_node(prompt: Any, node_id: str) -> GraphNode:
    from comfy_execution.graph_utils import is_link
    from nodes import NODE_CLASS_MAPPINGS

    node = prompt.get_node(node_id)
    node_class, inputs = NODE_CLASS_MAPPINGS.get(node["class_type"]), dict(node.get("inputs", {}))
    links = {name: v for name, v in inputs.items() if is_link(v) and prompt.has_node(v[0])}
    latent_sources, pipe_sources = [], []
    for name, (source, index) in links.items():
        types = _output_types(NODE_CLASS_MAPPINGS.get(prompt.get_node(source)["class_type"]))
        if types.get(index) in ("LATENT", "*", io.MatchType.io_type):
            latent_sources.append((source, not _is_lazy(node_class, name)))
        elif index in types and types[index] not in _host_types():
            pipe_sources.append(source)
    has_size = "width" in inputs or "batch_size" in inputs
    return GraphNode(
        class_type=node["class_type"],
        display_id=str(prompt.get_display_node_id(node_id)),
        inputs=inputs,
        links=links,
        is_cached_by_id=getattr(node_class, "NOT_IDEMPOTENT", False),
        latent_sources=latent_sources,
        pipe_sources=pipe_sources,
        loads_latent="LATENT" in _output_types(node_class).values() and not (links or has_size),
    )


def _output_types(node_class: Any) -> dict[int, str]:
    # `str`, since other packs' wildcard types claim to equal everything.
    return dict(enumerate(map(str, getattr(node_class, "RETURN_TYPES", ()))))


@cache
def _host_types() -> set[str]:
    return {str(each.io_type) for each in vars(io).values() if hasattr(each, "io_type")}


def _is_lazy(node_class: Any, name: str) -> bool:
    declared = node_class.INPUT_TYPES()
    _, *options = (declared.get("required", {}) | declared.get("optional", {})).get(name, [None])
    return any(option.get("lazy") for option in options)


def running_node() -> str | None:
    return read_graph().running


def output_is_wired(index: int) -> bool:
    """Whether the running node's output may be read. Return it from `fingerprint_inputs` too.

    The host's cache looks only at inputs, so it would go on serving a result that lacks the output.
    """
    graph = read_graph()
    if graph.running is None or graph.running_display_id != graph.running:
        return True  # The readers of a loop's copy of a node are not in the graph yet.
    return any([graph.running, index] in node.links.values() for node in graph.nodes.values())
