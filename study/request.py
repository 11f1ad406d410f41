"""What one command asks of a study, and the jobs that follow from it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from ..client.graph import Graph
from ..client.places import prompt_nodes
from ..client.workflow import WORKFLOWS, load_workflow, shipped_workflows
from ..media.folders import Say
from ..motion.dino import SMALL_DINO
from . import version1
from .advice import HARM_LIMITS
from .arms import Arm, build_arms
from .cases import Case, read_cases
from .contents import Contents

GOALS = {
    "object": "object_motion",
    "camera": "camera_motion",
    "dynamic": "dynamic",
    "usable": "usable",
    "hits": "hits",
}


@dataclass(frozen=True)
class Request:
    """The fields are the options of `unfreeze study`."""

    workflow: str
    cases: Path | None = None
    baseline: str = "stock"
    arm: Sequence[str] = ()  # none stands for modes
    set: Sequence[str] = ()
    prompt: str | None = None
    seeds: int = 1
    seed: int = 0
    goal: str = "object"
    max_drift: float = HARM_LIMITS["identity_drift"]
    encoder: str = SMALL_DINO
    output: Path = Path("study")

    def __post_init__(self) -> None:
        if not self.max_drift >= 0:
            raise ValueError(f"--max-drift is {self.max_drift}. Give 0 to 1, where 1 is no limit.")
        if self.max_drift != Request.max_drift and self.encoder.casefold() == "none":
            raise ValueError(
                "--max-drift needs an encoder to measure drift. Leave one of them out."
            )
        if self.cases is None and "{name}" in (self.prompt or ""):
            raise ValueError("{name} in --prompt stands for a picture's name. Give some pictures.")

    @property
    def harm_limits(self) -> dict[str, float]:
        return HARM_LIMITS | {"identity_drift": self.max_drift}

    def command(self, servers: Sequence[str]) -> str:
        words = ["unfreeze", "study", *([str(self.cases)] if self.cases else [])]
        for option in fields(self):
            if option.name != "cases" and (value := getattr(self, option.name)) != option.default:
                for each in value if isinstance(value, list | tuple) else [value]:
                    words += [f"--{option.name.replace('_', '-')}", str(each)]
        return shlex.join([*words, *(word for url in servers for word in ("--server", url))])

    def build_arms(self, contents: Contents, say: Say) -> list[Arm]:
        def load(source: str) -> Graph:
            return _load_as_first_used(source, contents, say)

        texts = [self.baseline, *(self.arm or ["modes"])]
        arms = build_arms(texts, load(self.workflow), self.set, load)
        if self.goal == "hits" and not any(arm.ask for arm in arms[1:]):
            raise ValueError(
                "--goal hits needs an arm that asks for motion, such as sampler,object_motion=7."
            )
        return arms

    def read_cases(self, arms: Sequence[Arm], say: Say) -> list[Case]:
        if self.cases is None:
            return [Case(prompt=self.prompt)]
        needs_prompt = any(prompt_nodes(arm.graph) and arm.prompt is None for arm in arms)
        inputs = {name for arm in arms for node in arm.graph.values() for name in node["inputs"]}
        cases = read_cases(self.cases, self.prompt, needs_prompt, inputs=inputs, say=say)
        if self.seed and all(case.seed is not None for case in cases):
            raise ValueError("--seed would not be used: every row has its own. Leave it out.")
        return cases


def shipped_name(source: str) -> str | None:
    """The name of the pack's workflow that `source` would stand for; None for a user's file."""
    path = Path(source)
    if path.is_file():
        return path.stem if path.resolve().is_relative_to(WORKFLOWS.resolve()) else None
    return str(path).lower().removesuffix(".json")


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
