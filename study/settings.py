"""Validating an arm's settings: against our nodes' own widgets, or a server's schemas."""

from ..client.errors import WorkflowError
from ..client.graph import ALG_NODES, DYMOS_NODE, Graph, InputId
from ..client.schemas import Schemas, input_specs, parse_value
from ..client.workflow import split_setting
from ..filters.lowpass import DownUp
from ..filters.ranges import widgets_of
from ..motion.repair import RepairSettings
from ..sampler.alg.settings import ALGSettings
from ..sampler.dymos.settings import DyMoSSettings
from ..sampler.steering.settings import SteeringSettings
from .edits import REPAIR, SAMPLER

# The nodes that an arm may add or set, with the classes that declare their widgets.
_SETTINGS = dict.fromkeys(ALG_NODES, ALGSettings) | {
    "ALGFilterDownUp": DownUp,
    DYMOS_NODE: DyMoSSettings,
    SAMPLER: SteeringSettings,
    REPAIR: RepairSettings,
}
_OUR_INPUTS = {
    node: {name: [widget.io_type, widget.options] for name, widget in widgets_of(settings).items()}
    for node, settings in _SETTINGS.items()
}
# In the form of /object_info. An arm is built with no server, and may set an input that the
# workflow's file lacks.
OUR_SCHEMAS = {name: {"input": {"optional": inputs}} for name, inputs in _OUR_INPUTS.items()}
OUR_INPUT_NAMES = {name for inputs in _OUR_INPUTS.values() for name in inputs}
LEVER_INPUT_NAMES = {
    "ALG": {*widgets_of(ALGSettings), *widgets_of(DownUp)},
    "DyMoS": {*widgets_of(DyMoSSettings)},
}


def input_name(setting: str) -> str:
    """The INPUT of NODE.INPUT=VALUE, in lower case."""
    return split_setting(setting)[0].rpartition(".")[2].casefold()


def needs_server(graph: Graph, settings: dict[InputId, str]) -> bool:
    """Whether any of these inputs is not one of those widgets, so only a server can check it."""
    return any(
        key and name not in _OUR_INPUTS.get(graph[key]["class_type"], ()) for key, name in settings
    )


def check_values(graph: Graph, settings: dict[InputId, str], schemas: Schemas) -> None:
    """Refuse a value that the server would refuse, or would convert to a different one."""
    for (key, name), setting in settings.items():
        if key and (spec := input_specs(graph[key]["class_type"], schemas).get(name)):
            (target, text), value = split_setting(setting), graph[key]["inputs"][name]
            if not spec.is_widget and spec.kind.isidentifier():
                raise WorkflowError(f"{target} takes a wire, not a value. Rewire it in ComfyUI.")
            if (parsed := parse_value(target, text, value, spec)) != value:
                raise WorkflowError(f"ComfyUI would not take {setting}. Write {target}={parsed}.")
