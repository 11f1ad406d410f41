"""An arm, and how a setting such as `strength=1.5` reaches its inputs."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from ..client.errors import WorkflowError
from ..client.graph import ALG_NODES, NODE_ALIASES, Graph, InputId, of_class
from ..client.inputs import SEED_INPUTS, find_inputs, prompt_inputs, prompt_nodes
from ..client.schemas import Schemas, input_specs, parse_value
from ..client.workflow import split_setting, with_setting
from ..filters.lowpass import DownUp
from ..filters.ranges import widgets_of
from ..motion.repair import RepairSettings
from ..sampler.alg.settings import ALGSettings
from ..sampler.dymos.settings import DyMoSSettings
from ..sampler.steering.settings import SteeringSettings

# Two settings belong to the study and to no node, so their node id is empty.
PROMPT_INPUT, _SEED_OFFSET_INPUT = ("", "prompt"), ("", "seed_offset")
_FILTER_CLASS, _FILTER_ID = "ALGFilterDownUp", "study filter"
_ALIAS_OF = {node: alias for alias, classes in NODE_ALIASES.items() for node in classes}
_WIDGETS = {
    "ALG": widgets_of(ALGSettings),
    "DyMoS": widgets_of(DyMoSSettings),
    "sampler": widgets_of(SteeringSettings),
    "repair": widgets_of(RepairSettings),
    _FILTER_CLASS: widgets_of(DownUp),
}
OUR_INPUT_NAMES = {name for widgets in _WIDGETS.values() for name in widgets}
# In the form of /object_info. An arm is built with no server, and may set an input that the
# workflow's file lacks.
OUR_SCHEMAS = {
    node: {"input": {"optional": {name: [w.io_type, w.options] for name, w in widgets.items()}}}
    for owner, widgets in _WIDGETS.items()
    for node in NODE_ALIASES.get(owner, [owner])
}


def input_name(setting: str) -> str:
    """The INPUT of NODE.INPUT=VALUE, in lower case."""
    return split_setting(setting)[0].rpartition(".")[2].casefold()


@dataclass
class Arm:
    name: str
    graph: Graph
    seed_offset: int = 0
    prompt: str = "{prompt}"  # which stands for the case's own
    settings: dict[InputId, str] = field(default_factory=dict)  # the last to set each input
    named_inputs: set[InputId] = field(default_factory=set)  # set by its name, and not by --set
    adapters: dict[str, str] = field(default_factory=dict)  # checksums, by file name
    changed_adapters: dict[str, str] = field(default_factory=dict)  # since the study began

    def apply(self, setting: str, named: Collection[str] = ()) -> None:
        """Apply NAME=VALUE. `named` has the aliases of the nodes that the arm's name gives."""
        target, text = split_setting(setting)
        if target.casefold() == "seed_offset":
            if not re.fullmatch(r"\d{1,20}", text):
                raise WorkflowError(f"seed_offset takes a whole number, not {text[:40]!r}.")
            self.seed_offset, inputs = int(text), [_SEED_OFFSET_INPUT]
        elif input_name(setting) in SEED_INPUTS:
            raise WorkflowError(
                f"{setting} would be replaced: a study sets every seed itself. Use --seed, a "
                "seed column in the CSV, or seed_offset in an arm."
            )
        elif self._is_prompt(target):
            self.prompt, inputs = text, [PROMPT_INPUT]
        elif self._is_blur_factor(target):
            for node in of_class(self.graph, *ALG_NODES).values():
                node["inputs"]["filter"] = [_FILTER_ID, 0]
            blur: Graph = {_FILTER_ID: {"class_type": _FILTER_CLASS, "inputs": {}}}
            self.graph |= with_setting(blur, "factor", text, OUR_SCHEMAS)
            inputs = [(_FILTER_ID, "factor")]
        else:
            inputs = self._inputs_meant(setting, named)
            # With no match, the error can suggest any of the workflow's inputs.
            nodes = {key: self.graph[key] for key, _ in inputs} or self.graph
            self.graph |= with_setting(nodes, target, text, OUR_SCHEMAS)
        self.settings |= dict.fromkeys(inputs, setting)

    def matches(self, setting: str) -> dict[str, list[InputId]]:
        """The inputs that a setting could mean, by their node's alias or else its class."""
        target, _ = split_setting(setting)
        if self._is_blur_factor(target):
            return {"ALG": [(_FILTER_ID, "factor")]}
        found: dict[str, list[InputId]] = {}
        for key, name in find_inputs(self.graph, target, OUR_SCHEMAS):
            class_type: str = self.graph[key]["class_type"]
            found.setdefault(_ALIAS_OF.get(class_type, class_type), []).append((key, name))
        return found

    def check_values(self, schemas: Schemas) -> None:
        """Refuse a value that a server with these schemas would refuse, or would convert."""
        for (key, name), setting in self.settings.items():
            spec = key and input_specs(self.graph[key]["class_type"], schemas).get(name)
            if not spec:
                continue
            (target, text), value = split_setting(setting), self.graph[key]["inputs"][name]
            if not spec.is_widget and spec.kind.isidentifier():
                raise WorkflowError(f"{target} takes a wire, not a value. Rewire it in ComfyUI.")
            if (parsed := parse_value(target, text, value, spec)) != value:
                raise WorkflowError(f"ComfyUI would not take {setting}. Write {target}={parsed}.")

    @property
    def needs_server(self) -> bool:
        """Whether it sets an input that only a server's schemas describe."""
        return any(
            key and name not in input_specs(self.graph[key]["class_type"], OUR_SCHEMAS)
            for key, name in self.settings
        )

    def _inputs_meant(self, setting: str, named: Collection[str]) -> list[InputId]:
        """Every match, but a setting of our nodes goes to one kind of node or is refused."""
        matches, name = self.matches(setting), input_name(setting)
        ours = sorted(o for o in matches if o in NODE_ALIASES and name in _WIDGETS[o])
        others = [owner for owner in matches if owner not in ours]
        meant = [owner for owner in ours if owner in named] or ours + others
        if ours and len(meant) > 1:
            one, other, *_ = meant
            raise WorkflowError(
                f"Both {one} and {other} have {name}. Write {one}.{name} or {other}.{name}."
            )
        return [found for owner in meant for found in matches[owner]]

    def _is_prompt(self, target: str) -> bool:
        return len(prompt_nodes(self.graph)) == 1 and (
            target.casefold() == "prompt"
            or find_inputs(self.graph, target) == prompt_inputs(self.graph)
        )

    def _is_blur_factor(self, target: str) -> bool:
        """ALG's `factor` is an input of a filter node, which is added for it."""
        is_factor = target.casefold() in ("factor", "alg.factor")
        return is_factor and bool(of_class(self.graph, *ALG_NODES))
