"""Talking to a running ComfyUI: upload a picture, run a job, fetch what it made."""

import asyncio
import hashlib
import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import requests

from ..media.files import replacing
from .workflow import Graph, model_links, title

_TIMEOUT = (10, 120)  # seconds to connect, and to answer
_QUIET_SECONDS = 10
_TEXT_EVENT = (3).to_bytes(4, "big")
_ANIMATED = (".mp4", ".webm", ".mov", ".mkv", ".gif", ".webp")


class ServerLostError(ConnectionError):
    """The server is gone or has dropped the job. The job may work on another."""


class JobError(ValueError):
    """ComfyUI refused the job, or it failed or was cancelled there."""


class Progress(NamedTuple):
    node: str  # its title
    done: int
    total: int  # 0 for a node that counts no steps


class Output(NamedTuple):
    node_id: str
    filename: str
    subfolder: str
    type: str  # "output", or "temp" for a preview


@dataclass(frozen=True)
class Result:
    outputs: dict[str, dict[str, Any]]  # what each node shows, by node id
    notes: list[tuple[str, str]]  # (node id, the text it shows), such as ALG's reports
    seconds: float  # running, not waiting in the queue

    @property
    def videos(self) -> list[Output]:
        """The saved videos in node order, or the previews if none was saved."""
        files = [
            Output(node_id, item["filename"], item.get("subfolder", ""), item.get("type", "output"))
            for node_id in sorted(self.outputs, key=lambda key: (len(key), key))
            for items in self.outputs[node_id].values()
            if isinstance(items, list)
            for item in items
            if isinstance(item, dict) and item.get("filename", "").lower().endswith(_ANIMATED)
        ]
        return [file for file in files if file.type == "output"] or files


class Client:
    """One ComfyUI, by its address. Threads may share a client."""

    def __init__(self, address: str) -> None:
        self.url = (address if "://" in address else f"http://{address}").rstrip("/")

    def upload(self, image: Path) -> str:
        """Send a picture to the server's temp folder. Returns its name for LoadImage."""
        content = image.read_bytes()
        name = f"unfreeze-{hashlib.sha256(content).hexdigest()[:16]}{image.suffix.lower()}"
        reply = self._json("upload/image", files={"image": (name, content)}, data={"type": "temp"})
        return f"{reply['name']} [temp]"

    def run(self, graph: Graph, on_progress: Callable[[Progress], None] | None = None) -> Result:
        """Queue a job and wait for it. Ctrl-C cancels this job and no other."""
        job_id = str(uuid.uuid4())
        try:
            notes = asyncio.run(self._follow(job_id, graph, on_progress or (lambda _: None)))
            return _result(self._json(f"history/{job_id}")[job_id], graph, notes)
        except BaseException as error:
            if not isinstance(error, ServerLostError):
                self._cancel(job_id)
            raise

    def download(self, output: Output, path: Path) -> None:
        """Save a file that a job made. `path` appears only once it is whole."""
        with replacing(path) as partial:
            partial.write_bytes(self._request("view", params=output._asdict()).content)

    def node_schemas(self) -> dict[str, Any]:
        return dict(self._json("object_info"))

    def check(self) -> None:
        """Raise ServerLostError unless a ComfyUI answers."""
        self._json("prompt")

    async def _follow(
        self, job_id: str, graph: Graph, on_progress: Callable[[Progress], None]
    ) -> list[tuple[str, str]]:
        notes: dict[str, str] = {}
        running = False
        try:
            async with (
                aiohttp.ClientSession() as session,
                session.ws_connect(f"{self.url}/ws?clientId={job_id}", max_msg_size=0) as events,
            ):
                self._queue(job_id, graph)
                while True:
                    try:
                        message = await events.receive(_QUIET_SECONDS)
                    except asyncio.TimeoutError:
                        if self._has_ended(job_id):
                            return list(notes.items())
                        continue
                    if message.type is aiohttp.WSMsgType.BINARY:
                        # Text goes to every client, so it is ours only while our job runs.
                        if running and message.data.startswith(_TEXT_EVENT):
                            end = 8 + int.from_bytes(message.data[4:8], "big")
                            notes[message.data[8:end].decode()] = message.data[end:].decode()
                        continue
                    if message.type is not aiohttp.WSMsgType.TEXT:
                        raise ServerLostError(f"ComfyUI at {self.url} stopped. Its log says why.")
                    event = json.loads(message.data)
                    data = event.get("data")
                    if not isinstance(data, dict) or data.get("prompt_id") != job_id:
                        continue
                    running = True
                    if event["type"] == "executing" and data["node"] is None:
                        return list(notes.items())
                    if event["type"] in ("executing", "progress") and data["node"] in graph:
                        node = title(graph[data["node"]])
                        on_progress(Progress(node, data.get("value", 0), data.get("max", 0)))
        except aiohttp.ClientError as error:
            raise self._unreachable() from error

    def _queue(self, job_id: str, graph: Graph) -> None:
        job = {"prompt": graph, "prompt_id": job_id, "client_id": job_id}
        reply = self._json("prompt", json=job, allow=400)
        # With one sound output left, ComfyUI would run that alone and report success.
        if reply.get("error") or reply.get("node_errors"):
            raise JobError(_explain_refusal(reply, graph))

    def _has_ended(self, job_id: str) -> bool:
        if any(job[1] == job_id for jobs in self._json("queue").values() for job in jobs):
            return False
        if not self._json(f"history/{job_id}"):
            raise JobError(f"The job was removed from the queue at {self.url}. Run it again.")
        return True

    def _cancel(self, job_id: str) -> None:
        with suppress(OSError, JobError):
            self._request("queue", json={"delete": [job_id]})
            self._request("interrupt", json={"prompt_id": job_id})

    def _json(self, route: str, **request: Any) -> Any:
        try:
            return self._request(route, **request).json()
        except requests.JSONDecodeError as error:
            raise self._unreachable() from error

    def _request(self, route: str, *, allow: int = 200, **request: Any) -> Any:
        method = "POST" if {"json", "files"} & request.keys() else "GET"
        try:
            with requests.Session() as session:
                session.trust_env = False  # like the WebSocket, never through a proxy
                reply = session.request(method, f"{self.url}/{route}", timeout=_TIMEOUT, **request)
        except requests.RequestException as error:
            raise self._unreachable() from error
        if reply.status_code == 413:
            raise JobError("The picture is over ComfyUI's upload limit. Save it smaller.")
        if reply.status_code not in (200, allow):
            raise ServerLostError(
                f"{self.url} answered {reply.status_code} {reply.reason} to /{route}. "
                "Check that this is ComfyUI's address, then its log."
            )
        return reply

    def _unreachable(self) -> ServerLostError:
        return ServerLostError(f"No ComfyUI answers at {self.url}. Start it, or check the address.")


