"""What the management port and the CQL port have in common: they die with their process."""

import asyncio
from typing import NoReturn

from aiohttp import web

from services.lab.simulator.model.faults import Effect
from services.lab.simulator.model.state import Process
from services.lab.simulator.model.world import RECHECK, World


class HangUp(Exception):
    """Close the connection without an answer."""


def hang_up(request: web.BaseRequest) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response(status=503)


async def network(world: World, process: Process, action: str) -> None:
    """Return if a request for this action reaches the process."""
    while process.cut_off and not process.exit:  # noqa: ASYNC110 - the model has no events
        await asyncio.sleep(RECHECK)
    if process.exit or world.faults.strikes(process.pod, Effect.RESET, action):
        raise HangUp
    if world.faults.strikes(process.pod, Effect.DROP, action):
        world.record(process.pod, "dropped", action)
        await _silence()


async def _silence() -> NoReturn:
    """Until the caller gives up or the process ends, either of which cancels the handler."""
    await asyncio.Event().wait()
    raise HangUp
