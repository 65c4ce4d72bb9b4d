"""The controllers of keyspaces and roles: what they read, and how their statements are sent."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import structlog

from services.cassandra.clients import statements, tokens
from services.cassandra.clients.secret_logins import SecretLogin
from services.cassandra.data import (
    keyspaces,
    memberships,
    passwords,
    role_statements,
    roles,
    verdicts,
)
from services.cassandra.data.keyspaces import CreateKeyspace
from services.cassandra.data.observations import Observation, Observations
from services.cassandra.data.roles import ChangeRole, Finding, RoleSnapshot
from services.cassandra.data.verdicts import Attempt, Subject
from shared.api import data, kinds
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj, generation_of, is_deleting, key_of, name_of, version_of
from shared.api.steps import Plan
from shared.cql.client import Cql, CqlError
from shared.kube.ownership import cluster_of
from shared.runtime.backoff import Backoff
from shared.runtime.context import Context
from shared.runtime.controller import Controller

log = structlog.get_logger()

Snapshot = TypeVar("Snapshot")
Step = TypeVar("Step")

_RETRY = Backoff(3, 60)


@dataclass
class _Memory:
    """Of one resource, for as long as neither what is wanted nor the ring's era changes."""

    occasion: object
    observation: Observation | None
    attempt: Attempt | None = None
    settled: tuple[datetime, Finding] | None = None


class _DataController(Controller[Snapshot, Step]):
    def __init__(self, context: Context, observations: Observations) -> None:
        super().__init__(context)
        self._observations = observations
        self._memories: dict[Key, _Memory] = {}
        observations.listeners.append(self._wake_those_of)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        cluster = cluster_of(kind, obj)
        others = self._of(Key(key_of(obj).namespace, cluster)) if cluster else []
        if kind == self.kind:  # a duplicate takes over when the holder goes, and members follow it
            name = data.cassandra_name(obj)
            others = [e for e in others if name in (data.cassandra_name(e), *_member_of(e))]
        elif kind == kinds.SECRET:
            others = [each for each in others if passwords.secret_name(each) == name_of(obj)]
        return map(key_of, others)

    def forget(self, key: Key) -> None:
        self._memories.pop(key, None)

    def _of(self, cluster: Key) -> list[Obj]:
        return self.context.cache.of_cluster(self.kind, *cluster)

    def _wake_those_of(self, cluster: Key) -> None:
        for each in self._of(cluster):
            self.wake(key_of(each))

    def _look_again(self, subject: Subject) -> None:
        self._observations.look_again(Key(key_of(subject.resource).namespace, subject.cluster_name))

    def _subject(self, owner: Obj, *wanted: object) -> tuple[Subject, _Memory]:
        key = key_of(owner)
        cluster_key = Key(key.namespace, owner["spec"]["cluster"])
        cluster = self.context.cache.get(kinds.K8SSANDRA, cluster_key)
        observation = self._observations.of(cluster) if cluster else None
        occasion = generation_of(owner), observation and observation.era, wanted
        if key not in self._memories or self._memories[key].occasion != occasion:
            self._memories[key] = _Memory(occasion, observation)
        memory = self._memories[key]
        memory.observation = observation
        holder = data.holders(self._of(cluster_key)).get(data.cassandra_name(owner))
        state = observation.state if observation else None
        now = datetime.now(UTC)
        return Subject(now, self.kind, owner, holder, cluster, state, memory.attempt), memory

    async def _attempt(self, subject: Subject, work: Callable[[Cql], Awaitable[None]]) -> None:
        key, problem = key_of(subject.resource), None
        memory = self._memories[key]
        try:
            async with _as_superuser(memory.observation) as cql:
                await work(cql)
        except CqlError as error:
            problem = str(error).rstrip(".")
            log.warning("statement failed", kind=self.kind.name, error=problem)
        count = memory.attempt.count + 1 if memory.attempt else 1
        retry_at = datetime.now(UTC) + timedelta(seconds=_RETRY.after(count))
        memory.attempt = Attempt(count, retry_at, problem)
        self.wake(key)


class KeyspaceController(_DataController[Subject, CreateKeyspace]):
    kind = kinds.KEYSPACE
    watches = (kinds.K8SSANDRA,)

    async def observe(self, owner: Obj) -> Subject:
        return self._subject(owner)[0]

    def plan(self, snapshot: Subject) -> Plan[CreateKeyspace]:
        return Plan() if is_deleting(snapshot.resource) else keyspaces.plan(snapshot)

    async def perform(self, step: CreateKeyspace, snapshot: Subject) -> None:
        await self._attempt(
            snapshot, lambda cql: statements.create_keyspace(cql, step.name, step.replicas)
        )
        self._look_again(snapshot)


