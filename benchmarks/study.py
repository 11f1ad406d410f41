"""Does a study's own work for a job stay flat as the jobs mount up?"""

import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ..client.graph import Graph
from ..client.server import start_server
from ..media.files import write_json
from ..study.request import Request
from ..study.run import Study
from ..study.servers import Servers

FEWEST_JOBS = 40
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


class Cost(NamedTuple):
    jobs: int
    seconds: float  # of the study's own CPU time a job, from planning to the report


def costs(jobs: int) -> tuple[Cost, Cost, Cost]:
    """A study of `jobs`, between two of a tenth the size, since a machine's pace wanders."""
    if jobs < FEWEST_JOBS:
        raise ValueError(f"{jobs} jobs are too few to show a trend. Give {FEWEST_JOBS} or more.")
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_server(base_directory=Path(scratch), cpu=True) as server,
    ):
        _warm_up, before, large, after = (
            _cost(size, server.url) for size in (4, jobs // 10, jobs, jobs // 10)
        )
    return before, large, after


def _cost(jobs: int, address: str) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, Servers([address]) as servers:
        write_json(workflow := Path(scratch, "noise.json"), _WORKFLOW)
        request = Request(
            str(workflow),
            arm=["stock,strength=0.2"],
            seeds=jobs // 2,
            encoder="none",
            output=Path(scratch, "study"),
        )
        started = time.process_time()
        study = Study(request, servers)
        study.run()
        if study.left:
            raise ValueError("Some jobs failed, for the reasons above, so there is no figure.")
        done = 2 * len(study.blocks)
        return Cost(done, (time.process_time() - started) / done)
