"""`unfreeze bench study`: does a study's own work per job stay flat as the jobs mount up?"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from ...client.queue import Client
from ...client.server import start_server
from ...client.workflow import Graph
from ...study.arms import build_arms
from ...study.cases import Case
from ...study.folder import open_folder
from ...study.plan import plan
from ...study.scoring import Scorer, run_jobs
from ...study.write_up import write_up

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
    # A warm-up, then the small study on both sides of the large, since a machine's pace wanders.
    sizes = (4, args.jobs // 10, args.jobs, args.jobs // 10)
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_server(base_directory=Path(scratch, "host"), cpu=True) as server,
    ):
        _, before, large, after = (_cost(jobs, Client(server.url)) for jobs in sizes)
    print("CPU time of the study's own process, from planning to the report:")
    for jobs, seconds in zip(sizes[1:], (before, large, after), strict=True):
        print(f"{jobs:>8} jobs: {1000 * seconds:.1f} ms a job")
    print(f"Large over small: {2 * large / (before + after):.2f}")
    return 0


def _cost(jobs: int, client: Client) -> float:
    """CPU seconds a job, for a whole study in a new folder."""
    with tempfile.TemporaryDirectory() as scratch, open_folder(Path(scratch)) as folder:
        started = time.process_time()
        arms = build_arms(["as_is", "as_is,strength=0.2"], _WORKFLOW)
        blocks, scorer = plan([Case()], arms, jobs // 2, 0), Scorer(folder, "none", None)
        run_jobs(blocks, scorer, lambda: nullcontext({"local": client}), patience=0)
        if write_up(blocks, scorer, "bench")[1]:
            raise ValueError("Some jobs failed, for the reasons above, so there is no figure.")
        return (time.process_time() - started) / (2 * len(blocks))
