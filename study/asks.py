"""The score ranges that a workflow asks for, and whether a take's stored scores hit them."""

from collections.abc import Mapping
from typing import Any

from ..client.graph import Graph, of_class
from ..motion.scale import HIGHEST, LOWEST
from ..motion.target import ABOUT, ANY, RULES, Dial, StoredScores, Target

AXES = ("object", "camera")
INTENSITY = "MotionStoneIntensity"
Ask = dict[str, list[float]]  # [lowest, highest] by the score's name, as stored in study.json


def find_ask(graph: Graph) -> Ask:
    """Empty if nothing is asked. On each axis, a later stage overrides an earlier one."""
    ask = {}
    for stage in (INTENSITY, "sampler", "repair"):
        for inputs in (node["inputs"] for node in of_class(graph, stage).values()):
            if inputs.get("lock_camera") is True:
                inputs = inputs | {"camera_motion": 1}
            for axis in AXES:
                value, rule = inputs.get(f"{axis}_motion"), inputs.get(f"{axis}_rule", ABOUT)
                if isinstance(value, int | float) and value and rule in RULES and rule != ANY:
                    ask[f"{axis}_motion"] = list(Dial(value, rule).bounds)
    return ask


def is_hit(ask: Ask, scores: Mapping[str, Any]) -> bool:
    any_score = [LOWEST, HIGHEST]
    target = Target(*ask.get("object_motion", any_score), *ask.get("camera_motion", any_score))
    return target.is_met(StoredScores.from_dict(scores))
