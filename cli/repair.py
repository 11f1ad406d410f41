"""`unfreeze repair`: trim, steady, mend and retime video files, with no ComfyUI."""

import argparse
import shutil
import textwrap
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..filters.ranges import widgets_of
from ..media.files import atomic_write, check_output, reserve_name
from .main import checking_options, printable, with_option_names
from .videos import (
    FileErrors,
    FileProgress,
    add_paths_argument,
    list_videos,
    map_files,
    preload_torch,
    print_json,
)

_SWITCHES = {
    "--cut-sound": "let the trim cut under speech and music too",
    "--lock-camera": "undo pan, tilt, roll and zoom",
    "--smooth-camera": "take out the shake, and keep a pan or a push-in",
    "--fix-flashes": "mend flashes, burnt frames, and the joins of chained clips",
    "--even-pace": "even out a slow start, and jumps of speed between chained clips",
}
_NUMBERS = {  # each one's default, its value's name, and its help
    "--speed": (1, "0.25..4", "play this many times as fast (default: 1)"),
    "--object-motion": (0, "1..10", "instead, change the speed until the subject has this score"),
    "--frame-rate": (0, "FPS", "such as 24 or 29.97; the length stays (default: keep the rate)"),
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
    for option, (default, metavar, summary) in _NUMBERS.items():
        parser.add_argument(option, type=float, default=default, metavar=metavar, help=summary)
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

    folder: Path = args.output
    with checking_options(args):
        settings = RepairSettings(**{key: getattr(args, key) for key in widgets_of(RepairSettings)})
        if not settings.has_steps:
            raise ValueError("No repair is turned on. Leave out --no-trim-frozen, or add a step.")
        if folder.suffix.lower() in VIDEO_SUFFIXES and not folder.is_dir():
            raise ValueError(f"{folder} is a video's name. Give --output a folder.")
    mask = read_image(args.subject_mask).mean(-1) if args.subject_mask else None
    check_output(folder / "a video.mp4", [".mp4"], must_be_new=False)
    clips, errors = [], FileErrors()
    videos = dict(list_videos(args.paths, errors, output=folder))

    def repair_or_copy(file: Path, progress: FileProgress) -> dict[str, Any]:
        """A file that needs nothing is copied, so that the output folder has every usable clip."""
        stem = folder / videos[file].with_suffix("")
        path, report = repair_file(file, stem, settings, progress=progress, subject_mask=mask)
        if path is None and report.plan.before.verdict != "frozen":
            with reserve_name(Path(f"{stem}{file.suffix}")) as path, atomic_write(path) as partial:
                shutil.copyfile(file, partial)
        return {"file": str(file), "output": str(path) if path else None} | report.as_dict()

    for file, clip in map_files(repair_or_copy, list(videos), errors):
        clips.append(clip)
        if args.format == "text":
            verb = "Wrote" if clip["changed"] else "Copied it as it is to"
            outcome = f"{verb} {clip['output']}" if clip["output"] else "Not written."
            details = f"{with_option_names(clip['text'], args)}\n{outcome}"
            tqdm.write(printable(f"{file}\n{textwrap.indent(details, '  ')}"))
    if args.format == "json":
        print_json(clips, errors)
    return int(bool(errors) or not all(clip["output"] for clip in clips))
