"""Lets a test stand between Ringkeeper and the pods of one namespace, as a proxy would.

Controllers reach pods by address, so nothing else can be put in their way. Each request that
changes something is reported twice: before its effect, and after it but before its answer. The
test may take its time over either, and any answer but 204 hangs up on the caller.
"""

from http import HTTPStatus
from typing import Literal

import aiohttp

from services.lab.simulator.listener import HangUp
from services.lab.simulator.model.world import World
from shared.api.objects import Key


async def tell(world: World, pod: Key, action: str, when: Literal["before", "after"]) -> None:
    if not (port := world.namespaces[pod.namespace].tap):
        return
    url, body = f"http://127.0.0.1:{port}/{when}", {"pod": pod.name, "action": action}
    try:
        async with aiohttp.request("POST", url, json=body) as answer:
            passes = answer.status == HTTPStatus.NO_CONTENT
    except aiohttp.ClientError:
        passes = False
    if not passes:
        raise HangUp
