"""The HTTP port of a process: its health, its metrics, and the pages of its services."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from shared.runtime.context import Context
from shared.runtime.errors import ServeError
from shared.runtime.settings import Settings

log = structlog.get_logger()


@asynccontextmanager
async def http_port(contexts: Sequence[Context], settings: Settings) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        # A restart cures neither an absent bus nor an absent API server.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        lines = [f"{each.service}: {problem}\n" for each in contexts for problem in each.problems]
        return web.Response(status=503 if lines else 200, text="".join(lines) or "ok\n")

    async def export(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def of_a_service(request: web.Request) -> web.StreamResponse:
        for context in contexts:
            if handler := context.routes.get(request.path):
                return await handler(request)
        raise web.HTTPNotFound

    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", export)
    app.router.add_get("/{path:.*}", of_a_service)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            host = None if settings.http_host == "*" else settings.http_host  # IPv4 and IPv6
            await web.TCPSite(runner, host, settings.http_port).start()
        except OSError as error:
            raise ServeError(
                f"cannot listen on {settings.http_host}:{settings.http_port} ({error.strerror}); "
                "set RINGKEEPER_HTTP_HOST or RINGKEEPER_HTTP_PORT"
            ) from None
        names = [each.service for each in contexts]
        log.info("serving", services=names, port=runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()
