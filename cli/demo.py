"""`unfreeze demo`: the miniature's two intensities, and CFG beside ALG, in one captioned video."""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..client.installation import find_host
from ..client.queue import Client, Output, Result
from ..client.server import start_server
from ..client.workflow import Graph, load_workflow, with_inputs, with_setting
from ..media.captions import Tile, caption_grid
from ..media.pictures import check_picture
from ..media.video import read_image, write_video
from ..miniature.network import FPS
from .run import check_output, run_with_progress, unused

LOW, HIGH = 2, 8
_SLOWDOWN, _LOOPS = 2, 6
_HEADING = "The miniature, a tiny bundled model, at half speed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", type=Path, help="a picture of your own, to animate with ALG")
    parser.add_argument("--seed", type=int, help="default: the workflows' own")
    parser.add_argument("--server", metavar="URL", help="a running ComfyUI (default: start one)")
    parser.add_argument(
        "-o", "--output", type=Path, help="an MP4, GIF or WebP file (default: output/demo.mp4)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --output if it exists")


def run(args: argparse.Namespace) -> int:
    picture = args.image or _sample_picture()
    check_picture(picture)
    output = args.output or unused(Path("output", "demo.mp4"))
    check_output(output, (".mp4", ".gif", ".webp"), must_be_new=not args.overwrite)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not (address := args.server):
            print("Starting ComfyUI...", file=sys.stderr)
            address = stack.enter_context(start_server(base_directory=scratch, cpu=True)).url
        jobs = _Jobs(Client(address), scratch, args.seed)
        dials = [[jobs.ask(subject, camera) for subject in (LOW, HIGH)] for camera in (LOW, HIGH)]
        pairs = [jobs.compare(None), jobs.compare(picture)]

    rows = [[caption_grid([tiles]), pair] for tiles, pair in zip(dials, pairs, strict=True)]
    video = caption_grid([[Tile(_join(rows), _HEADING)]])
    loops = _LOOPS if output.suffix.lower() == ".mp4" else 1  # the others loop by themselves
    write_video(output, [*video] * loops, FPS / _SLOWDOWN)
    print(
        f"\nWrote {output}\n"
        "Left: what the two intensities were set to, and what the meter found.\n"
        f"Right: one seed without and with ALG, on the miniature's scene and on {picture.name}.\n"
        "The miniature knows only balls over lagoons, so it turns other pictures into those.\n"
        "It shows that the nodes work, not what ALG does for a real model."
    )
    return 0


def _sample_picture() -> Path:
    """scikit-image's photograph of a cameraman (CC0), or else ComfyUI's example drawing."""
    if (package := find_spec("skimage")) and package.origin:
        return Path(package.origin).parent / "data" / "camera.png"
    return find_host() / "input" / "example.png"


class _Jobs:
    """The shipped miniature workflows, with previews added to get frames and scores unaltered."""

    def __init__(self, client: Client, scratch: Path, seed: int | None) -> None:
        self.client, self.scratch, self.seed = client, scratch, seed

    def ask(self, subject: int, camera: int) -> Tile:
        print(f"\nAsking for object motion {subject}, camera motion {camera}", file=sys.stderr)
        graph = load_workflow("miniature_adapter")
        graph = with_setting(graph, "MotionStoneIntensity.object_motion", str(subject))
        graph = with_setting(graph, "MotionStoneIntensity.camera_motion", str(camera))
        meter = _find(graph, "MotionStoneEstimate")
        for slot, name in enumerate(("object", "camera", "report")):
            graph[name] = {"class_type": "PreviewAny", "inputs": {"source": [meter, slot]}}
        frames, result = self._run(graph)
        found = {name: result.outputs[name]["text"][0] for name in ("object", "camera", "report")}
        lines = (
            f"Asked: object {subject}, camera {camera}",
            f"got object {float(found['object']):.1f}, camera {float(found['camera']):.1f}",
            found["report"].splitlines()[0].removeprefix("Verdict: "),
        )
        return Tile(frames, "\n".join(lines))

    def compare(self, picture: Path | None) -> Tensor:
        source = picture.name if picture else "its own scene"
        print(f"\nCFG beside ALG, on {source}", file=sys.stderr)
        graph = load_workflow("miniature_compare")
        where = "on a photo" if picture else "on its own scene"
        for name, arm in (("label_a", "CFG"), ("label_b", "ALG")):
            graph = with_setting(graph, f"MotionCompare.{name}", f"{arm} {where}")
        uploaded = self.client.upload(picture) if picture else None
        return self._run(with_inputs(graph, image=uploaded))[0]

    def _run(self, graph: Graph) -> tuple[Tensor, Result]:
        del graph[_find(graph, "SaveVideo")]
        images = graph.pop(_find(graph, "CreateVideo"))["inputs"]["images"]
        graph["frames"] = {"class_type": "PreviewImage", "inputs": {"images": images}}
        result = run_with_progress(self.client, with_inputs(graph, seed=self.seed))
        frames = []
        for file in result.outputs["frames"]["images"]:
            self.client.download(Output("frames", **file), self.scratch / "frame.png")
            frames.append(read_image(self.scratch / "frame.png"))
        return torch.stack(frames), result


def _find(graph: Graph, class_type: str) -> str:
    return next(key for key, node in graph.items() if node["class_type"] == class_type)


def _join(rows: list[list[Tensor]]) -> Tensor:
    """Captioned clips of one width as a grid, aligned at the bottom, where their pictures are."""
    background = float(rows[0][0][0, 0, 0, 0])
    strips = []
    for row in rows:
        height = max(clip.shape[1] for clip in row)
        clips = [pad(c, (0, 0, 8, 8, height - c.shape[1], 8), value=background) for c in row]
        strips.append(torch.cat(clips, dim=2))
    return torch.cat(strips, dim=1)
