"""A graph of ComfyUI nodes, saved in canvas form and in API form."""

from typing import Any

from .layout import ABOUT, MODEL, MOTION, SEED_TITLE, TOP_ROW, lay_out
from .node import Json, Node, Wire, first_value, inputs_of

_NOTE = {"input": {"required": {"text": ["STRING", {}]}}, "output": [], "output_name": []}
# The canvas's own node, which sets the widgets that it is wired to and is no part of a job.
_PRIMITIVE = {
    "input": {"required": {"seed": ["INT", {}]}},
    "output": ["INT"],
    "output_name": ["INT"],
}


class Canvas:
    def __init__(self, schemas: Json, model_links: Json) -> None:
        """`schemas` is the host's /object_info; `model_links` has the links for each file name."""
        self._schemas, self._model_links = schemas, model_links
        self._nodes: list[Node] = []
        self._last_id = 0

    def add(self, group: str, kind: str, title: str = "", /, **inputs: Any) -> Node:
        """Add a node. An input is a value, a node's output (`node[1]`) or a node (its first).

        Ids follow the order of adding, and services refer to them: add a new node last.
        """
        schema = self._schemas[kind]
        if unknown := inputs.keys() - {name for name, _, _ in inputs_of(schema)}:
            raise ValueError(f"{kind} has no input {', '.join(unknown)}")
        given = {name: x[0] if isinstance(x, Node) else x for name, x in inputs.items()}
        wires = {name: x for name, x in given.items() if isinstance(x, Wire)}
        widgets = {
            name: default if name in wires else given.get(name, default)
            for name, input_type, options in inputs_of(schema)
            if (default := first_value(input_type, options)) is not None
        }
        title = title or schema["display_name"] or kind
        self._last_id += 1
        node = Node(kind, title, group, schema, wires, widgets, id=self._last_id)
        self._nodes.append(node)
        return node

    def skip_id(self, count: int = 1) -> None:
        """In the place of released nodes that have gone, so that the later ones keep their ids."""
        self._last_id += count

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
        """With a note that holds `text`, and one that says where to get each model file.

        Call it after `api_form`, since it adds nodes that only the canvas knows.
        """
        notes = [(heading, ABOUT, text)]
        if models := {m["name"]: m for node in self._nodes for m in self._models(node)}:
            lines = (f"- {m['directory']}/ [{name}]({m['url']})" for name, m in models.items())
            notes.append(("Model files", MODEL, "\n".join(lines)))
        self._bring_seeds_to_top_row()
        nodes = [
            Node("MarkdownNote", title, group, _NOTE, {}, {"text": text}, id=number)
            for number, (title, group, text) in enumerate(notes, self._last_id + 1)
        ] + self._nodes
        groups = lay_out(nodes)
        saved = {node.id: self._saved(node) for node in nodes}
        links: list[list[Any]] = []
        for node in nodes:
            for index, socket in enumerate(saved[node.id]["inputs"]):
                if wire := node.wires.get(socket["name"]):
                    socket["link"] = len(links) + 1
                    output = saved[wire.node.id]["outputs"][wire.slot]
                    output["links"].append(socket["link"])
                    if wire.node.type == "PrimitiveNode":
                        output["widget"] = socket["widget"]
                    ends = (wire.node.id, wire.slot, node.id, index)
                    links.append([socket["link"], *ends, output["type"]])
        left, _, width, _ = max(group["bounding"] for group in groups if group["title"] in TOP_ROW)
        return {
            "last_node_id": max(saved),
            "last_link_id": len(links),
            "nodes": list(saved.values()),
            "links": links,
            "groups": groups,
            "config": {},
            "extra": {"unfreeze_top_row": left + width},  # web/unfreeze.js opens on it.
            "version": 0.4,
        }

    def _bring_seeds_to_top_row(self) -> None:
        seeds = [
            (node, name)
            for node in self._nodes
            for name in node.widgets.keys() & {"seed", "noise_seed"} - node.wires.keys()
            if node.group not in TOP_ROW and node.widgets.get("add_noise") != "disable"
        ]
        if seeds:
            first, name = seeds[0]
            self._last_id += 1
            value = {"seed": first.widgets[name]}
            seed = Node(
                "PrimitiveNode", SEED_TITLE, MOTION, _PRIMITIVE, {}, value, id=self._last_id
            )
            self._nodes.append(seed)
            for node, name in seeds:
                node.wires[name] = seed[0]

    def _models(self, node: Node) -> list[Json]:
        files = (value for value in node.widgets.values() if str(value).endswith(".safetensors"))
        return [link for name in files for link in self._model_links[name]]

    def _saved(self, node: Node) -> Json:
        sockets = [
            {"name": name, "type": input_type, "link": None}
            | ({"widget": {"name": name}} if name in node.widgets else {})
            for name, input_type, _ in inputs_of(node.schema)
            if name in node.wires or name not in node.widgets
        ]
        outputs = zip(node.schema["output_name"], node.schema["output"], strict=True)
        models = self._models(node)
        return {
            "id": node.id,
            "type": node.type,
            "title": node.title,
            "pos": node.box[:2],
            "size": node.box[2:],
            "flags": {},
            "order": node.id - 1,
            "mode": 0,
            "inputs": sorted(sockets, key=lambda socket: "widget" in socket),
            "outputs": [{"name": name, "type": kind, "links": []} for name, kind in outputs],
            "properties": {"Node name for S&R": node.type} | ({"models": models} if models else {}),
            "widgets_values": node.saved_widgets,
        } | ({"color": "#233", "bgcolor": "#355"} if node.ours else {})
