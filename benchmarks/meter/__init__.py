"""The meter against known motion, real clips and OpenCV."""

from collections.abc import Sequence
from pathlib import Path

from ..printing import run_parts
from . import cost, events, known, pairs, real, synthetic
from .folder import report_folder_speed


def run(
    only: Sequence[str], folder: Path | None, half: str, cases: int, scenes: int, seed: int
) -> None:
    parts = {
        "known": lambda: known.report_known_answers(folder, half, cases, seed),
        "real": lambda: real.report_labelled_clips(half),
        "scenes": lambda: synthetic.report_known_speeds(scenes, seed),
        "invariance": lambda: synthetic.report_invariance(scenes, seed),
        "parallax": lambda: synthetic.report_parallax(scenes, seed),
        "previews": real.report_latent_previews,
        "speed": cost.report_speed,
        "memory": cost.report_memory,
    }
    if folder:
        parts["pairs"] = lambda: pairs.report_pairs(folder)
        parts["events"] = lambda: events.report_events(folder, cases, seed)
        parts["folder"] = lambda: report_folder_speed(folder)
    if missing := [name for name in only if name not in parts]:
        raise ValueError(f"--only {missing[0]} runs on real clips. Give them with --folder.")
    run_parts(parts, only)
