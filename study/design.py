"""The arms and the cases that follow from a request."""

from collections.abc import Sequence

from ..client.graph import Graph
from ..client.inputs import prompt_nodes
from ..client.workflow import load_workflow, shipped_name, shipped_workflows
from ..media.folders import Say
from . import version1
from .arms import Arm, build_arms
from .cases import Case, read_cases
from .contents import Contents
from .request import Request


def arms_of(request: Request, contents: Contents, say: Say) -> list[Arm]:
    def load(source: str) -> Graph:
        return _load_as_first_used(source, contents, say)

    texts = [request.baseline, *(request.arm or ["modes"])]
    arms = build_arms(texts, load(request.workflow), request.set, load)
    if request.goal == "hits" and not any(arm.ask for arm in arms[1:]):
        raise ValueError(
            "--goal hits needs an arm that asks for motion, such as sampler,object_motion=7."
        )
    return arms


def cases_of(request: Request, arms: Sequence[Arm], say: Say) -> list[Case]:
    if request.cases is None:
        return [Case(prompt=request.prompt)]
    needs_prompt = any(prompt_nodes(arm.graph) and arm.prompt is None for arm in arms)
    inputs = {name for arm in arms for node in arm.graph.values() for name in node["inputs"]}
    cases = read_cases(request.cases, request.prompt, needs_prompt, inputs=inputs, say=say)
    if request.seed and all(case.seed is not None for case in cases):
        raise ValueError("--seed would not be used: every row has its own. Leave it out.")
    return cases


def _load_as_first_used(source: str, contents: Contents, say: Say) -> Graph:
    """A shipped workflow may change with an update, or go. A study keeps the one it began with."""
    if not (name := shipped_name(source)):
        return load_workflow(source)
    kept = (version1.workflows() if contents.began_in_version == 1 else {}) | contents.workflows
    if name in kept:
        today = load_workflow(source) if name in shipped_workflows() else None
        if kept[name] != today:
            say(f"This study keeps {name} as it was. For today's, choose another --output.")
    contents.workflows[name] = kept[name] if name in kept else load_workflow(source)
    return contents.workflows[name]
