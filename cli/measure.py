"""`unfreeze measure`: the scores of video files, with no ComfyUI."""

import argparse
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from tqdm import tqdm

from ..media.tables import format_table
from ..media.video import VideoError, find_videos, read_frames
from ..motion.dino import SMALL_DINO, load_encoder
from ..motion.frames import ClipError, checked
from ..motion.gate import Limits, judge
from ..motion.meter import Measurement, measure_stream
from ..motion.meter.verdict import Verdict
from ..motion.metrics import Encoder, FidelityTally, as_scores
from ..motion.selection import Selection

FORMAT_VERSION = 1
Row = dict[str, Any]

_VERDICTS = ", ".join(verdict.replace(" ", "-") for verdict in get_args(Verdict))
_LIMITS = [field.name for field in fields(Limits)]


@dataclass(frozen=True)
class _Clip:
    file: Path
    motion: Measurement
    scores: Row  # empty if the format shows only the meter's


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
    encoder = load_encoder(args.encoder)
    every_score = args.format in ("csv", "json") or (args.format == "table" and bool(encoder))
    measured: list[_Clip] = []
    errors: list[Row] = []

    def fail(path: Path, message: str) -> None:
        errors.append({"file": str(path), "error": message})
        _say(message)

    files: dict[str, Path] = {}
    for path in args.paths:
        try:
            files |= {os.path.realpath(file): file for file in find_videos([path], _say)}
        except VideoError as error:
            fail(path, str(error))
    for file in tqdm(files.values(), unit="clip", leave=False, disable=None):
        if args.format == "paths" and len(str(file).splitlines()) > 1:
            fail(file, f"{file} has a line break in its name. Use --format paths0.")
            continue
        try:
            measured.append(_measure(file, encoder, selection.gate, every_score))
        except VideoError as error:
            fail(file, str(error))
        except ClipError as error:
            fail(file, f"{file}: {error}")

    clips = [clip for clip in measured if selection.takes(clip.motion)]
    if selection.verdicts or selection.limits:
        _say(f"{len(clips)} of {len(measured)} clips match.")
    if args.sort:
        axis = f"{args.sort}_motion"
        clips.sort(key=lambda c: (c.motion.verdict == "unreliable", -getattr(c.motion, axis)))
    _print(clips, errors, selection, args.format)
    return int(bool(errors))


def _measure(file: Path, encoder: Encoder | None, gate: Limits, every_score: bool) -> _Clip:
    if not every_score:
        return _Clip(file, measure_stream(read_frames(file)), {})
    tally = FidelityTally(subject_encoder=encoder)
    motion = measure_stream(tally.watch(checked(read_frames(file))))
    return _Clip(file, motion, as_scores(motion, tally.result(), gate))


def _print(clips: Sequence[_Clip], errors: list[Row], selection: Selection, form: str) -> None:
    rows = [{"file": str(clip.file)} | clip.scores for clip in clips]
    if form == "json":
        print(json.dumps({"version": FORMAT_VERSION, "clips": rows, "errors": errors}, indent=2))
    elif form in ("paths", "paths0"):
        # Bytes, so that the next program gets each name exactly, with no carriage return.
        end = b"\n" if form == "paths" else b"\0"
        sys.stdout.buffer.writelines(os.fsencode(_as_argument(clip.file)) + end for clip in clips)
    elif clips:
        text = _as_csv(rows) if form == "csv" else _as_table([_cells(c, selection) for c in clips])
        sys.stdout.buffer.write(text.encode(errors="replace"))


def _as_argument(file: Path) -> str:
    """A name that the next command cannot take for an option."""
    name = f".{os.sep}{file}" if str(file).startswith("-") else str(file)
    return _printable(name) if sys.stdout.isatty() else name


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


def _cells(clip: _Clip, selection: Selection) -> dict[str, str]:
    motion = clip.motion
    verdict = "unreliable" if motion.verdict == "unreliable" else motion.headline()
    cells = {
        "object": f"{motion.object_motion:.1f}",
        "camera": f"{motion.camera_motion:.1f}",
        "verdict": verdict + " (subject or camera unclear)" * motion.ambiguous,
        "camera move": "none" if motion.camera_move == "still" else motion.camera_move,
        "dynamic": "yes" if motion.dynamic else "no",
    }
    if clip.scores:
        cells["consistency"] = f"{clip.scores['subject_consistency']:.3f}"
        cells["identity drift"] = f"{clip.scores['identity_drift']:.3f}"
    if selection.passed is False:
        cells["fails because"] = judge(motion, selection.gate).reason
    return cells | {"file": _printable(str(clip.file))}


def _say(message: str) -> None:
    tqdm.write(_printable(message), file=sys.stderr)


def _printable(text: str) -> str:
    """A file's name must not move the terminal's cursor."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
