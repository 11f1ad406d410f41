"""Running a study's jobs on ComfyUI servers, which may die, come back, or lack an arm's models."""

import random
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..client.errors import JobError, ServerLostError, WorkflowError
from ..client.graph import Graph, of_class
from ..client.inputs import reads_mask
from ..client.queue import Client
from ..client.schemas import Schemas
from ..client.server import start_server
from ..client.workflow import REPORT_NODE, with_report
from ..media.files import digest
from ..media.folders import Log
from .folder import JobRecord, StudyFolder
from .plan import Block, Job

_POLL_SECONDS = 0.5
_RECONNECT_SECONDS = 2
_CANCEL_TIMEOUT_SECONDS = 30
_OUTAGE_SECONDS = 300  # to wait for a server to return, once all are lost
_MAX_CRASHES = 3  # servers lost during one job, after which that job counts as failed
_MAX_FAILURES = 5  # of an arm that has never worked on a server, after which it is dropped


class Servers(ExitStack):
    """The servers at `addresses`, or else a local one, started on first use and stopped on exit.

    A server counts as lost once a request to it has failed for `patience` seconds.
    """

    def __init__(self, addresses: Sequence[str] = (), patience: float = 30) -> None:
        super().__init__()
        self.given = {c.name: c for c in (Client(address, patience) for address in addresses)}

    @cached_property
    def clients(self) -> dict[str, Client]:
        if self.given:
            return self.given
        server = self.enter_context(start_server())
        return {"local CPU" if server.on_cpu else "local GPU": server.client()}

    def answering(self) -> Iterator[Client]:
        """The clients whose server answers now. Raises ServerLostError if none does."""
        errors = []
        for client in self.clients.values():
            try:
                client.check()
            except ServerLostError as error:
                errors.append(error)
            else:
                yield client
        if len(errors) == len(self.clients):
            raise errors[0]

    def find_adapter(self, name: str) -> str:
        """The checksum of this adapter file on the first server that has it."""
        for client in self.answering():
            if checksum := _adapter_checksum(client, name):
                return checksum
        raise WorkflowError(
            f"No server has an adapter {name}. Put it in ComfyUI's models/motionstone."
        )


