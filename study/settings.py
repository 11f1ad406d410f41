"""Settings, written NAME=VALUE: where each one goes, and whether anything is left of it."""

from dataclasses import dataclass, field
from typing import Any

from ..client.errors import WorkflowError
from ..client.graph import ALG_NODES, Graph, InputId, of_class, title
from ..client.inputs import SEED_INPUTS, find_inputs, prompt_inputs, prompt_nodes
from ..client.schemas import Schemas, input_specs, parse_value
from ..client.workflow import split_setting, with_setting
from ..filters.lowpass import MAX_FACTOR
from ..motion.scale import HIGHEST, LOWEST
from ..sampler.alg.settings import MAX_STRENGTH, MODES, SHAPES
from ..sampler.steering.ask import RULES
from .edits import AXES, REPAIR, SAMPLER, wired_nodes


def _number(low: float, high: float, kind: str = "FLOAT") -> list[Any]:
    return [kind, {"min": low, "max": high}]


_ALG_INPUTS = {
    "strength": _number(0, MAX_STRENGTH),
    "duration": _number(0, 1),
    "delay": _number(0, 1),
    "mode": [list(MODES)],
    "shape": [list(SHAPES)],
    "restore_first_frame": ["BOOLEAN"],
}
_OUR_INPUTS = dict.fromkeys(ALG_NODES, _ALG_INPUTS) | {
    "ALGFilterDownUp": {"factor": _number(1, MAX_FACTOR)},
    SAMPLER: {f"{axis}_motion": _number(LOWEST, HIGHEST) for axis in AXES}
    | {f"{axis}_rule": [list(RULES)] for axis in AXES}
    | {"drafts": _number(1, 256, "INT")},
    REPAIR: {
        "trim_frozen": ["BOOLEAN"],
        "lock_camera": ["BOOLEAN"],
        "object_motion": _number(0, HIGHEST),
    },
}
# What a server would say of them. A file may lack them, and an arm is built with no server.
OUR_SCHEMAS = {name: {"input": {"optional": inputs}} for name, inputs in _OUR_INPUTS.items()}
OUR_NAMES = {name for inputs in _OUR_INPUTS.values() for name in inputs}

_OFFSET, PROMPT = ("", "seed_offset"), ("", "prompt")  # places that are the study's own
_OWN_FILTER = "study filter"


def input_name(setting: str) -> str:
    return split_setting(setting)[0].rpartition(".")[2].casefold()


@dataclass
class Draft:
    """An arm as its settings go in, one after another."""

    graph: Graph
    seed_offset: int = 0
    prompt: str | None = None
    written: dict[InputId, str] = field(default_factory=dict)  # the last setting to reach each

    def apply(self, setting: str, *, names_alg: bool = False) -> None:
        """`names_alg` says that the arm is one of ALG's, so that a bare `strength` is ALG's."""
        target, text = split_setting(setting)
        name, places = target.casefold(), find_inputs(self.graph, target, OUR_SCHEMAS)
        if name == "seed_offset":
            if not (text.isdecimal() and len(text) <= 20):
                raise WorkflowError(f"seed_offset takes a whole number, not {text[:40]!r}.")
            self.seed_offset, places = int(text), [_OFFSET]
        elif input_name(setting) in SEED_INPUTS:
            raise WorkflowError(
                f"{setting} would be replaced: a study sets every seed itself. Use --seed, a "
                "seed column in the CSV, or seed_offset in an arm."
            )
        elif self._is_prompt(name, places):
            self.prompt, places = text, [PROMPT]
        elif name.removeprefix("alg.") in (*_ALG_INPUTS, "factor") and of_class(
            self.graph, *ALG_NODES
        ):
            if name == "strength" and not names_alg:
                self._refuse_ambiguous(places)
            places = self._set_alg(name.removeprefix("alg."), text)
        else:
            self.graph = with_setting(self.graph, target, text, OUR_SCHEMAS)
        self.written |= dict.fromkeys(places, setting)

    def has_place_for(self, setting: str) -> bool:
        target = split_setting(setting)[0]
        is_algs = target.casefold().removeprefix("alg.") in (*_ALG_INPUTS, "factor")
        return bool(
            find_inputs(self.graph, target, OUR_SCHEMAS)
            or (is_algs and of_class(self.graph, *ALG_NODES))
        )

    def in_force(self) -> dict[InputId, str]:
        """Where a setting is still the last word on an input that leads somewhere."""
        wired = wired_nodes(self.graph)
        return {
            (key, name): setting
            for (key, name), setting in self.written.items()
            if not key or (key in wired and name in self.graph[key]["inputs"])
        }

    def _is_prompt(self, name: str, places: list[InputId]) -> bool:
        if len(prompt_nodes(self.graph)) != 1:
            return False
        return name == "prompt" or places == prompt_inputs(self.graph)

    def _refuse_ambiguous(self, places: list[InputId]) -> None:
        if others := [key for key, _ in places if self.graph[key]["class_type"] not in ALG_NODES]:
            node = self.graph[others[0]]
            raise WorkflowError(
                f"Both ALG and {title(node)} have a strength. "
                f"Write ALG.strength or {node['class_type']}.strength."
            )

    def _set_alg(self, name: str, text: str) -> list[InputId]:
        nodes = of_class(self.graph, *ALG_NODES)
        if name == "factor":
            for node in nodes.values():
                node["inputs"]["filter"] = [_OWN_FILTER, 0]
            nodes = {_OWN_FILTER: {"class_type": "ALGFilterDownUp", "inputs": {}}}
        self.graph |= with_setting(nodes, name, text, OUR_SCHEMAS)
        return [(key, name) for key in nodes]


def needs_server(graph: Graph, settings: dict[InputId, str]) -> bool:
    """Whether only a server knows what one of these inputs takes."""
    return any(
        key and name not in _OUR_INPUTS.get(graph[key]["class_type"], ()) for key, name in settings
    )


def check_values(graph: Graph, settings: dict[InputId, str], schemas: Schemas) -> None:
    """Refuse a value that the server would refuse, or would take for another."""
    for (key, name), setting in settings.items():
        if key and (declared := input_specs(graph[key]["class_type"], schemas).get(name)):
            (target, text), value = split_setting(setting), graph[key]["inputs"][name]
            if not declared.is_widget and declared.kind.isidentifier():
                raise WorkflowError(f"{target} takes a wire, not a value. Rewire it in ComfyUI.")
            if (proper := parse_value(target, text, value, declared)) != value:
                raise WorkflowError(f"ComfyUI would not take {setting}. Write {target}={proper}.")
