"""Running a study's jobs on ComfyUI servers, which may die, come back, or lack an arm's models."""

import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..client.errors import JobError, ServerLostError, WorkflowError
from ..client.graph import Graph, of_class, reads_mask
from ..client.queue import Client
from ..client.server import start_server
from ..client.settings import Schemas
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
        clients = (Client(address, patience) for address in addresses)
        self.given = list({client.name: client for client in clients}.values())  # each once

    @cached_property
    def clients(self) -> list[Client]:
        return self.given or [self.enter_context(start_server()).client]

    def answering(self) -> Iterator[Client]:
        """The clients whose server answers now. Raises ServerLostError if none does."""
        errors = []
        for client in self.clients:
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
        self._queue, self._servers, self._folder, self._log = deque(blocks), servers, folder, log
        self._graphs = {job.arm.name: job.arm.graph for block in blocks for job in block}
        self._left = {job.key for block in blocks for job in block}  # neither done nor given up on
        self._untried = set(self._left)
        self._crashes: Counter[str] = Counter()  # by job key
        self._last_contact = time.monotonic()  # with any server
        # A job that has ended, or how a worker ended: None, or an error such as a full disk.
        self._events: SimpleQueue[Job | Exception | None] = SimpleQueue()
        self._stop = threading.Event()

    def run(self) -> Generator[Job, None, None]:
        """Yield each job once its record is stored. The servers go on while the caller works."""
        clients = self._servers.clients
        threads = [threading.Thread(target=self._work, args=[c], daemon=True) for c in clients]
        for thread in threads:
            thread.start()
        try:
            for _ in threads:
                yield from iter(self._next_job, None)
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(_CANCEL_TIMEOUT_SECONDS)

    def _next_job(self) -> Job | None:
        while True:
            with suppress(Empty):  # Windows delivers Ctrl-C only between waits
                event = self._events.get(timeout=_POLL_SECONDS)
                if isinstance(event, Exception):
                    raise event
                return event

    def _work(self, client: Client) -> None:
        try:
            self._serve_through_outages(client)
            self._events.put(None)
        except Exception as error:
            self._events.put(error)

    def _serve_through_outages(self, client: Client) -> None:
        is_lost = False
        while not self._stop.is_set():
            try:
                client.check()
                if is_lost:
                    self._log(f"{client.name} is back.")
                is_lost = False
                self._serve(client)
                return
            except ServerLostError as error:
                outage = time.monotonic() - self._last_contact
                if outage > _OUTAGE_SECONDS or not self._servers.given:  # nobody restarts our own
                    raise
                if not is_lost:
                    self._log(f"{error} Its jobs go to other servers until it is back.")
                is_lost = True
                if not self._untried:
                    return
                self._stop.wait(_RECONNECT_SECONDS)

    def _serve(self, client: Client) -> None:
        """Run blocks until the study ends, or this server proves unable to run an arm.

        Until an arm has worked here, its failures may be the server's fault. They are held, and go
        to the other servers if it never does.
        """
        schemas = client.schemas_for(self._graphs.values())
        working: set[str] = set()  # arms that have given a clip here, so their models are loaded
        held: dict[str, list[Job]] = {}  # by arm
        block: Block = []
        try:
            while block := block or self._next_block(is_failing=bool(held)):
                record = self._run_job(block[0], client, schemas)
                job, *block = block
                arm = job.arm.name
                if arm not in working:
                    record = replace(record, seconds=None)
                self._folder.write(job.key, record)
                self._untried.discard(job.key)
                self._events.put(job)
                held.setdefault(arm, []).append(job)
                if record.clip or arm in working:
                    working.add(arm)
                    self._left.difference_update(job.key for job in held.pop(arm))
                elif len(held[arm]) == _MAX_FAILURES:
                    self._log(f"{arm} has failed all {_MAX_FAILURES} times on {client.name}.")
                    return
        finally:
            self._queue.extendleft(filter(None, [block, *held.values()]))

    def _next_block(self, *, is_failing: bool) -> Block:
        """Empty once there is nothing more for this server."""
        while self._left and not self._stop.is_set():
            # From the far end, so that a run of bad cases does not get the server dropped.
            with suppress(IndexError):
                return self._queue.pop() if is_failing else self._queue.popleft()
            if is_failing:
                break
            self._stop.wait(_POLL_SECONDS)  # another server may yet give jobs back
        return []

    def _run_job(self, job: Job, client: Client, schemas: Schemas) -> JobRecord:
        if self._crashes[job.key] >= _MAX_CRASHES:
            cause = f"A server was lost {_MAX_CRASHES} times on this job. ComfyUI's log says why."
            return JobRecord(server=client.name, error=cause)
        try:
            return self._make_clip(job, client, schemas)
        except JobError as error:
            return JobRecord(server=client.name, error=str(error).replace(client.url, client.name))
        except ServerLostError:
            self._crashes[job.key] += 1
            raise

    def _on_progress(self, _: object = None) -> None:
        self._last_contact = time.monotonic()
        if self._stop.is_set():
            raise InterruptedError  # which makes `Client.run` cancel the job

    def _make_clip(self, job: Job, client: Client, schemas: Schemas) -> JobRecord:
        self._on_progress()
        for adapter, checksum in job.arm.adapters.items():
            if _adapter_checksum(client, adapter) != checksum:
                raise JobError(
                    f"The adapter {adapter} on {client.name} is missing, or is not the file that "
                    "this command began with. Give every server the same one, and run it again."
                )
        picture = job.case.image
        image = client.upload(picture, as_mask=reads_mask(job.arm.graph)) if picture else None
        graph = with_report(job.graph(image), schemas)
        result = client.run(graph, self._on_progress)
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
        size = clip.stat().st_size
        return JobRecord(clip.name, client.name, result.seconds, size=size, report=report)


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
