"""Write results safely: atomic replacement, locks, unused names, and early checks."""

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

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InUseError(FileExistsError):
    """Another command holds the lock on the file or folder."""


@contextmanager
def atomic_write(path: Path, check: Callable[[Path], object] | None = None) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`, then fsync that file and rename it to `path`.

    `check` is given the temporary file first, and raises ValueError to reject it. After any
    error, an earlier file at `path` is unchanged.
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
                raise OSError(f"{path} was not written: {cause}") from error
        partial.replace(path)
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS or partial.name in str(error.filename):
            raise _write_error(path, error) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def blaming_full_disk(folder: Path) -> Iterator[None]:
    """For writing to nameless files in `folder`, whose errors would not say where the disk is."""
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS:
            raise _write_error(folder, error) from error
        raise


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with atomic_write(path) as partial:
        # The text may quote a file name that is not valid Unicode.
        partial.write_text(text, encoding=encoding, errors="replace", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock a file's name or an existing folder. The system releases it if the process dies."""
    lock_file = path / ".lock" if path.is_dir() else path.with_name(f".{path.name}.lock")
    lock = FileLock(lock_file)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
        while not lock_file.exists():  # the previous holder deleted it after we opened it
            lock.release()
            lock.acquire(timeout=0)
    except Timeout:
        raise InUseError(
            f"Another command is writing {path}. Wait for it, or choose another --output."
        ) from None
    except OSError as error:
        raise _write_error(path, error) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file; `release` does it there
            lock_file.unlink()
        lock.release()


@contextmanager
def reserve_name(path: Path) -> Iterator[Path]:
    """Lock and yield the first of `path`, `path_2`, `path_3`... that is free."""
    names = (path.with_stem(f"{path.stem}_{n}") if n > 1 else path for n in count(1))
    for name in filterfalse(os.path.lexists, names):
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(name))
            except InUseError:
                continue
            if not name.exists():  # the lock's previous holder may have just written it
                yield name
                return


def check_output(
    path: Path, suffixes: Sequence[str], *, must_be_new: bool, option: str = "--output"
) -> None:
    """Raise, before any work is done, if the result could not be written to `path`."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        endings = " or ".join(suffixes)
        raise ValueError(f"Cannot write {path}. Give {option} a file name that ends in {endings}.")
    if must_be_new and path.exists():
        raise FileExistsError(f"{path} exists. Choose another {option}, or add --overwrite.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise _write_error(path, error, f"Choose another {option}") from error


def _write_error(path: Path, error: OSError, remedy: str = "Check that folder") -> OSError:
    """The default remedy names no option, since nodes write files too."""
    if error.errno in _DISK_FULL_ERRNOS:
        remedy = "Make room on that disk"
    return OSError(f"Cannot write {path} ({error.strerror}). {remedy}.")


def digest(value: object) -> str:
    """A short hash of a JSON value, for use as a cache key."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
