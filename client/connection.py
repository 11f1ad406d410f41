"""HTTP and WebSocket transport, with retries. No error message holds a password or token."""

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
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from .errors import JobError, ServerLostError

T = TypeVar("T")

SHORT_RETRY_SECONDS = 2.0  # for a server that has never answered: the address may be wrong
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 4.0
_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS = 10, 120
_HEARTBEAT_SECONDS = 20
_CTRL_C_POLL_SECONDS = 0.2  # Windows delivers Ctrl-C only between waits
_NETWORK_ERRORS = (aiohttp.ClientError, asyncio.TimeoutError, OSError)
# Raised by indexing into JSON that lacks the expected structure.
_JSON_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class TransientError(ServerLostError):
    """A request failed in a way that is worth retrying."""


def _parse(address: str) -> URL:
    address = address.strip()
    with suppress(ValueError):
        url = URL(address if "://" in address else f"http://{address}")
        # An @ after the host means that a password with an unescaped / ? or # was misparsed.
        rest = url.raw_path_qs + url.fragment
        if url.scheme in ("http", "https") and url.host and "@" not in rest:
            return url
    raise ValueError(
        "That is not a server's address. Write it as 127.0.0.1:8188 or "
        "https://user:password@host/path, with %2F, %3F and %23 for / ? and # in a password."
    )


class Connection:
    """Blocking requests to one server. Safe from any thread, even one that runs an event loop."""

    def __init__(self, address: str, patience: float) -> None:
        url = _parse(address)
        self.url = str(url.with_user(None).with_query(None).with_fragment(None)).rstrip("/")
        self._token, self._patience = dict(url.query), patience
        self._headers, self._has_answered = {}, False
        if url.user or url.password:
            login = f"{url.user or ''}:{url.password or ''}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def retry(self, attempt: Callable[[], T], patience: float | None = None) -> T:
        """Retry on TransientError for `patience` seconds, with exponential backoff."""
        if patience is None:
            patience = self._patience if self._has_answered else SHORT_RETRY_SECONDS
        backoff, deadline = _FIRST_BACKOFF_SECONDS, None
        while True:
            try:
                return attempt()
            except TransientError as error:
                deadline = deadline or time.monotonic() + min(patience, self._patience)
                if time.monotonic() + backoff > deadline:
                    raise ServerLostError(str(error)) from None
            time.sleep(backoff)
            backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)

    def json(self, route: str, read: Callable[[Any], T], **request: Any) -> T:
        """One request, whose JSON goes through `read`. If that fails, it is not from ComfyUI."""
        _, body = self.send(route, **request)
        try:
            value = read(json.loads(body))
        except JobError:
            raise
        except _JSON_ERRORS:
            raise self.unexpected_reply(route, body) from None
        self._has_answered = True
        return value

    def send(
        self, route: str, allow: int = 200, timeout: float = _READ_TIMEOUT_SECONDS, **request: Any
    ) -> tuple[int, bytes]:
        """One request, a POST if there is `json` or `data`. `allow` is a status besides 200."""
        try:
            status, body = _run_blocking(self._send(route, timeout, request))
        except _NETWORK_ERRORS:  # not chained: aiohttp's message can hold the token
            raise TransientError(
                f"No ComfyUI answers at {self.url}. Start it, or check the address."
            ) from None
        if status in (200, allow):
            return status, body
        if status == 413:
            raise JobError("The file is over the server's upload limit. Save it smaller.")
        answered = f"{self.url} answered {status} {responses.get(status, '')}".strip()
        if status in (401, 403):
            raise ServerLostError(f"{answered}. Put the right user:password@ or ?token= in it.")
        is_transient = status >= 500 or status in (408, 429)
        raise (TransientError if is_transient else ServerLostError)(
            f"{answered} to /{route}. Check that this is ComfyUI's address, then its log."
        )

    def unexpected_reply(self, route: str, body: bytes) -> TransientError:
        what = "a web page" if body.lstrip().startswith(b"<") else "something else"
        return TransientError(
            f"{self.url} answered /{route} with {what}, not as ComfyUI does. "
            "Check the address, and whether a proxy in front of it wants you to sign in."
        )

    @contextmanager
    def listening(self, client_id: str) -> Iterator[SimpleQueue[Any]]:
        """A queue of the WebSocket events for `client_id`. It reconnects, and may miss some."""
        events = SimpleQueue[Any]()
        listener = _submit(self._listen(client_id, events))
        try:
            with suppress(Empty):  # ComfyUI's first message shows that we are subscribed
                events.get(timeout=SHORT_RETRY_SECONDS)
            yield events
        finally:
            listener.cancel()

    async def _send(self, route: str, timeout: float, request: dict[str, Any]) -> tuple[int, bytes]:
        method = "POST" if request.keys() & {"json", "data"} else "GET"
        url = self._url_for(route, request.pop("params", {}))
        async with self._session(timeout) as session, session.request(method, url, **request) as r:
            return r.status, await r.read()

    async def _listen(self, client_id: str, events: SimpleQueue[Any]) -> None:
        url = self._url_for("ws", {"clientId": client_id})
        while True:
            with suppress(*_NETWORK_ERRORS, ValueError):
                async with (
                    self._session(_READ_TIMEOUT_SECONDS) as session,
                    session.ws_connect(url, max_msg_size=0, heartbeat=_HEARTBEAT_SECONDS) as socket,
                ):
                    async for message in socket:
                        if message.type is aiohttp.WSMsgType.TEXT:
                            events.put(message.json())
            events.put(None)  # so that nobody waits for a first message
            await asyncio.sleep(SHORT_RETRY_SECONDS)

    def _url_for(self, route: str, query: dict[str, str]) -> URL:
        return URL(f"{self.url}/{route}", encoded=True).with_query(self._token | query)

    def _session(self, timeout: float) -> aiohttp.ClientSession:
        limits = aiohttp.ClientTimeout(
            connect=min(timeout, _CONNECT_TIMEOUT_SECONDS), sock_read=timeout
        )
        return aiohttp.ClientSession(headers=self._headers, timeout=limits)


@cache
def _event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """An event loop in a background thread. Cached by process, since a fork copies no thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="unfreeze client", daemon=True).start()
    return loop


def _submit(coroutine: Coroutine[None, None, T]) -> futures.Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _event_loop(os.getpid()))


def _run_blocking(coroutine: Coroutine[None, None, T]) -> T:
    future = _submit(coroutine)
    try:
        while not future.done():
            futures.wait([future], _CTRL_C_POLL_SECONDS)
        return future.result()
    finally:
        future.cancel()
