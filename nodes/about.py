"""A route that tells which file an adapter's name stands for, without running a job.

A study asks, so that it never serves the results of a file that has since been replaced.
"""

import asyncio
import hashlib
from functools import lru_cache
from pathlib import Path

from aiohttp import web

from .model_folder import find_weights, stamp_of


def add_route() -> None:
    from server import PromptServer

    if server := getattr(PromptServer, "instance", None):  # a script may load nodes without one
        server.routes.get("/unfreeze/adapters/{name:.+}")(_describe)


async def _describe(request: web.Request) -> web.Response:
    try:
        path = find_weights(request.match_info["name"])
        checksum = await asyncio.to_thread(_checksum, path, stamp_of(path))
    except OSError:
        checksum = None
    return web.json_response({"sha256": checksum})


@lru_cache(64)
def _checksum(path: Path, stamp: str) -> str:
    checksum = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            checksum.update(chunk)
    return checksum.hexdigest()
