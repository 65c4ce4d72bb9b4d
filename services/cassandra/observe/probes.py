"""What only CQL can tell: where Ringkeeper's login works, the roles, the keyspaces and the tokens.

A login costs Cassandra a bcrypt hash, so answers are kept for as long as the process that gave
them runs, and are gathered beside the reconcile loop and not in it. Another login than the last
that worked is tried only once that one is refused, so a healthy ring sees no login fail.
"""

import asyncio
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from services.cassandra.clients import statements, survey
from services.cassandra.clients.access import Access
from services.cassandra.clients.secret_logins import SecretLogin
from services.cassandra.clients.statements import DEFAULT_SUPERUSER, RoleRow
from services.cassandra.model import pods
from services.cassandra.model.ring import Keyspace, Login, NodeView
from services.cassandra.model.snapshot import CqlFacts, OwnRoles
from services.cassandra.model.survey import Peer
from services.cassandra.observe import own_roles
from shared.api.caching import cached_property
from shared.api.objects import Obj, name_of
from shared.api.operations import Replicate
from shared.api.record import Phase, RingRecord
from shared.cql.client import CqlError, ErrorCode, LoginRefused
from shared.cql.credentials import Credentials

RECHECK_SECONDS = 300.0
RECHECKED_TOGETHER = 24  # a larger ring's rechecks are spread over a longer time
ROLES_SECONDS = 50.0  # every second look at an idle ring
RETRY_SECONDS = 0.25  # doubles every four tries
LONGEST_RETRY_SECONDS = 4.0
REREAD_SECONDS = 3.0


class _Question(NamedTuple):
    pod: str
    incarnation: str
    credentials: Credentials | None
    expected: Login


@dataclass(frozen=True)
class _Answer:
    login: Login
    due: float
    misses: int


@dataclass(frozen=True)
class _Round:
    """What one pass wants to know."""

    access: Access
    record: RingRecord
    serving: Mapping[str, Obj]
    schemas: frozenset[str]
    hosts: frozenset[str]  # those whose tokens are wanted

    @cached_property
    def incarnations(self) -> Mapping[str, str]:
        return {name: pods.incarnation(pod) for name, pod in self.serving.items()}

    @property
    def candidates(self) -> list[Credentials | None]:
        """The logins that may work, the likeliest first."""
        if not self.record.auth:
            return [None]
        logins = self.access.logins
        operator, superuser = [logins.operator], logins.superuser.readings
        if self.record.is_guest:  # its other roles are not ours to try
            ordered: list[Credentials | None] = [*superuser]
        elif self.record.joined:
            ordered = [*operator, *superuser] if self.record.superuser else [*superuser, *operator]
        elif self.record.phase is not Phase.RUNNING:
            ordered = [DEFAULT_SUPERUSER, *operator, *superuser]
        elif self.record.superuser is None:  # an earlier release made this ring, verbatim
            ordered = [*reversed(superuser), *operator, DEFAULT_SUPERUSER]
        else:
            ordered = [*operator, *superuser, DEFAULT_SUPERUSER]
        return [each for each in ordered if each]


@dataclass(frozen=True)
class _RoleRows:
    rows: Mapping[str, RoleRow]
    superuser: SecretLogin  # as of the round that read them, like the incarnations
    incarnations: Mapping[str, str]

    def hold_for(self, now: _Round) -> bool:
        """A restore restarts every member, and a new Secret may name a role made meanwhile."""
        same_secret = self.superuser == now.access.logins.superuser
        before = self.incarnations.items()
        return same_secret and not before.isdisjoint(now.incarnations.items())


