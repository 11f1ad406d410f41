"""The one way to talk to a server: bounded retries, checked replies, and no secret in a message."""

import asyncio
import base64
import json
import os
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache
from http.client import responses
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import aiohttp
from yarl import URL

from .errors import JobError, ServerLostError

T = TypeVar("T")

BRIEFLY = 2.0  # seconds of retries for a server that has never answered: the address may be wrong
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0
_CONNECT_SECONDS, _SILENT_SECONDS = 10, 120
_NETWORK = (aiohttp.ClientError, asyncio.TimeoutError, OSError)
# What reading JSON of the wrong shape raises.
_WRONG_SHAPE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class FaultError(ServerLostError):
    """One attempt failed in a way that the next may not."""


class Reply(NamedTuple):
    status: int
    body: bytes


def public_address(address: str) -> str:
    """An address without its user, password and query, to show or to store."""
    return str(_parse(address).with_user(None).with_query(None).with_fragment(None)).rstrip("/")


def _parse(address: str) -> URL:
    address = address.strip()
    with suppress(ValueError):
        url = URL(address if "://" in address else f"http://{address}")
        # An @ further on is the end of a password that holds one of / ? #.
        rest = url.raw_path_qs + url.fragment
        if url.scheme in ("http", "https") and url.host and "@" not in rest:
            return url
    raise ValueError(
        "That is not a server's address. Write it as 127.0.0.1:8188 or "
        "https://user:password@host/path, with %2F, %3F and %23 for / ? and # in a password."
    )


class Connection:
    """Blocking calls to one address, from any thread, with or without an event loop of its own."""

    def __init__(self, address: str, patience: float) -> None:
        whole = _parse(address)
        self.url, self._token, self._patience = public_address(address), dict(whole.query), patience
        self._headers, self._has_answered = {}, False
        if whole.user or whole.password:
            login = f"{whole.user or ''}:{whole.password or ''}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def retry(self, attempt: Callable[[], T], patience: float | None = None) -> T:
        """Repeat `attempt` after each FaultError, for `patience` seconds from the first."""
        if patience is None:
            patience = self._patience if self._has_answered else BRIEFLY
        pause, deadline = _FIRST_PAUSE, None
        while True:
            try:
                return attempt()
            except FaultError as fault:
                deadline = deadline or time.monotonic() + min(patience, self._patience)
                if time.monotonic() + pause > deadline:
                    raise ServerLostError(str(fault)) from None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def json(self, route: str, read: Callable[[Any], T], **request: Any) -> T:
        """One attempt. A reply is believed only if `read` finds in it what it looks for."""
        body = self.send(route, **request).body
        try:
            value = read(json.loads(body))
        except JobError:
            raise
        except _WRONG_SHAPE:
            raise self.not_comfyui(route, body) from None
        self._has_answered = True
        return value

    def send(
        self, route: str, *, allow: int = 200, seconds: float = _SILENT_SECONDS, **request: Any
    ) -> Reply:
        """One attempt: a POST if there is `json` or `data`. `allow` is a status besides 200."""
        try:
            reply = _wait(self._send(route, seconds, request))
        except _NETWORK:  # never chained, since its text can hold the token
            raise FaultError(
                f"No ComfyUI answers at {self.url}. Start it, or check the address."
            ) from None
        if reply.status in (200, allow):
            return reply
        if reply.status == 413:
            raise JobError("The picture is over the server's upload limit. Save it smaller.")
        answered = f"{self.url} answered {reply.status} {responses.get(reply.status, '')}".strip()
        if reply.status in (401, 403):
            raise ServerLostError(f"{answered}. Put the right user:password@ or ?token= in it.")
        may_pass = reply.status >= 500 or reply.status in (408, 429)
        raise (FaultError if may_pass else ServerLostError)(
            f"{answered} to /{route}. Check that this is ComfyUI's address, then its log."
        )

    def not_comfyui(self, route: str, body: bytes) -> FaultError:
        what = "a web page" if body.lstrip().startswith(b"<") else "something else"
        return FaultError(
            f"{self.url} answered /{route} with {what}, not as ComfyUI does. "
            "Check the address, and whether a proxy in front of it wants you to sign in."
        )

    @contextmanager
    def listening(self, client_id: str) -> Iterator[SimpleQueue[Any]]:
        """The events for `client_id`, as far as they get through. A dropped socket is reopened."""
        events, tried = SimpleQueue[Any](), threading.Event()
        listener = _start(self._listen(client_id, events, tried))
        try:
            tried.wait(BRIEFLY)
            yield events
        finally:
            listener.cancel()

    async def _send(self, route: str, seconds: float, request: dict[str, Any]) -> Reply:
        method = "POST" if request.keys() & {"json", "data"} else "GET"
        url = self._route(route, request.pop("params", {}))
        async with self._session(seconds) as session, session.request(method, url, **request) as r:
            return Reply(r.status, await r.read())

    async def _listen(
        self, client_id: str, events: SimpleQueue[Any], tried: threading.Event
    ) -> None:
        url = self._route("ws", {"clientId": client_id})
        while True:
            with suppress(*_NETWORK, ValueError):
                async with (
                    self._session(_SILENT_SECONDS) as session,
                    session.ws_connect(url, max_msg_size=0, heartbeat=20) as socket,
                ):
                    async for message in socket:
                        tried.set()  # ComfyUI greets a socket once it will send it events
                        if message.type is aiohttp.WSMsgType.TEXT:
                            events.put(message.json())
            tried.set()
            await asyncio.sleep(BRIEFLY)

    def _route(self, route: str, query: dict[str, str]) -> URL:
        return URL(f"{self.url}/{route}", encoded=True).with_query(self._token | query)

    def _session(self, seconds: float) -> aiohttp.ClientSession:
        timeout = aiohttp.ClientTimeout(connect=min(seconds, _CONNECT_SECONDS), sock_read=seconds)
        return aiohttp.ClientSession(headers=self._headers, timeout=timeout)


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """In a thread of its own, one for each process, since a forked child inherits no thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="unfreeze client", daemon=True).start()
    return loop


def _start(work: Coroutine[None, None, T]) -> futures.Future[T]:
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def _wait(work: Coroutine[None, None, T]) -> T:
    future = _start(work)
    try:
        while not future.done():  # Windows delivers Ctrl-C only between waits
            futures.wait([future], 0.2)
        return future.result()
    finally:
        future.cancel()
