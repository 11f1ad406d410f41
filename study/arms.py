"""Arms: the variants of a workflow that a study compares, written as BASE[,SETTING=VALUE...]."""

import re
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path

from ..client.errors import WorkflowError
from ..client.graph import Graph, InputId, of_class
from ..client.workflow import load_workflow
from ..sampler.alg.settings import MODES
from . import edits
from .asks import Ask, find_ask
from .settings import OUR_NAMES, Draft, input_name

MOST_ARMS = 200
BASES = ("stock", "as_is", "rope", *MODES)
EXTRAS = {"sampler": edits.swap_sampler, "repair": edits.add_repair}
_PAPERS_GRID = ("duration=0.04/0.1/0.2", "factor=1.6/2.5/4")  # section B.1 of ALG's supplement
_SWEEP = re.compile(r"([^=]+=)\s*(-?[\d.]+(?:\s*/\s*-?[\d.]+)+)")

Load = Callable[[str], Graph]


@dataclass(frozen=True)
class Arm:
    name: str
    graph: Graph
    seed_offset: int = 0
    prompt: str | None = None  # in place of the case's own, which {prompt} stands for
    ask: Ask = field(default_factory=dict)
    settings: dict[InputId, str] = field(default_factory=dict)  # those in force
    named: Collection[InputId] = ()  # where its name, and not --set, has the last word
    adapters: dict[str, str] = field(default_factory=dict)  # their files' checksums, by name
    replaced: dict[str, str] = field(default_factory=dict)  # those that have changed since

    def prompt_for(self, own: str | None) -> str | None:
        if self.prompt is None:
            return own
        if own is None and "{prompt}" in self.prompt:
            raise WorkflowError(
                "{prompt} stands for a case's own, and there is none. Give --prompt."
            )
        return self.prompt.replace("{prompt}", own or "")


def build_arms(
    texts: Sequence[str], workflow: Graph, common: Sequence[str] = (), load: Load = load_workflow
) -> list[Arm]:
    """The arms in order, each once. `common` settings go into all of them."""
    unique = list(dict.fromkeys(arm for text in texts for arm in _expand(text)))
    if len(unique) > MOST_ARMS:
        raise WorkflowError(f"A study may have {MOST_ARMS} arms. Sweep fewer values.")
    names = [",".join([Path(base).name, *settings]) for base, *settings in unique]

    arms = []
    for name, (base, *settings) in zip(names, unique, strict=True):
        whole = ",".join([base, *settings])
        try:
            draft = _build(base, settings, workflow, common, load)
        except WorkflowError as error:
            raise WorkflowError(f"Arm {whole}: {error}{_as_sweep(settings)}") from error
        name, ask = name if names.count(name) == 1 else whole, find_ask(draft.graph)
        in_force = draft.in_force()
        named = [
            p for p, setting in in_force.items() if setting in settings or setting not in common
        ]
        arms.append(Arm(name, draft.graph, draft.seed_offset, draft.prompt, ask, in_force, named))
    for setting in common:
        if not any(setting in arm.settings.values() for arm in arms):
            raise WorkflowError(
                f"--set {setting} changes no arm: each lacks that input, or sets it itself. "
                "Leave it out, or add an arm that has it."
            )
    return arms


def split_arm(text: str) -> list[str]:
    """At each comma that starts a setting, so that a value or a path may hold one."""
    return [part.strip() for part in re.split(r",(?=[^,=]+=)", text)]


def split_base(base: str) -> tuple[str, list[str]]:
    """`full+repair` as `full` and its extras. Extras alone are added to `stock`."""
    parts, extras = base.split("+"), []
    while parts and parts[-1].strip().casefold() in EXTRAS:
        extras.append(parts.pop().strip().casefold())
    return "+".join(parts).strip() if parts else "stock", extras


def _expand(text: str) -> list[tuple[str, ...]]:
    """One arm for each member of a group, and for each value of a list such as 0.5/1/1.5."""
    base, *settings = split_arm(text)
    group, plus, extras = base.partition("+")
    bases = [base]
    if group.casefold() == "modes":
        bases = [mode + plus + extras for mode in MODES]
    elif group.casefold() == "grid":
        bases = ["full" + plus + extras]
        if not any(map(_SWEEP.fullmatch, settings)):
            settings = [*_PAPERS_GRID, *settings]
    return list(islice(product(bases, *map(_values, settings)), MOST_ARMS + 1))


def _as_sweep(settings: Sequence[str]) -> str:
    """What to write for a list of numbers that has commas where slashes belong."""
    slashed = (setting.replace(",", "/") for setting in settings if "," in setting)
    sweep = next(filter(_SWEEP.fullmatch, slashed), None)
    return f" For one arm a number, write {sweep}." if sweep else ""


def _values(setting: str) -> list[str]:
    if sweep := _SWEEP.fullmatch(setting):
        return [sweep[1] + value.strip() for value in sweep[2].split("/")]
    return [setting]


def _build(
    base: str, settings: Sequence[str], workflow: Graph, common: Sequence[str], load: Load
) -> Draft:
    base, extras = split_base(base)
    kind = base.casefold()
    try:
        draft = Draft(deepcopy(workflow if kind in BASES else load(base)))
    except (WorkflowError, OSError) as error:
        others = ", ".join([*BASES, "modes", "grid", *EXTRAS])
        raise WorkflowError(f"{error} Other arms: {others}.") from error
    # First, so that they may name a node that this arm then takes out, unless they are for one
    # of ours that it may put in.
    later = [s for s in common if input_name(s) in OUR_NAMES and not draft.has_place_for(s)]
    for setting in (s for s in common if s not in later):
        draft.apply(setting)

    if kind in MODES:
        edits.add_alg(draft.graph)
    elif kind in ("stock", "rope"):
        edits.remove_alg(draft.graph)
    if kind == "rope":
        edits.add_rope(draft.graph)
    had_ask = find_ask(draft.graph)
    for extra in extras:
        EXTRAS[extra](draft.graph)
    for setting in filter(draft.has_place_for, later):
        draft.apply(setting)
    if kind in MODES:
        draft.apply(f"ALG.mode={kind}")
    for setting in settings:
        draft.apply(setting, names_alg=kind in MODES)

    for setting in settings:
        if setting not in draft.in_force().values():
            raise WorkflowError(
                f"{setting} changes nothing: another setting replaces it, or its node is not "
                "wired. Leave it out."
            )
    if "sampler" in extras and not had_ask:
        _leave_unasked_axes_free(draft)
    edits.refuse_several_clips(draft.graph)
    return draft


def _leave_unasked_axes_free(draft: Draft) -> None:
    for key, node in of_class(draft.graph, edits.SAMPLER).items():
        free = [axis for axis in edits.AXES if (key, f"{axis}_motion") not in draft.written]
        if len(free) == len(edits.AXES):
            raise WorkflowError("Say what motion to ask for, as in sampler,object_motion=7.")
        for axis in free:
            node["inputs"].setdefault(f"{axis}_rule", "any")
