"""The job that ComfyUI is running: its graph, and the way to the page that queued it."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from comfy_api.latest import io, ui
from comfy_execution.graph_utils import is_link
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context
from torch import Tensor

# Outputs of these types can be a latent.
_LATENT_TYPES = ("LATENT", "*", io.MatchType.io_type)
_SEED_INPUTS = {"seed", "noise_seed", "noise"}


@dataclass
class Job:
    """As seen from the node that is running."""

    node: str
    turn: Any  # equal for as long as this node works on one item of its lists
    _graph: Any
    _signatures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def now(cls) -> "Job | None":
        """None where a script calls the nodes."""
        context, graph = get_executing_context(), get_progress_state().dynprompt
        if context is None or not graph.has_node(context.node_id):
            return None
        return cls(context.node_id, context, graph)

    @property
    def nodes(self) -> list[str]:
        return sorted(self._graph.all_node_ids())

    def inputs(self, node: str) -> dict[str, Any]:
        return dict(self._graph.get_node(node).get("inputs", {}))

    def links(self, node: str) -> dict[str, list[Any]]:
        """Each wired input's source node and output number."""
        wired = self.inputs(node).items()
        return {name: v for name, v in wired if is_link(v) and self._graph.has_node(v[0])}

    def signature(self, node: str) -> str:
        """Equal in two jobs when ComfyUI may serve this node's result of one to the other."""
        if node not in self._signatures:
            self._signatures[node] = ""  # The host refuses a cycle only in what it has to run.
            sources = {name: [self.signature(s), n] for name, (s, n) in self.links(node).items()}
            by_id = getattr(self._class(node), "NOT_IDEMPOTENT", False)
            parts = [self._kind(node), node * by_id, self.inputs(node) | sources]
            text = json.dumps(parts, sort_keys=True, default=repr)
            self._signatures[node] = hashlib.sha256(text.encode()).hexdigest()
        return self._signatures[node]

    def upstream(self) -> list[str]:
        """This node and all that it depends on, nearest first."""
        found = [self.node]
        for node in found:
            sources = dict.fromkeys(source for source, _ in self.links(node).values())
            found += [source for source in sources if source not in found]
        return found

    def latent_sources(self, node: str) -> Iterator[tuple[str, bool]]:
        """The nodes that can give `node` a latent, and whether it may have left that one unused."""
        for name, (source, number) in self.links(node).items():
            types = getattr(self._class(source), "RETURN_TYPES", ())
            if number < len(types) and str(types[number]) in _LATENT_TYPES:
                declared = self._class(node).INPUT_TYPES()
                _, *options = (declared.get("required", {}) | declared.get("optional", {})).get(
                    name, [None]
                )
                yield source, any(option.get("lazy") for option in options)

    def first_seed(self) -> int | None:
        """The seed that is typed into the first sampler on the way to this node's latent."""
        node, seed = self.node, None
        while sources := list(self.latent_sources(node)):
            node, is_switched = sources[0]
            if is_switched:
                return None
            if _SEED_INPUTS & self.inputs(node).keys():
                seed = self._typed_seed(node)
        return seed

    def _typed_seed(self, node: str) -> int | None:
        names = {"value"} if self._kind(node) == "PrimitiveInt" else _SEED_INPUTS
        value: Any = next((v for name, v in self.inputs(node).items() if name in names), None)
        if is_link(value):
            return self._typed_seed(value[0])
        # Other packs' seed nodes take a negative number to mean a random one.
        return value if isinstance(value, int) and value >= 0 else None

    def reads_output(self, number: int) -> bool:
        """Whether a node may read this output. A loop's copy of a node has readers unseen."""
        wires = (wire for node in self.nodes for wire in self.links(node).values())
        return self.shown_as(self.node) != self.node or [self.node, number] in wires

    def label(self, node: str, key: str, content: Any) -> None:
        """Write to a node's `_meta`, which /history and saved files keep and the cache ignores."""
        # The history is made from the queue's own copy of the job.
        running, _ = _server().prompt_queue.get_current_queue_volatile()
        histories = (prompt for _, job, prompt, *_ in running if job == self.turn.prompt_id)
        for prompt in (self._graph.get_original_prompt(), *histories):
            prompt[self.shown_as(node)].setdefault("_meta", {})[key] = content

    def has(self, node: str | None) -> bool:
        return bool(self._graph.has_node(node))

    def shown_as(self, node: str) -> str:
        return str(self._graph.get_display_node_id(node))

    def send(self, event: str, content: dict[str, Any]) -> None:
        message = {"prompt_id": self.turn.prompt_id, **content}
        _server().send_sync(event, message, _server().client_id)

    def _kind(self, node: str) -> str:
        return str(self._graph.get_node(node).get("class_type"))

    def _class(self, node: str) -> Any:
        from nodes import NODE_CLASS_MAPPINGS

        return NODE_CLASS_MAPPINGS.get(self._kind(node))


def _server() -> Any:
    from server import PromptServer  # A script that calls our nodes need not load it.

    return PromptServer.instance


def running_node() -> str | None:
    job = Job.now()
    return job.node if job else None


def output_is_wired(number: int) -> bool:
    """True unless it is known not to be. Return it from `fingerprint_inputs` too.

    The host's cache looks only at inputs, so it would go on serving a result that lacks the output.
    """
    job = Job.now()
    return job is None or job.reads_output(number)


def save_preview(frames: Tensor, fps: float) -> list[dict[str, str]]:
    """A (T, H, W, 3) clip as a temporary file that the page can show; none in a script."""
    if Job.now() is None:
        return []
    saved = ui.ImageSaveHelper.save_animated_webp(
        frames, "unfreeze", io.FolderType.temp, None, fps, False, quality=85, method=0
    )
    return [dict(saved)]
