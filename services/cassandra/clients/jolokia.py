"""Jolokia's HTTP protocol. A failed request arrives inside an HTTP 200, so each body is checked."""

import base64
import errno
import socket
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson

from shared.api.addresses import host_and_port
from shared.api.tls import ANY_MEMBER
from shared.cql.credentials import Credentials

CONNECT_SECONDS = 5
# A peer that vanished is noticed after about a minute of silence.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class ManagementError(Exception):
    """The work failed, or is not known to have finished."""


class ManagementBusy(ManagementError):
    """The node is doing this work already. Ask again later."""


class ManagementUnauthorized(ManagementError):
    """The node was started with another login."""


class ManagementUnreachable(ManagementError):
    """No answer came, so work that was asked for may still be running."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused


class TlsUnreadable(ManagementUnreachable):
    """The node was not asked, since the Secret with its certificates cannot be read."""


@dataclass(frozen=True)
class Reply:
    status: int
    value: Any
    error: str
    kind: str  # the Java class of the error

    @property
    def ok(self) -> bool:
        return self.status == 200

    def result(self) -> Any:
        if not self.ok:
            raise ManagementError(self.error)
        return self.value


class Jolokia:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        host: str,
        port: int,
        credentials: Credentials,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._session = session
        self._tls = tls
        self._address = host_and_port(host, port)
        token = base64.b64encode(f"{credentials.username}:{credentials.password}".encode())
        self._headers = {
            "Authorization": f"Basic {token.decode()}",
            "Content-Type": "application/json; charset=utf-8",  # or the agent reads it as ASCII
        }

    async def send(
        self, requests: Sequence[Mapping[str, object]], *, timeout: float | None
    ) -> list[Reply]:
        """One bulk request. The agent carries out its parts in order."""
        body = await self._post(orjson.dumps(requests), timeout)
        try:
            replies = [_reply(part) for part in orjson.loads(body)]
        except (ValueError, TypeError, KeyError):
            replies = []
        if len(replies) != len(requests):
            raise ManagementError(f"{self._address} did not answer as a management port does")
        return replies

    async def call(self, request: Mapping[str, object], *, timeout: float | None = None) -> Any:
        (reply,) = await self.send([request], timeout=timeout)
        return reply.result()

    async def _post(self, body: bytes, timeout: float | None) -> bytes:
        try:
            async with self._session.post(
                f"{'https' if self._tls else 'http'}://{self._address}/jolokia/",
                ssl=self._tls or True,
                server_hostname=ANY_MEMBER if self._tls else None,
                data=body,
                headers=self._headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
            ) as response:
                if response.status == 401:
                    raise ManagementUnauthorized(f"{self._address} refused the management password")
                if response.status in (502, 503, 504):  # a proxy's, never the agent's
                    raise ManagementUnreachable(f"{self._address} answered HTTP {response.status}")
                if response.status != 200:
                    raise ManagementError(f"{self._address} answered HTTP {response.status}")
                return await response.read()
        except TimeoutError:
            raise ManagementUnreachable(f"{self._address} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            # Unchained, because aiohttp's errors can hold the request's headers.
            if isinstance(error, OSError) and error.errno == errno.ECONNREFUSED:
                message = f"nothing listens on {self._address}"
                raise ManagementUnreachable(message, refused=True) from None
            raise ManagementUnreachable(f"no answer from {self._address}: {error}") from None


def patient_session() -> aiohttp.ClientSession:
    """For calls that may be silent for hours, where only TCP can tell that the peer is gone."""
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(socket_factory=_keepalive_socket))


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if option := getattr(socket, name, None):  # macOS lacks one
            connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection


def _reply(part: Any) -> Reply:
    status = int(part["status"])
    error = str(part.get("error") or f"status {status}")
    # The agent writes "<Java class> : <message>".
    kind, _, message = error.partition(" : ")
    return Reply(status, part.get("value"), error if message in ("", "null") else message, kind)
