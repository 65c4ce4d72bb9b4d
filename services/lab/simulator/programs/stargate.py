"""Stargate's coordinator and its three APIs. They refuse what `starctl` and `Starter` refuse.

A coordinator joins the simulated gossip without tokens. It has no CQL or gRPC port, and of each API
there is only enough to list keyspaces and, over REST, to read a table.
"""

import ipaddress
import re
import shlex
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import yaml
from aiohttp import web
from cryptography.hazmat.primitives.serialization import pkcs12

from services.lab.simulator.kubelet.box import Box, Refusal
from services.lab.simulator.model import grants, lifecycle, roles, schema, storage
from services.lab.simulator.model.errors import Code, CqlError
from services.lab.simulator.model.placement import token_of
from services.lab.simulator.model.state import FACTOR, SIMPLE, Guest, Process, Ring, RowKey, Table
from shared.api.objects import Obj

KEYSPACE, TABLE = "data_endpoint_auth", "token"
FORGET_COORDINATOR = 1.0  # gossip remembers a dead one; for 30 s, in reality

_IMAGE = re.compile(r"(?:.*/)?(coordinator-(\d)_(\d+)|restapi|graphqlapi|docsapi):(.*)")
_API_PORTS = {"restapi": 8082, "graphqlapi": 8080, "docsapi": 8180}
_TOKENS = Table(
    {"auth_token": "uuid", "username": "text", "created_timestamp": "int"}, ("auth_token",)
)

Answer = Callable[[web.Request, "Coordinator", str], Awaitable[Any]]

_coordinators: dict[str, "Coordinator"] = {}  # by address


def claims(container: Obj, pod: Obj) -> bool:
    return _IMAGE.fullmatch(container["image"]) is not None


async def run(box: Box) -> None:
    image = _IMAGE.fullmatch(box.container["image"])
    assert image is not None
    box.require_writable("/tmp")
    if image[1] in _API_PORTS:
        await _run_api(box, image[1])
        return
    coordinator = Coordinator(box, f"{image[2]}.{image[3]}", is_2_0=image[4].startswith("v2.0"))
    _coordinators[box.address] = coordinator
    box.cleanup.callback(_coordinators.pop, box.address, None)
    health, auth = web.Application(), web.Application()
    for path, text in (("/checker/liveness", "UP"), ("/checker/readiness", "READY")):
        health.router.add_get(path, _always(text))
    health.router.add_get(
        "/metrics", _always("# TYPE jvm_threads_count gauge\njvm_threads_count 1\n")
    )
    auth.router.add_post("/v1/auth", coordinator.create_token)
    await box.serve(health, 8084)
    await box.serve(auth, 8081)


class Coordinator:
    def __init__(self, box: Box, line: str, *, is_2_0: bool) -> None:
        self._box, env = box, box.env
        _check_start(box, line, is_2_0=is_2_0)
        seeds = [each for each in box.members_at(env["SEED"]) if each.serving_cql]
        if not box.addresses(env["SEED"]):
            raise Refusal(f"Unable to resolve seed node address {env['SEED']}", 2)
        talking = [each for each in seeds if _can_gossip(box, each, line)]
        if not talking:
            raise Refusal("Unable to gossip with any peers")
        self._ring: Ring = talking[0].joined_ring
        if talking[0].settings.auth and not env.get("ENABLE_AUTH"):
            box.record("open", "this coordinator lets anyone into a ring that has authentication")
        self._create_token_table(talking[0])
        self._ring.guests[box.address] = Guest(box.address, alive=True)
        box.cleanup.callback(self._die)

    @property
    def member(self) -> Process:
        """It reads and writes at LOCAL_QUORUM, which the model does through a local member."""
        local = self._box.env["DATACENTER_NAME"]
        for each in self._ring.members.values():
            if each.process and each.is_up and each.datacenter == local:
                return each.process
        raise CqlError(Code.UNAVAILABLE, "Cannot achieve consistency level LOCAL_QUORUM")

    async def create_token(self, request: web.Request) -> web.Response:
        body = await request.json()
        for field in ("username", "password"):
            if not body.get(field):
                return _error(400, f"Must provide {field} in request")
        name, token = body["username"], uuid.uuid4()
        try:
            if not self._accepts(name, body["password"]):
                message = f"Provided username {name} and/or password are incorrect"
                return _error(401, f"Failed to create token: {message}")
            row = {"auth_token": token, "username": name, "created_timestamp": 0}
            self._table(KEYSPACE).write(_token_key(token), self._box.world.next_number(), row)
        except CqlError as error:
            return _error(500, f"Failed to create token: {error}")
        return web.json_response({"authToken": str(token)}, status=201)

    def user_of(self, token: str) -> str | None:
        try:
            row = self._table(KEYSPACE).read(_token_key(uuid.UUID(token)))
        except ValueError:
            return None
        return str(row["username"]) if row else None

    def keyspaces(self) -> list[dict[str, str]]:
        return [{"name": name} for name in (*schema.LOCAL_KEYSPACES, *self._ring.keyspaces)]

    def rows(self, user: str, keyspace: str, table: str) -> list[Any]:
        if table not in schema.keyspace_named(self.member, keyspace).tables:
            raise CqlError(Code.INVALID, f"table {table} does not exist")
        checked = user if self._box.env.get("ENABLE_AUTH") else None
        grants.require(self.member, checked, "SELECT", (keyspace, table))
        return [dict(row) for row in self._table(keyspace).scan(table)]

    def _accepts(self, name: str, password: str) -> bool:
        """It compares the hash itself. A ring without authentication has the factory role."""
        if not self.member.settings.auth:
            return name == password == roles.FACTORY
        return bool((roles.read(self.member, name) or {}).get("password") == password)

    def _table(self, keyspace: str) -> storage.Coordinator:
        found = schema.keyspace_named(self.member, keyspace)
        return storage.Coordinator(self.member, found, "LOCAL_QUORUM")

    def _create_token_table(self, through: Process) -> None:
        world = self._box.world
        if KEYSPACE not in self._ring.keyspaces:
            schema.create_keyspace(world, through, KEYSPACE, {"class": SIMPLE, FACTOR: "1"})
        if TABLE not in self._ring.keyspaces[KEYSPACE].tables:
            schema.create_table(world, through, KEYSPACE, TABLE, _TOKENS)

    def _die(self) -> None:
        ghost = Guest(self._box.address, alive=False)
        lifecycle.linger(self._box.world, self._ring, ghost, FORGET_COORDINATOR)


