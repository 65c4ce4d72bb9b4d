"""The REST API, with the real one's refusals."""

import re
import secrets
import uuid
from collections.abc import Mapping
from ctypes import c_float
from datetime import UTC, datetime, timedelta

from aiohttp import web
from aiohttp.typedefs import Handler

from services.lab.simulator.model.state import Ring
from services.lab.simulator.programs.reaper import repairing
from services.lab.simulator.programs.reaper.links import Json, Links, Unavailable

_PARALLELISM = ("SEQUENTIAL", "PARALLEL", "DATACENTER_AWARE")
_EDITABLE = {
    "scheduled_days_between": (0, 31),
    "intensity": (0, 1),
    "segment_count_per_node": (0, 1000),
    "percent_unrepaired_threshold": (-1, 99),
}
_MAY_BECOME = {
    "RUNNING": ("NOT_STARTED", "PAUSED", "ERROR"),
    "PAUSED": ("RUNNING",),
    "ABORTED": ("NOT_STARTED", "RUNNING", "PAUSED", "DONE"),
    **dict.fromkeys(("NOT_STARTED", "DONE", "ERROR", "DELETED"), ()),
}


def application(links: Links) -> web.Application:
    api = _Api(links)
    app = web.Application(middlewares=[api.guard])
    app.add_routes(
        [
            web.get("/ping", api.ping),
            web.post("/login", api.login),
            web.get("/cluster", api.clusters),
            web.post("/cluster", api.register),
            web.delete("/cluster/{name}", api.unregister),
            web.get("/cluster/{name}/tables", api.tables),
            web.get("/repair_schedule", api.schedules),
            web.post("/repair_schedule", api.add_schedule),
            web.post("/repair_schedule/start/{id}", api.start_schedule),
            web.put("/repair_schedule/{id}", api.set_schedule_state),
            web.patch("/repair_schedule/{id}", api.edit_schedule),
            web.delete("/repair_schedule/{id}", api.drop_schedule),
            web.post("/repair_run", api.add_run),
            web.get("/repair_run/cluster/{name}", api.runs),
            web.get("/repair_run/{id}", api.run),
            web.put("/repair_run/{id}/state/{state}", api.set_run_state),
        ]
    )
    return app


