"""A member that falls silent, with no event to tell of it, brings on a pass."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from services.cassandra.clients import exporter, views
from services.cassandra.observe import liveness
from shared.api.objects import Key

KEY = Key("test", "demo")


@asynccontextmanager
async def port(answer):
    """With no answer, it hangs until its caller leaves."""

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(await reader.read() if answer is None else answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


@pytest.mark.parametrize(
    ("answer", "is_alive"),
    [
        (b"HTTP/1.1 200 OK\r\n\r\nExporter is healthy.\n", True),
        (b"HTTP/1.1 503 Service Unavailable\r\n\r\n", False),  # a mesh's proxy
        (b"x" * 2**17, False),
        (b"", False),
        (None, False),
    ],
    ids=["healthy", "proxy", "endless", "hung up", "hung"],
)
async def test_only_the_exporters_own_answer_counts(monkeypatch, answer, is_alive):
    monkeypatch.setattr(exporter, "PING_SECONDS", 0.05 if answer is None else 120)
    async with port(answer) as number:
        assert await exporter.ping("127.0.0.1", number) is is_alive


async def test_only_a_change_wakes_the_ring(monkeypatch):
    monkeypatch.setattr(liveness, "PERIOD_SECONDS", 0)
    answers, asked, wakes = [True, False, False, True, True], [], []
    done = asyncio.Event()

    async def ping(address):
        asked.append(address)
        if len(asked) == len(answers):
            watched.forget(KEY)
            done.set()
        return answers[len(asked) - 1]

    watched = liveness.Liveness(ping, lambda key: wakes.append(watched.all_answer(key)))
    watched.follow(KEY, ["127.0.0.1"])
    task = asyncio.create_task(watched.run())
    await done.wait()
    task.cancel()
    assert wakes == [False, True]


def test_the_waits_add_up_to_less_than_30_seconds():
    assert liveness.PERIOD_SECONDS + exporter.PING_SECONDS + 2 * views.VIEW_SECONDS < 30
