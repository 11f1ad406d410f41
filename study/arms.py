"""Parsing `BASE[,SETTING=VALUE...]` into arms: the variants of a workflow that a study compares."""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path

from ..client.errors import WorkflowError
from ..client.graph import LEVER_NODES, Graph, InputId, of_class, sources
from ..client.inputs import SEED_INPUTS, find_inputs, prompt_inputs, prompt_nodes
from ..client.workflow import load_workflow, split_setting, with_setting
from ..sampler.alg.settings import MODES
from . import edits
from .asks import find_ask
from .settings import LEVER_INPUT_NAMES, OUR_INPUT_NAMES, OUR_SCHEMAS, input_name

MAX_ARMS = 200
BASES = ("stock", "as_is", "rope", *MODES)
EXTRAS = {"dymos": edits.add_dymos, "sampler": edits.swap_sampler, "repair": edits.add_repair}
# Two settings belong to the study and to no node, so their node id is empty.
PROMPT_INPUT, _SEED_OFFSET_INPUT = ("", "prompt"), ("", "seed_offset")
_PAPER_GRID = ("duration=0.04/0.1/0.2", "factor=1.6/2.5/4")  # section B.1 of ALG's supplement
_SWEEP = re.compile(r"([^=]+=)\s*(-?[\d.]+(?:\s*/\s*-?[\d.]+)+)")  # such as cfg=1/2/3
_FILTER_NODE_ID = "study filter"

LoadWorkflow = Callable[[str], Graph]


@dataclass
class Arm:
    name: str
    graph: Graph
    seed_offset: int = 0
    prompt: str | None = None  # replaces the case's prompt, for which it may hold {prompt}
    settings: dict[InputId, str] = field(default_factory=dict)  # the last to set each input
    named_inputs: set[InputId] = field(default_factory=set)  # set by its name, and not by --set
    adapters: dict[str, str] = field(default_factory=dict)  # checksums, by file name
    changed_adapters: dict[str, str] = field(default_factory=dict)  # since the study began

    def prompt_for(self, case_prompt: str | None) -> str | None:
        if self.prompt is None:
            return case_prompt
        if case_prompt is None and "{prompt}" in self.prompt:
            raise WorkflowError(
                "{prompt} stands for a case's own, and there is none. Give --prompt."
            )
        return self.prompt.replace("{prompt}", case_prompt or "")

    def apply(self, setting: str, named_levers: Sequence[str] = ()) -> None:
        """Apply NAME=VALUE. A bare `strength` goes to the lever that the arm names, if any."""
        target, text = split_setting(setting)
        name, inputs = target.casefold(), find_inputs(self.graph, target, OUR_SCHEMAS)
        if name == "seed_offset":
            if not re.fullmatch(r"\d{1,20}", text):
                raise WorkflowError(f"seed_offset takes a whole number, not {text[:40]!r}.")
            self.seed_offset, inputs = int(text), [_SEED_OFFSET_INPUT]
        elif input_name(setting) in SEED_INPUTS:
            raise WorkflowError(
                f"{setting} would be replaced: a study sets every seed itself. Use --seed, a "
                "seed column in the CSV, or seed_offset in an arm."
            )
        elif self._is_prompt(name, inputs):
            self.prompt, inputs = text, [PROMPT_INPUT]
        elif levers := self.levers_with(name):
            named = [lever for lever in levers if lever in named_levers]
            if len(named or levers) > 1:
                raise _ambiguous(name, *levers)
            (lever,) = named or levers
            if name == "strength" and not named:
                self._refuse_other_strengths(lever, inputs)
            inputs = self._set_lever_input(lever, name.rpartition(".")[2], text)
        else:
            self.graph = with_setting(self.graph, target, text, OUR_SCHEMAS)
        self.settings |= dict.fromkeys(inputs, setting)

    def has_input_for(self, setting: str) -> bool:
        target, _ = split_setting(setting)
        return bool(self.levers_with(target) or find_inputs(self.graph, target, OUR_SCHEMAS))

    def levers_with(self, target: str) -> list[str]:
        """The workflow's levers that have this input, written bare or as in ALG.strength."""
        return [
            lever
            for lever, names in LEVER_INPUT_NAMES.items()
            if target.casefold().removeprefix(f"{lever.casefold()}.") in names
            and of_class(self.graph, *LEVER_NODES[lever])
        ]

    def _is_prompt(self, name: str, inputs: list[InputId]) -> bool:
        if len(prompt_nodes(self.graph)) != 1:
            return False
        return name == "prompt" or inputs == prompt_inputs(self.graph)

    def _refuse_other_strengths(self, lever: str, inputs: list[InputId]) -> None:
        for node in (self.graph[key] for key, _ in inputs):
            if node["class_type"] not in LEVER_NODES[lever]:
                raise _ambiguous("strength", lever, node["class_type"])

    def _set_lever_input(self, lever: str, name: str, text: str) -> list[InputId]:
        nodes = of_class(self.graph, *LEVER_NODES[lever])
        if name == "factor":  # an input of the filter node, which is added for it
            for node in nodes.values():
                node["inputs"]["filter"] = [_FILTER_NODE_ID, 0]
            nodes = {_FILTER_NODE_ID: {"class_type": "ALGFilterDownUp", "inputs": {}}}
        self.graph |= with_setting(nodes, name, text, OUR_SCHEMAS)
        return [(key, name) for key in nodes]


