"""What `measure` and `repair` share: finding videos, and working through them."""

import argparse
import gc
import json
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from threading import Event
from typing import TypeVar

from tqdm import tqdm

from ..media.reports import versioned
from .main import log

T = TypeVar("T")
FileProgress = Callable[[int, int], None]  # takes the frames read so far, and their total

MAX_FILES_AT_ONCE = 8  # each holds its own frames, and all share one interpreter lock
_POLL_SECONDS = 0.2  # on Windows, Ctrl-C cannot interrupt a wait
_BAR_FORMAT = "{l_bar}{bar}| {n:.1f}/{total} clips [{elapsed}<{remaining}]"


def add_paths_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="videos or animated pictures; folders are searched at any depth",
    )


def preload_torch() -> None:
    """Import torch, and numpy with it, as suits `map_files`. Call it before either is imported."""
    if "torch" not in sys.modules:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads spin as torch's do
        gc.disable()  # collecting among torch's objects would add a second to every run
        import_module("torch")
        gc.freeze()
        gc.enable()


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


def map_files(
    work: Callable[[Path, FileProgress], T], files: Sequence[Path], errors: FileErrors
) -> Iterator[tuple[Path, T]]:
    """Yield (file, `work(file, progress)`) in order, working on several files at once.

    A file that fails goes to `errors`. `work` must call `progress` for each frame: after Ctrl-C
    that raises, so that `work` stops and cleans up.

    Threads suffice, since FFmpeg and torch release the interpreter lock. Each takes the place of
    one of torch's own, which spin as they wait for each other over tensors this small.
    """
    import torch

    stopping, shares_done = Event(), [0.0] * len(files)

    def run(index: int) -> T:
        def progress(done: int, total: int) -> None:
            if stopping.is_set():
                raise CancelledError
            shares_done[index] = done / max(done, total, 1)

        try:
            return work(files[index], progress)
        finally:
            shares_done[index] = 1

    threads = torch.get_num_threads()  # one for each core, unless OMP_NUM_THREADS is set
    workers = min(threads, MAX_FILES_AT_ONCE)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    bar = tqdm(total=len(files), bar_format=_BAR_FORMAT, leave=False, disable=None)
    try:
        futures = deque(pool.submit(run, index) for index in range(len(files)))
        for file in files:
            future = futures.popleft()
            while not future.done():
                wait([future], _POLL_SECONDS)
                bar.n = sum(shares_done)
                bar.refresh()
            with errors.catching(file):
                yield file, future.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
        bar.close()
        torch.set_num_threads(threads)


def print_json(clips: Sequence[Mapping[str, object]], errors: FileErrors) -> None:
    print(json.dumps(versioned({"clips": clips, "errors": errors}), indent=2))
