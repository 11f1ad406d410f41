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
from .printing import print_table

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
    # A small study runs before and after the large one, since a machine's speed varies.
    sizes = jobs // 10, jobs, jobs // 10
    with (
        tempfile.TemporaryDirectory() as scratch,
        start_server(base_directory=Path(scratch), cpu=True) as server,
    ):
        _time_study(WARM_UP_JOBS, server.url)
        rows = [_time_study(size, server.url) for size in sizes]
    title = "CPU time of the study's own process, from planning to the report"
    print_table(title, ("jobs", "ms per job"), rows)
    before, large, after = (milliseconds for _, milliseconds in rows)
    print(f"Large over small: {2 * large / (before + after):.2f}")


def _time_study(jobs: int, address: str) -> tuple[int, float]:
    """The number of jobs that ran, and the milliseconds of CPU time for each."""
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
        return done, 1000 * (time.process_time() - started) / done
