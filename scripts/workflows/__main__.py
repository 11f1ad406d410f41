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
from . import alg as workflow_alg
from . import intensity as workflow_intensity
from .canvas import Canvas, Json
from .parts import model_links

HOW_TO = """**To use it**

1. Choose a **Start image**. It is cropped to the video's width and height.
2. Say what should happen under **Prompt**, and press Run.
3. Read the reports on the green nodes. Motion scores run from 1 to 10, on this pack's own scale.

The seed is fixed, so that you can see what a setting does: `duration` 0 turns ALG off, and a \
longer one trades likeness to the start image for motion."""


def write_all(schemas: Json) -> None:
    links = model_links()
    (WORKFLOWS / "api").mkdir(parents=True, exist_ok=True)
    for build in (*workflow_alg.WORKFLOWS, *workflow_intensity.WORKFLOWS):
        canvas, name = Canvas(schemas, links), build.__name__
        build(canvas)
        heading, *paragraphs = inspect.cleandoc(build.__doc__ or "").split("\n\n")
        paragraphs = [paragraph.replace("\n", " ") for paragraph in paragraphs]
        if not name.startswith("miniature"):
            paragraphs.append(HOW_TO)
        _write(WORKFLOWS / f"{name}.json", canvas.canvas_form(heading, "\n\n".join(paragraphs)))
        _write(WORKFLOWS / "api" / f"{name}.json", canvas.api_form())
        _thumbnail(heading).save(WORKFLOWS / f"{name}.jpg", quality=85)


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
    model, purpose = heading.split(": ")
    draw = ImageDraw.Draw(card)
    draw.text((64, 480), model, fill="white", font=ImageFont.load_default(76))
    purpose = textwrap.fill(purpose, 24)
    draw.text((64, 585), purpose, fill=(170, 205, 220), font=ImageFont.load_default(56))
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
