"""Printing measured clips: as a table, CSV, JSON or paths."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..media.tables import format_table
from ..motion.files import Fail, Measured
from ..motion.gate import judge
from ..motion.metrics import as_scores
from ..motion.selection import Selection
from .main import printable

FORMAT_VERSION = 1
Row = dict[str, Any]


def print_paths(files: Sequence[Path], end: bytes, fail: Fail) -> None:
    """As bytes, so that the next program gets each name exactly, with no carriage return."""
    for file in files:
        name = f".{os.sep}{file}" if str(file).startswith("-") else str(file)  # not an option
        if end == b"\n" and name.splitlines() != [name]:
            fail(file, f"{file} has a line break in its name. Use --format paths0.")
        else:
            sys.stdout.buffer.write(
                os.fsencode(printable(name) if sys.stdout.isatty() else name) + end
            )


def print_scores(
    clips: Sequence[Measured], errors: list[Row], selection: Selection, form: str
) -> None:
    rows = [
        {"file": str(clip.file)} | as_scores(clip.motion, clip.fidelity, selection.gate)
        for clip in clips
        if clip.fidelity
    ]
    if form == "json":
        print(json.dumps({"version": FORMAT_VERSION, "clips": rows, "errors": errors}, indent=2))
    elif clips:
        text = _as_csv(rows) if form == "csv" else _as_table([_cells(c, selection) for c in clips])
        sys.stdout.buffer.write(text.encode(errors="replace"))


def _as_csv(rows: Sequence[Row]) -> str:
    def flat(row: Row) -> Row:
        cuts = (f"{cut:.2f}" for cut in row["cuts"])
        stalls = (f"{stall['start']:.2f} to {stall['end']:.2f}" for stall in row["stalls"])
        return row | {"cuts": " ".join(cuts), "stalls": ", ".join(stalls)}

    return format_table(list(rows[0]), map(flat, rows))


def _as_table(rows: Sequence[dict[str, str]]) -> str:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def _cells(clip: Measured, selection: Selection) -> dict[str, str]:
    motion = clip.motion
    verdict = "unreliable" if motion.verdict == "unreliable" else motion.headline()
    cells = {
        "object": f"{motion.object_motion:.1f}",
        "camera": f"{motion.camera_motion:.1f}",
        "verdict": verdict + " (subject or camera unclear)" * motion.ambiguous,
        "camera move": "none" if motion.camera_move == "still" else motion.camera_move,
        "dynamic": "yes" if motion.dynamic else "no",
    }
    if clip.fidelity:
        cells["consistency"] = f"{clip.fidelity.subject_consistency:.3f}"
        cells["identity drift"] = f"{clip.fidelity.identity_drift:.3f}"
    if selection.passed is False:
        cells["fails because"] = judge(motion, selection.gate).reason
    return cells | {"file": " ".join(printable(str(clip.file)).splitlines())}
