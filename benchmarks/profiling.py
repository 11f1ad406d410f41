"""Measuring CPU time and memory."""

import os
import time
from collections.abc import Callable, Mapping
from itertools import accumulate

import torch
from torch.profiler import ProfilerActivity, profile

from .printing import print_table


def cpu_clock() -> float:
    """Seconds of CPU time, with that of the child processes that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def print_cpu_times(
    title: str, tasks: Mapping[str, Callable[[], object]], baseline: str, repeats: int
) -> None:
    """Each task's best time, with torch on one thread."""
    best = dict.fromkeys(tasks, float("inf"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # The tasks alternate, so that a change in the machine's speed affects all alike.
    for _ in range(repeats):
        for name, task in tasks.items():
            start = cpu_clock()
            task()
            best[name] = min(best[name], cpu_clock() - start)
    torch.set_num_threads(threads)
    rows = [(name, f"{seconds:.3f}", seconds / best[baseline]) for name, seconds in best.items()]
    print_table(f"{title}, best of {repeats}", ("", "CPU seconds", "ratio"), rows)


def peak_bytes(task: Callable[[], object]) -> int:
    """The most CPU memory that the tensors made by `task` hold at any one time."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler would log into the results.
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        task()
    assert profiler.profiler is not None
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate(event.nbytes() for event in events)))
