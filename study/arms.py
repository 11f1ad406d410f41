"""Parsing `BASE[,SETTING=VALUE...]` into arms: the variants of a workflow that a study compares."""

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import islice, product
from pathlib import Path

from ..client.errors import WorkflowError
from ..client.graph import NODE_ALIASES, SAMPLER_NODES, Graph, of_class, sources
from ..client.workflow import load_workflow
from ..sampler.alg.settings import MODES
from . import edits
from .asks import AXES, find_ask
from .settings import OUR_INPUT_NAMES, Arm, input_name

MAX_ARMS = 200
BASES = ("stock", "as_is", "rope", *MODES)
EXTRAS = {"dymos": edits.add_dymos, "sampler": edits.swap_sampler, "repair": edits.add_repair}
_PAPER_GRID = ("duration=0.04/0.1/0.2", "factor=1.6/2.5/4")  # section B.1 of ALG's supplement
_SWEEP = re.compile(r"([^=]+=)\s*(-?[\d.]+(?:\s*/\s*-?[\d.]+)+)")  # such as cfg=1/2/3

LoadWorkflow = Callable[[str], Graph]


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


def build_arm(
    parts: Sequence[str], workflow: Graph, common: Sequence[str], load: LoadWorkflow
) -> Arm:
    """One arm, from its base and its settings."""
    (base, extras), settings = split_base(parts[0]), parts[1:]
    kind = base.casefold()
    try:
        arm = Arm(",".join(parts), deepcopy(workflow if kind in BASES else load(base)))
    except (WorkflowError, OSError) as error:
        others = ", ".join([*BASES, "modes", "grid", *EXTRAS])
        raise WorkflowError(f"{error} Other arms: {others}.") from error

    # Common settings go in before the edits, since they may name a node that an edit removes.
    # One for a lever, or for an input that the workflow lacks, also goes to what the edits add.
    for_added_nodes = [s for s in common if arm.matches(s).keys() <= {"ALG", "DyMoS"}]
    for setting in common:
        if arm.matches(setting) or input_name(setting) not in OUR_INPUT_NAMES:
            arm.apply(setting)
    _set_levers(arm.graph, kind, keeps_dymos="dymos" in extras)
    had_ask = find_ask(arm.graph)
    for extra in extras:
        EXTRAS[extra](arm.graph)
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


def _set_levers(graph: Graph, base: str, *, keeps_dymos: bool) -> None:
    """An arm keeps, with their settings, only the levers that it names. A file is left as it is."""
    if base not in BASES or base == "as_is":
        return
    if not keeps_dymos:
        edits.remove_dymos(graph)
    if base in MODES:
        edits.add_alg(graph)
    else:
        edits.remove_alg(graph)
    if base == "rope":
        edits.add_rope(graph)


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
    for key, node in of_class(arm.graph, *SAMPLER_NODES).items():
        free = [axis for axis in AXES if (key, f"{axis}_motion") not in arm.settings]
        if len(free) == len(AXES):
            raise WorkflowError("Say what motion to ask for, as in sampler,object_motion=7.")
        for axis in free:
            node["inputs"].setdefault(f"{axis}_rule", "any")
