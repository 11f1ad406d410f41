"""`unfreeze measure`: the scores of video files, with no ComfyUI."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from ..media.tables import format_table
from ..motion.dino import SMALL_DINO, load_encoder
from ..motion.files import Fail, Measured, measure_files
from ..motion.gate import Limits, judge
from ..motion.meter.verdict import Verdict
from ..motion.metrics import as_scores
from ..motion.selection import Selection
from .main import printable, say

FORMAT_VERSION = 1
Row = dict[str, Any]

_VERDICTS = ", ".join(verdict.replace(" ", "-") for verdict in get_args(Verdict))
_LIMITS = [field.name for field in fields(Limits)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="videos or animated pictures; folders are searched at any depth",
    )
    parser.add_argument(
        "--format",
        choices=("table", "csv", "json", "paths", "paths0"),
        default="table",
        help="default: table. paths prints one a line, and paths0 is the same for xargs -0",
    )
    parser.add_argument(
        "--sort",
        choices=("object", "camera"),
        help="put the clips with the most of this motion first (default: the order given)",
    )
    parser.add_argument(
        "--encoder",
        default="none",
        metavar="NAME_OR_FOLDER",
        help=f"a DINO model, such as {SMALL_DINO}, to add consistency and identity drift",
    )
    only = parser.add_argument_group("list only some clips (no file is moved or deleted)")
    only.add_argument(
        "--verdict",
        type=_verdicts,
        action="extend",
        default=[],
        help=f"one or more, with commas between, of: {_VERDICTS}",
    )
    gate = only.add_mutually_exclusive_group()
    gate.add_argument(
        "--passed",
        action="store_const",
        const=True,
        help="those that the gate passes: the subject moves, with no cut, within any limits",
    )
    gate.add_argument(
        "--failed", dest="passed", action="store_const", const=False, help="the others, with why"
    )
    for name in _LIMITS:
        only.add_argument(
            f"--{name.replace('_', '-')}", type=float, metavar="SCORE", help="1 to 10"
        )


def _verdicts(text: str) -> list[str]:
    names = [re.sub(r"[-_\s]+", " ", name).strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in get_args(Verdict)]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {_VERDICTS}")
    return names


def run(args: argparse.Namespace) -> int:
    """Exits with 1 if any file could not be scored."""
    limits = {name: value for name in _LIMITS if (value := getattr(args, name)) is not None}
    selection = Selection.of(args.verdict, limits, args.passed)
    only_paths = args.format.startswith("paths")
    if only_paths and args.encoder.casefold() != "none":
        raise ValueError(f"--format {args.format} prints no scores. Leave --encoder out.")
    encoder = load_encoder(args.encoder)
    errors: list[Row] = []

    def fail(path: Path, message: str) -> None:
        errors.append({"file": str(path), "error": message})
        say(message)

    every_score = args.format in ("csv", "json") or bool(encoder)
    found = list(measure_files(args.paths, say, fail, with_fidelity=every_score, encoder=encoder))
    clips = [clip for clip in found if selection.takes(clip.motion)]
    if selection.verdicts or selection.limits:
        say(f"{len(clips)} of {len(found)} clips match.")
    if args.sort:
        axis = f"{args.sort}_motion"
        clips.sort(key=lambda c: (c.motion.verdict == "unreliable", -getattr(c.motion, axis)))
    if only_paths:
        _print_paths(
            [clip.file for clip in clips], b"\n" if args.format == "paths" else b"\0", fail
        )
    else:
        _print_scores(clips, errors, selection, args.format)
    return int(bool(errors))


def _print_paths(files: Sequence[Path], end: bytes, fail: Fail) -> None:
    """As bytes, so that the next program gets each name exactly, with no carriage return."""
    for file in files:
        name = f".{os.sep}{file}" if str(file).startswith("-") else str(file)  # not an option
        if end == b"\n" and name.splitlines() != [name]:
            fail(file, f"{file} has a line break in its name. Use --format paths0.")
        else:
            sys.stdout.buffer.write(
                os.fsencode(printable(name) if sys.stdout.isatty() else name) + end
            )


def _print_scores(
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
