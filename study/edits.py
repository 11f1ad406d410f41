"""Adding our nodes to a user's workflow, or removing them. Each edit mutates the graph."""

import re
from typing import Any

from ..client.errors import WorkflowError
from ..client.graph import Graph, is_link, of_class, sources, title, upstream
from ..sampler.alg.settings import MODES
from .asks import AXES, INTENSITY

_ROPE_SCALES = {"scale_x": 1.0, "scale_y": 1.0, "scale_t": 1.5}
_ROPE_SHIFTS = {"shift_x": 0.0, "shift_y": 0.0, "shift_t": 0.0}
_DEFAULT_INTENSITY = 5
_KSAMPLER_WIRES = ("model", "positive", "negative", "latent_image")
_KSAMPLER_WIDGETS = ("steps", "cfg", "sampler_name", "scheduler")
_REMEDY = "Add the node yourself, and give that file as the arm."
_SAVE_CLASSES = re.compile("Save|VideoCombine")
_STITCH_CLASSES = re.compile("MotionCompare|Image(Stitch|Concat|Concanate|Grid)|SideBySide", re.I)


def set_levers(graph: Graph, base: str, *, keeps_dymos: bool) -> None:
    """Leave, with their settings, only the levers that an arm names."""
    if not keeps_dymos:
        _bypass(graph, "DyMoS", "model")
    if base not in MODES:
        remove_alg(graph)
    elif not of_class(graph, "ALG"):
        _patch_samplers(graph, "ALGPatchModel", {})
    if base == "rope":
        _patch_samplers(graph, "ScaleROPE", _ROPE_SCALES | _ROPE_SHIFTS)


def add_dymos(graph: Graph) -> None:
    if not of_class(graph, "DyMoS"):
        _patch_samplers(graph, "DyMoSPatchModel", {})


def remove_alg(graph: Graph) -> None:
    for key, node in of_class(graph, "ALGGuider").items():
        kept = ("model", "positive", "negative", "cfg")
        inputs = {name: value for name, value in node["inputs"].items() if name in kept}
        graph[key] = {"class_type": "CFGGuider", "inputs": inputs}
    _bypass(graph, "ALGPatchModel", "model")


def add_repair(graph: Graph) -> None:
    if of_class(graph, "repair"):
        return
    savers = list(of_class(graph, "SaveVideo").values())
    if len(savers) != 1:
        raise WorkflowError(f"The repair goes before the workflow's one Save Video. {_REMEDY}")
    inputs = savers[0]["inputs"]
    graph["study repair"] = {"class_type": "MotionRepair", "inputs": {"video": inputs.get("video")}}
    inputs["video"] = ["study repair", 0]


def swap_sampler(graph: Graph) -> None:
    """Put the MotionStone sampler, or its custom form, in place of the workflow's own."""
    if of_class(graph, "sampler"):
        return
    keys = _replaceable_samplers(graph)
    inputs = {"vae": _first_input(graph, "VAEDecode(?!Audio)", "vae")}
    for name in (f"{axis}_motion" for axis in AXES):
        inputs[name] = _first_input(graph, INTENSITY, name) or _DEFAULT_INTENSITY
    if fps := _first_input(graph, "CreateVideo", "fps"):
        inputs["fps"] = fps
    _bypass(graph, INTENSITY, "conditioning")
    _bypass(graph, "MotionStoneScout", "model")

    first, last = graph[keys[0]]["inputs"], graph[keys[-1]]["inputs"]
    if "guider" in first:
        graph[keys[0]] = {"class_type": "MotionStoneSamplerCustom", "inputs": first | inputs}
        _rewire(graph, [keys[0], 1], [keys[0], 0])  # denoised_output, which is the same at sigma 0
        return
    inputs |= {name: first.get(name) for name in _KSAMPLER_WIRES + _KSAMPLER_WIDGETS} | {"seed": 0}
    if first is not last:
        inputs |= {"low_noise_model": last.get("model"), "switch_step": first.get("end_at_step")}
        del graph[keys[0]]
    graph[keys[-1]] = {"class_type": "MotionStoneSampler", "inputs": inputs}
    for node in graph.values():
        if not graph.keys() >= set(sources(node)):
            raise WorkflowError(
                f"{title(node)} reads the first sampler's latent, which would be gone. {_REMEDY}"
            )


