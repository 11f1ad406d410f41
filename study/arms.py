"""Arms, the variants of a workflow that a study compares, written BASE[,SETTING=VALUE...]."""

import re
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path

from ..client.errors import WorkflowError
from ..client.graph import (
    NODE_ALIASES,
    SEED_INPUTS,
    Graph,
    InputId,
    alias,
    of_class,
    prompt_inputs,
    prompt_nodes,
    sources,
)
from ..client.settings import Schemas, find_inputs, input_specs, parse_value, split_setting
from ..client.workflow import load_workflow, with_setting
from ..filters.lowpass import DownUp
from ..filters.ranges import widgets_of
from ..motion.repair import RepairSettings
from ..sampler.alg.settings import MODES, ALGSettings
from ..sampler.dymos.settings import DyMoSSettings
from ..sampler.steering.settings import SteeringSettings
from . import edits
from .asks import AXES, find_ask

_MAX_ARMS = 200
BASES = ("stock", "as_is", "rope", *MODES)
_EXTRAS = {"dymos": edits.add_dymos, "sampler": edits.swap_sampler, "repair": edits.add_repair}
_PAPER_GRID = ("duration=0.04/0.1/0.2", "factor=1.6/2.5/4")  # section B.1 of ALG's supplement
_SWEEP = re.compile(r"([^=]+=)\s*(-?[\d.]+(?:\s*/\s*-?[\d.]+)+)")  # such as cfg=1/2/3

# Two settings belong to the study and to no node, so their node id is empty.
PROMPT_INPUT, _SEED_OFFSET_INPUT = ("", "prompt"), ("", "seed_offset")
_FILTER_CLASS, _FILTER_ID = "ALGFilterDownUp", "study filter"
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

