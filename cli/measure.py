"""`unfreeze measure`: the scores of video files, with no ComfyUI."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..media.tables import format_table
from ..media.video import VideoError, find_videos, read_frames
from ..motion.dino import SMALL_DINO, load_encoder
from ..motion.frames import ClipError
from ..motion.metrics import Encoder, score_clip

FORMAT_VERSION = 1
Row = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="MP4, WebM, MOV, MKV, AVI, GIF or animated WebP; folders are searched at any depth",
    )
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="default: table"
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


def run(args: argparse.Namespace) -> int:
    """Exits with 1 if any file could not be scored."""
    encoder = load_encoder(args.encoder)
    rows: list[Row] = []
    errors: list[Row] = []

    def fail(path: Path, message: str) -> None:
        errors.append({"file": str(path), "error": message})
        tqdm.write(_printable(message), file=sys.stderr)

    files: dict[Path, Path] = {}
    for path in args.paths:
        try:
            files |= {file.resolve(): file for file in find_videos([path])}
        except VideoError as error:
            fail(path, str(error))
    for file in tqdm(files.values(), unit="clip", leave=False, disable=None):
        try:
            rows.append(_score(file, encoder))
        except VideoError as error:
            fail(file, str(error))
        except ClipError as error:
            fail(file, f"{file}: {error}")

    if args.sort:
        rows.sort(key=lambda row: (row["verdict"] == "unreliable", -row[f"{args.sort}_motion"]))
    if args.format == "json":
        print(json.dumps({"version": FORMAT_VERSION, "clips": rows, "errors": errors}, indent=2))
    elif rows:
        # As UTF-8, since a redirected stream on Windows cannot hold every file's name.
        text = _as_csv(rows) if args.format == "csv" else _as_table(rows)
        sys.stdout.buffer.write(text.encode(errors="replace"))
    return int(bool(errors))


def _score(file: Path, encoder: Encoder | None) -> Row:
    return {"file": str(file)} | score_clip(read_frames(file), subject_encoder=encoder)


def _as_csv(rows: Sequence[Row]) -> str:
    flat = [row | {"cuts": " ".join(f"{cut:.2f}" for cut in row["cuts"])} for row in rows]
    return format_table(list(rows[0]), flat)


def _as_table(rows: Sequence[Row]) -> str:
    cells = [_cells(row) for row in rows]
    lines = [list(cells[0]), *(list(row.values()) for row in cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def _cells(row: Row) -> dict[str, str]:
    times = {"cut": row["cuts"][:3], "starts late": [row["onset"]]}.get(row["verdict"], [])
    when = ", ".join(f"{seconds:.1f} s" for seconds in times)
    cells = {
        "object": f"{row['object_motion']:.1f}",
        "camera": f"{row['camera_motion']:.1f}",
        "verdict": row["verdict"] + (f" ({when})" if when else ""),
        "camera move": row["camera_move"],
        "dynamic": "yes" if row["dynamic"] else "no",
    }
    if row["subject_consistency"] is not None:
        cells["consistency"] = f"{row['subject_consistency']:.3f}"
        cells["identity drift"] = f"{row['identity_drift']:.3f}"
    return cells | {"file": _printable(row["file"])}


def _printable(text: str) -> str:
    """A file's name must not move the terminal's cursor."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
