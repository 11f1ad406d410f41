"""Where nodes go. The top row has all that an artist sets or reads, and the rest lies below."""

from .node import STEERING_NODES, Json, Node, inputs_of

ABOUT, INPUTS, MOTION, RESULT = "Read me", "Your input", "Motion", "Result"
MODEL, CONDITIONING, SAMPLING = "Models", "Conditioning", "Sampling"
SECOND_STAGE, RETRY, DECODING = "Second stage", "Retry, if the first take fails", "Decoding"
CLIPS = ("First clip", "Second clip", "Third clip")
SEED_TITLE = "Seed"
TOP_ROW = (ABOUT, INPUTS, MOTION, RESULT)
_ROWS = (
    TOP_ROW,
    (MODEL, CONDITIONING, SAMPLING, RETRY, SECOND_STAGE, DECODING),
    *((clip,) for clip in CLIPS),
)

# Nodes 2.0 draws the taller widgets, so these are its sizes.
_GAP, _MARGIN, _TITLE, _SLOT, _WIDGET, _TEXT, _FOOTER = 16, 12, 30, 24, 28, 85, 32
# The top row must fit a window of 1440 px.
_WIDTHS = {"MarkdownNote": 310, "SaveVideo": 340, "UnfreezeMiniature": 340}
# Room for what a node shows once it has run.
_SHOWN = {
    "ALGGuider": 120,
    "ALGPatchModel": 120,
    "DyMoSPatchModel": 120,
    "GetImageSize": 60,
    "LoadImage": 260,
    "LoadVideo": 300,
    "MotionCompare": 680,
    "MotionGate": 260,
    "MotionRepair": 260,
    "MotionRepairFrames": 260,
    "MotionStoneEstimate": 440,
    "MotionStoneSampler": 820,
    "MotionStoneSamplerCustom": 820,
    "MotionStoneScout": 1300,
    "PreviewAny": 180,
    "SaveVideo": 560,  # portrait
    "UnfreezeReport": 200,
}


def lay_out(nodes: list[Node]) -> list[Json]:
    """Give every node its box, and return the groups' frames."""
    groups: list[Json] = []
    top = 0
    for row in _ROWS:
        left, bottom = 0, top
        if groups and not any(node.group == MODEL for node in nodes):
            left = groups[2]["bounding"][0]  # the model is among the inputs: go on from there
        for name in row:
            if members := [node for node in nodes if node.group == name]:
                columns = _stacked(members) if row is TOP_ROW else _by_wiring(members)
                width, height = _place(columns, left, top)
                colour = "#8AA" if row is TOP_ROW else "#3f789e"
                frame = {"title": name, "bounding": [left, top, width, height], "color": colour}
                groups.append({"id": len(groups) + 1, "font_size": 24, "flags": {}, **frame})
                left, bottom = left + width + _GAP, max(bottom, top + height + _GAP)
        top = bottom
    return groups


def _stacked(members: list[Node]) -> list[list[Node]]:
    """One column, with the seed and other numbers on top, and the tall pictures last.

    The saved video has its own.
    """
    videos = [node for node in members if node.type == "SaveVideo"]
    others = [node for node in members if node not in videos]
    others.sort(key=lambda node: (node.title != SEED_TITLE, not node.type.startswith("Primitive")))
    others.sort(key=lambda node: node.type == "LoadImage")
    return [column for column in (videos, others) if column]


def _by_wiring(members: list[Node]) -> list[list[Node]]:
    """Each node right of those that feed it, and as near as it can be to those that it feeds."""
    column: dict[Node, int] = {}
    for node in members:
        column[node] = max((column.get(w.node, -1) + 1 for w in node.wires.values()), default=0)
    for node in reversed(members):
        users = (user for user in members for wire in user.wires.values() if wire.node is node)
        column[node] = min((column[user] - 1 for user in users), default=column[node])
    return [[n for n in members if column[n] == index] for index in sorted({*column.values()})]


def _place(columns: list[list[Node]], left: int, top: int) -> tuple[int, int]:
    """Stack a group's nodes in their columns. Returns its width and height."""
    x, bottom = left + _MARGIN, top
    for stack in columns:
        y, width = top + _TITLE + _MARGIN, max(_size(node)[0] for node in stack)
        for node in stack:
            node.box = [x, y + _TITLE, width, _size(node)[1]]
            y += _TITLE + node.box[3] + _FOOTER
        x, bottom = x + width + _GAP, max(bottom, y)
    return x - _GAP + _MARGIN - left, bottom - top


def _size(node: Node) -> tuple[int, int]:
    inputs = list(inputs_of(node.schema))
    slots = max(len(inputs) - len(node.widgets), len(node.schema["output"]))
    height = 40 + slots * _SLOT + len(node.saved_widgets) * _WIDGET + _SHOWN.get(node.type, 0)
    height += _TEXT * sum(bool(options.get("multiline")) for _, _, options in inputs)
    if node.type == "MarkdownNote":
        lines = node.widgets["text"].splitlines()
        height += sum(18 + 20 * (len(line.split("](")[0]) // 33) for line in lines)
    if node.type == "UnfreezeReport" and _drafted(node):
        height += 340  # It lists the drafts.
    reports = node.ours and node.type in _SHOWN
    return _WIDTHS.get(node.type, 400 if reports else 300 if node.widgets else 240), height


def _drafted(node: Node) -> bool:
    drafts = node.type in (*STEERING_NODES, "MotionStoneScout")
    return drafts or any(_drafted(wire.node) for wire in node.wires.values())
