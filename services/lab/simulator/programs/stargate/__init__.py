"""Stargate's coordinator and its three APIs. They refuse what `starctl` and `Starter` refuse.

A coordinator joins the simulated gossip without tokens. It has no CQL or gRPC port, and of each API
there is only enough to list keyspaces and, over REST, to read a table.
"""

import re

from aiohttp import web

from services.lab.simulator.kubelet.box import Box
from services.lab.simulator.programs.stargate.apis import API_PORTS, run_api
from services.lab.simulator.programs.stargate.coordinator import Coordinator, coordinators
from services.lab.simulator.programs.stargate.replies import always
from shared.api.objects import Obj

_IMAGE = re.compile(r"(?:.*/)?(coordinator-(\d)_(\d+)|restapi|graphqlapi|docsapi):(.*)")


def claims(container: Obj, pod: Obj) -> bool:
    return _IMAGE.fullmatch(container["image"]) is not None


async def run(box: Box) -> None:
    image = _IMAGE.fullmatch(box.container["image"])
    assert image is not None
    box.require_writable("/tmp")
    if image[1] in API_PORTS:
        await run_api(box, image[1])
        return
    coordinator = Coordinator(box, f"{image[2]}.{image[3]}", is_2_0=image[4].startswith("v2.0"))
    coordinators[box.address] = coordinator
    box.cleanup.callback(coordinators.pop, box.address, None)
    health, auth = web.Application(), web.Application()
    for path, text in (("/checker/liveness", "UP"), ("/checker/readiness", "READY")):
        health.router.add_get(path, always(text))
    health.router.add_get(
        "/metrics", always("# TYPE jvm_threads_count gauge\njvm_threads_count 1\n")
    )
    auth.router.add_post("/v1/auth", coordinator.create_token)
    await box.serve(health, 8084)
    await box.serve(auth, 8081)
