"""`unfreeze measure`: the scores of video files, with no ComfyUI."""

import argparse
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import get_args

from ..media.files import check_output
from ..motion.dino import SMALL_DINO, load_encoder
from ..motion.scale import LOWEST
from ..motion.target import Scored, Target
from .main import checking_options, log
from .videos import FileErrors, add_paths_argument, preload_torch, print_json

_LIMITS = [field.name for field in fields(Target)]
_BOTH = {True, False}
_GATE_OPTIONS = {  # each with the gate's answers that it lists
    "--passed": (
        {True},
        "those that the gate passes: a moving subject, no cut, within any limits",
    ),
    "--failed": ({False}, "the others, with why"),
    "--all": (_BOTH, "both, each marked pass or fail"),
}


class Selection:
    """Which clips are listed. `answers` are the gate's to keep, or none if it is not asked."""

    def __init__(
        self, verdicts: Collection[str], limits: Mapping[str, float], answers: Collection[bool]
    ) -> None:
        self.verdicts, self.answers = verdicts, answers
        self.gate = Target(**limits) if answers else Target()  # behind `passed` and `reason`
        # Alone, the limits go by score: the subject need not move unless --min-object says so.
        self.bounds = Target(**{"min_object": LOWEST, **limits}) if limits and not answers else None

    def matches(self, motion: Scored) -> bool:
        if self.verdicts and motion.verdict not in self.verdicts:
            return False
        if self.answers:
            return self.gate.is_met(motion) in self.answers
        return self.bounds is None or self.bounds.is_met(motion, allow_cuts=True)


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
    for option, (answers, summary) in _GATE_OPTIONS.items():
        gate.add_argument(
            option, dest="answers", action="store_const", const=answers, default=(), help=summary
        )
    for name in _LIMITS:
        filters.add_argument(
            f"--{name.replace('_', '-')}", type=float, metavar="SCORE", help="1 to 10"
        )


def _parse_verdicts(text: str) -> list[str]:
    preload_torch()
    from ..motion.meter.measurement import Verdict

    names = [re.sub(r"[-_\s]+", " ", name).strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in get_args(Verdict)]:
        known = ", ".join(verdict.replace(" ", "-") for verdict in get_args(Verdict))
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {known}")
    return names


def run(args: argparse.Namespace) -> int:
    """Exits with 1 if any file could not be scored."""
    limits = {name: value for name in _LIMITS if (value := getattr(args, name)) is not None}
    only_paths = args.format.startswith("paths")
    with checking_options(args):
        selection = Selection(args.verdict, limits, args.answers)
        if only_paths and args.encoder.casefold() != "none":
            raise ValueError(f"--format {args.format} prints no scores. Leave --encoder out.")
        if args.report:
            check_output(args.report, (".html",), must_be_new=not args.overwrite, option="--report")
    preload_torch()
    from .scores import Listing, measure_files

    encoder, errors = load_encoder(args.encoder), FileErrors()
    with_fidelity = args.format in ("csv", "json") or bool(encoder)
    measured = measure_files(args.paths, errors, with_fidelity=with_fidelity, encoder=encoder)
    clips = [clip for clip in measured if selection.matches(clip.motion)]
    if args.answers == _BOTH:
        passes = sum(selection.gate.is_met(clip.motion) for clip in clips)
        log(f"{passes} of {len(clips)} clips pass.")
    elif limits or args.answers or args.verdict:
        log(f"{len(clips)} of {len(measured)} clips match.")
    if args.sort:
        axis = f"{args.sort}_motion"
        clips.sort(key=lambda c: (c.motion.verdict == "unreliable", -getattr(c.motion, axis)))

    listing = Listing(clips, errors, selection.gate, args)
    if args.report and measured:  # before printing, which ends early in a pipe to `head`
        listing.write_page(args.report)
    if only_paths:
        listing.print_paths(b"\n" if args.format == "paths" else b"\0")
    elif args.format == "json":
        print_json(listing.rows(), errors)
    elif clips:
        with_gate = bool(args.answers)
        text = listing.csv() if args.format == "csv" else listing.table(with_gate=with_gate)
        sys.stdout.buffer.write(text.encode(errors="replace"))
    return int(bool(errors))
