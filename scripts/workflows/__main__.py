"""Write workflows/: canvas forms, thumbnails and API forms. Run `scripts/dev.py workflows`."""

import argparse
import inspect
import json
import tempfile
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ...client.queue import Client
from ...client.server import start_server
from ...client.workflow import WORKFLOWS
from . import alg, dials, finishing, ltx, minimax
from .graph import Canvas
from .node import STEERING_NODES, Json
from .parts import model_links

# The same result as a template, by other nodes.
API_ONLY = ("wan21_guider",)

_CHOOSE = "Choose a start image, and say what happens in the prompt."
_NO_DOWNLOAD = "Download nothing. The bundled model animates balls over lagoons."
_ALG = "Too still? Raise `strength`, up to 2. Strays from your picture? Lower it. At 0, ALG is off."
_DYMOS = "Too still? Raise `strength`, up to 2. Too wild? Go under 0. At 0, DyMoS is off."
_DIALS = "Set `object_motion` and `camera_motion`, from 1 (still) to 10 (fast)."
_AT_LEAST = "Set the least `object_motion` that you will take, from 1 (still) to 10 (fast)."
_COST = (
    "If the first take moves enough it is kept, at no extra pass. If not, the node tries again, "
    "for at most `max_runs` times the passes of one take, and keeps the nearest. To set the camera "
    "too, change `camera_rule`."
)
_RUN = "Press Run, and read the green nodes."


def write_all(schemas: Json) -> None:
    links = model_links()
    modules = (alg, ltx, minimax, dials, finishing)
    for build in (build for module in modules for build in module.WORKFLOWS):
        canvas, name = Canvas(schemas, links), build.__name__
        build(canvas)
        _write(WORKFLOWS / "api" / f"{name}.json", graph := canvas.api_form())
        if name not in API_ONLY:
            heading, text = inspect.cleandoc(build.__doc__ or "").split("\n\n", 1)
            _write(WORKFLOWS / f"{name}.json", canvas.canvas_form(heading, _note(graph, text)))
            _thumbnail(heading).save(WORKFLOWS / f"{name}.jpg", quality=85)


def _note(graph: Json, text: str) -> str:
    """All in headings, since the canvas draws plain text at 10 px. Nodes 2.0 hides code spans."""
    kinds = {node["class_type"] for node in graph.values()}
    start = _NO_DOWNLOAD if "UnfreezeMiniature" in kinds else _CHOOSE
    if "LoadVideo" in kinds:
        steps = ("Upload your clip.", "Set what it needs, as below.", _RUN)
    elif kinds.intersection(STEERING_NODES):
        steps = (start, _AT_LEAST, _RUN)
        text = f"{_COST}\n\n{text}"
    elif "MotionStoneIntensity" in kinds:
        steps = (start, _DIALS, _RUN)
    else:
        steps = (start, _RUN, _DYMOS if "DyMoSPatchModel" in kinds else _ALG)
    lines = [f"## {number}. {step}" for number, step in enumerate(steps, 1)]
    lines += [f"### {' '.join(paragraph.split())}" for paragraph in text.split("\n\n")]
    return "\n\n".join(lines).replace("`", "*")


def _write(path: Path, content: Json) -> None:
    """A node a line, which keeps the files short and their diffs legible."""
    one_line = json.JSONEncoder(ensure_ascii=False).encode

    def lines(value: object) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(f"    {one_line(item)}" for item in value) + "\n  ]"
        return one_line(value)

    body = ",\n".join(f'  "{key}": {lines(value)}' for key, value in content.items())
    path.write_text(f"{{\n{body}\n}}\n", encoding="utf-8", newline="\n")


def _thumbnail(heading: str) -> Image.Image:
    """A title card, under a ball that thaws and leaps. It shows no model's output."""
    card = Image.new("RGB", (800, 800), (18, 30, 40))
    for step in range(6):
        x, y, thaw = 130 + 108 * step, 350 - 125 * step + 18 * step**2, step / 5
        ball = Image.new("L", card.size)
        ImageDraw.Draw(ball).ellipse((x - 48, y - 48, x + 48, y + 48), fill=130 + 25 * step)
        colour = (round(110 + 145 * thaw), round(190 - 20 * thaw), round(255 - 195 * thaw))
        card.paste(colour, mask=ball.filter(ImageFilter.GaussianBlur(14 * (1 - thaw))))
    purpose, model = heading.split(": ")
    draw = ImageDraw.Draw(card)
    draw.text((48, 480), purpose, fill="white", font=ImageFont.load_default(62))
    model = textwrap.fill(model, 26)
    draw.text((48, 575), model, fill=(170, 205, 220), font=ImageFont.load_default(54))
    return card.reduce(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", help="a ComfyUI that runs this checkout (default: start one)")
    if address := parser.parse_args().server:
        write_all(Client(address).node_schemas())
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        start_server(base_directory=Path(folder), cpu=True) as server,
    ):
        write_all(Client(server.url).node_schemas())


if __name__ == "__main__":
    main()
