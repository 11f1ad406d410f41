"""The miniature through ComfyUI's queue: the two dials, and a picture with ALG on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..client.graph import Graph
from ..client.queue import Client
from ..client.replies import Output, Result
from ..client.workflow import load_workflow, with_inputs, with_setting
from ..media.captions import resize
from ..media.video import read_image
from ..study.cases import SAMPLES
from .layout import GAP, WIDTH, heading, page, row

SAMPLE = SAMPLES.with_name("cameraman.jpg")
ASKS = ((2, 2), (8, 2), (2, 8), (8, 8))  # object and camera
# The workflow, and its node that takes the two intensities.
WAYS = {
    "Sampler": ("miniature_dials", "MotionStoneSampler"),
    "Adapter": ("miniature_adapter", "MotionStoneIntensity"),
}
SLOWDOWN = 2
MINIATURE = (
    "The miniature is a tiny bundled model that knows only balls over lagoons. At half speed."
)


@dataclass(frozen=True)
class Miniature:
    """Runs the shipped workflows, with a preview in place of Save Video to get exact frames."""

    client: Client
    run: Callable[[Graph], Result]
    scratch: Path
    seed: int | None

    def dials(self) -> Iterator[Tensor]:
        title = heading(
            "The miniature: ask for object and camera motion, from 1 to 10",
            MINIATURE,
            "The sampler steers the model as it is. The adapter is trained for it.",
        )
        takes = [[self._ask(way, *ask) for ask in ASKS] for way in WAYS]
        side = (WIDTH + GAP) // len(ASKS) - GAP
        return (
            page(title, *(row([(clip[n], words) for clip, words in way], side) for way in takes))
            for n in _played(takes[0][0][0], loops=3)
        )

    def with_alg(self, picture: Path) -> Iterator[Tensor]:
        title = heading(
            "A check of the wiring: a picture through the queue, with ALG on",
            MINIATURE,
            "It spoils any other picture, so this is not what ALG does for a real model.",
        )
        graph = with_inputs(load_workflow("miniature_compare"), image=self.client.upload(picture))
        clip, _ = self._frames(graph)
        height = WIDTH * clip.shape[1] // clip.shape[2]
        return (page(title, resize(clip[n], height, WIDTH)) for n in _played(clip, loops=2))

    def _ask(self, way: str, subject: int, camera: int) -> tuple[Tensor, str]:
        name, node = WAYS[way]
        graph = with_setting(load_workflow(name), f"{node}.object_motion", str(subject))
        graph = with_setting(graph, f"{node}.camera_motion", str(camera))
        meter = _find(graph, "MotionStoneEstimate")
        for slot, axis in enumerate(("object", "camera")):
            graph[axis] = {"class_type": "PreviewAny", "inputs": {"source": [meter, slot]}}
        frames, result = self._frames(graph)
        lines = [
            f"{axis} {asked}: got {float(result.outputs[axis]['text'][0]):.1f}"
            for axis, asked in (("object", subject), ("camera", camera))
        ]
        return frames, "\n".join([way, *lines])

    def _frames(self, graph: Graph) -> tuple[Tensor, Result]:
        del graph[_find(graph, "SaveVideo")]
        images = graph[_find(graph, "CreateVideo")]["inputs"]["images"]
        graph["frames"] = {"class_type": "PreviewImage", "inputs": {"images": images}}
        result = self.run(with_inputs(graph, seed=self.seed))
        frames = []
        for file in result.outputs["frames"]["images"]:
            self.client.download(Output("frames", **file), self.scratch / "frame.png")
            frames.append(read_image(self.scratch / "frame.png"))
        return torch.stack(frames), result


def _played(clip: Tensor, loops: int) -> list[int]:
    return [n // SLOWDOWN for n in range(SLOWDOWN * len(clip))] * loops


def _find(graph: Graph, class_type: str) -> str:
    return next(key for key, node in graph.items() if node["class_type"] == class_type)
