"""`unfreeze repair`: trim, lock and retime video files, with no ComfyUI."""

import argparse
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..media.files import atomic_write, check_output, reserve_name
from .main import printable
from .videos import FileErrors, add_paths_argument, list_videos, print_json

if TYPE_CHECKING:
    from ..motion.repair import RepairedFile, RepairSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths_argument(parser)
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
    from ..media.video import VIDEO_SUFFIXES
    from ..motion.repair import RepairSettings

    settings = RepairSettings(args.trim_frozen, args.lock_camera, args.object_motion)
    folder: Path = args.output
    if folder.suffix.lower() in VIDEO_SUFFIXES and not folder.is_dir():
        raise ValueError(f"--output takes a folder, and {folder} is a video's name. Give a folder.")
    check_output(folder / "a video.mp4", [".mp4"], must_be_new=False)
    clips, errors = [], FileErrors()
    videos = list_videos(args.paths, errors, output=folder)
    for file, relative in tqdm(videos, unit="clip", leave=False, disable=None):
        result = None
        with errors.catching(file):
            result = _repair_or_copy(file, folder / relative.with_suffix(""), settings)
        if result:
            output = str(result.path) if result.path else None
            clips.append({"file": str(file), "output": output} | result.report.as_dict())
            if args.format == "text":
                tqdm.write(_describe(file, result))
    if args.format == "json":
        print_json(clips, errors)
    return int(bool(errors) or not all(clip["output"] for clip in clips))


def _repair_or_copy(file: Path, stem: Path, settings: "RepairSettings") -> "RepairedFile":
    """A file that needs nothing is copied, so that the output folder has every usable clip."""
    from ..motion.repair import repair_file

    with tqdm(unit="frame", leave=False, disable=None) as bar:

        def show_progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        result = repair_file(file, stem, settings, progress=show_progress)
    if result.path or result.report.frozen:
        return result
    with reserve_name(Path(f"{stem}{file.suffix}")) as copy, atomic_write(copy) as partial:
        shutil.copyfile(file, partial)
    return result._replace(path=copy)


def _describe(file: Path, result: "RepairedFile") -> str:
    verb = "Wrote" if result.report.plan.changes else "Copied it as it is to"
    outcome = printable(f"{verb} {result.path}") if result.path else "Not written."
    details = textwrap.indent(f"{result.report.text()}\n{outcome}", "  ")
    return f"{printable(str(file))}\n{details}"
