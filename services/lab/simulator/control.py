"""The control API: what is true in a namespace, and the faults that a test may inject."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

import orjson
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from services.lab.simulator import beans, programs
from services.lab.simulator.foreign import ForeignNodes
from services.lab.simulator.kubelet import box
from services.lab.simulator.kubelet.fleet import Fleet
from services.lab.simulator.model import checks, lifecycle, truth
from services.lab.simulator.model.errors import JavaError
from services.lab.simulator.model.faults import Effect
from services.lab.simulator.model.state import Disk, Exit, Guest, Process
from shared.api.node import NodeSettings
from shared.api.objects import Key

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_STATEMENTS = ("select", "insert", "use", "create-table", "create-role", "alter-role", "drop-role")
_KEYSPACE_STATEMENTS = ("create-keyspace", "alter-keyspace", "drop-keyspace")
_CQL = {"cql", "login", "grant", "revoke", *_STATEMENTS, *_KEYSPACE_STATEMENTS}
_CALLS = {action for action, _, _ in beans.OPERATIONS.values()}
_WORK = _CALLS - {"repair-status", "reload-seeds"} | {"start", "join", "replace"}
_PROGRAMS = {box.START, *programs.actions()}
ACTIONS = {
    Effect.HOLD: _WORK | _CQL | _PROGRAMS | {"stop", "factory-role"},
    Effect.FAIL: _WORK | _CQL | _PROGRAMS | {"management", box.HEALTH},
    Effect.DROP: _CALLS | _CQL | {"management"},
    Effect.RESET: _CALLS | _CQL | {"management"},
    Effect.EMPTY: {"management"},
}


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Fault(_Body):
    effect: Effect
    action: str
    times: int | None = Field(None, ge=1)


class _Clear(_Body):
    pod: str | None = None
    effect: Effect | None = None
    action: str | None = None


class _Address(_Body):
    address: str


class _Load(_Body):
    bytes: int = Field(ge=0, lt=2**63)


class _Guest(_Body):
    state: Literal["alive", "dead", "gone"]
    address: str | None = None


class _Crash(_Body):
    container: str | None = None


class _StopTransports(_Body):
    drain: bool = False


class _Tap(_Body):
    port: int | None = Field(ge=1, le=65535)


class _Ready(_Body):
    ready: bool


def application(fleet: Fleet) -> web.Application:
    control = _Control(fleet)
    space, pod = "/namespaces/{namespace}", "/namespaces/{namespace}/pods/{pod}"
    app = web.Application(middlewares=[_explain_bad_bodies])
    app.add_routes(
        [
            web.get("/readyz", control.ready),
            web.get(space, control.truth),
            web.get(f"{space}/log", control.log),
            web.post(f"{space}/reset-most-down", control.reset_most_down),
            web.post(f"{space}/clear", control.clear),
            web.post(f"{space}/tap", control.tap),
            web.post(f"{pod}/fault", control.fault),
            web.post(f"{pod}/crash", control.crash),
            web.post(f"{pod}/stop-transports", control.stop_transports),
            web.post(f"{pod}/expire-repairs", control.expire_repairs),
            web.post(f"{pod}/wipe", control.wipe),
            web.post(f"{pod}/fill-disk", control.fill_disk),
            web.post(f"{pod}/load", control.load),
            web.post(f"{pod}/address", control.address),
            web.post(f"{pod}/isolate", control.isolate),
            web.post(f"{pod}/cut-off", control.cut_off),
            web.post(f"{pod}/guest", control.guest),
            web.post(f"{pod}/start-foreign", control.start_foreign),
            web.post(f"{pod}/decommission-foreign", control.decommission_foreign),
            web.post(f"{space}/stop-foreign", control.stop_foreign),
            web.post("/nodes/{node}", control.node),
        ]
    )
    return app


@web.middleware
async def _explain_bad_bodies(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def _json(value: Any = None) -> web.Response:
    return web.Response(body=orjson.dumps(value), content_type="application/json")


def _pod(request: web.Request) -> Key:
    return Key(request.match_info["namespace"], request.match_info["pod"])


class _Control:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._world = fleet, fleet.site.world
        self._foreign = ForeignNodes(fleet.site)

    async def ready(self, _: web.Request) -> web.Response:
        if not self._fleet.ready:
            raise web.HTTPServiceUnavailable(text="waiting for the API server")
        return web.Response(text="ok")

    async def truth(self, request: web.Request) -> web.Response:
        return _json(truth.describe(self._world, request.match_info["namespace"]))

    async def log(self, request: web.Request) -> web.Response:
        return _json(list(self._world.namespaces[request.match_info["namespace"]].log))

    async def reset_most_down(self, request: web.Request) -> web.Response:
        self._world.namespaces[request.match_info["namespace"]].most_down = 0
        self._world.count_down(request.match_info["namespace"])
        return _json()

    async def fault(self, request: web.Request) -> web.Response:
        body = _Fault.model_validate_json(await request.read())
        if body.action not in ACTIONS[body.effect]:
            known = ", ".join(sorted(ACTIONS[body.effect]))
            raise web.HTTPBadRequest(text=f"cannot {body.effect} {body.action!r}, only: {known}")
        self._world.faults.add(_pod(request), body.effect, body.action, body.times)
        return _json()

    async def clear(self, request: web.Request) -> web.Response:
        body = _Clear.model_validate_json(await request.read())
        namespace = request.match_info["namespace"]
        self._world.faults.clear(namespace, body.pod, body.effect, body.action)
        return _json()

    async def tap(self, request: web.Request) -> web.Response:
        port = _Tap.model_validate_json(await request.read()).port
        self._world.namespaces[request.match_info["namespace"]].tap = port
        return _json()

    async def crash(self, request: web.Request) -> web.Response:
        name = _Crash.model_validate_json(await request.read() or b"{}").container
        runner = self._fleet.runners.get(_pod(request))
        if name is None:
            lifecycle.stop(self._world, self._process(request), lifecycle.KILLED)
        elif runner and name in runner.supervisors:
            runner.supervisors[name].kill()
        else:
            raise web.HTTPNotFound(text=f"no stand-in runs in {name} of {_pod(request)}")
        return _json()

    async def stop_transports(self, request: web.Request) -> web.Response:
        body = _StopTransports.model_validate_json(await request.read())
        lifecycle.stop_transports(self._world, self._process(request), body.drain)
        return _json()

    async def expire_repairs(self, request: web.Request) -> web.Response:
        for job in self._process(request).repairs:
            job.forgotten = True
        return _json()

    async def wipe(self, request: web.Request) -> web.Response:
        lifecycle.destroy_disk(self._world, self._disk(request).name)
        return _json()

    async def fill_disk(self, request: web.Request) -> web.Response:
        disk = self._disk(request)
        disk.full_at = disk.capacity
        if runner := self._fleet.runners.get(_pod(request)):
            runner.kill(Exit(100, checks.DISK_FULL))
        return _json()

    async def load(self, request: web.Request) -> web.Response:
        pod, body = _pod(request), _Load.model_validate_json(await request.read())
        self._world.namespaces[pod.namespace].load[pod.name] = body.bytes
        return _json()

    async def address(self, request: web.Request) -> web.Response:
        address = self._own(_Address.model_validate_json(await request.read()).address)
        self._fleet.site.next_address[_pod(request)] = address
        return _json()

    async def isolate(self, request: web.Request) -> web.Response:
        lifecycle.isolate(self._world, self._process(request))
        return _json()

    async def cut_off(self, request: web.Request) -> web.Response:
        body = _Ready.model_validate_json(await request.read())
        lifecycle.set_cut_off(self._world, self._process(request), not body.ready)
        return _json()

    async def guest(self, request: web.Request) -> web.Response:
        body = _Guest.model_validate_json(await request.read())
        ring = self._process(request).ring
        if ring is None:
            raise web.HTTPConflict(text=f"{_pod(request)} does not gossip yet")
        address = self._own(body.address) if body.address else self._fleet.site.addresses.fresh()
        if body.state == "gone":
            ring.guests.pop(address, None)
        else:
            ring.guests[address] = Guest(address, alive=body.state == "alive")
        return _json(address)

    async def start_foreign(self, request: web.Request) -> web.Response:
        settings = NodeSettings.model_validate_json(await request.read())
        if _pod(request) in self._foreign:
            raise web.HTTPConflict(text=f"{_pod(request)} has been started already")
        return _json(await self._foreign.start(_pod(request), settings))

    async def decommission_foreign(self, request: web.Request) -> web.Response:
        if _pod(request) not in self._foreign:
            raise web.HTTPNotFound(text=f"no foreign node is named {_pod(request)}")
        try:
            self._foreign.decommission(_pod(request))
        except JavaError as error:
            raise web.HTTPConflict(text=str(error)) from None
        return _json()

    async def stop_foreign(self, request: web.Request) -> web.Response:
        self._foreign.stop(request.match_info["namespace"])
        return _json()

    async def node(self, request: web.Request) -> web.Response:
        name, body = request.match_info["node"], _Ready.model_validate_json(await request.read())
        if name not in self._fleet.machines:
            raise web.HTTPNotFound(text=f"no simulated node is named {name}")
        self._fleet.set_cut_off(self._fleet.machines[name], not body.ready)
        return _json()

    def _own(self, address: str) -> str:
        if not self._fleet.site.addresses.owns(address):
            raise web.HTTPBadRequest(text=f"{address} is not in this lab's range of addresses")
        return address

    def _process(self, request: web.Request) -> Process:
        runner = self._fleet.runners.get(_pod(request))
        if runner is None or runner.process is None:
            raise web.HTTPNotFound(text=f"no Cassandra process runs in {_pod(request)}")
        return runner.process

    def _disk(self, request: web.Request) -> Disk:
        disks = [disk for disk in self._world.disks.values() if disk.pod == _pod(request)]
        if not disks:
            raise web.HTTPNotFound(text=f"{_pod(request)} has never mounted a volume")
        return disks[-1]
