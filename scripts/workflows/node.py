"""One node of a workflow, read from the host's schema for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]
STEERING_NODES = ("MotionStoneSampler", "MotionStoneSamplerCustom")


class Wire(NamedTuple):
    node: "Node"
    slot: int


@dataclass(eq=False)
class Node:
    type: str
    title: str
    group: str
    schema: Json
    wires: dict[str, Wire]
    widgets: Json
    seed_control: str = "fixed"
    id: int = 0
    box: list[int] = field(default_factory=list)  # x, y, width, height

    def __getitem__(self, slot: int) -> Wire:
        return Wire(self, slot)

    @property
    def ours(self) -> bool:
        return str(self.schema.get("category")).startswith("Unfreeze")

    @property
    def saved_widgets(self) -> list[Any]:
        """The canvas also saves the widgets that it adds itself."""
        values = []
        for name, _, options in inputs_of(self.schema):
            if name in self.widgets:
                values.append(self.widgets[name])
                if options.get("control_after_generate", name in ("seed", "noise_seed")):
                    values.append(self.seed_control)
                if options.get("image_upload") or options.get("video_upload"):
                    values.append("image")
        return values


def inputs_of(schema: Json) -> Iterator[tuple[str, Any, Json]]:
    """Each input's name, type and options. One that grows as it is wired has three sockets."""
    for section in ("required", "optional"):
        for name, (input_type, *rest) in schema["input"].get(section, {}).items():
            options = rest[0] if rest else {}
            if input_type == "COMFY_AUTOGROW_V3":
                [(prefix, socket_type, _)] = inputs_of(options["template"])
                sockets = options["template"].get("names") or [f"{prefix}{n}" for n in range(3)]
                yield from ((f"{name}.{socket}", socket_type, {}) for socket in sockets[:3])
            else:
                yield name, input_type, options


def first_value(input_type: Any, options: Json) -> Any:
    """A widget's first value, or None for an input that is only a socket."""
    if options.get("forceInput"):
        return None
    if isinstance(input_type, list) or "COMBO" in input_type:
        choices = input_type if isinstance(input_type, list) else options["options"]
        first = next(iter(choices), "")
        return options.get("default", first["key"] if isinstance(first, dict) else first)
    input_type = options.get("widgetType", input_type)
    blank = {"INT": 0, "FLOAT": 0.0, "STRING": "", "BOOLEAN": False}
    return options.get("default", blank[input_type]) if input_type in blank else None
