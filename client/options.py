"""A prompt, a seed and settings put into a workflow, so that each is used or refused by name."""

from collections.abc import Sequence
from dataclasses import dataclass

from .errors import WorkflowError
from .graph import Graph, Place, is_link
from .inputs import Schemas
from .places import find_inputs, image_inputs, prompt_inputs, prompt_nodes, seed_inputs
from .reports import running_nodes
from .workflow import with_inputs, with_setting


@dataclass(frozen=True)
class Options:
    prompt: str | None = None
    seed: int | None = None
    settings: Sequence[str] = ()  # each NODE.INPUT=VALUE

    def apply(self, graph: Graph, image: str, schemas: Schemas | None) -> Graph:
        """The workflow to queue. Without `schemas`, settings that need them are passed over."""
        graph = with_inputs(graph, image=image, prompt=self.prompt, seed=self.seed)
        used = {"the picture": image_inputs(graph)}
        if self.prompt is not None:
            used["--prompt"] = prompt_inputs(graph)
        if self.seed is not None:
            used["--seed"] = seed_inputs(graph)
        prompts = prompt_nodes(graph)
        for setting in dict.fromkeys(self.settings):
            target, text = split_setting(setting)
            places = used[f"--set {setting}"] = find_inputs(graph, target, schemas)
            if schemas is not None or _is_plain(graph, places):
                graph = with_setting(graph, target, text, schemas)
        if prompts and not any(key in prompts for places in used.values() for key, _ in places):
            raise WorkflowError(
                "This workflow needs a prompt. Say what should happen, with --prompt."
            )
        _refuse_unused(used, set(graph) if schemas is None else running_nodes(graph, schemas))
        return graph


def split_setting(setting: str) -> tuple[str, str]:
    """`NODE.INPUT=VALUE` as its target and its value."""
    target, equals, text = setting.partition("=")
    if not equals:
        raise WorkflowError(f"{setting} has no value. Write NODE.INPUT=VALUE.")
    return target.strip(), text.strip()


def _is_plain(graph: Graph, places: list[Place]) -> bool:
    """Whether the file alone shows what type these inputs take."""
    return bool(places) and not any(is_link(graph[key]["inputs"][name]) for key, name in places)


def _refuse_unused(used: dict[str, list[Place]], running: set[str]) -> None:
    last = {place: option for option, places in used.items() for place in places}
    for option, places in used.items():
        own = [key for key, name in places if last[key, name] == option]
        if places and not own:
            raise WorkflowError(f"{last[places[0]]} would replace {option}. Give one of them.")
        if places and running.isdisjoint(own):
            raise WorkflowError(
                f"Node {own[0]}, which takes {option}, leads to no output, so it would change "
                "nothing. Wire it in ComfyUI, and export the workflow again."
            )
