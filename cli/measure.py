"""`unfreeze measure`: the scores of video files, with no ComfyUI."""

import argparse
import re
from dataclasses import fields
from pathlib import Path
from typing import get_args

from ..media.files import check_output
from ..motion.dino import SMALL_DINO, load_encoder
from ..motion.target import Target
from .main import log
from .videos import FileErrors, add_paths_argument, preload_torch

_LIMITS = [field.name for field in fields(Target)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths_argument(parser)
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
    parser.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="also write a page on which to watch, sort and choose the listed clips",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report")
    filters = parser.add_argument_group("list only some clips (no file is moved or deleted)")
    filters.add_argument(
        "--verdict",
        type=_parse_verdicts,
        action="extend",
        default=[],
        help="one or more, with commas between, as in frozen,camera-only,starts-late",
    )
    gate = filters.add_mutually_exclusive_group()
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
        filters.add_argument(
            f"--{name.replace('_', '-')}", type=float, metavar="SCORE", help="1 to 10"
        )


def _parse_verdicts(text: str) -> list[str]:
    from ..motion.meter.verdict import Verdict

    names = [re.sub(r"[-_\s]+", " ", name).strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in get_args(Verdict)]:
        known = ", ".join(verdict.replace(" ", "-") for verdict in get_args(Verdict))
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {known}")
    return names


def run(args: argparse.Namespace) -> int:
    """Exits with 1 if any file could not be scored."""
    if args.report:
        check_output(args.report, (".html",), must_be_new=not args.overwrite, option="--report")
    preload_torch()
    from ..motion.gate import Selection
    from .scores import measure_files, print_paths, print_scores, write_report

    limits = {name: value for name in _LIMITS if (value := getattr(args, name)) is not None}
    selection = Selection.of(args.verdict, limits, args.passed)
    only_paths = args.format.startswith("paths")
    if only_paths and args.encoder.casefold() != "none":
        raise ValueError(f"--format {args.format} prints no scores. Leave --encoder out.")
    encoder = load_encoder(args.encoder)
    errors = FileErrors()
    with_fidelity = args.format in ("csv", "json") or bool(encoder)
    measured = measure_files(args.paths, errors, with_fidelity=with_fidelity, encoder=encoder)
    clips = [clip for clip in measured if selection.matches(clip.motion)]
    if selection.verdicts or selection.limits:
        log(f"{len(clips)} of {len(measured)} clips match.")
    if args.sort:
        axis = f"{args.sort}_motion"
        clips.sort(key=lambda c: (c.motion.verdict == "unreliable", -getattr(c.motion, axis)))
    if args.report and measured:  # before printing, which ends early in a pipe to `head`
        write_report(args.report, clips, errors, selection)
    if only_paths:
        end = b"\n" if args.format == "paths" else b"\0"
        print_paths([clip.file for clip in clips], end, errors)
    else:
        print_scores(clips, errors, selection, args.format)
    return int(bool(errors))
