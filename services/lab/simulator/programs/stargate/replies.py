"""The HTTP answers that the coordinator and the APIs share."""

from collections.abc import Awaitable, Callable

from aiohttp import web


def always(text: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(text=text)

    return handle


def failure(status: int, description: str) -> web.Response:
    return web.json_response({"description": description}, status=status)
