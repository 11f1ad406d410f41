"""The client for a running ComfyUI: upload a file, run a job, download its outputs."""

import hashlib
import io
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp

from ..media.decoding import MOVIE_SUFFIXES, check_video
from ..media.encoding import convert_video
from ..media.files import atomic_write
from ..media.pictures import check_picture, portable_picture
from .connection import SHORT_RETRY_SECONDS, Connection, TransientError
from .errors import JobError, ServerLostError
from .graph import Graph, title
from .replies import VIDEO_SUFFIXES, Output, Result, explain_refusal, read_history
from .workflow import REPORT_NODE

_POLL_SECONDS = 1.0
_POLLS_PER_QUEUE_CHECK = 5  # /queue lists every waiting workflow, so it can be large
_CANCEL_TIMEOUT_SECONDS = 5


class Progress(NamedTuple):
    node: str  # its title
    done: int
    total: int  # 0 for a node that counts no steps


class Client:
    """One ComfyUI, by its address. Threads may share a client.

    A request that fails is repeated for `patience` seconds before it raises ServerLostError.
    """

    def __init__(self, address: str, patience: float = 30) -> None:
        self._server = Connection(address, patience)
        self.url = self._server.url  # without any password or token
        self.name = self.url.partition("://")[2]  # for messages and a study's records

    def check(self) -> None:
        """Raise ServerLostError unless a ComfyUI answers."""
        ping = partial(self._server.json, "prompt", lambda reply: reply["exec_info"])
        self._server.retry(ping, SHORT_RETRY_SECONDS)

    def get(
        self, route: str, read: Callable[[Any], Any] = lambda reply: {**reply}, **query: str
    ) -> Any:
        """GET a route, and return `read` of its JSON. A reply that `read` fails on is retried."""
        return self._server.retry(partial(self._server.json, route, read, params=query))

    def node_schemas(self, classes: Iterable[str] | None = None) -> dict[str, Any]:
        """The schemas of all node classes, or of those among `classes` that the server has."""
        routes = [f"object_info/{quote(name, safe='')}" for name in set(classes or ())]
        schemas: dict[str, Any] = {}
        for route in ["object_info"] if classes is None else routes:
            schemas |= self.get(route)
        return schemas

    def schemas_for(self, graphs: Iterable[Graph]) -> dict[str, Any]:
        """The schemas of these workflows' nodes, and of the node that `with_report` adds."""
        classes = {node["class_type"] for graph in graphs for node in graph.values()}
        return self.node_schemas({*classes, REPORT_NODE})

    def upload(self, image: str | Path, *, as_mask: bool = False) -> str:
        """Upload a picture or a video to the temp folder. Returns its name for the loading node.

        A picture is made upright, and put over black unless `as_mask` keeps its alpha channel.
        """
        path = Path(image)
        if path.suffix.lower() in MOVIE_SUFFIXES:
            check_video(path)
            content, suffix = path.read_bytes(), path.suffix.lower()
        else:
            content, suffix = portable_picture(path, keep_alpha=as_mask)
        stem = f"unfreeze-{hashlib.sha256(content).hexdigest()[:16]}"

        def read(reply: Any) -> str:
            if not reply["name"].startswith(stem):
                raise LookupError
            return f"{reply['name']} [temp]"

        def attempt() -> str:
            form = aiohttp.FormData({"type": "temp"})
            form.add_field("image", io.BytesIO(content), filename=stem + suffix)
            return self._server.json("upload/image", read, data=form)

        return self._server.retry(attempt)

    def run(self, graph: Graph, on_progress: Callable[[Progress], None] | None = None) -> Result:
        """Queue a job and wait for it. Ctrl-C cancels this job and no other.

        `on_progress` is called about once a second or more often, and cancels the job if it raises.
        """
        job_id = str(uuid.uuid4())
        try:
            with self._server.listening(job_id) as events:
                self._queue(job_id, graph)
                return self._wait_for_result(job_id, graph, events, on_progress or (lambda _: None))
        except BaseException as error:
            if not isinstance(error, ServerLostError):
                self._cancel(job_id)
            raise

    def download(self, output: Output, path: str | Path) -> None:
        """Save a job's video or picture. `path` is replaced only once the download decodes."""
        query = {"filename": output.filename, "subfolder": output.subfolder, "type": output.type}

        def attempt() -> None:
            status, body = self._server.send("view", params=query, allow=404)
            if status == 404:
                raise JobError(
                    f"{output.path} is gone from {self.url}, though its history lists it. "
                    "Change the seed, or restart ComfyUI."
                )
            if body.lstrip().startswith(b"<"):
                raise self._server.unexpected_reply("view", body)
            with atomic_write(Path(path), validate_download) as file:
                file.write_bytes(body)

        def validate_download(file: Path) -> None:
            is_video = output.filename.lower().endswith(VIDEO_SUFFIXES)
            try:
                (check_video if is_video else check_picture)(file)
            except ValueError as error:
                cause = str(error).replace(str(file), output.filename)
                raise TransientError(
                    f"{self.url} sent a file that cannot be used: {cause}"
                ) from None

        self._server.retry(attempt)

    def save_as_mp4(self, video: Output, path: str | Path) -> None:
        """`download`, converting a video that the workflow saved in another format."""
        if video.filename.lower().endswith(".mp4"):
            self.download(video, path)
            return
        with tempfile.TemporaryDirectory(prefix="unfreeze-") as folder:
            self.download(video, original := Path(folder, "video"))
            convert_video(original, Path(path))

    def _queue(self, job_id: str, graph: Graph) -> None:
        job, attempts = {"prompt": graph, "prompt_id": job_id, "client_id": job_id}, count()

        def read(reply: Any) -> None:
            # If any output is valid, ComfyUI would run only those and report success.
            if reply.get("error") or reply.get("node_errors"):
                raise JobError(explain_refusal(reply, graph))
            if reply["prompt_id"] != job_id:
                raise LookupError

        def attempt() -> None:
            # Never queue twice: the last attempt may have arrived, with only its reply lost.
            is_repeat = next(attempts) > 0
            if not (is_repeat and (self._is_queued(job_id) or self._read_result(job_id, graph))):
                self._server.json("prompt", read, json=job, allow=400)

        self._server.retry(attempt)

    def _wait_for_result(
        self,
        job_id: str,
        graph: Graph,
        events: SimpleQueue[Any],
        on_progress: Callable[[Progress], None],
    ) -> Result:
        """Poll /history until the job ends. Events only give progress and prompt an early poll."""
        progress = Progress("Waiting for ComfyUI", 0, 0)
        for polls in count(1):
            for event in _events_until(time.monotonic() + _POLL_SECONDS, events):
                match event:
                    case {"data": {"prompt_id": other}} if other != job_id:
                        continue
                    case {"type": "executing", "data": {"node": None}}:
                        break
                    case {"type": "executing", "data": {"node": str(key)}} if key in graph:
                        progress = Progress(title(graph[key]), 0, 0)
                    case {"type": "progress", "data": {"value": done, "max": total}}:
                        progress = progress._replace(done=done, total=total)
                on_progress(progress)
            try:
                # The queue is read before the history, so a job that ends in between is found.
                skips_queue = polls % _POLLS_PER_QUEUE_CHECK > 0
                may_be_queued = skips_queue or self._server.retry(partial(self._is_queued, job_id))
                if result := self._server.retry(partial(self._read_result, job_id, graph)):
                    return result
                if not may_be_queued:
                    break
            except ServerLostError as error:
                raise ServerLostError(
                    f"{error} If the job is still running, its video will be in that ComfyUI's "
                    "output folder."
                ) from None
        raise ServerLostError(
            f"ComfyUI at {self.url} no longer has the job: it was restarted, or its queue was "
            "cleared. Run it again."
        )

    def _read_result(self, job_id: str, graph: Graph) -> Result | None:
        return self._server.json(
            f"history/{job_id}",
            lambda reply: None if reply == {} else read_history(reply[job_id], graph),
        )

    def _is_queued(self, job_id: str) -> bool:
        def read(reply: Any) -> bool:
            return any(job[1] == job_id for job in reply["queue_running"] + reply["queue_pending"])

        return self._server.json("queue", read)

    def _cancel(self, job_id: str) -> None:
        for route, body in (("queue", {"delete": [job_id]}), ("interrupt", {"prompt_id": job_id})):
            send = partial(self._server.send, route, json=body, timeout=_CANCEL_TIMEOUT_SECONDS)
            with suppress(ServerLostError):
                self._server.retry(send, SHORT_RETRY_SECONDS)


def _events_until(deadline: float, events: SimpleQueue[Any]) -> Iterator[Any]:
    """The events that arrive by the deadline, then None so that the caller always gets one."""
    with suppress(Empty):
        while (left := deadline - time.monotonic()) > 0:
            yield events.get(timeout=left)
    yield None
