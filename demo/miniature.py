"""The miniature's scenes, made through ComfyUI's queue: the two intensities, and ALG's steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..client.graph import Graph, upstream
from ..client.queue import Client
from ..client.replies import Output, Result
from ..client.workflow import load_workflow, with_inputs, with_setting
from ..media.video import read_image
from ..motion.target import Dial, is_within
from ..study.cases import SAMPLES
from .layout import GAP, WIDTH, heading, page, row

SAMPLE = SAMPLES.with_name("astronaut.jpg")
ASKS = ((2, 2), (8, 2), (2, 8), (8, 8))  # object and camera
# Each method's workflow, and the node in it that takes the two intensities.
METHODS = {
    "Sampler": ("miniature_dials", "MotionStoneSampler"),
    "Adapter": ("miniature_adapter", "MotionStoneIntensity"),
}
MAX_RUNS = 8  # twice the default, since a fast ball takes several seeds
SLOWDOWN = 2  # times that each frame is shown
CAVEAT = "The miniature is a tiny bundled model that knows only balls over lagoons. At half speed."


@dataclass(frozen=True)
class MiniatureScenes:
    """Runs the shipped workflows, with a preview in place of Save Video to get exact frames."""

    client: Client
    run: Callable[[Graph], Result]
    scratch: Path
    seed: int | None

    def intensities(self) -> Iterator[Tensor]:
        title = heading(
            "The miniature: ask for object and camera motion, from 1 to 10",
            CAVEAT,
            f"The sampler gets up to {MAX_RUNS} runs of the model. The adapter is trained for it.",
        )
        grid = [[self._captioned_clip(method, *ask) for ask in ASKS] for method in METHODS]
        side = (WIDTH + GAP) // len(ASKS) - GAP

        def page_at(index: int) -> Tensor:
            tiles = ([(clip[index], caption) for clip, caption in clips] for clips in grid)
            return page(title, *(row(each, side) for each in tiles))

        first_clip, _ = grid[0][0]
        return map(page_at, _playback_order(first_clip, loops=3))

    def alg_steps(self, picture: Path) -> tuple[list[int], int]:
        """Queue a picture with ALG on. Returns the filtered steps, and the number of all.

        The clip is not shown, since the miniature turns any picture into a ball over a lagoon.
        """
        graph = with_inputs(load_workflow("miniature_compare"), image=self.client.upload(picture))
        report = _node_id(graph, "UnfreezeReport")
        graph = {key: graph[key] for key in upstream(graph, [report])}
        [run] = self.run(with_inputs(graph, seed=self.seed)).report(report)["alg"]
        return run["filtered_steps"], run["total_steps"]

    def _captioned_clip(self, method: str, subject: int, camera: int) -> tuple[Tensor, str]:
        name, node = METHODS[method]
        graph = with_setting(load_workflow(name), f"{node}.object_motion", str(subject))
        graph = with_setting(graph, f"{node}.camera_motion", str(camera))
        if node == "MotionStoneSampler":  # Its workflow asks for a minimum, and any camera.
            exact = {"object_rule": "about", "camera_rule": "about", "max_runs": str(MAX_RUNS)}
            for setting, value in (exact | {"drafts": str(MAX_RUNS)}).items():
                graph = with_setting(graph, setting, value)
        frames, result = self._generate(graph)
        scores, lines = result.report(_node_id(graph, "MotionStoneEstimate")), []
        for axis, asked in (("object", subject), ("camera", camera)):
            got = scores[f"{axis}_motion"]
            outcome = "got" if is_within(got, *Dial(asked).bounds) else "missed,"
            lines.append(f"{axis} {asked}: {outcome} {got:.1f}")
        return frames, "\n".join([method, *lines])

    def _generate(self, graph: Graph) -> tuple[Tensor, Result]:
        for kind in ("SaveVideo", "UnfreezeReport"):  # The report would repeat the sampler's.
            del graph[_node_id(graph, kind)]
        images = graph[_node_id(graph, "CreateVideo")]["inputs"]["images"]
        graph["frames"] = {"class_type": "PreviewImage", "inputs": {"images": images}}
        result = self.run(with_inputs(graph, seed=self.seed))
        frames = []
        for file in result.outputs["frames"]["images"]:
            self.client.download(Output("frames", **file), self.scratch / "frame.png")
            frames.append(read_image(self.scratch / "frame.png"))
        return torch.stack(frames), result


def _playback_order(clip: Tensor, loops: int) -> list[int]:
    return [n // SLOWDOWN for n in range(SLOWDOWN * len(clip))] * loops


def _node_id(graph: Graph, class_type: str) -> str:
    return next(key for key, node in graph.items() if node["class_type"] == class_type)
