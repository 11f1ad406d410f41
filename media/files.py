"""The one way to write a result, and the one lock."""

import errno
import hashlib
import json
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, filterfalse
from pathlib import Path

from filelock import FileLock, Timeout

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(OSError):
    """A result that could not be written. Whatever was in its place is still there."""


class InUseError(FileExistsError):
    """Another command owns the file or folder."""


@contextmanager
def replacing(path: Path, check: Callable[[Path], object] | None = None) -> Iterator[Path]:
    """Yield a hidden sibling to write to, which becomes `path` once it is whole and on disk.

    `check` reads the sibling, and raises a ValueError if it must not take `path`'s place.
    """
    partial = path.with_name(f".unfreeze-{secrets.token_hex(6)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        if check:
            try:
                check(partial)
            except ValueError as error:
                cause = str(error).replace(str(partial), "the new file")
                raise WriteError(f"{path} was not written: {cause}") from error
        partial.replace(path)
    except OSError as error:
        if error.errno in _NO_ROOM or partial.name in str(error.filename):
            raise _unwritable(path, error) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with replacing(path) as partial:
        # A file's name need not be valid Unicode, and may be part of the text.
        partial.write_text(text, encoding=encoding, errors="replace", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Own a file's name, or a folder that exists, for the block. A killed owner holds nothing."""
    marker = path / ".lock" if path.is_dir() else path.with_name(f".{path.name}.lock")
    lock = FileLock(marker)
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
        while not marker.exists():  # the last owner removed it as we opened it
            lock.release()
            lock.acquire(timeout=0)
    except Timeout:
        raise InUseError(
            f"Another command is writing {path}. Wait for it, or choose another --output."
        ) from None
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and removes it on release
            marker.unlink()
        lock.release()


@contextmanager
def reserved(path: Path) -> Iterator[Path]:
    """Lock and yield the first of `path`, `path_2`, `path_3`... that nothing else has taken."""
    names = (path.with_stem(f"{path.stem}_{n}") if n > 1 else path for n in count(1))
    for name in filterfalse(os.path.lexists, names):
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(name))
            except InUseError:
                continue
            if not name.exists():  # its last owner may have just finished
                yield name
                return


def check_output(path: Path, suffixes: Sequence[str], *, must_be_new: bool) -> None:
    """Refuse, before any work is done, a place that the result could not go to."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        endings = " or ".join(suffixes)
        raise ValueError(f"Cannot write {path}. Give --output a file name that ends in {endings}.")
    if must_be_new and path.exists():
        raise FileExistsError(f"{path} exists. Choose another --output, or add --overwrite.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> WriteError:
    remedy = "Make room on that disk, or choose" if error.errno in _NO_ROOM else "Choose"
    return WriteError(f"Cannot write {path} ({error.strerror}). {remedy} another --output.")


def digest(value: object) -> str:
    """A short name for any JSON value, for a file that must go stale when the value changes."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
