"""Write workflows/: canvas forms, thumbnails and API forms. Run `scripts/dev.py workflows`."""

import argparse
import inspect
import json
import tempfile
from pathlib import Path

from ...client.queue import Client
from ...client.server import start_server
from ...client.workflow import WORKFLOWS
from . import alg, dials, finishing, ltx, minimax
from .graph import Canvas
from .node import STEERING_NODES, Json
from .parts import model_links
from .thumbnails import thumbnail

# What the template browser lists, in order. The others go in a subfolder, which it does not list.
IN_BROWSER = (
    "miniature_dials",
    "repair_video",
    "wan22_4step",
    "ltx23",
    "minimax_h3",
    "wan22_dials",
    "ltx23_dials",
    "minimax_h3_dials",
    "wan22_first_last_frame",
    "wan22_keep_good_takes",
    "wan22_long_shot",
    "wan22_compare",
)
# The same result as a template, by other nodes.
API_ONLY = ("wan21_guider",)

_CHOOSE = "Say what happens in the prompt, and choose {}."
_NO_DOWNLOAD = "Download nothing. The bundled model animates balls over lagoons."
_ALG = "Too still? Raise `strength`, up to 2. Strays from your picture? Lower it. At 0, ALG is off."
_DYMOS = "Too still? Raise `strength`, up to 2. Too wild? Go under 0. At 0, DyMoS is off."
_DIALS = "Set `object_motion` and `camera_motion`, from 1 (still) to 10 (fast)."
_AT_LEAST = "Set the least `object_motion` that you will take, from 1 (still) to 10 (fast)."
_COST = (
    "A take that moves enough is kept at once. If not, the node tries again, for up to `max_runs` "
    "times as long, and keeps the nearest. To set the camera too, change `camera_rule`."
)
_RUN = "Press Run, and read the green nodes. For another take, change the seed."


def write_all(schemas: Json) -> None:
    links = model_links()
    for old in [*WORKFLOWS.rglob("*.json"), *WORKFLOWS.glob("*.jpg")]:
        old.unlink()
    modules = (alg, ltx, minimax, dials, finishing)
    for build in (build for module in modules for build in module.WORKFLOWS):
        canvas, name = Canvas(schemas, links), build.__name__
        build(canvas)
        _write(WORKFLOWS / "api" / f"{name}.json", graph := canvas.api_form())
        if name in API_ONLY:
            continue
        heading, text = inspect.cleandoc(build.__doc__ or "").split("\n\n", 1)
        file = WORKFLOWS / "more" / f"{name}.json"
        if name in IN_BROWSER:
            job, model = heading.split(": ")
            file = WORKFLOWS / f"{IN_BROWSER.index(name) + 1:02} {job} ({name}).json"
            thumbnail(job, model).save(file.with_suffix(".jpg"), quality=85)
        _write(file, canvas.canvas_form(heading, _note(graph, text)))


def _note(graph: Json, text: str) -> str:
    """All in headings, since the canvas draws plain text at 10 px. Nodes 2.0 hides code spans."""
    kinds = {node["class_type"] for node in graph.values()}
    pictures = "both images" if "WanFirstLastFrameToVideo" in kinds else "a start image"
    start = _NO_DOWNLOAD if "UnfreezeMiniature" in kinds else _CHOOSE.format(pictures)
    if "LoadVideo" in kinds:
        steps = ("Upload your clip.", "Set what it needs, as below.", "Press Run.")
    elif kinds.intersection(STEERING_NODES):
        steps = (start, _AT_LEAST, _RUN)
        text = f"{_COST}\n\n{text}"
    elif "ComfyMathExpression" in kinds:
        steps = (start, _RUN, "Still frozen? Raise the retry's strength, up to 2.")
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