class RoleController(_DataController[RoleSnapshot, ChangeRole]):
    kind = kinds.ROLE
    watches = (kinds.K8SSANDRA, kinds.SECRET)

    async def observe(self, owner: Obj) -> RoleSnapshot:
        secret_key = Key(key_of(owner).namespace, passwords.secret_name(owner))
        # The service has no right to Secrets in a namespace without a cluster.
        cluster_key = Key(secret_key.namespace, owner["spec"]["cluster"])
        cluster = self.context.cache.get(kinds.K8SSANDRA, cluster_key)
        secret = await self.context.kube.get(kinds.SECRET, secret_key) if cluster else None
        login = passwords.login_of(owner, secret)
        # Only a role with memberships depends on the others.
        others = self._of(cluster_key) if _member_of(owner) else []
        parents = {
            name_of(each): version_of(each)
            for each in others
            if data.cassandra_name(each) in _member_of(owner) and name_of(each) != name_of(owner)
        }
        subject, memory = self._subject(owner, login, parents)
        if verdicts.last_status(subject, data.RoleStatus).reason == roles.Trouble.GRANT_PENDING:
            self._look_again(subject)  # an idle ring would take a while to see a new table
        access = memory.observation.access if memory.observation else None
        reserved = (access.superuser.username,) if access and access.superuser else ()
        declared = memberships.declared_by(others)
        snapshot = RoleSnapshot(subject, reserved, secret, secrets.token_hex(20), declared=declared)
        snapshot = replace(snapshot, rejection=self.refusals.get(key_of(owner)))
        askable = not roles.refusal(snapshot) and not verdicts.unreachable(subject)
        if askable and isinstance(login, SecretLogin):
            return replace(snapshot, finding=await _finding(snapshot, memory, login))
        return snapshot

    def plan(self, snapshot: RoleSnapshot) -> Plan[ChangeRole]:
        return Plan() if is_deleting(snapshot.subject.resource) else roles.plan(snapshot)

    async def perform(self, step: ChangeRole, snapshot: RoleSnapshot) -> None:
        async def change(cql: Cql) -> None:
            await role_statements.change_role(cql, step)
            if step.set_password:
                await tokens.revoke_all_of(cql, step.credentials.username)
                await asyncio.sleep(statements.CACHE_SECONDS)

        await self._attempt(snapshot.subject, change)


def _member_of(resource: Obj) -> Sequence[str]:
    return resource["spec"].get("memberOf") or ()


async def _finding(snapshot: RoleSnapshot, memory: _Memory, login: SecretLogin) -> Finding | str:
    """Each connection costs Cassandra a bcrypt hash, so a role in order is not read again soon."""
    subject = snapshot.subject
    recent = memory.settled[1] if memory.settled and subject.now < memory.settled[0] else None
    # An edit of another role can lift a refusal, and no change may rest on an old reading.
    if recent and _is_in_order(snapshot, login, recent):
        return recent
    memory.settled = None
    was_verbatim = bool(verdicts.last_status(subject, data.RoleStatus).verbatim)
    try:
        async with _as_superuser(memory.observation) as cql:
            finding = await role_statements.read_role(
                cql, login, was_verbatim, _member_of(subject.resource)
            )
    except CqlError as error:
        return str(error).rstrip(".")
    if _is_in_order(snapshot, login, finding):
        memory.settled = subject.now + timedelta(seconds=roles.RECHECK_SECONDS), finding
        memory.attempt = None
    return finding


def _is_in_order(snapshot: RoleSnapshot, login: SecretLogin, finding: Finding) -> bool:
    credentials = roles.credentials_for(login, finding)
    return credentials is None or roles.change_needed(snapshot, credentials, finding) is None


@asynccontextmanager
async def _as_superuser(observation: Observation | None) -> AsyncIterator[Cql]:
    assert observation is not None and observation.access is not None
    async with observation.access.admin_cql(_contact(observation)) as cql:
        yield cql


def _contact(observation: Observation) -> Obj:
    assert observation.state is not None and observation.state.cql_contact is not None
    return observation.snapshot.pods[observation.state.cql_contact]
