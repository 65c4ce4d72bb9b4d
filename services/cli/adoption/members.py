"""Asking members over CQL, which is all that the old pods have in common with ours."""

import asyncio
import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

from services.cassandra.clients import survey
from services.cassandra.clients.access import Route
from services.cassandra.clients.secret_logins import login_in
from services.cassandra.config.known_keys import newest_name
from services.cli.adoption import checks
from services.cli.adoption.old_ring import Node, Refused
from services.cli.adoption.plan import Login
from services.cli.errors import CommandError
from shared.api import secrets
from shared.api.node import CQL_PORT
from shared.api.objects import Obj, name_of
from shared.api.phrases import listed
from shared.cql.client import Consistency, Cql, CqlError, ErrorCode, LoginRefused, connect
from shared.cql.credentials import Credentials

_AT_ONCE = 8
Answer = TypeVar("Answer")


def login_data(login: Login, secret: Obj | None) -> Obj:
    """The old Secret's login under the keys `username` and `password`, in base64."""
    data = (secret or {}).get("data") or {}
    if login.username is None or login.key is None:
        return data
    try:
        secrets.read_line(login.secret, secret, login.key)
    except secrets.UnusableSecret as error:
        raise CommandError(str(error)) from None
    return {
        "username": base64.b64encode(login.username.encode()).decode(),
        "password": data[login.key],
    }


def readings(login: Login | None, secret: Obj | None) -> tuple[Credentials | None, ...]:
    if login is None:
        return (None,)
    found = login_in(login.secret, secret and {"data": login_data(login, secret)})
    if not found.readings:
        raise CommandError(str(found.problem))
    return found.readings


@dataclass(frozen=True)
class Members:
    route: Route
    login: Login | None
    logins: tuple[Credentials | None, ...]

    async def describe(self, pods: Iterable[tuple[Obj, Obj]]) -> list[Node]:
        """Each pod comes after its StatefulSet."""
        nodes = []
        for stateful_set, pod in pods:
            try:
                async with self._connected(pod) as cql:
                    found = await survey.read_survey(cql)
                    told = await survey.read_settings(cql) if found.is_superuser else {}
            except survey.Unsupported as error:
                raise Refused(filter(None, [checks.unsupported(str(error))])) from None
            except CqlError as error:
                raise Refused([self._failure(pod, error)]) from None
            if found.host_id not in found.peers:
                raise Refused([f"{name_of(pod)} owns no tokens. Let it finish joining."])
            # A release that has both names of a setting gives the same value for each.
            named = {newest_name(key): value for key, value in told.items()}
            nodes.append(Node(stateful_set, pod, found, named))
        return nodes

    async def missing(self, pods: Mapping[str, Obj]) -> str | None:
        """Why it is not certain that each member reaches all the others. `pods` is by host ID."""
        found = await _each(pods, lambda host_id: self._missed_by(host_id, pods))
        return next(filter(None, found), None)

    async def _missed_by(self, host_id: str, pods: Mapping[str, Obj]) -> str | None:
        name = name_of(pods[host_id])
        try:
            async with self._connected(pods[host_id]) as cql:
                (local,) = await cql.execute("SELECT host_id FROM system.local")
                if str(local["host_id"]) != host_id:
                    return f"{name} has host ID {local['host_id']}, and had {host_id}."
                tokens = await survey.read_peers(cql)
                if unknown := sorted(tokens.keys() ^ pods.keys()):
                    return f"{name} has another ring: host ID {listed(unknown)} came or went."
                for peer in tokens.values():
                    # A token's owner is one of its replicas.
                    query = (
                        f"SELECT role FROM system_auth.roles WHERE token(role) = {peer.tokens[0]}"
                    )
                    await cql.execute(query, consistency=Consistency.ALL)
        except CqlError as error:
            return self._failure(pods[host_id], error)
        return None

    def _failure(self, pod: Obj, error: CqlError) -> str:
        name = name_of(pod)
        if isinstance(error, LoginRefused):  # Cassandra's own words would name the role
            if self.login is None:
                return f"{name} asks for a password, and its manifest names no Secret with one."
            return (
                f"{name} refuses the login in Secret {self.login.secret}. Put the right one there."
            )
        if error.code == ErrorCode.UNAVAILABLE:
            return f"{name} sees another member as down. Every member must be up."
        return f"{name} cannot be asked over CQL: {str(error).rstrip('.')}."

    @asynccontextmanager
    async def _connected(self, pod: Obj) -> AsyncIterator[Cql]:
        host, port = await self.route(pod, CQL_PORT)
        async with AsyncExitStack() as exits:
            for login in self.logins:
                try:
                    cql = await exits.enter_async_context(connect(host, port, login))
                    break
                except LoginRefused:
                    if login == self.logins[-1]:
                        raise
            yield cql


async def _each(keys: Iterable[str], ask: Callable[[str], Awaitable[Answer]]) -> list[Answer]:
    places = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(key: str) -> Answer:
        async with places:
            return await ask(key)

    return await asyncio.gather(*map(in_turn, keys))
