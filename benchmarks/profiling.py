"""Measuring time and memory."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

from .tables import Row, Rows

Task = Callable[[], object]


def cpu_clock() -> float:
    """Seconds of CPU time, with that of the child processes that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def compare_times(tasks: Mapping[str, Task], repeats: int = 1) -> Rows:
    """Each task's best wall and CPU time. Wall time needs an idle machine."""

    def seconds(task: Task) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), cpu_clock()
        task()
        return time.perf_counter() - wall, cpu_clock() - cpu

    # The tasks alternate, so that a change in the machine's speed affects all alike.
    best = np.min([list(map(seconds, tasks.values())) for _ in range(repeats)], axis=0)
    columns = "wall seconds", "CPU seconds", "wall, over the first's", "CPU, over the first's"
    for name, figures in zip(tasks, np.hstack([best, best / best[0]]), strict=True):
        yield Row(name, dict(zip(columns, figures, strict=True)))


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads of torch's that wait for each other would count as CPU time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def peak_bytes(task: Task) -> int:
    """The most CPU memory that the tensors made by `task` hold at any one time."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler would log into the results.
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        task()
    assert profiler.profiler is not None
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate(event.nbytes() for event in events)))
