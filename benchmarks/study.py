"""Whether a study's own CPU time per job stays the same as the number of jobs grows."""

import tempfile
import time
from pathlib import Path

from ..client.graph import Graph
from ..client.server import start_server
from ..media.files import write_json
from ..study.request import Request
from ..study.run import Study
from ..study.servers import Servers
from .tables import Row, Rows, print_tables

WARM_UP_JOBS = 4
# Two frames of noise: the cheapest job whose video the meter can score.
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


def run(jobs: int) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_server(base_directory=Path(scratch), cpu=True) as server,
    ):
        print_tables("From planning to the report, without ComfyUI", _times(jobs, server.url))


def _times(jobs: int, address: str) -> Rows:
    # A small study runs before and after the large one, since a machine's speed varies.
    sizes = WARM_UP_JOBS, jobs // 10, jobs, jobs // 10
    _, before, large, after = (_time_study(size, address) for size in sizes)
    small = (before + after) / 2
    for size, each in ((jobs // 10, small), (jobs, large)):
        yield Row(f"{size} jobs", {"CPU ms a job": each, "over the small study's": each / small})


def _time_study(jobs: int, address: str) -> float:
    """The milliseconds of CPU time for each job."""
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
        return 1000 * (time.process_time() - started) / (jobs - jobs % 2)
