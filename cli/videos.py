"""What `measure` and `repair` share: finding videos, and going on after a bad one."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..media.reports import versioned
from .main import log


def add_paths_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="videos or animated pictures; folders are searched at any depth",
    )


class FileErrors(list[dict[str, str]]):
    """The files that failed, as the JSON report lists them. Each is shown as it is added."""

    def add(self, path: Path, cause: str) -> None:
        message = cause if cause.startswith(f"{path} ") else f"{path}: {cause}"
        self.append({"file": str(path), "error": message})
        log(message)

    @contextmanager
    def catching(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            self.add(path, str(error))


def list_videos(
    paths: Sequence[Path], errors: FileErrors, output: Path | None = None
) -> list[tuple[Path, Path]]:
    """Each video once, with its path relative to the folder that it was searched for in.

    A folder's search skips `output` if that lies inside it, since it holds earlier results.
    """
    from ..media.video import find_videos

    found: dict[str, tuple[Path, Path]] = {}  # by real path
    for path in paths:
        with errors.catching(path):
            files = find_videos([path], log)
            if output and _is_inside(output, path):
                files = [file for file in files if not _is_inside(file, output)]
            root = path if path.is_dir() else path.parent
            for file in files:
                found.setdefault(os.path.realpath(file), (file, file.relative_to(root)))
    return list(found.values())


def _is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(folder)) in Path(os.path.realpath(path)).parents


def print_json(clips: Sequence[Mapping[str, object]], errors: FileErrors) -> None:
    print(json.dumps(versioned({"clips": clips, "errors": errors}), indent=2))
