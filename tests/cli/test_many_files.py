"""`map_files`, with work that waits on other work, so that no test depends on a time."""

import signal
import threading
from pathlib import Path

import pytest
import torch

from unfreeze.cli.videos import FileErrors, map_files

FILES = [Path(name) for name in "abcdef"]
PATIENCE = 60  # seconds, which only a failing test waits


@pytest.fixture(autouse=True)
def _two_cores():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)


def test_results_and_errors_keep_their_order_though_the_first_file_ends_last():
    last_is_done, workers, errors = threading.Event(), set(), FileErrors()

    def work(file, _):
        workers.add(threading.get_ident())
        if file == FILES[0]:
            assert last_is_done.wait(PATIENCE)
        if file == FILES[-1]:
            last_is_done.set()
        if file.name in "ad":
            raise ValueError("broken")
        return torch.get_num_threads()

    assert list(map_files(work, FILES, errors)) == [(Path(name), 1) for name in "bcef"]
    assert [error["error"] for error in errors] == ["a: broken", "d: broken"]
    assert len(workers) == 2


def test_ctrl_c_stops_the_files_in_hand_and_lets_them_clean_up(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    both_started, cleaned_up, finished = threading.Barrier(2), [], []

    def work(file, progress):
        if file not in FILES[:2]:
            progress(0, 1)
        elif both_started.wait(PATIENCE) == 0:
            signal.raise_signal(signal.SIGINT)
        try:
            for frame in range(100 * PATIENCE):
                progress(frame, 100 * PATIENCE)
                threading.Event().wait(0.01)
            finished.append(file)
        finally:
            cleaned_up.append(file)

    with pytest.raises(KeyboardInterrupt):
        list(map_files(work, FILES, FileErrors()))
    assert (sorted(cleaned_up), finished) == (FILES[:2], [])


def test_a_fault_of_the_program_is_not_taken_for_a_bad_file():
    with pytest.raises(ZeroDivisionError):
        list(map_files(lambda *_: 1 / 0, FILES, FileErrors()))
