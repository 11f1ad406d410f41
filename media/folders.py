"""Listing a folder so that each file in it is either taken or named."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from .texts import caption_files

Say = Callable[[str], object]
warn: Say = logging.getLogger("unfreeze").warning

_NAMES_SHOWN = 5


def list_folder(
    folder: Path, wanted: Callable[[Path], bool], noun: str, *, deep: bool, say: Say
) -> list[Path]:
    """The `wanted` files in order. `say` gets a sentence for each kind of thing that is left out.

    Captions belong to their files, and hidden names such as .DS_Store to the system.
    """
    taken: list[Path] = []
    left_out: defaultdict[str, list[Path]] = defaultdict(list)  # by reason
    seen, pending = {folder.resolve()}, [folder]
    while pending:
        try:
            entries = sorted((current := pending.pop()).iterdir())
        except OSError as error:
            left_out[str(error.strerror).lower()].append(current)
            continue
        for entry in entries:
            is_folder = os.path.isdir(entry)  # noqa: PTH112 (pathlib raises if it may not look)
            if entry.name.startswith("."):
                if not is_folder and wanted(entry):
                    left_out["hidden"].append(entry)
            elif not is_folder:
                reason = f"{entry.suffix.lower() or 'no ending'} is not read as {noun}"
                (taken if wanted(entry) else left_out[reason]).append(entry)
            elif not deep:
                left_out["sub-folders are not searched"].append(entry)
            elif entry.resolve() not in seen:  # a link may lead back
                seen.add(entry.resolve())
                pending.append(entry)

    captions = {caption for file in taken for caption in caption_files(file)}
    for reason, paths in left_out.items():
        if names := [str(path.relative_to(folder)) for path in paths if path not in captions]:
            more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
            say(f"Left out of {folder} ({reason}): {', '.join(names[:_NAMES_SHOWN])}{more}")
    return sorted(taken)
