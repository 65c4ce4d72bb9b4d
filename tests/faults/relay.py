"""Between the controllers and NATS: it stalls, loses or replays, and sees every version."""

import asyncio
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

_VERSION = re.compile(rb'"resourceVersion":"(\d+)"')
_LAST_DELIVERED = re.compile(rb"(?<=Nats-Last-Consumer: )\d+")


@dataclass(frozen=True)
class _Message:
    subject: bytes
    subscription: bytes
    reply: tuple[bytes, ...]  # $JS ACK stream consumer deliveries stream-seq consumer-seq time left
    headers: bytes
    data: bytes

    @property
    def is_stored(self) -> bool:
        return self.reply[:2] == (b"$JS", b"ACK")

    def encode(self, shift: int) -> bytes:
        """`shift` is how many messages the relay has added to this consumer's sequence."""
        reply = list(self.reply)
        if self.is_stored:
            reply[-3] = b"%d" % (int(reply[-3]) + shift)
        headers = _LAST_DELIVERED.sub(lambda last: b"%d" % (int(last[0]) + shift), self.headers)
        words = [b"HMSG" if headers else b"MSG", self.subject, self.subscription, b".".join(reply)]
        words += [b"%d" % len(headers) if headers else b"", b"%d" % len(headers + self.data)]
        return b"%s\r\n%s%s\r\n" % (b" ".join(filter(None, words)), headers, self.data)


async def _read_message(line: bytes, reader: asyncio.StreamReader) -> _Message:
    verb, subject, subscription, *rest = line.split()
    body = (await reader.readexactly(int(rest.pop()) + 2))[:-2]
    cut = int(rest.pop()) if verb == b"HMSG" else 0
    reply = tuple(rest[0].split(b".")) if rest else ()
    return _Message(subject, subscription, reply, body[:cut], body[cut:])


class Relay:
    """Its coroutines run in the witness's loop."""

    def __init__(self, nats_port: int) -> None:
        self._nats_port = nats_port
        self._links: set[asyncio.Task] = set()
        self._newest: dict[bytes, tuple[bytes, int, int]] = {}  # stream, sequence and version
        self._flowing = asyncio.Event()
        self._flowing.set()
        self.to_lose = 0  # how many of the next stored messages never arrive
        self.replays = False  # whether each is followed by the one that it replaced
        self.regressions: list[str] = []

    async def open(self) -> int:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return self._server.sockets[0].getsockname()[1]

    async def close(self) -> None:
        self._server.close()
        for link in self._links:
            link.cancel()

    async def stall(self, seconds: float) -> None:
        self._flowing.clear()
        await asyncio.sleep(seconds)
        self._flowing.set()

    def _accept(self, reader, writer) -> None:
        link = asyncio.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda _: writer.close())

    async def _link(self, client_in, client_out) -> None:
        with suppress(OSError, EOFError, RuntimeError):
            server_in, server_out = await asyncio.open_connection("127.0.0.1", self._nats_port)
            upward = asyncio.create_task(self._upward(client_in, server_out))
            try:
                await self._downward(server_in, client_out)
            finally:
                upward.cancel()
                server_out.close()

    async def _upward(self, reader, writer) -> None:
        with suppress(OSError, RuntimeError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
        writer.close()

    async def _downward(self, reader, writer) -> None:
        added: Counter[bytes] = Counter()
        delivered: dict[tuple[bytes, bytes], _Message] = {}
        while line := await reader.readline():
            await self._flowing.wait()
            if not line.startswith((b"MSG ", b"HMSG ")):
                writer.write(line)
                continue
            message = await _read_message(line, reader)
            key = message.subscription, message.subject
            if message.is_stored and self._is_lost(message):
                continue
            writer.write(message.encode(added[message.subscription]))
            if message.is_stored:
                if self.replays and (earlier := delivered.get(key)):
                    added[message.subscription] += 1
                    again = replace(earlier, reply=message.reply)
                    writer.write(again.encode(added[message.subscription]))
                delivered[key] = message

    def _is_lost(self, message: _Message) -> bool:
        if message.subject.startswith(b"ringkeeper.resource."):
            self._note_version(message)
        lost = self.to_lose > 0
        self.to_lose -= lost
        return lost

    def _note_version(self, message: _Message) -> None:
        if not (found := _VERSION.search(message.data)):
            return
        seen = stream, sequence, version = message.reply[-7], int(message.reply[-4]), int(found[1])
        held_stream, held_sequence, held = self._newest.get(message.subject, seen)
        if stream != held_stream or sequence >= held_sequence:  # else a slower consumer's copy
            self._newest[message.subject] = seen
            if version < held:
                self.regressions.append(f"{message.subject.decode()} went from {held} to {version}")
