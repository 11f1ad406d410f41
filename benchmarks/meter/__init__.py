"""The meter against known motion, real clips and OpenCV."""

from collections.abc import Sequence
from pathlib import Path

from ..tables import print_tables
from . import cost, events, known, real, synthetic


def run(
    only: Sequence[str], folder: Path | None, half: str, cases: int, scenes: int, seed: int
) -> None:
    parts = {
        "known": known.known_answers(folder, half, cases, seed),
        "real": real.against_labels(half),
        "scenes": synthetic.known_speeds(scenes, seed),
        "invariance": synthetic.invariance(scenes, seed),
        "parallax": synthetic.parallax(scenes, seed),
        "previews": real.latent_previews(),
        "speed": cost.speed(),
        "memory": cost.memory(),
    }
    if folder:
        parts["pairs"] = real.authors_pairs(folder)
        parts["events"] = events.events(folder, cases, seed)
        parts["folder"] = cost.folder_speed(folder)
    for name in only:
        print_tables(name, parts[name])
