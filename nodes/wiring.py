"""Catching a miswired graph that would otherwise run, and ignore what was asked of it."""

from typing import Any

_HONOURING = ("MotionStoneScout", "MotionStoneAdapter", "UnfreezeMiniature")


def check_model_goes_on(graph: dict[str, Any], node_id: str) -> None:
    """A sampler on another model has nothing of ours in it that could notice the intensities."""
    wires: list[list[Any]] = []
    path = {key for key, node in graph.items() if node["class_type"] == "MotionStoneIntensity"}
    node = graph.get(node_id)
    while node and node["class_type"] not in _HONOURING:
        wire = node["inputs"].get("model")
        if not isinstance(wire, list):
            return  # A switch or the like, which we cannot see through.
        wires.append(wire)
        path.add(wire[0])
        node = graph.get(wire[0])
    others = (other["inputs"].values() for key, other in graph.items() if key not in path)
    if node and not any(value in wires for values in others for value in values):
        raise ValueError(
            "The model that is wired to this node goes to no sampler, so the intensities would "
            "change nothing. Wire the same model to the sampler or guider too."
        )
