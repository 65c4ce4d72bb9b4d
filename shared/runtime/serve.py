"""Runs services in one process: signals, elections and heartbeats."""

import asyncio
import gc
import secrets
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from shared.bus import subjects
from shared.bus.connection import Bus, BusError
from shared.bus.envelopes import Heartbeat
from shared.kube.client import Kube
from shared.runtime import metrics
from shared.runtime.context import Context, Leadership
from shared.runtime.election import Election
from shared.runtime.endpoints import http_port
from shared.runtime.errors import ServeError
from shared.runtime.logs import configure_logs
from shared.runtime.peers import HEARTBEAT_SECONDS
from shared.runtime.settings import Settings
from shared.runtime.watchdog import Watchdog

log = structlog.get_logger()

Service = Callable[[Context], Awaitable[None]]


async def serve(services: Mapping[str, Service], settings: Settings) -> None:
    """Return after SIGTERM or SIGINT, once every service has stopped."""
    configure_logs(settings.log_level)
    tune_interpreter()
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    async with await Kube.connect() as kube, _bus(settings) as bus:
        alone = not settings.leader_election
        contexts = [
            Context(name, settings, kube, bus, leadership=Leadership(held=alone))
            for name in services
        ]
        async with http_port(contexts, settings), _elections(() if alone else contexts):
            running = {
                asyncio.create_task(run_service(services[each.service], each)): each.service
                for each in contexts
            }
            stopping = asyncio.create_task(stop.wait())
            try:
                ended, _ = await asyncio.wait(
                    [*running, stopping], return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                for task in (*running, stopping):
                    task.cancel()
                await asyncio.wait(running)
    for task, name in running.items():
        if task in ended:
            error = None if task.cancelled() else task.exception()
            log.error("service ended", service=name, exc_info=error)
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise ServeError(f"the {name} service ended: {error or 'it returned'}")
    log.info("stopped")


def tune_interpreter() -> None:
    # Beside a slow plan, the loop waits this long for the interpreter after each system call.
    sys.setswitchinterval(0.0005)
    # Cached JSON has no cycles, yet by default every few events would start a search for some.
    gc.freeze()
    gc.set_threshold(5_000, 5, 5)
    gc.enable()


def _bus(settings: Settings) -> Bus:
    try:
        login = settings.nats_login()
        login.options()
    except OSError as error:
        raise ServeError(f"cannot use the RINGKEEPER_NATS_*_FILE settings: {error}") from None
    return Bus(settings.nats_url, login, replicas=settings.nats_replicas)


@asynccontextmanager
async def _elections(contexts: Sequence[Context]) -> AsyncIterator[None]:
    """Leases are renewed while the services stop, and released once they have."""
    if not contexts:
        yield
        return
    watchdog = Watchdog()
    async with asyncio.TaskGroup() as tasks:
        elections = [tasks.create_task(Election(each, watchdog).run()) for each in contexts]
        yield
        for election in elections:
            election.cancel()


async def run_service(service: Service, context: Context) -> None:
    """Run one service beside its heartbeat."""
    structlog.contextvars.bind_contextvars(service=context.service)
    metrics.start_counters(context.service)
    metrics.READY.labels(context.service).set_function(lambda: not context.problems)
    metrics.LEADER.labels(context.service).set_function(lambda: context.leadership.held)
    heartbeat = asyncio.create_task(_beat(context))
    try:
        await service(context)
    finally:
        heartbeat.cancel()


async def _beat(context: Context) -> None:
    beat = Heartbeat(service=context.service, instance=secrets.token_hex(8)).encode()
    await context.leadership.wait()
    while True:
        await context.bus.wait_connected()
        await context.health.able.wait()
        with suppress(BusError):
            await context.bus.announce(subjects.heartbeat(context.service), beat)
        await asyncio.sleep(HEARTBEAT_SECONDS)