def _ambiguous(name: str, one: str, other: str) -> WorkflowError:
    return WorkflowError(
        f"Both {one} and {other} have a {name}. Write {one}.{name} or {other}.{name}."
    )


def build_arms(
    texts: Sequence[str],
    workflow: Graph,
    common: Sequence[str] = (),
    load: LoadWorkflow = load_workflow,
) -> list[Arm]:
    """The arms in order, without repeats. The `common` settings, from --set, go into each."""
    unique = list(dict.fromkeys(arm for text in texts for arm in _expand(text)))
    if len(unique) > MAX_ARMS:
        raise WorkflowError(f"A study may have {MAX_ARMS} arms. Sweep fewer values.")
    short_names = [",".join([Path(base).name, *settings]) for base, *settings in unique]

    arms = []
    for short_name, (base, *settings) in zip(short_names, unique, strict=True):
        full_name = ",".join([base, *settings])
        name = short_name if short_names.count(short_name) == 1 else full_name
        try:
            arms.append(_build_arm(name, base, settings, workflow, common, load))
        except WorkflowError as error:
            raise WorkflowError(f"Arm {full_name}: {error}{_sweep_hint(settings)}") from error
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
    while parts and parts[-1].strip().casefold() in EXTRAS:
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
    return list(islice(product(bases, *map(_expand_sweep, settings)), MAX_ARMS + 1))


def _expand_sweep(setting: str) -> list[str]:
    if sweep := _SWEEP.fullmatch(setting):
        return [sweep[1] + value.strip() for value in sweep[2].split("/")]
    return [setting]


def _sweep_hint(settings: Sequence[str]) -> str:
    """A hint for a sweep that was written with commas instead of slashes."""
    slashed = (setting.replace(",", "/") for setting in settings if "," in setting)
    sweep = next(filter(_SWEEP.fullmatch, slashed), None)
    return f" For one arm a number, write {sweep}." if sweep else ""


def _build_arm(
    name: str,
    base: str,
    settings: Sequence[str],
    workflow: Graph,
    common: Sequence[str],
    load: LoadWorkflow,
) -> Arm:
    base, extras = split_base(base)
    kind = base.casefold()
    try:
        arm = Arm(name, deepcopy(workflow if kind in BASES else load(base)))
    except (WorkflowError, OSError) as error:
        others = ", ".join([*BASES, "modes", "grid", *EXTRAS])
        raise WorkflowError(f"{error} Other arms: {others}.") from error
    # Common settings go in before the edits, since they may name a node that an edit removes.
    # Those for one of our nodes that the workflow lacks wait, since an edit may add it.
    deferred = [s for s in common if input_name(s) in OUR_INPUT_NAMES and not arm.has_input_for(s)]
    for_levers = [s for s in common if arm.levers_with(split_setting(s)[0])]
    for setting in common:
        if setting not in deferred:
            arm.apply(setting)

    # An arm keeps, with their settings, only the levers that it names.
    named_levers = ["ALG"] * (kind in MODES) + ["DyMoS"] * ("dymos" in extras)
    if kind in BASES and kind != "as_is" and "dymos" not in extras:
        edits.remove_dymos(arm.graph)
    if kind in MODES:
        edits.add_alg(arm.graph)
    elif kind in ("stock", "rope"):
        edits.remove_alg(arm.graph)
    if kind == "rope":
        edits.add_rope(arm.graph)
    had_ask = find_ask(arm.graph)
    for extra in extras:
        EXTRAS[extra](arm.graph)
    # An edit may also have put one lever in the other's place.
    deferred += [s for s in for_levers if arm.levers_with(split_setting(s)[0])]
    for setting in filter(arm.has_input_for, deferred):
        arm.apply(setting)
    if kind in MODES:
        arm.apply(f"ALG.mode={kind}")
    for setting in settings:
        arm.apply(setting, named_levers)

    _drop_unused_settings(arm)
    for setting in settings:
        if setting not in arm.settings.values():
            raise WorkflowError(
                f"{setting} changes nothing: another setting replaces it, or its node is not "
                "wired. Leave it out."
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
    for key, node in of_class(arm.graph, edits.SAMPLER).items():
        free = [axis for axis in edits.AXES if (key, f"{axis}_motion") not in arm.settings]
        if len(free) == len(edits.AXES):
            raise WorkflowError("Say what motion to ask for, as in sampler,object_motion=7.")
        for axis in free:
            node["inputs"].setdefault(f"{axis}_rule", "any")
