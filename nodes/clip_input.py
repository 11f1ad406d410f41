"""A node's input clip: opening it, measuring it, and whether it is a batch of clips."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import folder_paths
from comfy.model_management import get_torch_device
from comfy.utils import ProgressBar
from comfy_api.latest import Input
from torch import Tensor

from ..media.decoding import VideoError
from ..media.video import VideoClip
from ..motion.frames import ClipError, TimedFrame, with_times
from ..motion.meter import Measurement, measure_stream
from ..sampler.host.graph import GraphNode, JobGraph, read_graph
from ..sampler.host.video import unedited_file
from .inputs import validate_fps

BATCH_CAPTION = "several clips, scored as one"  # replaces the verdict in a plot or a caption
_BATCHING_NODES = ("RepeatLatentBatch", "LatentBatch", "BatchLatentsNode")


def check_fps(fps: float) -> None:
    """For `execute`, since a wired fps is unchecked until then."""
    if isinstance(problem := validate_fps(fps), str):
        raise ClipError(problem)


def clip_from_inputs(images: Tensor | None, fps: float, video: Input.Video | None) -> VideoClip:
    """An unedited file is decoded as the commands do, since ComfyUI's decoder drops timestamps."""
    if images is not None and video is not None:
        raise ClipError("Both images and video are wired. Unplug one of them.")
    if images is not None:
        check_fps(fps)
        return VideoClip(images, fps)
    if video is None:
        raise ClipError("There is no clip to measure. Wire images or video.")
    if path := unedited_file(video):
        return VideoClip.open(loaded_file(path))
    components = video.get_components()
    return VideoClip(components.images, float(components.frame_rate))


def loaded_file(source: str) -> Path:
    if Path(source).is_dir():  # the input folder itself, which is what an empty Load Video names
        raise VideoError(
            "Load Video has no clip. Upload a clip there, or choose one from its list."
        )
    return Path(source)


@contextmanager
def without_folders() -> Iterator[None]:
    """For `execute`: name a bad file as Load Video does, and not by its path on the server."""
    try:
        yield
    except VideoError as error:
        message = str(error)
        for kind in ("input", "output", "temp"):
            message = message.replace(f"{folder_paths.get_directory_by_type(kind)}{os.sep}", "")
        raise VideoError(message) from None


def with_progress(timed_frames: Iterable[TimedFrame], bar: ProgressBar) -> Iterator[TimedFrame]:
    """Advance `bar` as each frame is read. That is also where ComfyUI raises its interrupt."""
    for timed_frame in timed_frames:
        yield timed_frame
        bar.update(1)


def measure_frames(
    frames: Tensor,
    fps: float,
    bar: ProgressBar,
    subject_mask: Tensor | None = None,
    ignore_mask: Tensor | None = None,
) -> Measurement:
    timed_frames = with_progress(with_times(frames, fps), bar)
    return measure_stream(
        timed_frames, subject_mask=subject_mask, ignore_mask=ignore_mask, device=get_torch_device()
    )


def batch_size_of(frames: Tensor) -> int | None:
    """How many clips the frames hold, or None if the graph does not say.

    ComfyUI decodes a batch into one run of frames. The nearest node upstream whose `batch_size`
    and `length` fit their number decides.
    """
    graph = read_graph()
    for node in filter(_sets_batch_size, _sources(graph)):
        clips, length = (_typed_number(graph, node, name) for name in ("batch_size", "length"))
        if length and len(frames) in (length, (clips or 1) * length):
            return len(frames) // length
    return None


def may_be_a_batch() -> bool:
    """Whether any node upstream can have made several clips at once."""
    graph = read_graph()
    return any(
        node.class_type in _BATCHING_NODES
        or (_sets_batch_size(node) and _typed_number(graph, node, "batch_size") != 1)
        for node in _sources(graph)
    )


def _sources(graph: JobGraph) -> Iterator[GraphNode]:
    """The nodes upstream, nearest first. The search stops at a gate, which passes on one clip."""
    found = [] if graph.running is None else [graph.running]
    for node_id in found:
        node = graph.nodes[node_id]
        yield node
        for source, _ in node.links.values():
            if source not in found and graph.nodes[source].class_type != "MotionGate":
                found.append(source)


def _sets_batch_size(node: GraphNode) -> bool:
    """Of clips: a `batch_size` with no `length` counts pictures."""
    return {"batch_size", "length"} <= node.inputs.keys()


def _typed_number(graph: JobGraph, node: GraphNode, name: str) -> int | None:
    """An input that is typed in, on its own node or on an Int node that is wired to it."""
    value = node.inputs.get(name)
    if name in node.links:
        source = graph.nodes[node.links[name][0]]
        value = source.inputs.get("value") if source.class_type == "PrimitiveInt" else None
    return value if isinstance(value, int) else None


def batch_warning(frames: Tensor) -> str | None:
    """For a node that takes one clip, if the graph says that the frames are several."""
    clips = batch_size_of(frames)
    if clips in (None, 1):
        return None
    return (
        f"These {len(frames)} frames are a batch of {clips} clips, but were scored as one. "
        "Put Keep the Take That Moves (Gate) before this node to score each alone."
    )