LoadWorkflow = Callable[[str], Graph]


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
    replaced: dict[InputId, object] = field(default_factory=dict)  # what those inputs held before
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
            for node in of_class(self.graph, "ALG").values():
                node["inputs"]["filter"] = [_FILTER_ID, 0]
            blur: Graph = {_FILTER_ID: {"class_type": _FILTER_CLASS, "inputs": {}}}
            self.graph |= with_setting(blur, "factor", text, OUR_SCHEMAS)
            inputs = [(_FILTER_ID, "factor")]
        else:
            inputs = self._inputs_meant(setting, named)
            for key, name in inputs:
                self.replaced.setdefault((key, name), self.graph[key]["inputs"].get(name))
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
            found.setdefault(alias(self.graph[key]), []).append((key, name))
        return found

    def check_values(self, schemas: Schemas) -> None:
        """Refuse a value that a server with these schemas would refuse, or would convert."""
        for (key, name), setting in self.settings.items():
            spec = key and input_specs(self.graph[key], schemas).get(name)
            if not spec:
                continue
            target, text = split_setting(setting)
            parsed = parse_value(target, text, self.replaced.get((key, name)), spec)
            if parsed != self.graph[key]["inputs"][name]:
                raise WorkflowError(f"ComfyUI would not take {setting}. Write {target}={parsed}.")

    @property
    def needs_server(self) -> bool:
        """Whether it sets an input that only a server's schemas describe."""
        return any(
            key and name not in input_specs(self.graph[key], OUR_SCHEMAS)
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
        return is_factor and bool(of_class(self.graph, "ALG"))


def build_arms(
    texts: Sequence[str],
    workflow: Graph,
    common: Sequence[str] = (),
    load: LoadWorkflow = load_workflow,
) -> list[Arm]:
    """The arms in order, without repeats. The `common` settings, from --set, go into each."""
    unique = list(dict.fromkeys(arm for text in texts for arm in _expand(text)))
    if len(unique) > _MAX_ARMS:
        raise WorkflowError(f"A study may have {_MAX_ARMS} arms. Sweep fewer values.")
    short_names = [",".join([Path(base).name, *settings]) for base, *settings in unique]
    arms = []
    for short_name, parts in zip(short_names, unique, strict=True):
        try:
            arms.append(build_arm(parts, workflow, common, load))
        except WorkflowError as error:
            raise WorkflowError(f"Arm {','.join(parts)}: {error}{_sweep_hint(parts)}") from error
        if short_names.count(short_name) == 1:
            arms[-1].name = short_name
    for setting in common:
        if not any(setting in arm.settings.values() for arm in arms):
            raise WorkflowError(
                f"--set {setting} changes no arm: each lacks that input, or sets it itself. "
                "Leave it out, or add an arm that has it."
            )
    return arms


def split_arm(text: str) -> list[str]:
    """The base and the settings. A comma splits only before NAME=, so a value may hold one."""
    return [part.strip() for part in re.split(r",(?=[^,=]+=)", text)]


def split_base(base: str) -> tuple[str, list[str]]:
    """`full+repair` as ("full", ["repair"]). Extras with no base are added to `stock`."""
    parts, extras = base.split("+"), []
    while parts and parts[-1].strip().casefold() in _EXTRAS:
        extras.append(parts.pop().strip().casefold())
    return "+".join(parts).strip() if parts else "stock", extras


def _expand(text: str) -> list[tuple[str, ...]]:
    """Expand `modes`, `grid` and sweeps such as 0.5/1/1.5 into one (base, *settings) each."""
    base, *settings = split_arm(text)
    group, plus, extras = base.partition("+")
    bases = [base]
    if group.casefold() == "modes":
        bases = [mode + plus + extras for mode in MODES]
    elif group.casefold() == "grid":
        bases = ["full" + plus + extras]
        if not any(map(_SWEEP.fullmatch, settings)):
            settings = [*_PAPER_GRID, *settings]
    return list(islice(product(bases, *map(_expand_sweep, settings)), _MAX_ARMS + 1))


def _expand_sweep(setting: str) -> list[str]:
    if sweep := _SWEEP.fullmatch(setting):
        return [sweep[1] + value.strip() for value in sweep[2].split("/")]
    return [setting]


def _sweep_hint(settings: Sequence[str]) -> str:
    """A hint for a sweep that was written with commas instead of slashes."""
    slashed = (setting.replace(",", "/") for setting in settings if "," in setting)
    sweep = next(filter(_SWEEP.fullmatch, slashed), None)
    return f" For one arm a number, write {sweep}." if sweep else ""


def build_arm(
    parts: Sequence[str], workflow: Graph, common: Sequence[str], load: LoadWorkflow
) -> Arm:
    """One arm, from its base and its settings."""
    (base, extras), settings = split_base(parts[0]), parts[1:]
    kind = base.casefold()
    try:
        arm = Arm(",".join(parts), deepcopy(workflow if kind in BASES else load(base)))
    except (WorkflowError, OSError) as error:
        others = ", ".join([*BASES, "modes", "grid", *_EXTRAS])
        raise WorkflowError(f"{error} Other arms: {others}.") from error

    # Common settings go in before the edits, since they may name a node that an edit removes.
    # One for a lever, or for an input that the workflow lacks, also goes to what the edits add.
    for_added_nodes = [s for s in common if arm.matches(s).keys() <= {"ALG", "DyMoS"}]
    for setting in common:
        if arm.matches(setting) or input_name(setting) not in OUR_INPUT_NAMES:
            arm.apply(setting)
    if kind in BASES and kind != "as_is":
        edits.set_levers(arm.graph, kind, keeps_dymos="dymos" in extras)
    had_ask = find_ask(arm.graph)
    for extra in extras:
        _EXTRAS[extra](arm.graph)
    for setting in for_added_nodes:
        if arm.matches(setting).keys() & NODE_ALIASES:
            arm.apply(setting)

    named = [alias for alias in NODE_ALIASES if alias.casefold() in extras]
    if kind in MODES:
        named.append("ALG")
        arm.apply(f"ALG.mode={kind}")
    for setting in settings:
        arm.apply(setting, named)
    _drop_unused_settings(arm)
    if unused := [setting for setting in settings if setting not in arm.settings.values()]:
        raise WorkflowError(
            f"{unused[0]} changes nothing: another setting replaces it, or its node is not wired. "
            "Leave it out."
        )
    only_common = set(common) - set(settings)
    arm.named_inputs = {key for key, setting in arm.settings.items() if setting not in only_common}
    if "sampler" in extras and not had_ask:
        _leave_unasked_axes_free(arm)
    edits.refuse_several_clips(arm.graph)
    return arm


def _drop_unused_settings(arm: Arm) -> None:
    """Forget those whose input an edit has removed, or whose node has no wire."""
    graph = arm.graph
    wired = {
        end for key, node in graph.items() for source in sources(node) for end in (key, source)
    }
    arm.settings = {
        (key, name): setting
        for (key, name), setting in arm.settings.items()
        if not key or (key in wired and name in graph[key]["inputs"])
    }


def _leave_unasked_axes_free(arm: Arm) -> None:
    for key, node in of_class(arm.graph, "sampler").items():
        free = [axis for axis in AXES if (key, f"{axis}_motion") not in arm.settings]
        if len(free) == len(AXES):
            raise WorkflowError("Say what motion to ask for, as in sampler,object_motion=7.")
        for axis in free:
            node["inputs"].setdefault(f"{axis}_rule", "any")
