"""The meter against known motion, labelled real clips and OpenCV."""

from collections.abc import Sequence

from ..printing import run_parts
from . import cost, known, real, synthetic


def run(only: Sequence[str], half: str, cases: int, scenes: int, seed: int) -> None:
    parts = {
        "known": lambda: known.report_known_answers(half, cases, seed),
        "real": lambda: real.report_labelled_clips(half),
        "scenes": lambda: synthetic.report_known_speeds(scenes, seed),
        "invariance": lambda: synthetic.report_invariance(scenes, seed),
        "parallax": lambda: synthetic.report_parallax(scenes, seed),
        "previews": real.report_latent_previews,
        "speed": cost.report_speed,
        "memory": cost.report_memory,
    }
    run_parts(parts, only)
