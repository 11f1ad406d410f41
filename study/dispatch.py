"""Sharing jobs among ComfyUI servers that may die, come back, or lack what an arm needs.

A server takes a whole block, so that the clips and times being compared come from one GPU.
"""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue

from ..client.queue import Client, JobError, ServerLostError
from .folder import Folder, Record
from .plan import Block, Job

_POLL_SECONDS = 0.5
_CANCEL_SECONDS = 30
_MOST_CRASHES = 3  # of one job, before it is taken for their cause
_MOST_FAILURES = 2  # of an arm that has never worked on a server, before giving the server up


class StudyStoppedError(OSError):
    """No server is left. What is done is kept."""


class Dispatcher:
    def __init__(
        self,
        blocks: Sequence[Block],
        servers: Mapping[str, Client],
        folder: Folder,
        *,
        say: Callable[[str], object],
        patience: float,
    ) -> None:
        """`patience` is how many seconds to wait for a server to return once all are gone."""
        self._waiting = deque(blocks)
        self._servers, self._folder, self._say, self._patience = servers, folder, say, patience
        self._unsettled = {job.key for block in blocks for job in block}
        self._crashes: Counter[str] = Counter()
        self._lost_at: dict[str, float] = {}  # by server; minus infinity once given up
        self._ended: SimpleQueue[tuple[Job, Record] | Exception] = SimpleQueue()
        self._stop = threading.Event()

    def run(self) -> Generator[tuple[Job, Record], None, None]:
        """Yield each job as it is made or fails. The servers go on while the caller scores it."""
        threads = [
            threading.Thread(target=self._serve, args=server, daemon=True)
            for server in self._servers.items()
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
        if len(lost_at) == len(self._servers) and time.monotonic() > max(lost_at) + self._patience:
            raise StudyStoppedError(
                "No server is left to run the study, for the reasons above. "
                "What is done is kept: put that right and repeat the command."
            )

    def _serve(self, name: str, client: Client) -> None:
        try:
            while not self._stop.is_set():
                try:
                    client.check()
                    if self._lost_at.pop(name, None) is not None:
                        self._say(f"{name} is back.")
                    self._work(name, client)
                    return
                except ServerLostError as error:
                    if name not in self._lost_at:
                        self._say(f"{error} Its jobs go to other servers until it is back.")
                        self._lost_at[name] = time.monotonic()
                    self._stop.wait(4 * _POLL_SECONDS)
        except Exception as error:  # such as a full disk; raised again in the caller's thread
            self._ended.put(error)

    def _work(self, name: str, client: Client) -> None:
        """Take blocks until the study ends or this server proves unable to run an arm."""
        warm: set[str] = set()  # arms that have worked here, so their models are loaded
        failed: defaultdict[str, list[Job]] = defaultdict(list)
        while not self._stop.is_set():
            try:
                block = self._waiting.popleft()
            except IndexError:
                self._stop.wait(_POLL_SECONDS)  # another server may yet hand a block back
                continue
            for index, job in enumerate(block):
                arm = job.arm.name
                try:
                    record = self._make(job, name, client, timed=arm in warm)
                except ServerLostError:
                    self._hand_back(block[index:], name)
                    raise
                except JobError as error:
                    record = Record(server=name, error=str(error).replace(client.url, name))
                    failed[arm].append(job)
                else:
                    warm.add(arm)
                if arm not in warm and len(failed[arm]) == _MOST_FAILURES:
                    self._say(f"Giving up on {name}, which cannot run {arm}: {record.error}")
                    again = [job for jobs in failed.values() for job in jobs]
                    self._unsettled.update(job.key for job in again)
                    self._waiting.appendleft([*again, *block[index + 1 :]])
                    self._lost_at[name] = float("-inf")
                    return
                self._settle(job, record)

    def _make(self, job: Job, name: str, client: Client, *, timed: bool) -> Record:
        def stop_if_asked(_: object = None) -> None:
            if self._stop.is_set():
                raise InterruptedError  # on which the client cancels the job

        stop_if_asked()
        image = client.upload(job.case.image) if job.case.image else None
        result = client.run(job.graph(image), stop_if_asked)
        if len(result.videos) != 1:
            raise JobError(
                f"The workflow saved {len(result.videos)} videos, and a study needs one a job. "
                "Leave one Save Video node in it, and a batch size of 1."
            )
        clip = job.key + Path(result.videos[0].filename).suffix.lower()
        client.download(result.videos[0], self._folder.clip(clip))
        return Record(clip, name, result.seconds if timed else None)

    def _hand_back(self, jobs: Block, name: str) -> None:
        self._crashes[jobs[0].key] += 1
        if self._crashes[jobs[0].key] >= _MOST_CRASHES:
            error = f"A server was lost {_MOST_CRASHES} times on this job. ComfyUI's log says why."
            self._settle(jobs[0], Record(server=name, error=error))
            jobs = jobs[1:]
        self._waiting.appendleft(jobs)

    def _settle(self, job: Job, record: Record) -> None:
        self._folder.write(job, record)
        self._ended.put((job, record))
        self._unsettled.discard(job.key)
