"""A graph of ComfyUI nodes that lays itself out, and saves in canvas form and in API form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

ABOUT, INPUTS, MODEL, MOTION = "Read me", "Start image and prompt", "Model", "Motion"
SAMPLING, SECOND_STAGE, RESULT = "Sampling", "Second stage", "Result"
# Stages run left to right. Each is a stack of rows, and each row a run of groups.
_STAGES = ([[ABOUT, INPUTS], [MODEL, MOTION]], [[SAMPLING]], [[SECOND_STAGE]], [[RESULT]])
# With no models to load, the note goes above the inputs.
_COMPACT = ([[ABOUT], [INPUTS]], [[SAMPLING]], [[RESULT]])
_GAP, _MARGIN, _TITLE, _SLOT, _WIDGET, _TEXT = 40, 20, 30, 20, 24, 120
_WIDTHS = {"MarkdownNote": 520, "SaveVideo": 460, "MotionStoneEstimate": 460, "VAEDecode": 160}
_WIDTHS["MotionStoneScout"] = 640
# Room for what a node shows once it has run.
_SHOWN = {
    "ALGGuider": 110,
    "ALGPatchModel": 110,
    "LoadImage": 270,
    "MotionCompare": 160,
    "MotionStoneEstimate": 380,
    "MotionStoneScout": 640,
    "PreviewAny": 180,
    "SaveVideo": 360,
    "UnfreezeMiniature": 60,
}
_OURS = ("ALG", "Motion", "Unfreeze")


class Wire(NamedTuple):
    node: "Node"
    slot: int


@dataclass(eq=False)
class Node:
    id: int
    type: str
    title: str
    group: str
    schema: Json
    wires: dict[str, Wire]
    widgets: Json
    position: list[int] = field(default_factory=list)

    def __getitem__(self, slot: int) -> Wire:
        return Wire(self, slot)

    @property
    def column(self) -> int:
        """Just right of everything in its group that feeds it."""
        sources = (wire.node for wire in self.wires.values() if wire.node.group == self.group)
        return max((source.column + 1 for source in sources), default=0)

    @property
    def size(self) -> list[int]:
        inputs = list(_inputs(self.schema))
        slots = max(len(inputs) - len(self.widgets), len(self.schema["output"]))
        height = 14 + slots * _SLOT + len(self.saved_widgets) * _WIDGET + _SHOWN.get(self.type, 0)
        height += _TEXT * sum(bool(options.get("multiline")) for _, _, options in inputs)
        if self.type == "MarkdownNote":
            height += min(400, 40 + len(self.widgets["text"]) // 5)
        wordy = any(len(str(value)) > 10 for value in self.widgets.values())
        wide = wordy or len(self.widgets) > 2 or len(self.title) > 22 or self.type in _SHOWN
        return [_WIDTHS.get(self.type, 320 if wide else 250), height]

    @property
    def saved_widgets(self) -> list[Any]:
        """The canvas also saves the widgets that it adds itself."""
        values = []
        for name, _, options in _inputs(self.schema):
            if name in self.widgets:
                values.append(self.widgets[name])
                if options.get("control_after_generate", name in ("seed", "noise_seed")):
                    values.append("fixed")
                if options.get("image_upload"):
                    values.append("image")
        return values


class Canvas:
    def __init__(self, schemas: Json, model_links: Json) -> None:
        """`schemas` is the host's /object_info; `model_links` has a link for each file name."""
        self._schemas, self._model_links = schemas, model_links
        self._nodes: list[Node] = []

    def add(self, group: str, kind: str, title: str = "", /, **inputs: Any) -> Node:
        """Add a node. An input is a value, a node's output (`node[1]`) or a node (its first)."""
        schema = self._schemas[kind]
        if unknown := inputs.keys() - {name for name, _, _ in _inputs(schema)}:
            raise ValueError(f"{kind} has no input {', '.join(unknown)}")
        given = {name: x[0] if isinstance(x, Node) else x for name, x in inputs.items()}
        wires = {name: x for name, x in given.items() if isinstance(x, Wire)}
        widgets = {
            name: default if name in wires else given.get(name, default)
            for name, input_type, options in _inputs(schema)
            if (default := _default(input_type, options)) is not None
        }
        title = title or schema["display_name"] or kind
        self._nodes.append(Node(len(self._nodes) + 1, kind, title, group, schema, wires, widgets))
        return self._nodes[-1]

    def api_form(self) -> Json:
        return {
            str(node.id): {
                "inputs": node.widgets
                | {name: [str(wire.node.id), wire.slot] for name, wire in node.wires.items()},
                "class_type": node.type,
                "_meta": {"title": node.title},
            }
            for node in self._nodes
        }

    def canvas_form(self, heading: str, text: str) -> Json:
        """With a note that holds `text`, and where to get each model file."""
        models = {m["name"]: m for node in self._nodes for m in self._models(node)}
        if models:
            text += "\n\n**Models**\n" + "".join(
                f"\n- `{m['directory']}/` [{name}]({m['url']})" for name, m in models.items()
            )
        schema = {"input": {"required": {"text": ["STRING", {}]}}, "output": [], "output_name": []}
        note = Node(
            len(self._nodes) + 1, "MarkdownNote", heading, ABOUT, schema, {}, {"text": text}
        )
        nodes = [*self._nodes, note]
        groups = _lay_out(nodes)
        saved = {node.id: self._saved(node) for node in nodes}
        links: list[list[Any]] = []
        for node in nodes:
            for index, socket in enumerate(saved[node.id]["inputs"]):
                if wire := node.wires.get(socket["name"]):
                    socket["link"] = len(links) + 1
                    output = saved[wire.node.id]["outputs"][wire.slot]
                    output["links"].append(socket["link"])
                    ends = (wire.node.id, wire.slot, node.id, index)
                    links.append([socket["link"], *ends, output["type"]])
        return {
            "last_node_id": len(nodes),
            "last_link_id": len(links),
            "nodes": list(saved.values()),
            "links": links,
            "groups": groups,
            "config": {},
            # Fitted to the window, a long graph is drawn too small to have any text.
            "extra": {"ds": {"scale": 0.6, "offset": [110, 170]}},
            "version": 0.4,
        }

    def _models(self, node: Node) -> list[Json]:
        files = (value for value in node.widgets.values() if str(value).endswith(".safetensors"))
        return [self._model_links[name] for name in files]

    def _saved(self, node: Node) -> Json:
        sockets = [
            {"name": name, "type": input_type, "link": None}
            | ({"widget": {"name": name}} if name in node.widgets else {})
            for name, input_type, _ in _inputs(node.schema)
            if name in node.wires or name not in node.widgets
        ]
        outputs = zip(node.schema["output_name"], node.schema["output"], strict=True)
        models = self._models(node)
        return {
            "id": node.id,
            "type": node.type,
            "title": node.title,
            "pos": node.position,
            "size": node.size,
            "flags": {},
            "order": node.id - 1,
            "mode": 0,
            "inputs": sorted(sockets, key=lambda socket: "widget" in socket),
            "outputs": [{"name": name, "type": kind, "links": []} for name, kind in outputs],
            "properties": {"Node name for S&R": node.type} | ({"models": models} if models else {}),
            "widgets_values": node.saved_widgets,
        } | ({"color": "#233", "bgcolor": "#355"} if node.type.startswith(_OURS) else {})