def _check_start(box: Box, line: str, *, is_2_0: bool) -> None:
    env = {} if box.args else box.env  # with any argument, the variables are ignored
    for name in ("CLUSTER_NAME", "SEED", "DATACENTER_NAME", "RACK_NAME"):
        if not env.get(name, "").strip():
            raise Refusal(f"{name} must be specified", 2)
    try:
        ipaddress.ip_address(env.get("LISTEN") or box.address)
    except ValueError:
        raise Refusal("--listen must be a valid IPv4 or IPv6 address", 2) from None
    module = f"persistence-cassandra-{line}"
    chosen = (
        env.get("CLUSTER_VERSION") == line
        if is_2_0
        else env.get("PERSISTENCE_MODULE", "") in module
    )
    if not chosen or (is_2_0 and line != "4.0"):
        raise Refusal("No persistence backend found for cassandra")
    cache = _properties(box).get("stargate.bundle.cache.dir", "/stargate/felix-cache")
    box.require_writable(cache, "/stargate/log")
    _encryption(box, "stargate.cql.config_path", "client_encryption_options")


def _can_gossip(box: Box, peer: Process, line: str) -> bool:
    options = _encryption(box, "stargate.unsafe.cassandra_config_path", "server_encryption_options")
    calls_encrypted = options.get("internode_encryption", "none") != "none"
    stage = peer.settings.tls
    heard = peer.accepts(encrypted=calls_encrypted)
    hears = bool(options) if stage.for_clients else options.get("optional", not calls_encrypted)
    return bool(
        heard
        and hears
        and peer.settings.cluster_name == box.env["CLUSTER_NAME"]
        and box.env.get("SEED_PORT", "7000") == "7000"
        and peer.line[0] == int(line[0])
    )


def _encryption(box: Box, path_property: str, section: str) -> Obj:
    path = _properties(box).get(path_property)
    if path is None:
        return {}
    options: Obj = yaml.safe_load(_file(box, path)).get(section, {})
    for store in ("keystore", "truststore") if options else ():
        _file(box, options.get(store, f"conf/.{store}"))
    if options:
        password = str(options.get("keystore_password", "cassandra")).encode()
        try:
            pkcs12.load_key_and_certificates(_file(box, options["keystore"]), password)
        except ValueError:
            raise Refusal("java.io.IOException: keystore password was incorrect") from None
    return options


def _file(box: Box, path: str) -> bytes:
    if path not in box.files:
        raise Refusal(f"java.io.FileNotFoundException: {path}")
    return box.files[path]


def _properties(box: Box) -> dict[str, str]:
    words = (each[2:] for each in shlex.split(box.env.get("JAVA_OPTS", "")) if each[:2] == "-D")
    return {name: value for name, _, value in (each.partition("=") for each in words)}


async def _run_api(box: Box, api: str) -> None:
    host = box.env.get("QUARKUS_GRPC_CLIENTS_BRIDGE_HOST", "localhost")
    bridges = [box.address] if host in ("localhost", "127.0.0.1") else box.addresses(host)
    if box.env.get("QUARKUS_GRPC_CLIENTS_BRIDGE_PORT", "8091") != "8091":
        bridges = []

    def guarded(answer: Answer) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            token = request.headers.get("X-Cassandra-Token", "")
            bridge = next((_coordinators[each] for each in bridges if each in _coordinators), None)
            if token and bridge is None:
                return _error(502, "Cannot reach the bridge")
            try:
                if bridge is None or not (user := bridge.user_of(token)):
                    return _error(401, "Role unauthorized for operation: Missing or invalid token")
                return web.json_response(await answer(request, bridge, user))
            except CqlError as error:
                statuses = {Code.UNAUTHORIZED: 401, Code.UNAVAILABLE: 503}
                return _error(statuses.get(error.code, 400), str(error))

        return handle

    app = web.Application()
    for path in ("/stargate/health/live", "/stargate/health/ready"):
        app.router.add_get(path, _always('{"status": "UP"}'))
    for method, path, answer in _ROUTES[api]:
        app.router.add_route(method, path, guarded(answer))
    await box.serve(app, _API_PORTS[api])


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


def _always(text: str) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(text=text)

    return handle


def _error(status: int, description: str) -> web.Response:
    return web.json_response({"description": description}, status=status)


def _token_key(token: uuid.UUID) -> RowKey:
    return RowKey(token_of((token,)), TABLE, (token,))
