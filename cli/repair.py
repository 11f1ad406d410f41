"""`unfreeze repair`: trim, steady, mend and retime video files, with no ComfyUI."""

import argparse
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ..filters.ranges import widgets_of
from ..media.files import atomic_write, check_output, reserve_name
from .main import printable
from .videos import (
    FileErrors,
    FileProgress,
    add_paths_argument,
    list_videos,
    map_files,
    preload_torch,
    print_json,
)

if TYPE_CHECKING:
    from ..motion.repair import RepairedFile

_SWITCHES = {
    "--cut-sound": "let the trim cut under speech and music too",
    "--lock-camera": "undo pan, tilt, roll and zoom",
    "--smooth-camera": "take out the shake, and keep a pan or a push-in",
    "--fix-flashes": "mend flashes, burnt frames, and the joins of chained clips",
    "--even-pace": "even out a slow start, and jumps of speed between chained clips",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths_argument(parser)
    parser.add_argument(
        "--trim-frozen",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="cut a frozen start and end, and close stalls (on unless turned off)",
    )
    for option, summary in _SWITCHES.items():
        parser.add_argument(option, action="store_true", help=summary)
    parser.add_argument(
        "--subject-mask",
        type=Path,
        metavar="PICTURE",
        help="white on the subject, so that the camera is held to the rest",
    )
    parser.add_argument(
        "--speed",
        type=float,
        default=1,
        metavar="0.25..4",
        help="play this many times as fast (default: 1)",
    )
    parser.add_argument(
        "--object-motion",
        type=float,
        default=0,
        metavar="1..10",
        help="instead, change the speed until the subject has this score",
    )
    parser.add_argument(
        "--frame-rate",
        type=float,
        default=0,
        metavar="FPS",
        help="such as 24 or 29.97; the length stays (default: keep the rate)",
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
    preload_torch()
    from ..media.video import VIDEO_SUFFIXES, read_image
    from ..motion.repair import RepairSettings, repair_file

    settings = RepairSettings(**{name: getattr(args, name) for name in widgets_of(RepairSettings)})
    if not settings.has_steps:
        raise ValueError("No repair is turned on. Leave out --no-trim-frozen, or add another step.")
    mask = read_image(args.subject_mask).mean(-1) if args.subject_mask else None
    folder: Path = args.output
    if folder.suffix.lower() in VIDEO_SUFFIXES and not folder.is_dir():
        raise ValueError(f"--output takes a folder, and {folder} is a video's name. Give a folder.")
    check_output(folder / "a video.mp4", [".mp4"], must_be_new=False)
    clips, errors = [], FileErrors()
    videos = dict(list_videos(args.paths, errors, output=folder))

    def repair_or_copy(file: Path, progress: FileProgress) -> "RepairedFile":
        """A file that needs nothing is copied, so that the output folder has every usable clip."""
        stem = folder / videos[file].with_suffix("")
        result = repair_file(file, stem, settings, progress=progress, subject_mask=mask)
        if result.path or result.report.frozen:
            return result
        with reserve_name(Path(f"{stem}{file.suffix}")) as copy, atomic_write(copy) as partial:
            shutil.copyfile(file, partial)
        return result._replace(path=copy)

    for file, result in map_files(repair_or_copy, list(videos), errors):
        output = str(result.path) if result.path else None
        clips.append({"file": str(file), "output": output} | result.report.as_dict())
        if args.format == "text":
            tqdm.write(_describe(file, result))
    if args.format == "json":
        print_json(clips, errors)
    return int(bool(errors) or not all(clip["output"] for clip in clips))


def _describe(file: Path, result: "RepairedFile") -> str:
    verb = "Wrote" if result.report.plan.changes else "Copied it as it is to"
    outcome = printable(f"{verb} {result.path}") if result.path else "Not written."
    details = textwrap.indent(f"{result.report.text()}\n{outcome}", "  ")
    return f"{printable(str(file))}\n{details}"
