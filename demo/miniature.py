"""The miniature's scenes, made through ComfyUI's queue: the two intensities, and ALG's steps."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from torch import Tensor

from ..client.graph import Graph, upstream
from ..client.queue import Client
from ..client.replies import Output
from ..client.workflow import load_workflow, with_inputs, with_setting
from ..media.video import read_image
from ..motion.target import Dial, is_within
from ..study.cases import SAMPLES
from .layout import GAP, WIDTH, heading, page, row

SAMPLE = SAMPLES.with_name("astronaut.jpg")
ASKS = ((2, 2), (8, 2), (2, 8), (8, 8))  # object and camera
# Each method's workflow, and the node in it that takes the two intensities.
METHODS = {
    "Set the Motion": ("miniature_dials", "MotionStoneSampler"),
    "Adapter": ("miniature_adapter", "MotionStoneIntensity"),
}
MAX_RUNS = 8  # twice the default, since a fast ball takes several seeds
SLOWDOWN, LOOPS = 2, 5  # times that each frame is shown, and each clip


def miniature_scene(client: Client, seed: int | None) -> Iterator[Tensor]:
    title = heading(
        "The miniature: ask for object and camera motion, from 1 to 10",
        "This tiny bundled model shows that the nodes work, not what they do for a real model.",
        f"Set the Motion may try {MAX_RUNS} takes. An adapter is an add-on trained for one model.",
        "Played at half speed.",
    )
    grid = [[_captioned_clip(client, seed, method, *ask) for ask in ASKS] for method in METHODS]
    side = (WIDTH + GAP) // len(ASKS) - GAP

    def page_at(index: int) -> Tensor:
        tiles = ([(clip[index], caption) for clip, caption in clips] for clips in grid)
        return page(title, *(row(each, side) for each in tiles))

    first_clip, _ = grid[0][0]
    return map(page_at, [n // SLOWDOWN for n in range(SLOWDOWN * len(first_clip))] * LOOPS)


def alg_steps(client: Client, picture: Path, seed: int | None) -> tuple[list[int], int]:
    """Queue a picture with ALG on. Returns the filtered steps, and the number of all.

    The clip is not shown, since the miniature turns any picture into a ball over a lagoon.
    """
    graph = with_inputs(load_workflow("miniature_compare"), image=client.upload(picture))
    report = _node_id(graph, "UnfreezeReport")
    graph = {key: graph[key] for key in upstream(graph, [report])}
    [run] = client.run(with_inputs(graph, seed=seed)).report(report)["alg"]
    return run["filtered_steps"], run["total_steps"]


def _captioned_clip(
    client: Client, seed: int | None, method: str, subject: int, camera: int
) -> tuple[list[Tensor], str]:
    """Runs a shipped workflow, with a preview in place of Save Video to get exact frames."""
    name, node = METHODS[method]
    settings: dict[str, object] = {"object_motion": subject, "camera_motion": camera}
    if node == "MotionStoneSampler":  # Its workflow asks for a minimum, and any camera.
        settings |= {"object_rule": "about", "camera_rule": "about"}
        settings |= {"max_runs": MAX_RUNS, "drafts": MAX_RUNS}
    graph = load_workflow(name)
    for setting, value in settings.items():
        graph = with_setting(graph, f"{node}.{setting}", str(value))
    for kind in ("SaveVideo", "UnfreezeReport"):
        del graph[_node_id(graph, kind)]
    images = graph[_node_id(graph, "CreateVideo")]["inputs"]["images"]
    graph["frames"] = {"class_type": "PreviewImage", "inputs": {"images": images}}
    result = client.run(with_inputs(graph, seed=seed))

    frames = []
    with TemporaryDirectory() as folder:
        for file in result.outputs["frames"]["images"]:
            client.download(Output("frames", **file), Path(folder, "frame.png"))
            frames.append(read_image(Path(folder, "frame.png")))
    scores, lines = result.report(_node_id(graph, "MotionStoneEstimate")), [method]
    for axis, asked in (("object", subject), ("camera", camera)):
        got = scores[f"{axis}_motion"]
        outcome = "got" if is_within(got, *Dial(asked).bounds) else "missed,"
        lines.append(f"{axis} {asked}: {outcome} {got:.1f}")
    return frames, "\n".join(lines)


def _node_id(graph: Graph, class_type: str) -> str:
    return next(key for key, node in graph.items() if node["class_type"] == class_type)
