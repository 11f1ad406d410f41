"""`unfreeze bench study`: does a study's own work per job stay flat as the jobs mount up?"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from ..client import Client
from ..server import start_server
from ..study.arms import build_arms
from ..study.cases import Case
from ..study.folder import open_folder
from ..study.plan import plan
from ..study.scoring import Scorer, run_jobs
from ..study.write_up import write_up
from ..workflow import Graph

# Two frames of noise: as little as ComfyUI can be asked for, and the meter can score.
_WORKFLOW: Graph = {
    "1": {
        "class_type": "EmptyImage",
        "inputs": {"width": 32, "height": 32, "batch_size": 2, "color": 0x808080},
    },
    "2": {"class_type": "ImageAddNoise", "inputs": {"image": ["1", 0], "seed": 0, "strength": 0.1}},
    "3": {"class_type": "CreateVideo", "inputs": {"images": ["2", 0], "fps": 8}},
    "4": {
        "class_type": "SaveVideo",
        "inputs": {"video": ["3", 0], "filename_prefix": "a", "format": "auto", "codec": "auto"},
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=1000, help="at least 40 (default: 1000)")


def run(args: argparse.Namespace) -> int:
    if args.jobs < 40:
        raise ValueError(f"{args.jobs} jobs are too few to show a trend. Give --jobs 40 or more.")
    arms = build_arms(["as_is", "as_is,strength=0.2"], _WORKFLOW)
    blocks = plan([Case()], arms, args.jobs // 2, 0)
    clock: list[float] = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_server(base_directory=Path(scratch, "host"), cpu=True) as server,
        open_folder(Path(scratch, "study")) as folder,
    ):
        scorer, servers = Scorer(folder, "none", None), nullcontext({"local": Client(server.url)})

        def tick() -> None:
            clock.append(time.process_time())

        run_jobs(blocks, scorer, lambda: servers, patience=0, on_done=tick)
        tenth = len(clock) // 10
        early, late = clock[tenth] - clock[0], clock[-1] - clock[-1 - tenth]
        print(f"CPU time of this process, in ms a job{tenth:>12} jobs{len(clock):>6} jobs")
        print(f"{'run and score (the last ' + str(tenth) + ')':<37}", end="")
        print(f"{1000 * early / tenth:>17.1f}{1000 * late / tenth:>11.1f}")

        costs = []
        for part in (blocks[: tenth // 2], blocks):
            started = time.process_time()
            run_jobs(part, scorer, lambda: servers, patience=0)
            write_up(part, scorer, "bench")
            costs.append(1000 * (time.process_time() - started) / (2 * len(part)))
        print(f"{'resume and write the report':<37}{costs[0]:>17.1f}{costs[1]:>11.1f}")
    return 0
