"""Reading the stream: first what it holds, then each change, and never silently less.

The library's ordered consumer loses messages on a local overflow, so the consumer sequence is
checked here, where a message is used. Any doubt ends the read, and the reader loads again.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from nats.aio.msg import Msg
from nats.js import api

from shared.bus.connection import Bus, BusError, Epoch, Stored
from shared.bus.envelopes import Unreadable

_IDLE_SECONDS = 2  # how often an idle consumer hears from the server
_SILENCE_SECONDS = 3 * _IDLE_SECONDS


class Gap(BusError):
    """A message was lost or came out of order, or the consumer began again."""


class Reader(Protocol):
    def begin(self, epoch: Epoch) -> None:
        """A load starts: every subject's last message follows."""

    def receive(self, message: Stored) -> None: ...

    def drained(self) -> None:
        """Everything that the stream held a moment ago has been received."""

    def interrupted(self, error: BusError) -> None: ...


class Cursor:
    """The consumer sequence, which has no holes. (The stream's has: messages get replaced.)"""

    def __init__(self, receive: Callable[[Stored], None], drained: Callable[[], None]) -> None:
        self._receive = receive
        self._drained = drained
        self._position = 0
        self.loaded = False

    def deliver(self, position: int, message: Stored, pending: int) -> None:
        self._expect(position - 1)
        self._position = position
        self._receive(message)
        if not pending:
            self.idle(position)

    def idle(self, position: int) -> None:
        """The server has nothing to send after `position`."""
        self._expect(position)
        self.loaded = True
        self._drained()

    def _expect(self, position: int) -> None:
        if position > self._position:
            raise Gap(f"messages {self._position + 1} to {position} did not arrive")
        if position < self._position:
            # A server of a NATS cluster that restarts makes its consumers anew, counting from 1.
            raise Gap(f"the consumer went back from message {self._position} to {position}")


async def follow(
    bus: Bus, filters: Sequence[str], reader: Reader, lag: Callable[[float], None] | None = None
) -> None:
    """Keep `reader` current for ever, across gaps, reconnections and epochs.

    `lag` is told how many seconds ago NATS stored each message that comes after a load.
    """
    pause = 0.0
    clock = asyncio.get_running_loop().time
    while True:
        started = clock()
        try:
            epoch = await bus.epoch()
            if epoch is None:
                raise BusError("the bus is empty: waiting for the watcher")
            reader.begin(epoch)
            await _Read(bus, epoch, reader.receive, reader.drained, lag).run(filters)
        except BusError as error:
            reader.interrupted(error)
        pause = 0.02 if clock() - started > _SILENCE_SECONDS else min(2 * pause + 0.02, 0.5)
        await bus.wait_connected()
        await asyncio.sleep(pause)


async def scan(bus: Bus, epoch: Epoch, filters: Sequence[str]) -> dict[str, Stored]:
    """The headers of what the stream holds, by subject."""
    found: dict[str, Stored] = {}
    read = _Read(bus, epoch, lambda each: found.update({each.subject: each}), lambda: read.end())
    await read.run(filters, headers_only=True)
    return found


class _Read:
    """The life of one ephemeral consumer."""

    def __init__(
        self,
        bus: Bus,
        epoch: Epoch,
        receive: Callable[[Stored], None],
        drained: Callable[[], None],
        lag: Callable[[float], None] | None = None,
    ) -> None:
        self._lag = lag
        self._bus = bus
        self._epoch = epoch
        self._cursor = Cursor(receive, drained)
        self._ended: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._heard = 0

    def end(self, error: Exception | None = None) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    async def run(self, filters: Sequence[str], *, headers_only: bool = False) -> None:
        inbox, stream = self._bus.new_inbox(), self._epoch.stream
        config = api.ConsumerConfig(
            deliver_subject=inbox,
            filter_subjects=list(filters),
            ack_policy=api.AckPolicy.NONE,
            flow_control=True,
            idle_heartbeat=_IDLE_SECONDS,
            inactive_threshold=_SILENCE_SECONDS,
            headers_only=headers_only,
            mem_storage=True,
            num_replicas=1,
        )
        lost = asyncio.create_task(self._bus.lost.wait())
        lost.add_done_callback(lambda _: self.end(BusError("the connection to NATS was lost")))
        deleted = f"$JS.EVENT.ADVISORY.STREAM.DELETED.{stream}"
        try:
            async with (
                self._bus.subscribed(inbox, self._on_message),
                self._bus.subscribed(deleted, self._on_deleted),
            ):
                with self._bus.jetstream(cheap_to_repeat=True) as js:
                    consumer = await js.add_consumer(stream, config)
                if not consumer.num_pending and not (
                    consumer.delivered and consumer.delivered.consumer_seq
                ):
                    self._start_empty()
                await self._wait()
        finally:
            lost.cancel()

    def _start_empty(self) -> None:
        if not self._heard:
            self._cursor.idle(0)

    async def _wait(self) -> None:
        silent = 0  # counted in ticks, so that time during which this process did not run is one
        while not self._ended.done():
            heard = self._heard
            await asyncio.wait([self._ended], timeout=1)
            silent = silent + 1 if heard == self._heard else 0
            if silent >= _SILENCE_SECONDS:
                self.end(BusError("the stream has gone silent"))
        if error := self._ended.result():
            raise error

    async def _on_deleted(self, _: Msg) -> None:
        self.end(BusError("the epoch has ended"))

    async def _on_message(self, message: Msg) -> None:
        if self._ended.done():
            return
        self._heard += 1
        headers = message.headers or {}
        try:
            if "Status" in headers:
                await self._on_control(message, dict(headers))
            else:
                about = message.metadata
                if self._lag and self._cursor.loaded:
                    self._lag(max(time.time() - about.timestamp.timestamp(), 0))
                stored = Stored(message.subject, about.sequence.stream, headers, message.data)
                self._cursor.deliver(about.sequence.consumer, stored, about.num_pending)
        except Unreadable as error:
            self.end(BusError(f"cannot read the message on {message.subject}: {error}"))
        except Exception as error:  # the library would log it and carry on past the message
            self.end(error)

    async def _on_control(self, message: Msg, headers: dict[str, str]) -> None:
        if headers["Status"] != "100":
            raise BusError(f"the consumer ended: {headers.get('Description', headers['Status'])}")
        if resume := message.reply or headers.get("Nats-Consumer-Stalled"):
            with suppress(BusError):
                await self._bus.announce(resume)
        else:
            self._cursor.idle(int(headers["Nats-Last-Consumer"]))
