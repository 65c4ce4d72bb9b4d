"""Passes S3 requests to SeaweedFS, and answers a write only once it is on the disk."""

import asyncio
import hmac
import logging
import re
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from http import HTTPStatus

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from services.medusa.store_proxy.flushing import Flusher

log = logging.getLogger(__name__)

_READS = ("GET", "HEAD")
_OF_ONE_CONNECTION = {"connection", "expect", "keep-alive", "transfer-encoding", "upgrade"}


def new_session() -> aiohttp.ClientSession:
    """A client that adds nothing and changes nothing, since requests are signed."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True, socket_factory=_resetting_socket),
        timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=300),
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
    )


def _resetting_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """SeaweedFS takes an orderly close for the end of an upload, and would store a part."""
    link = socket.socket(*address[:3])
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return link


class Proxy:
    def __init__(
        self, session: aiohttp.ClientSession, store_port: int, access_key: str, flusher: Flusher
    ) -> None:
        self._session, self._store_port, self._flusher = session, store_port, flusher
        self._access_key = access_key.encode()
        # One write at a time gets its name. Otherwise the flush for one could save the name of
        # another without its contents, and a later backup would take that file as stored.
        self._commit = asyncio.Lock()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            if request.method in _READS and request.raw_path == "/healthz":
                async with self._session.get(self._url("/healthz")) as health:
                    return web.Response(status=health.status)
            if not self._names_our_key(request):
                return _error(HTTPStatus.FORBIDDEN, "InvalidAccessKeyId")
            return await (self._read if request.method in _READS else self._write)(request)
        except (aiohttp.ClientError, OSError) as error:
            if request.writer.output_size:  # only a broken connection can tell the client now
                raise
            if request.raw_path != "/healthz":  # which fails whenever SeaweedFS starts
                cause = getattr(error, "strerror", None) or type(error).__name__  # never the URL
                log.warning("%s failed: %s", request.method, cause)
            return _error(HTTPStatus.SERVICE_UNAVAILABLE, "ServiceUnavailable")

    def _names_our_key(self, request: web.BaseRequest) -> bool:
        """SeaweedFS checks the signature. This keeps strangers from all of its other routes."""
        signed = re.search(r"Credential=([^,]*)", request.headers.get("Authorization", ""))
        credential = signed[1] if signed else request.query.get("X-Amz-Credential", "")
        named = credential.partition("/")[0].encode(errors="replace")
        return hmac.compare_digest(named, self._access_key)

    async def _read(self, request: web.BaseRequest) -> web.StreamResponse:
        async with self._forward(request, None) as answer:
            response = web.StreamResponse(status=answer.status, headers=_passed_on(answer.headers))
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    async def _write(self, request: web.BaseRequest) -> web.Response:
        if request.body_exists and request.content_length is None:  # or a part could pass as whole
            return _error(HTTPStatus.LENGTH_REQUIRED, "MissingContentLength")
        if "Expect" in request.headers:
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        async with AsyncExitStack() as held:

            async def body() -> AsyncIterator[bytes]:
                """Its end is sent under the lock, which so never waits for a slow client."""
                last = b""
                async for chunk in request.content.iter_any():
                    yield last
                    last = chunk
                await held.enter_async_context(self._commit)
                yield last

            if not request.body_exists:
                await held.enter_async_context(self._commit)
            async with self._forward(request, body() if request.body_exists else None) as answer:
                content = await answer.read()
            if answer.ok:
                await asyncio.to_thread(self._flusher.flush)
        return web.Response(status=answer.status, headers=_passed_on(answer.headers), body=content)

    def _forward(
        self, request: web.BaseRequest, body: AsyncIterator[bytes] | None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._session.request(
            request.method,
            self._url(request.rel_url.raw_path, request.rel_url.raw_query_string),
            headers=_passed_on(request.headers),
            data=body,
            allow_redirects=False,
        )

    def _url(self, path: str, query: str = "") -> URL:
        place = f"127.0.0.1:{self._store_port}"
        return URL.build(
            scheme="http", authority=place, path=path, query_string=query, encoded=True
        )


def _passed_on(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in _OF_ONE_CONNECTION)


def _error(status: HTTPStatus, code: str) -> web.Response:
    text = f"<Error><Code>{code}</Code><Message>{status.phrase}</Message></Error>"
    response = web.Response(status=status, text=text, content_type="application/xml")
    response.force_close()  # its body may be unread
    return response