class Dispatcher:
    """A work queue of blocks, with one worker thread for each server.

    A server takes a whole block, so that the clips and times being compared come from one GPU.
    """

    def __init__(
        self, blocks: Sequence[Block], servers: Servers, folder: StudyFolder, log: Log
    ) -> None:
        self._queue, self._lock = deque(blocks), threading.Lock()
        self._graphs = {job.arm.name: job.arm.graph for block in blocks for job in block}
        self._servers, self._folder, self._log = servers, folder, log
        self._job_count = sum(map(len, blocks))
        self._crashes: Counter[str] = Counter()  # by job key
        self._failures: dict[str, dict[str, JobRecord]] = {}  # by job key, then by server
        self._lost_at: dict[str, float] = {}  # by server; minus infinity once it is dropped
        self._finished: SimpleQueue[Job | Exception] = SimpleQueue()
        self._stop = threading.Event()

    def run(self) -> Generator[Job, None, None]:
        """Yield each job once its record is stored. The servers go on while the caller works."""
        threads = [
            threading.Thread(target=self._worker, args=server, daemon=True)
            for server in self._servers.clients.items()
        ]
        for thread in threads:
            thread.start()
        try:
            for _ in range(self._job_count):
                yield self._wait_for_job()
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(_CANCEL_TIMEOUT_SECONDS)

    def _wait_for_job(self) -> Job:
        while True:
            try:
                finished = self._finished.get(timeout=_POLL_SECONDS)
            except Empty:
                self._raise_if_no_server()
                continue
            if isinstance(finished, Exception):
                raise finished
            return finished

    def _raise_if_no_server(self) -> None:
        lost_at = list(self._lost_at.values())
        wait = _OUTAGE_SECONDS if self._servers.given else 0  # nobody restarts the local one
        if len(lost_at) == len(self._servers.clients) and time.monotonic() > max(lost_at) + wait:
            raise OSError(
                "The study cannot go on, for the reasons above. "
                "What is done is kept: put that right and repeat the command."
            )

    def _worker(self, server: str, client: Client) -> None:
        try:
            while not self._stop.is_set():
                try:
                    client.check()
                    if self._lost_at.pop(server, None) is not None:
                        self._log(f"{server} is back.")
                    self._run_blocks(server, client, client.schemas_for(self._graphs.values()))
                    return
                except ServerLostError as error:
                    if server not in self._lost_at:
                        self._log(f"{error} Its jobs go to other servers until it is back.")
                        self._lost_at[server] = time.monotonic()
                    self._stop.wait(_RECONNECT_SECONDS)
        except Exception as error:  # such as a full disk; raised again in the caller's thread
            self._finished.put(error)

    def _run_blocks(self, server: str, client: Client, schemas: Schemas) -> None:
        """Run blocks until the study ends or this server proves unable to run an arm."""
        working: set[str] = set()  # arms that have given a clip here, so their models are loaded
        failed: defaultdict[str, list[Job]] = defaultdict(list)  # the jobs of the other arms
        while not self._stop.is_set():
            block = self._next_block(server, [job for jobs in failed.values() for job in jobs])
            if not block:
                self._stop.wait(_POLL_SECONDS)  # another server may yet requeue a block
            for index, job in enumerate(block):
                arm = job.arm.name
                try:
                    record = self._run_job(job, server, client, schemas)
                except ServerLostError:
                    self._requeue_after_crash(block[index:], server)
                    raise
                except JobError as error:
                    record = JobRecord(server=server, error=str(error).replace(client.url, server))
                if record.clip or arm in working:
                    self._finish(job, record if arm in working else replace(record, seconds=None))
                    working.add(arm)
                    failed.pop(arm, None)
                    continue
                # The cause may be the case or this server, so the other servers try the job too.
                self._failures.setdefault(job.key, {})[server] = record
                self._requeue([job])
                failed[arm].append(job)
                if len(failed[arm]) == _MAX_FAILURES:
                    self._log(
                        f"{arm} has failed all {_MAX_FAILURES} times on {server}: {record.error}"
                    )
                    self._requeue(block[index + 1 :])
                    self._lost_at[server] = float("-inf")
                    return

    def _next_block(self, server: str, failed: Sequence[Job]) -> Block:
        """The first block that has not failed on this server, or [] if there is none.

        While an arm has only `failed` here, a random block with another start image instead, so
        that a run of bad cases does not get the server dropped.
        """
        with self._lock:
            self._finish_failed_everywhere()
            untried = (b for b in self._queue if server not in self._failures.get(b[0].key, ()))
            if failed:
                blocks, images = list(untried), {job.case.digest for job in failed}
                others = [block for block in blocks if block[0].case.digest not in images]
                block = random.Random(len(failed)).choice(others or blocks or [[]])
            else:
                block = next(untried, [])
            if block:
                self._queue.remove(block)
            return block

    def _requeue(self, jobs: Block) -> None:
        with self._lock:
            if jobs:
                self._queue.appendleft(jobs)
            self._finish_failed_everywhere()

    def _requeue_after_crash(self, jobs: Block, server: str) -> None:
        self._crashes[jobs[0].key] += 1
        if self._crashes[jobs[0].key] >= _MAX_CRASHES:
            error = f"A server was lost {_MAX_CRASHES} times on this job. ComfyUI's log says why."
            self._finish(jobs[0], JobRecord(server=server, error=error))
            jobs = jobs[1:]
        self._requeue(jobs)

    def _finish_failed_everywhere(self) -> None:
        """Give up on each queued job that has failed on every live server."""
        live = self._servers.clients.keys() - self._lost_at.keys()
        for key, records in list(self._failures.items()):
            if live <= records.keys():
                for block in [block for block in self._queue if block[0].key == key]:
                    self._queue.remove(block)
                    self._finish(block[0], list(records.values())[-1])

    def _finish(self, job: Job, record: JobRecord) -> None:
        self._folder.write(job.key, record)
        self._failures.pop(job.key, None)
        self._finished.put(job)

    def _run_job(self, job: Job, server: str, client: Client, schemas: Schemas) -> JobRecord:
        def raise_if_stopped(_: object = None) -> None:
            if self._stop.is_set():
                raise InterruptedError  # which makes `Client.run` cancel the job

        raise_if_stopped()
        for adapter, checksum in job.arm.adapters.items():
            if _adapter_checksum(client, adapter) != checksum:
                raise JobError(
                    f"The adapter {adapter} on {server} is missing, or is not the file that this "
                    "command began with. Give every server the same one, and repeat the command."
                )
        picture = job.case.image
        image = client.upload(picture, as_mask=reads_mask(job.arm.graph)) if picture else None
        graph = with_report(job.graph(image), schemas)
        result = client.run(graph, raise_if_stopped)
        video, *others = result.require_videos()
        if others:
            raise JobError(
                f"The workflow saved {len(result.videos)} videos, and a study needs one a job. "
                "Leave one Save Video node in it, and a batch size of 1."
            )
        clip = self._folder.clip(job.key + Path(video.filename).suffix.lower())
        client.download(video, clip)
        report_nodes = [key for key in of_class(graph, REPORT_NODE) if key in result.outputs]
        report = result.report(report_nodes[0]) if report_nodes else None
        return JobRecord(clip.name, server, result.seconds, size=clip.stat().st_size, report=report)


def adapter_names(graph: Graph) -> list[str]:
    """The user's adapter files that the workflow loads. The bundled adapter is not one."""
    nodes = of_class(graph, "MotionStoneAdapter").values()
    names = (str(node["inputs"].get("adapter_name")) for node in nodes)
    return [name for name in names if name.endswith(".safetensors")]


def _adapter_checksum(client: Client, name: str) -> str | None:
    """A digest of the file's header, which has its weights' checksum. None if it is missing."""
    try:
        return digest(client.get("view_metadata/motionstone", filename=name))
    except ServerLostError:
        client.check()  # a 404 raises the same error as a lost server
        return None


def describe_server(client: Client) -> str:
    """Its versions and hardware, with nothing that could identify its owner."""

    def read(stats: Any) -> str:
        system, device = stats["system"], stats["devices"][0]
        name = device["name"].split(" : ")[0].removeprefix(f"{device['type']}:{device['index']} ")
        chip = "CPU" if name == "cpu" else f"{name} with {device['vram_total'] / 2**30:.0f} GB"
        return (
            f"ComfyUI {system['comfyui_version']}, Python {system['python_version'].split()[0]}, "
            f"torch {system['pytorch_version']}, {system['os']}, {chip}, "
            f"{system['ram_total'] / 2**30:.0f} GB of RAM"
        )

    try:
        return str(client.get("system_stats", read))
    except ServerLostError:  # a proxy may block this route
        return "A server that does not give its versions"
