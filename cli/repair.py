"""`unfreeze repair`: trim, lock and retime video files, with no ComfyUI."""

import argparse
import json
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

from torch import Tensor
from tqdm import tqdm

from ..motion.repair import Asks
from ..motion.repair.files import Repaired, check_output_folder, outputs_for, repair_file
from ..motion.repair.report import VERSION
from .main import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="videos or animations; folders are searched at any depth",
    )
    parser.add_argument(
        "--trim-frozen",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="cut a frozen start and end, and close stalls (on unless turned off)",
    )
    parser.add_argument("--lock-camera", action="store_true", help="undo pan, tilt, roll and zoom")
    parser.add_argument(
        "--object-motion",
        type=float,
        default=0,
        metavar="1..10",
        help="change the speed until the subject moves this much (default: keep the speed)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("output", "repaired"),
        metavar="FOLDER",
        help="where the new files go; none is replaced (default: output/repaired)",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def run(args: argparse.Namespace) -> int:
    """Exits with 1 if any file could not be read or written, or is frozen throughout."""
    asks = Asks(args.trim_frozen, args.lock_camera, args.object_motion)
    check_output_folder(args.output)
    clips, errors = [], []

    def fail(path: Path, error: Exception) -> None:
        message = str(error) if str(path) in str(error) else f"{path}: {error}"
        errors.append({"file": str(path), "error": message})
        say(message)

    stems: dict[Path, tuple[Path, Path]] = {}
    for path in args.paths:
        try:
            for file, stem in outputs_for(path, args.output, say):
                stems.setdefault(file.resolve(), (file, stem))
        except (ValueError, OSError) as error:
            fail(path, error)

    for file, stem in tqdm(stems.values(), unit="clip", leave=False, disable=None):
        try:
            repaired = repair_file(file, stem, asks, _with_progress)
        except (ValueError, OSError) as error:
            fail(file, error)
            continue
        output = {"file": str(file), "output": repaired.path and str(repaired.path)}
        clips.append(output | {"lost": list(repaired.lost)} | repaired.report.as_dict())
        if args.format == "text":
            tqdm.write(_described(file, repaired))
    if args.format == "json":
        print(json.dumps({"version": VERSION, "clips": clips, "errors": errors}, indent=2))
    return int(bool(errors) or not all(clip["output"] for clip in clips))


def _with_progress(frames: Iterator[Tensor], count: int | None) -> Iterable[Tensor]:
    stage = "Repairing" if count else "Measuring"
    yield from tqdm(frames, stage, count, leave=False, unit="frame", disable=None)


def _described(file: Path, repaired: Repaired) -> str:
    lines = [repaired.report.text()]
    if repaired.lost:
        lines.append(f"The new file is without {' or '.join(repaired.lost)}.")
    if repaired.path:
        verb = "Wrote" if repaired.report.plan.changes else "Copied it as it is to"
        lines.append(printable(f"{verb} {repaired.path}"))
    else:
        lines.append("Not written.")
    return f"{printable(str(file))}\n" + textwrap.indent("\n".join(lines), "  ")