def _inputs(schema: Json) -> Iterator[tuple[str, Any, Json]]:
    for section in ("required", "optional"):
        for name, (input_type, *options) in schema["input"].get(section, {}).items():
            yield name, input_type, options[0] if options else {}


def _default(input_type: Any, options: Json) -> Any:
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


def _lay_out(nodes: list[Node]) -> list[Json]:
    """Give every node its position, and return the groups' frames."""
    groups: list[Json] = []
    stage_left = 0
    for stage in _STAGES if any(node.group == MODEL for node in nodes) else _COMPACT:
        top = 0
        for row in stage:
            left, bottom = stage_left, top
            for name in row:
                if members := [node for node in nodes if node.group == name]:
                    width, height = _place(members, left, top)
                    colour = "#8AA" if name == MOTION else "#3f789e"
                    frame = {"title": name, "bounding": [left, top, width, height], "color": colour}
                    groups.append({"id": len(groups) + 1, "font_size": 24, "flags": {}, **frame})
                    left, bottom = left + width + _GAP, max(bottom, top + height + _GAP)
            top = bottom
        stage_left = max(group["bounding"][0] + group["bounding"][2] for group in groups) + _GAP
    return groups


def _place(members: list[Node], left: int, top: int) -> tuple[int, int]:
    """Stack a group's nodes in their columns. Returns its width and height."""
    x, bottom = left + _MARGIN, top
    columns = {node: node.column for node in members}
    if members[0].group in (SAMPLING, SECOND_STAGE):  # keep a sampler's settings next to it
        for node in reversed(members):
            users = (user for user in members for wire in user.wires.values() if wire.node is node)
            columns[node] = min((columns[user] - 1 for user in users), default=node.column)
    for column in range(max(columns.values()) + 1):
        stack = [node for node in members if columns[node] == column]
        y = top + _TITLE + _MARGIN
        for node in stack:
            node.position = [x, y + _TITLE]
            y += _TITLE + node.size[1] + _MARGIN
        x, bottom = x + max(node.size[0] for node in stack) + _GAP, max(bottom, y)
    return x - _GAP + _MARGIN - left, bottom - top
