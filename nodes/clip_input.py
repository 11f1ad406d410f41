"""A node's input clip: opening it, progress through it, and whether it is a batch of clips."""

from collections.abc import Iterable, Iterator

from comfy.utils import ProgressBar
from comfy_api.latest import Input
from torch import Tensor

from ..media.video import VideoClip
from ..motion.frames import ClipError, TimedFrame
from ..sampler.host.graph import GraphNode, JobGraph, read_graph
from ..sampler.host.video import unedited_file
from .inputs import validate_fps

BATCH_CAPTION = "several clips, scored as one"  # replaces the verdict in a plot or a caption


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
        return VideoClip.open(path)
    components = video.get_components()
    return VideoClip(components.images, float(components.frame_rate))


def with_progress(timed_frames: Iterable[TimedFrame], bar: ProgressBar) -> Iterator[TimedFrame]:
    """Advance `bar` as each frame is read. That is also where ComfyUI raises its interrupt."""
    for timed_frame in timed_frames:
        yield timed_frame
        bar.update(1)


def batch_size_of(frames: Tensor) -> int | None:
    """How many clips the frames hold, or None if the graph does not say.

    ComfyUI decodes a batch into one run of frames. The nearest node upstream whose `batch_size`
    and `length` fit their number decides. The search stops at a gate, which passes on one clip.
    """
    graph = read_graph()
    found = [] if graph.running is None else [graph.running]
    for node_id in found:
        node = graph.nodes[node_id]
        clips, length = (_typed_number(graph, node, name) for name in ("batch_size", "length"))
        if clips and length and len(frames) in (length, clips * length):
            return len(frames) // length
        for source, _ in node.links.values():
            if source not in found and graph.nodes[source].class_type != "MotionGate":
                found.append(source)
    return None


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
