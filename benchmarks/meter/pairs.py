"""The meter on pairs of takes that a paper's authors show as the calmer and the livelier.

The authors chose them, so the medians do not estimate what a method does on average.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tqdm import tqdm

from ...media.video import read_frames
from ...motion.meter import Measurement, measure_stream
from ..printing import count_true, print_table

CALM, LIVELY = "calm.mp4", "lively.mp4"


class _Takes(NamedTuple):
    calm: Measurement
    lively: Measurement


def report_pairs(folder: Path) -> None:
    """A pair is a folder that holds both takes, and its page is the folder above."""
    pairs = sorted(path.parent for path in folder.rglob(CALM) if path.with_name(LIVELY).is_file())
    if not pairs:
        raise ValueError(f"{folder} holds no pair. Save each as PAGE/NAME/{CALM} and {LIVELY}.")
    pages = defaultdict(list)
    for pair in tqdm(pairs, unit="pair", leave=False):
        takes = _Takes(*(measure_stream(read_frames(pair / name)) for name in (CALM, LIVELY)))
        pages[pair.parent.name].append(takes)
    groups = [*pages.items(), ("all", [takes for page in pages.values() for takes in page])]
    for axis in ("object", "camera"):
        print_table(
            f"The {axis} score in {len(pairs)} pairs",
            ("", "higher in the livelier take", "median: calmer", "livelier"),
            [(name, *_compare(group, f"{axis}_motion")) for name, group in groups],
        )


def _compare(pairs: Sequence[_Takes], score: str) -> tuple[str, float, float]:
    """A tie counts as wrong."""
    calm = [getattr(takes.calm, score) for takes in pairs]
    lively = [getattr(takes.lively, score) for takes in pairs]
    higher = count_true(low < high for low, high in zip(calm, lively, strict=True))
    return higher, median(calm), median(lively)
