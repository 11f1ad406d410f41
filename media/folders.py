"""List a folder's files, and report every one that is skipped."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from .texts import caption_files

Log = Callable[[str], object]  # shows one message to the user
warn: Log = logging.getLogger("unfreeze").warning

_MAX_NAMES = 5  # in one message


def list_folder(
    folder: Path, wanted: Callable[[Path], bool], noun: str, *, recursive: bool, log: Log
) -> list[Path]:
    """The `wanted` files, sorted. `log` gets one line for each reason that others were skipped.

    The wanted files' captions, and hidden system files such as .DS_Store, are skipped silently.
    """
    files: list[Path] = []
    skipped: defaultdict[str, list[Path]] = defaultdict(list)  # by reason
    seen, pending = {folder.resolve()}, [folder]
    while pending:
        try:
            entries = sorted((current := pending.pop()).iterdir())
        except OSError as error:
            skipped[str(error.strerror).lower()].append(current)
            continue
        for entry in entries:
            is_folder = os.path.isdir(entry)  # noqa: PTH112 (Path.is_dir raises PermissionError)
            if entry.name.startswith("."):
                if not is_folder and wanted(entry):
                    skipped["hidden"].append(entry)
            elif not is_folder and wanted(entry):
                files.append(entry)
            elif not is_folder:
                suffix = entry.suffix.lower() or "no ending"
                skipped[f"{suffix} is not read as {noun}"].append(entry)
            elif not recursive:
                skipped["sub-folders are not searched"].append(entry)
            elif entry.resolve() not in seen:  # symbolic links can form a cycle
                seen.add(entry.resolve())
                pending.append(entry)

    captions = {caption for file in files for caption in caption_files(file)}
    for reason, paths in skipped.items():
        if names := [str(path.relative_to(folder)) for path in paths if path not in captions]:
            more = f" and {len(names) - _MAX_NAMES:,} more" if names[_MAX_NAMES:] else ""
            log(f"Left out of {folder} ({reason}): {', '.join(names[:_MAX_NAMES])}{more}")
    return sorted(files)
