"""Sharing jobs among ComfyUI servers that may die, come back, or lack what an arm needs.

A server takes a whole block, so that the clips and times being compared come from one GPU.
"""

import random
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from ..client.errors import JobError, ServerLostError
from ..client.graph import of_class
from ..client.inputs import reads_mask
from ..client.queue import Client
from ..client.schemas import Schemas
from ..client.workflow import REPORT_NODE, with_report
from ..media.folders import Say
from .folder import Folder, Record
from .plan import Block, Job
from .servers import Servers, adapter_checksum

_POLL_SECONDS = 0.5
_CANCEL_SECONDS = 30
_MOST_CRASHES = 3  # of one job, before it is taken for their cause
_MOST_FAILURES = 5  # of an arm that has never worked on a server, before leaving the server


class StudyStoppedError(OSError):
    """No server is left. What is done is kept."""


class Dispatcher:
    def __init__(self, blocks: Sequence[Block], servers: Servers, folder: Folder, say: Say) -> None:
        self._waiting, self._taking = deque(blocks), threading.Lock()
        self._graphs = {job.arm.name: job.arm.graph for block in blocks for job in block}
        self._clients, self._patience = servers.clients, servers.patience
        self._folder, self._say = folder, say
        self._unsettled = {job.key for block in blocks for job in block}
        self._crashes: Counter[str] = Counter()
        self._failures: defaultdict[str, dict[str, Record]] = defaultdict(dict)  # by job, server
        self._lost_at: dict[str, float] = {}  # by server; minus infinity once left for good
        self._ended: SimpleQueue[tuple[Job, Record] | Exception] = SimpleQueue()
        self._stop = threading.Event()

    def run(self) -> Generator[tuple[Job, Record], None, None]:
        """Yield each job as it is made or fails. The servers go on while the caller scores it."""
        threads = [
            threading.Thread(target=self._serve, args=server, daemon=True)
            for server in self._clients.items()
        ]
        for thread in threads:
            thread.start()
        try:
            while self._unsettled or not self._ended.empty():
                try:
                    ended = self._ended.get(timeout=_POLL_SECONDS)
                except Empty:
                    self._check_hope()
                    continue
                if isinstance(ended, Exception):
                    raise ended
                yield ended
        finally:
            self._stop.set()
            for thread in threads:
                thread.join(_CANCEL_SECONDS)

    def _check_hope(self) -> None:
        lost_at = list(self._lost_at.values())
        if len(lost_at) == len(self._clients) and time.monotonic() > max(lost_at) + self._patience:
            raise StudyStoppedError(
                "The study cannot go on, for the reasons above. "
                "What is done is kept: put that right and repeat the command."
            )

    def _serve(self, name: str, client: Client) -> None:
        try:
            while not self._stop.is_set():
                try:
                    client.check()
                    if self._lost_at.pop(name, None) is not None:
                        self._say(f"{name} is back.")
                    self._work(name, client, client.schemas_for(self._graphs.values()))
                    return
                except ServerLostError as error:
                    if name not in self._lost_at:
                        self._say(f"{error} Its jobs go to other servers until it is back.")
                        self._lost_at[name] = time.monotonic()
                    self._stop.wait(4 * _POLL_SECONDS)
        except Exception as error:  # such as a full disk; raised again in the caller's thread
            self._ended.put(error)

    def _work(self, name: str, client: Client, schemas: Schemas) -> None:
        """Take blocks until the study ends or this server proves unable to run an arm."""
        warm: set[str] = set()  # arms that have worked here, so their models are loaded
        unproven: defaultdict[str, list[Job]] = defaultdict(list)  # the failures of the others
        while not self._stop.is_set():
            block = self._take(name, [job for jobs in unproven.values() for job in jobs])
            if not block:
                self._stop.wait(_POLL_SECONDS)  # another server may yet hand a block back
            for index, job in enumerate(block):
                arm = job.arm.name
                try:
                    record = self._make(job, name, client, schemas)
                except ServerLostError:
                    self._hand_back(block[index:], name)
                    raise
                except JobError as error:
                    record = Record(server=name, error=str(error).replace(client.url, name))
                if record.clip or arm in warm:
                    self._settle(job, record if arm in warm else replace(record, seconds=None))
                    warm.add(arm)
                    unproven.pop(arm, None)
                    continue
                # The case may be at fault, or this server, so the others try it too.
                self._failures[job.key][name] = record
                self._offer([job])
                unproven[arm].append(job)
                if len(unproven[arm]) == _MOST_FAILURES:
                    self._say(
                        f"{arm} has failed all {_MOST_FAILURES} times on {name}: {record.error}"
                    )
                    self._offer(block[index + 1 :])
                    self._lost_at[name] = float("-inf")
                    return

    def _take(self, name: str, suspects: Sequence[Job]) -> Block:
        """The next block. While an arm has only failed, one from anywhere, of another picture."""
        with self._taking:
            self._settle_failures()
            open_to_it = (b for b in self._waiting if name not in self._failures.get(b[0].key, ()))
            if suspects:
                blocks, pictures = list(open_to_it), {job.case.digest for job in suspects}
                others = [block for block in blocks if block[0].case.digest not in pictures]
                block = random.Random(len(suspects)).choice(others or blocks or [[]])
            else:
                block = next(open_to_it, [])
            if block:
                self._waiting.remove(block)
            return block

    def _offer(self, jobs: Block) -> None:
        with self._taking:
            if jobs:
                self._waiting.appendleft(jobs)
            self._settle_failures()

    def _settle_failures(self) -> None:
        """Those that every server that is there has tried."""
        there = self._clients.keys() - self._lost_at.keys()
        for key, records in list(self._failures.items()):
            if key in self._unsettled and there <= records.keys():
                with suppress(StopIteration):
                    block = next(block for block in self._waiting if block[0].key == key)
                    self._waiting.remove(block)
                    self._settle(block[0], list(records.values())[-1])

    def _make(self, job: Job, name: str, client: Client, schemas: Schemas) -> Record:
        def stop_if_asked(_: object = None) -> None:
            if self._stop.is_set():
                raise InterruptedError  # on which the client cancels the job

        stop_if_asked()
        for adapter, checksum in job.arm.adapters.items():
            if adapter_checksum(client, adapter) != checksum:
                raise JobError(
                    f"The adapter {adapter} on {name} is missing, or is not the file that this "
                    "command began with. Give every server the same one, and repeat the command."
                )
        picture = job.case.image
        image = client.upload(picture, as_mask=reads_mask(job.arm.graph)) if picture else None
        graph = with_report(job.graph(image), schemas)
        result = client.run(graph, stop_if_asked)
        video, *others = result.require_videos()
        if others:
            raise JobError(
                f"The workflow saved {len(result.videos)} videos, and a study needs one a job. "
                "Leave one Save Video node in it, and a batch size of 1."
            )
        clip = self._folder.clip(job.key + Path(video.filename).suffix.lower())
        client.download(video, clip)
        report = next(
            (result.report(k) for k in of_class(graph, REPORT_NODE) if k in result.outputs), None
        )
        return Record(clip.name, name, result.seconds, size=clip.stat().st_size, report=report)

    def _hand_back(self, jobs: Block, name: str) -> None:
        self._crashes[jobs[0].key] += 1
        if self._crashes[jobs[0].key] >= _MOST_CRASHES:
            error = f"A server was lost {_MOST_CRASHES} times on this job. ComfyUI's log says why."
            self._settle(jobs[0], Record(server=name, error=error))
            jobs = jobs[1:]
        self._offer(jobs)

    def _settle(self, job: Job, record: Record) -> None:
        self._folder.write(job.key, record)
        self._ended.put((job, record))
        self._unsettled.discard(job.key)
        self._failures.pop(job.key, None)
