"""What the commands need of files: crash-safe writing, names for caches, and captions."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to write to, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(value: object) -> str:
    """A short name for any JSON value, for a file that must go stale when the value changes."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def read_caption(media: Path) -> str | None:
    """The text in the .txt file beside a picture or a video, if there is one."""
    for file in (media.with_suffix(".txt"), media.with_suffix(".TXT"), Path(f"{media}.txt")):
        if file.is_file():
            try:
                return file.read_text(encoding="utf-8-sig").strip()
            except UnicodeDecodeError as error:
                raise ValueError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    return None