def _result(history: dict[str, Any], graph: Graph, notes: list[tuple[str, str]]) -> Result:
    events = dict(history["status"]["messages"])
    if failure := events.get("execution_error"):
        node = graph.get(failure["node_id"], {"class_type": failure["node_type"]})
        message = failure["exception_message"].strip()
        raise JobError(f"{title(node)} (node {failure['node_id']}) failed: {message}")
    if "execution_success" not in events:
        raise JobError("The job was cancelled in ComfyUI.")
    elapsed = events["execution_success"]["timestamp"] - events["execution_start"]["timestamp"]
    return Result(history["outputs"], notes, elapsed / 1000)


def _explain_refusal(reply: dict[str, Any], graph: Graph) -> str:
    problems = [
        _explain_input(error, f"{title(graph[node_id])} (node {node_id})")
        for node_id, node in (reply.get("node_errors") or {}).items()
        for error in node["errors"]
    ]
    if not problems:
        error = reply["error"]
        if error["type"] == "missing_node_type":
            return (
                f"This ComfyUI has no node {error['extra_info']['class_type']}. "
                "Install or update the pack that has it, and restart ComfyUI."
            )
        problems = [f"{error['message']}. {error['details']}".strip()]
    return "\n  ".join(["ComfyUI refused the workflow:", *dict.fromkeys(problems)])


def _explain_input(error: dict[str, Any], node: str) -> str:
    value = str(error["extra_info"].get("received_value"))
    if error["type"] == "value_not_in_list":
        if model := model_links().get(value):
            return f"{value} is missing. Download it to models/{model['directory']}: {model['url']}"
        if value.endswith((".safetensors", ".gguf", ".ckpt", ".pt", ".pth")):
            return f"{value} is missing. Put it in the folder under models/ that {node} reads."
    return f"{node}: {error['message']} ({error['details']})"
