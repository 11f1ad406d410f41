"""A proxy on loopback, in front of a test's own ComfyUI, that fails in the ways it is told to."""

import asyncio
import threading
from collections import Counter
from contextlib import contextmanager

import aiohttp
from aiohttp import web

ALWAYS = 10**9


def answer(status=200, **content):
    """A fault: the request never arrives, and the proxy answers in ComfyUI's place."""

    async def fault(request, forward):
        return (web.json_response if "data" in content else web.Response)(status=status, **content)

    return fault


sign_in = answer(text="<!doctype html><title>Sign in</title>", content_type="text/html")


async def lose_reply(request, forward):
    await forward()
    return web.Response(status=504)


async def halve(request, forward):
    """Half of the reply, passed off as whole."""
    reply = await forward()
    return web.Response(body=reply.body[: len(reply.body) // 2], content_type=reply.content_type)


async def hang_up(request, forward):
    request.transport.abort()
    return web.Response()


async def drop_socket(request, forward):
    """The WebSocket opens, and is cut after ComfyUI's greeting."""
    return await forward(most_messages=1)


class Proxy:
    def __init__(self, upstream):
        self.upstream, self.address = upstream, None
        self.faults = {}  # by the route's first word: (fault, how many more times)
        self.asked = Counter()  # by (method, route's first word)
        self.logins = set()  # each (Authorization header, token) that came

    def fail(self, route, fault, times=ALWAYS):
        self.faults[route] = (fault, times)

    async def handle(self, request):
        route = request.path.split("/")[1]
        self.asked[request.method, route] += 1
        self.logins.add((request.headers.get("Authorization"), request.query.get("token")))

        async def forward(most_messages=ALWAYS):
            async with aiohttp.ClientSession() as session:
                url = self.upstream + request.raw_path
                if route == "ws":
                    return await _relay(request, await session.ws_connect(url), most_messages)
                headers = {"Content-Type": request.headers.get("Content-Type", "text/plain")}
                body = await request.read()
                reply = await session.request(request.method, url, data=body, headers=headers)
                body = await reply.read()
                return web.Response(status=reply.status, body=body, content_type=reply.content_type)

        fault, times = self.faults.get(route, (None, 0))
        self.faults[route] = (fault, times - 1)
        return await (fault(request, forward) if times > 0 else forward())


async def _relay(request, source, most_messages):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    async for message in source:
        if message.type is aiohttp.WSMsgType.TEXT:
            await socket.send_str(message.data)
            if not (most_messages := most_messages - 1):
                request.transport.close()
                break
    return socket


@contextmanager
def faulty_proxy(upstream):
    proxy, loop = Proxy(upstream), asyncio.new_event_loop()
    app = web.Application(client_max_size=10**8)
    app.router.add_route("*", "/{path:.*}", proxy.handle)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    proxy.address = f"127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield proxy
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