class _Api:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._token = secrets.token_hex(16)

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_open = request.path in ("/ping", "/login") or not self._links.settings.asks_for_login
        if not is_open and request.headers.get("Authorization") != f"Bearer {self._token}":
            raise web.HTTPUnauthorized(text="Credentials are required to access this resource.")
        if request.method != "GET" and request.path != "/login":
            self._links.box.record("reaper-write", f"{request.method} {request.path_qs}")
        try:
            return await handler(request)
        except Unavailable as error:
            raise web.HTTPInternalServerError(text=str(error)) from None

    async def ping(self, _: web.Request) -> web.Response:
        return web.Response(status=204 if self._links.is_healthy() else 500)

    async def login(self, request: web.Request) -> web.Response:
        form = await request.post()
        given = str(form.get("username", "")), str(form.get("password", ""))
        if not all(each.strip() for each in given):
            raise web.HTTPBadRequest(text="Invalid credentials: missing username or password.")
        if given != self._links.settings.admin:
            raise web.HTTPUnauthorized(text="Invalid credentials")
        answer = {"token": self._token, "username": given[0], "roles": ["operator"]}
        return web.json_response(answer)

    async def clusters(self, _: web.Request) -> web.Response:
        return web.json_response(sorted(self._links.store().seeds))

    async def tables(self, request: web.Request) -> web.Response:
        seed = self._links.store().seeds.get(request.match_info["name"])
        if seed is None:
            raise web.HTTPNotFound(text="no such cluster")
        ring = await self._links.jmx(seed)
        return web.json_response({name: repairing.tables_of(ring, name) for name in ring.keyspaces})

    async def register(self, request: web.Request) -> web.Response:
        seed, seeds = _required(request.query, "seedHost"), self._links.store().seeds
        try:
            if request.query.get("jmxPort", "7199") != "7199":
                raise Unavailable
            name = _symbolic((await self._links.jmx(seed)).name)
        except Unavailable:
            raise web.HTTPBadRequest(text=f"no cluster  with seed host {seed}") from None
        if name in seeds:
            return web.Response(status=204)
        is_dynamic = self._links.settings.dynamic_seeds
        seeds[name] = self._links.box.addresses(seed)[0] if is_dynamic else seed
        return web.Response(status=201)

    async def unregister(self, request: web.Request) -> web.Response:
        store, name = self._links.store(), request.match_info["name"]
        if name not in store.seeds:
            raise web.HTTPNotFound(text=f'cluster "{name}" not found')
        for table in (store.schedules, store.runs):
            for each in [each for each in table.values() if each["cluster_name"] == name]:
                if request.query.get("force") != "true":
                    raise web.HTTPConflict(text=f'cluster "{name}" cannot be deleted')
                del table[each["id"]]
        del store.seeds[name]
        return web.Response(status=202)

    async def schedules(self, _: web.Request) -> web.Response:
        schedules = self._links.store().schedules.values()
        return web.json_response(
            [s | {"intensity": c_float(s["intensity"]).value} for s in schedules]
        )

    async def add_schedule(self, request: web.Request) -> web.Response:
        query, now = request.query, datetime.now(UTC)
        days = int(_number(_required(query, "scheduleDaysBetween"), 0, 2**31))
        midnight = f"{now + timedelta(days=1):%Y-%m-%d}T00:00Z"
        try:
            first = datetime.fromisoformat(query.get("scheduleTriggerTime", midnight))
        except ValueError:
            raise web.HTTPBadRequest(text="invalid schedule_trigger_time") from None
        if first.astimezone(UTC) < now - timedelta(minutes=15):
            raise web.HTTPBadRequest(text="given schedule_trigger_time is too far in the past")
        _, work = await self._work(query)
        if overlapping := self._overlapping(work):
            other = overlapping[0]
            alike = ("owner", "repair_parallelism")
            same = (
                all(other[k] == work[k] for k in alike) and other["scheduled_days_between"] == days
            )
            if same or other["repair_unit_id"] == work["repair_unit_id"]:
                return web.Response(status=204)
            raise web.HTTPConflict(text="A repair schedule already exists")
        schedule: Json = work | {
            "id": str(uuid.uuid1(node=0)),
            "state": "ACTIVE",
            "creation_time": repairing.stamp(),
            "next_activation": repairing.stamp(first),
            "scheduled_days_between": days,
            "adaptive": query.get("adaptive") == "true",
        }
        self._links.store().schedules[schedule["id"]] = schedule
        return web.Response(status=201)

    async def start_schedule(self, request: web.Request) -> web.Response:
        schedule = _find(self._links.store().schedules, request)
        schedule["next_activation"] = repairing.stamp()
        return web.json_response(schedule)

    async def set_schedule_state(self, request: web.Request) -> web.Response:
        state = _required(request.query, "state").upper()
        schedule = _find(self._links.store().schedules, request)
        if state not in ("ACTIVE", "PAUSED"):
            raise web.HTTPBadRequest(text=f'invalid "state" argument: {state}')
        before, schedule["state"] = schedule["state"], state
        return web.Response(status=204 if before == state else 200)

    async def edit_schedule(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        changes = await request.json()
        for name, (least, most) in _EDITABLE.items():
            if not least <= changes.get(name, least) <= most:
                raise web.HTTPUnprocessableEntity(text=f"{name} is out of range")
        if changes.get("repair_parallelism", "PARALLEL") not in _PARALLELISM:
            raise web.HTTPBadRequest(text="Unable to process JSON")
        schedule = _find(self._links.store().schedules, request)
        known = (*_EDITABLE, "owner", "repair_parallelism", "adaptive")
        schedule.update({"adaptive": False} | {k: changes[k] for k in known if k in changes})
        return web.json_response(schedule)

    async def drop_schedule(self, request: web.Request) -> web.Response:
        owner, schedules = _required(request.query, "owner"), self._links.store().schedules
        schedule = _find(schedules, request)
        if schedule["state"] == "ACTIVE" or schedule["owner"].lower() != owner.lower():
            raise web.HTTPConflict(text="Must be first stopped, and by its owner")
        del schedules[schedule["id"]]
        return web.Response(status=202)

    async def add_run(self, request: web.Request) -> web.Response:
        ring, work = await self._work(request.query)
        if any(
            each["repair_unit_id"] != work["repair_unit_id"] for each in self._overlapping(work)
        ):
            raise web.HTTPConflict(text="An existing repair unit conflicts with your repair run.")
        cause = request.query.get("cause", "no cause specified")
        run = repairing.new_run(self._links.store(), ring, work, cause)
        return web.json_response(run, status=201)

    async def runs(self, request: web.Request) -> web.Response:
        runs, name = self._links.store().runs.values(), request.match_info["name"]
        return web.json_response([each for each in runs if each["cluster_name"] == name])

    async def run(self, request: web.Request) -> web.Response:
        return web.json_response(_find(self._links.store().runs, request))

    async def set_run_state(self, request: web.Request) -> web.Response:
        runs, state = self._links.store().runs, request.match_info["state"].upper()
        run = _find(runs, request)
        if state not in _MAY_BECOME:
            raise web.HTTPBadRequest(text=f'invalid "state" argument: {state}')
        if state == run["state"]:
            return web.Response(status=204)
        if run["state"] not in _MAY_BECOME[state]:
            raise web.HTTPConflict(text=f"Transition {run['state']}->{state} not supported.")
        busy = {each["repair_unit_id"] for each in runs.values() if each["state"] == "RUNNING"}
        if state != "RUNNING":
            run.update(state=state, end_time=repairing.stamp() if state == "ABORTED" else None)
        elif run["repair_unit_id"] in busy:
            raise web.HTTPConflict(text="repair unit already has run in RUNNING state")
        else:
            repairing.start(run)
        return web.Response()

    async def _work(self, query: Mapping[str, str]) -> tuple[Ring, Json]:
        """The fields that schedules and runs share."""
        cluster, keyspace, owner = (
            _required(query, k) for k in ("clusterName", "keyspace", "owner")
        )
        segments = _number(query.get("segmentCountPerNode", "0"), 0, 1000)
        intensity = _number(query.get("intensity", "0.9"), 1e-9, 1)
        parallelism = query.get("repairParallelism", "DATACENTER_AWARE").upper()
        incremental = query.get("incrementalRepair", "false").lower()
        if parallelism not in _PARALLELISM or incremental not in ("true", "false"):
            raise web.HTTPBadRequest(text="invalid repairParallelism or incrementalRepair")
        cluster, seeds = _symbolic(cluster), self._links.store().seeds
        if cluster not in seeds:
            raise web.HTTPNotFound(text=f'No cluster found with name "{cluster}"')
        ring = await self._links.jmx(seeds[cluster])
        known = repairing.tables_of(ring, keyspace)
        tables, datacenters = (_listed(query.get(k, "")) for k in ("tables", "datacenters"))
        if not known or not set(tables) <= set(known):
            raise web.HTTPNotFound(text="no column families found for keyspace")
        unit = repr((cluster, keyspace, tables, datacenters, incremental))
        return ring, {
            "owner": owner,
            "cluster_name": cluster,
            "keyspace_name": keyspace,
            "column_families": tables,
            "datacenters": datacenters,
            "nodes": [],
            "blacklisted_tables": [],
            "incremental_repair": incremental == "true",
            "repair_unit_id": str(uuid.uuid3(uuid.NAMESPACE_OID, unit)),
            "intensity": intensity,
            "repair_parallelism": parallelism,
            "segment_count_per_node": int(segments),
        }

    def _overlapping(self, work: Json) -> list[Json]:
        tables = set(work["column_families"])
        return [
            each
            for each in self._links.store().schedules.values()
            if all(each[key] == work[key] for key in ("cluster_name", "keyspace_name"))
            and (not tables or not each["column_families"] or tables & {*each["column_families"]})
        ]


def _symbolic(name: str) -> str:
    return re.sub(r"[^a-z0-9_\-.]", "", name.lower())


def _listed(text: str) -> list[str]:
    return sorted(filter(None, text.split(",")))


def _required(query: Mapping[str, str], name: str) -> str:
    if name not in query:
        raise web.HTTPBadRequest(text=f"{name} argument missing")
    return query[name]


def _number(text: str, least: float, most: float) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) or not least <= float(text) <= most:
        raise web.HTTPBadRequest(text=f"{text} is not a number from {least} to {most}")
    return float(text)


def _find(table: Mapping[str, Json], request: web.Request) -> Json:
    if request.match_info["id"] not in table:
        raise web.HTTPNotFound(text=f"{request.match_info['id']} doesn't exist")
    return table[request.match_info["id"]]
