"""Applying `unfreeze run`'s options to a workflow, and refusing any that would have no effect."""

from collections.abc import Sequence

from .errors import WorkflowError
from .graph import Graph, InputId, image_inputs, is_link, prompt_inputs, prompt_nodes, seed_inputs
from .settings import Schemas, find_inputs, split_setting
from .workflow import executed_nodes, with_inputs, with_setting


def with_options(
    graph: Graph,
    image: str,
    prompt: str | None,
    seed: int | None,
    settings: Sequence[str],
    schemas: Schemas | None,
) -> Graph:
    """The workflow to queue. Each setting is NODE.INPUT=VALUE.

    Without `schemas`, a setting is skipped if the file alone does not show its input's type.
    """
    graph = with_inputs(graph, image=image, prompt=prompt, seed=seed)
    written = {"the picture": image_inputs(graph)}  # the inputs that each option sets
    if prompt is not None:
        written["--prompt"] = prompt_inputs(graph)
    if seed is not None:
        written["--seed"] = seed_inputs(graph)
    prompts = prompt_nodes(graph)
    for setting in dict.fromkeys(settings):
        target, text = split_setting(setting)
        inputs = written[f"--set {setting}"] = find_inputs(graph, target, schemas)
        is_wired = any(is_link(graph[key]["inputs"].get(name)) for key, name in inputs)
        if schemas is not None or (inputs and not is_wired):
            graph = with_setting(graph, target, text, schemas)
    if prompts and not any(key in prompts for inputs in written.values() for key, _ in inputs):
        raise WorkflowError("This workflow needs a prompt. Say what should happen, with --prompt.")
    _refuse_unused(written, set(graph) if schemas is None else executed_nodes(graph, schemas))
    return graph


def _refuse_unused(written: dict[str, list[InputId]], executed: set[str]) -> None:
    last_option = {input_id: option for option, inputs in written.items() for input_id in inputs}
    for option, inputs in written.items():
        nodes = [key for key, name in inputs if last_option[key, name] == option]
        if inputs and not nodes:
            raise WorkflowError(
                f"{last_option[inputs[0]]} would replace {option}. Give one of them."
            )
        if inputs and executed.isdisjoint(nodes):
            raise WorkflowError(
                f"Node {nodes[0]}, which takes {option}, leads to no output, so it would change "
                "nothing. Wire it in ComfyUI, and export the workflow again."
            )
