"""The intensities that a workflow asks for, and whether a take hits them."""

from collections.abc import Mapping
from typing import Any

from ..client.graph import Graph, of_class
from ..sampler.steering.ask import ABOUT, ANY, RULES, Dial
from .edits import AXES, INTENSITY, REPAIR, SAMPLER

Ask = dict[str, list[float]]  # the lowest and highest score that hit, by the score's name


def find_ask(graph: Graph) -> Ask:
    """Empty if nothing is asked. On each axis, the node that acts last has the last word."""
    ask = {}
    for class_type in (INTENSITY, SAMPLER, REPAIR):
        for inputs in (node["inputs"] for node in of_class(graph, class_type).values()):
            if inputs.get("lock_camera") is True:
                inputs = inputs | {"camera_motion": 1}
            for axis in AXES:
                value, rule = inputs.get(f"{axis}_motion"), inputs.get(f"{axis}_rule", ABOUT)
                if isinstance(value, int | float) and value and rule in RULES and rule != ANY:
                    ask[f"{axis}_motion"] = list(Dial(value, rule).bounds)
    return ask


def is_hit(ask: Ask, scores: Mapping[str, Any]) -> bool:
    """Scores that the meter doesn't trust hit nothing."""
    return scores["verdict"] != "unreliable" and all(
        low <= round(scores[name], 1) <= high for name, (low, high) in ask.items()
    )
