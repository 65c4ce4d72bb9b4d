"""The REST, GraphQL and Document APIs. Each answers through a coordinator, its bridge."""

from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from services.lab.simulator.kubelet.box import Box
from services.lab.simulator.model.errors import Code, CqlError
from services.lab.simulator.programs.stargate.coordinator import Coordinator, coordinators
from services.lab.simulator.programs.stargate.replies import always, failure

API_PORTS = {"restapi": 8082, "graphqlapi": 8080, "docsapi": 8180}

Answer = Callable[[web.Request, Coordinator, str], Awaitable[Any]]


async def run_api(box: Box, api: str) -> None:
    host = box.env.get("QUARKUS_GRPC_CLIENTS_BRIDGE_HOST", "localhost")
    bridges = [box.address] if host in ("localhost", "127.0.0.1") else box.addresses(host)
    if box.env.get("QUARKUS_GRPC_CLIENTS_BRIDGE_PORT", "8091") != "8091":
        bridges = []

    def guarded(answer: Answer) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            token = request.headers.get("X-Cassandra-Token", "")
            bridge = next((coordinators[each] for each in bridges if each in coordinators), None)
            if token and bridge is None:
                return failure(502, "Cannot reach the bridge")
            try:
                if bridge is None or not (user := bridge.user_of(token)):
                    return failure(401, "Role unauthorized for operation: Missing or invalid token")
                return web.json_response(await answer(request, bridge, user))
            except CqlError as error:
                statuses = {Code.UNAUTHORIZED: 401, Code.UNAVAILABLE: 503}
                return failure(statuses.get(error.code, 400), str(error))

        return handle

    app = web.Application()
    for path in ("/stargate/health/live", "/stargate/health/ready"):
        app.router.add_get(path, always('{"status": "UP"}'))
    for method, path, answer in _ROUTES[api]:
        app.router.add_route(method, path, guarded(answer))
    await box.serve(app, API_PORTS[api])


async def _keyspaces(request: web.Request, bridge: Coordinator, user: str) -> Any:
    return {"data": bridge.keyspaces()}


async def _rows(request: web.Request, bridge: Coordinator, user: str) -> Any:
    rows = bridge.rows(user, request.match_info["keyspace"], request.match_info["table"])
    return {"count": len(rows), "data": rows}


async def _graphql(request: web.Request, bridge: Coordinator, user: str) -> Any:
    if "".join((await request.json()).get("query", "").split()) != "{keyspaces{name}}":
        return {"errors": [{"message": "The stand-in knows only { keyspaces { name } }"}]}
    return {"data": {"keyspaces": bridge.keyspaces()}}


_ROUTES: dict[str, list[tuple[str, str, Answer]]] = {
    "restapi": [
        ("GET", "/v2/schemas/keyspaces", _keyspaces),
        ("GET", "/v2/keyspaces/{keyspace}/{table}/rows", _rows),
    ],
    "docsapi": [("GET", "/v2/schemas/namespaces", _keyspaces)],
    "graphqlapi": [("POST", "/graphql-schema", _graphql)],
}