class Probes:
    """Asks one cluster's members, and remembers their answers."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._answers: dict[_Question, _Answer] = {}
        self._keyspaces: dict[frozenset[str], Mapping[str, Keyspace]] = {}
        self._tokens: Mapping[str, tuple[int, ...]] = {}
        self._peers: Mapping[str, Peer] = {}
        self._rows: _RoleRows | None = None
        self._roles_error: str | None = None
        self._task: asyncio.Task[None] | None = None
        self._read_due = 0.0  # after a read that failed
        self._roles_due = 0.0
        self._default_disabled = False
        # It outlasts its Secret, so a ring whose Secrets are lost or spoilt can be given new ones.
        self.admin: Credentials | None = None
        self.superuser: Credentials | None = None  # the reading of its Secret that is to hold

    async def facts(
        self, access: Access, record: RingRecord, serving: list[Obj], views: Mapping[str, NodeView]
    ) -> CqlFacts:
        """`serving` are the pods that clients may use; `views` are of all that own tokens."""
        schemas = frozenset(view.schema for view in views.values())
        hosts = frozenset(record.members.root)
        if record.shares_ring:
            rings = {id(view.members): view.members for view in views.values()}
            hosts = hosts.union(*rings.values())
        asked = _Round(access, record, {name_of(pod): pod for pod in serving}, schemas, hosts)
        first = self._task is None
        if first:
            self.admin = next(iter(asked.candidates), None)
        await self._judge(asked)
        questions = self._questions(asked)
        self._answers = {q: answer for q in questions if (answer := self._answers.get(q))}
        due = self._due(questions)
        if questions and (due or self._is_read_due(asked)) and not self._is_asking():
            self._task = asyncio.create_task(self._ask(asked))
            if first:  # or a restart of this service would make every cluster unready for a moment
                await self._task
            elif self._keyspaces and all(map(self._is_routine, due)):
                # And so would each table that a user creates.
                patience = 0 if self._knows(asked) else REREAD_SECONDS
                await asyncio.wait([self._task], timeout=patience)
        return CqlFacts(
            keyspaces=self._keyspaces.get(schemas),
            tokens=self._tokens,
            peers=self._peers,
            logins=self._logins(asked, Login.ACCEPTED),
            default_superuser=self._logins(asked, Login.REFUSED),
            as_operator=self.admin is not None and self.admin == access.logins.operator,
            roles=await self._judge(asked),
            roles_error=self._roles_error,
        )

    def doubt(self) -> None:
        """Something was done that may change the roles, or the answers that were unexpected."""
        self._roles_due = self._read_due = 0.0
        for question, answer in self._answers.items():
            if answer.misses:
                self._answers[question] = _Answer(answer.login, 0.0, 1)

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    def _is_asking(self) -> bool:
        return self._task is not None and not self._task.done()

    def _due(self, questions: list[_Question]) -> list[_Question]:
        now = time.monotonic()
        return [q for q in questions if not (last := self._answers.get(q)) or last.due <= now]

    def _is_routine(self, question: _Question) -> bool:
        return question in self._answers and not self._answers[question].misses

    def _knows(self, asked: _Round) -> bool:
        has_roles = self._rows is not None and self._rows.hold_for(asked)
        return asked.schemas in self._keyspaces and (has_roles or not asked.record.auth)

    def _is_read_due(self, asked: _Round) -> bool:
        now = time.monotonic()
        outdated = (asked.record.auth or asked.record.shares_ring) and self._roles_due <= now
        lacking = not self._knows(asked) or self._lacks_tokens(asked) or self._awaits_peers(asked)
        return self._read_due <= now and (outdated or lacking)

    def _lacks_tokens(self, asked: _Round) -> bool:
        return not asked.hosts <= self._tokens.keys()

    def _awaits_peers(self, asked: _Round) -> bool:
        """A change of replication ends only once the foreign members have it too."""
        if not any(isinstance(each, Replicate) for each in asked.record.operations):
            return False
        foreign = self._peers.keys() & asked.record.foreign_members.keys()
        return any(self._peers[each].schema not in asked.schemas for each in foreign)

    def _questions(self, asked: _Round, only: Login | None = None) -> list[_Question]:
        expectations: list[tuple[Credentials | None, Login]] = [(self.admin, Login.ACCEPTED)]
        if asked.record.phase is Phase.SECURING and self._default_disabled:
            # Members cache logins, and a new ring is given to no client before each has let go.
            expectations.append((DEFAULT_SUPERUSER, Login.REFUSED))
        return [
            _Question(name, incarnation, credentials, expected)
            for credentials, expected in expectations
            if only in (None, expected)
            for name, incarnation in asked.incarnations.items()
        ]

    def _logins(self, asked: _Round, expected: Login) -> dict[str, Login]:
        questions = self._questions(asked, only=expected)
        return {each.pod: last.login for each in questions if (last := self._answers.get(each))}

    async def _judge(self, asked: _Round) -> OwnRoles | None:
        roles, self.superuser = None, asked.access.logins.superuser.meant
        if self._rows and self._rows.hold_for(asked):
            roles, self.superuser = await own_roles.judge(
                self._rows.rows, asked.access.logins, asked.record.superuser
            )
        self._default_disabled = bool(
            roles and not roles.default_logs_in and self.admin != DEFAULT_SUPERUSER
        )
        return roles

    async def _ask(self, asked: _Round) -> None:
        before = self._known()
        await self._try_members(asked)
        logins = self._logins(asked, Login.ACCEPTED)
        accepting = [pod for pod, login in logins.items() if login is Login.ACCEPTED]
        refusing = [pod for pod, login in logins.items() if login is Login.REFUSED]
        if self._is_read_due(asked):
            self._read_due = time.monotonic() + RETRY_SECONDS
            if accepting:
                await self._read_through(asked, accepting)
            elif refusing:
                await self._try_other_logins(asked, refusing[0])
        elif refusing and not accepting:
            await self._try_other_logins(asked, refusing[0])
        await self._try_members(asked, only_new=True)
        if self._known() != before:
            self._wake()

    def _known(self) -> object:
        logins = {question: answer.login for question, answer in self._answers.items()}
        rows = self._rows and (self._rows.rows, self._rows.superuser)
        return logins, self._keyspaces, self._tokens, self._peers, rows, self._roles_error

    async def _try_members(self, asked: _Round, only_new: bool = False) -> None:
        async def try_one(question: _Question) -> None:
            last = self._answers.get(question)
            login = await asked.access.try_login(asked.serving[question.pod], question.credentials)
            misses = 0 if login is question.expected else (last.misses if last else 0) + 1
            pause = min(RETRY_SECONDS * 2 ** min(misses // 4, 8), LONGEST_RETRY_SECONDS)
            spread = random.uniform(1, max(1, len(asked.serving) / RECHECKED_TOGETHER))
            due = time.monotonic() + (pause if misses else RECHECK_SECONDS * spread)
            answers[question] = _Answer(login, due, misses)

        answers: dict[_Question, _Answer] = {}
        due = self._due(self._questions(asked))
        await asyncio.gather(*(try_one(q) for q in due if not (only_new and q in self._answers)))
        self._answers.update(answers)

    async def _read_through(self, asked: _Round, accepting: list[str]) -> None:
        for pod in accepting:
            try:
                await self._read(asked, pod, self.admin)
            except CqlError as error:
                if _is_denial(error):  # the role was dropped, changed or demoted
                    self._answers = {q: replace(a, due=0.0) for q, a in self._answers.items()}
                    self._read_due = time.monotonic() + LONGEST_RETRY_SECONDS
                    await self._try_other_logins(asked, pod)
                    return
                for question in (each for each in self._answers if each.pod == pod):
                    self._answers[question] = replace(self._answers[question], due=0.0)
            else:
                await self._prefer_operator(asked, pod)
                return

    async def _try_other_logins(self, asked: _Round, pod: str) -> None:
        for each in asked.candidates:
            if each != self.admin and await self._switch_to(asked, pod, each):
                await self._prefer_operator(asked, pod)
                return

    async def _prefer_operator(self, asked: _Round, pod: str) -> None:
        if asked.record.is_guest:
            return
        operator = asked.access.logins.operator
        roles = await self._judge(asked) if self.admin != operator else None
        if roles and roles.operator_in_order and not await self._switch_to(asked, pod, operator):
            self._roles_due = 0.0

    async def _switch_to(self, asked: _Round, pod: str, credentials: Credentials | None) -> bool:
        try:
            await self._read(asked, pod, credentials)
        except CqlError:
            return False
        self.admin = credentials
        return True

    async def _read(self, asked: _Round, pod: str, credentials: Credentials | None) -> None:
        async with asked.access.cql(asked.serving[pod], credentials) as cql:
            if asked.schemas not in self._keyspaces:
                self._keyspaces = {asked.schemas: await statements.read_keyspaces(cql)}
            self._read_due = 0.0
            if asked.record.shares_ring:  # no event tells of a foreign member's release or tokens
                self._peers = await survey.read_peers(cql)
                self._tokens = {host_id: each.tokens for host_id, each in self._peers.items()}
            elif self._lacks_tokens(asked):
                self._tokens = await statements.read_tokens(cql)
            # A member that was removed by hand has none, however often that is asked.
            is_lacking = self._lacks_tokens(asked) or self._awaits_peers(asked)
            self._read_due = is_lacking and time.monotonic() + REREAD_SECONDS
            # Set first, so that a job which ends during the read brings on another.
            self._roles_due = time.monotonic() + ROLES_SECONDS
            if not asked.record.auth:
                return
            try:
                rows = await statements.read_roles(cql)
                self._rows = _RoleRows(rows, asked.access.logins.superuser, asked.incarnations)
                self._roles_error = None
            except CqlError as error:
                self._roles_error, self._roles_due = str(error).rstrip("."), 0.0
                self._read_due = time.monotonic() + LONGEST_RETRY_SECONDS
                if _is_denial(error):
                    raise


def _is_denial(error: CqlError) -> bool:
    return isinstance(error, LoginRefused) or error.code == ErrorCode.UNAUTHORIZED