def refuse_several_clips(graph: Graph) -> None:
    """Refuse a workflow whose video holds several clips, side by side or as a batch."""
    savers = [key for key, node in graph.items() if _SAVE_CLASSES.search(node["class_type"])]
    savers = savers or list(of_class(graph, "MotionCompare"))  # its preview would be the video
    for key in upstream(graph, savers, skip=("samples", "latent")):
        if _STITCH_CLASSES.search(graph[key]["class_type"]):
            raise WorkflowError(
                f"The video has clips side by side, from {title(graph[key])} (node {key}), and "
                "would be scored as one. Give a workflow that saves one clip: the study runs it "
                "in each arm, and its report puts them side by side."
            )
    if of_class(graph, "MotionGate"):  # it passes on one clip of a batch
        return
    for key in upstream(graph, savers):
        batch = graph[key]["inputs"].get("batch_size")
        if isinstance(batch, int) and batch > 1 and "length" in graph[key]["inputs"]:
            raise WorkflowError(
                f"{title(graph[key])} (node {key}) makes {batch} clips, which would be scored as "
                "one. Add --set batch_size=1, and --seeds for more takes."
            )


def _replaceable_samplers(graph: Graph) -> list[str]:
    """The ids of the samplers in running order. Raises unless one node can replace them."""
    keys = [key for key, node in graph.items() if "latent_image" in node["inputs"]]
    keys.sort(key=lambda key: len(list(upstream(graph, [key]))))
    stages = [graph[key]["inputs"] for key in keys]
    match [graph[key]["class_type"] for key in keys]:
        case ["KSampler"] if stages[0].get("denoise", 1) == 1:
            return keys
        case ["KSamplerAdvanced"] if stages[0].get("start_at_step") == 0:
            return keys
        case ["KSamplerAdvanced", "KSamplerAdvanced"] if (
            stages[1]["latent_image"] == [keys[0], 0]
            and stages[1].get("start_at_step") == stages[0].get("end_at_step")
            and all(stages[0].get(n) == stages[1].get(n) for n in ("steps", "cfg", "sampler_name"))
        ):
            return keys
        case ["SamplerCustomAdvanced", *_] if all(
            stage["latent_image"] not in ([keys[0], 0], [keys[0], 1]) for stage in stages
        ):
            return keys[:1]  # the others refine an upscaled copy, and don't continue its schedule
    raise WorkflowError(
        "The sampler can take the place of one KSampler at denoise 1, of two KSamplerAdvanced that "
        "share their steps, cfg and sampler, or of a SamplerCustomAdvanced that runs a whole "
        f"schedule. {_REMEDY}"
    )


def _first_input(graph: Graph, class_pattern: str, name: str) -> Any:
    nodes = (node for node in graph.values() if re.match(class_pattern, node["class_type"]))
    return next((node["inputs"][name] for node in nodes if name in node["inputs"]), None)


def _patch_samplers(graph: Graph, class_type: str, inputs: dict[str, float]) -> None:
    """Insert a model patch just before every sampler and guider."""
    wires = [
        (node, name)
        for node in graph.values()
        for name in ("model", "low_noise_model")
        if re.search("Sampler|Guider", node["class_type"]) and is_link(node["inputs"].get(name))
    ]
    if not wires:
        raise WorkflowError(
            f"The workflow has no sampler or guider with a model input to put {class_type} on. "
            + _REMEDY
        )
    for sampler, name in wires:
        source = sampler["inputs"][name]
        key = f"study {class_type} {source[0]} {source[1]}"
        graph[key] = {"class_type": class_type, "inputs": {"model": source, **inputs}}
        sampler["inputs"][name] = [key, 0]


def _bypass(graph: Graph, class_type: str, through: str) -> None:
    """Remove each node of this class, and wire its input `through` to the nodes that read it."""
    for key, node in of_class(graph, class_type).items():
        del graph[key]
        _rewire(graph, [key, 0], node["inputs"].get(through))


def _rewire(graph: Graph, old: object, new: object) -> None:
    for inputs in (node["inputs"] for node in graph.values()):
        inputs.update({name: new for name, value in inputs.items() if value == old})
