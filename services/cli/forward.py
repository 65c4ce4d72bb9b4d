"""Reaches a pod's port from outside the cluster, through the API server's websocket."""

import asyncio
import contextlib
from functools import partial
from typing import Self

import aiohttp
import typer

from services.cli.connection import explained
from services.cli.simulated import is_simulated
from services.cli.text import printable
from shared.api.kinds import POD
from shared.api.objects import Key, Obj, key_of
from shared.kube.client import Kube, path_of
from shared.kube.errors import KubeError

_LOCALHOST = "127.0.0.1"
_PROTOCOL = "v4.channel.k8s.io"
# Each message starts with its channel, and each channel's bytes start with the port.
_DATA, _ERRORS = 0, 1
_PORT_BYTES = 2
_CHUNK = 64 * 1024


class Forwarder:
    """Listens on loopback, one port for each pod and port asked for, until it is closed."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._listeners: dict[tuple[Key, int], asyncio.Server] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._complaints: set[str] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for listener in self._listeners.values():
            listener.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def route(self, pod: Obj, port: int) -> tuple[str, int]:
        """The address at which this machine reaches that port of the pod."""
        if await is_simulated(self._kube, pod):
            return pod["status"]["podIP"], port
        target = (key_of(pod), port)
        if target not in self._listeners:
            accept = partial(self._accept, *target)
            self._listeners[target] = await asyncio.start_server(accept, _LOCALHOST, 0)
        return _LOCALHOST, self._listeners[target].sockets[0].getsockname()[1]

    def _accept(
        self, pod: Key, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        connection = asyncio.create_task(self._carry(pod, port, reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)

    async def _carry(
        self, pod: Key, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        path = path_of(POD, pod.namespace, pod.name, "portforward")
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                socket = await self._kube.websocket(
                    path, params={"ports": str(port)}, protocols=(_PROTOCOL,)
                )
            except KubeError as error:
                self._complain(pod, port, explained(error))
                return
            sending = asyncio.create_task(_send(reader, socket))
            try:
                if complaint := await _receive(socket, writer):
                    self._complain(pod, port, complaint)
            finally:
                sending.cancel()
                await socket.close()

    def _complain(self, pod: Key, port: int, cause: str) -> None:
        complaint = printable(f"cannot forward to port {port} of pod {pod}: {cause}")
        if complaint not in self._complaints:
            self._complaints.add(complaint)
            typer.echo(complaint, err=True)


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(ConnectionError):
        while chunk := await reader.read(_CHUNK):
            await socket.send_bytes(bytes([_DATA]) + chunk)
    await socket.close()


async def _receive(socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> str:
    """Returns what the kubelet said went wrong, if anything."""
    to_skip = dict.fromkeys((_DATA, _ERRORS), _PORT_BYTES)
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY or not message.data:
            continue
        channel, payload = message.data[0], bytes(message.data[1:])
        skip = to_skip.get(channel, 0)
        to_skip[channel] = max(0, skip - len(payload))
        if channel == _DATA:
            writer.write(payload[skip:])
            await writer.drain()
        elif payload[skip:]:
            return payload[skip:].decode(errors="replace")
    return ""
