"""The restoring world with one table, whose truncation runs through the controller's own job."""

import asyncio
import re
from contextlib import nullcontext
from types import SimpleNamespace

from services.cassandra.clients import tables
from services.cassandra.execute import table_jobs
from services.cassandra.model import table_commands as asked
from services.cassandra.model.commands import CallSidecar
from shared.api import kinds
from shared.api.sidecar import Action, Result
from shared.cql.client import CqlError
from tests.unit.medusa.restoring_world import RestoringWorld, Sidecars
from tests.unit.ring.world.scenes import A, B, C

ITEMS = {"keyspace": "shop", "table": "items", "replace": True}
ID = "11111111-1111-1111-1111-111111111111"
REPLICATION = {"class": "NetworkTopologyStrategy", "dc1": "3"}
BACKED_UP = frozenset({"old"})
SCHEMA = f"""
CREATE KEYSPACE shop WITH replication = {REPLICATION} AND durable_writes = true;
CREATE TABLE shop.items (id int PRIMARY KEY, n int) WITH ID = {ID} AND gc_grace_seconds = 60;
CREATE CUSTOM INDEX by_n ON shop.items (n) USING 'sai';
"""


class Tables(Sidecars):
    def __init__(self, store, cassandra):
        super().__init__(store, cassandra)
        self.stored = self.live = SCHEMA
        self.ids, self.replication = {"shop.items": ID}, dict(REPLICATION)
        self.rows = {pod: {"newer"} for pod in (A, B, C)}
        self.truncated_at = dict.fromkeys(self.rows, 0)
        self.unreached = set()  # by a TRUNCATE, which then fails
        self.truncations, self.writes = 0, 0
        self.snapshots, self.statements, self.built = {}, [], set()
        self.refused_statement, self.builds, self.slow = None, True, set()
        self.patience, self.refusal, self.cause = 0, "refused", None

    def write(self, row):
        self.writes += 1
        for rows in self.rows.values():
            rows.add(row)

    def truncate(self):
        self.truncations += 1
        for pod in self.rows.keys() - self.unreached:
            self.rows[pod], self.truncated_at[pod] = set(), self.truncations

    def run(self):
        slow = {
            name: job
            for name, job in self._running.items()
            if isinstance(job[0], CallSidecar) and (job[0].pod, job[0].order.verb) in self.slow
        }
        for name, (command, _) in list(self._running.items()):
            if name in slow:
                del self._running[name]
            elif isinstance(command, asked.TableCommand):
                try:
                    self._end(name, result=self._answer(command))
                except CqlError as error:
                    self._end(name, error=str(error))
        super().run()
        self._running |= slow

    def _end(self, name, **fields):
        if fields.get("error") == "refused":
            fields |= {"error": self.refusal, "cause": self.cause}
        super()._end(name, **fields)

    def _answer(self, command):
        match command:
            case asked.DescribeSchema():
                return asked.Description(self.live, allows_views=False)
            case asked.ChangeSchema(_, statements):
                return tuple(filter(None, map(self._change, statements)))
            case asked.ReadTables(pod, counters):
                return self.facts(pod, counters)
        access = SimpleNamespace(admin_cql=nullcontext)
        snapshot = SimpleNamespace(pods={pod: pod for pod in self.rows})
        return asyncio.run(table_jobs.carry_out(command, snapshot, access, self.patience))

    def facts(self, pod, counters=()):
        return asked.TableFacts(
            dict(self.ids),
            {"shop": dict(self.replication)},
            {ID: self.truncated_at[pod]},
            frozenset(self.built if self.builds else ()),
            f"1/{self.writes}" if counters else "",
        )

    def _change(self, statement):
        assert self.downloaded == {A, B, C}, "the schema changes before all have the backup"
        if self.refused_statement and self.refused_statement in statement:
            return "Cassandra refused it"
        self.statements.append(statement)
        if made := re.match(r'CREATE TABLE IF NOT EXISTS "shop"."(\w+)".* ID = (\S+)$', statement):
            self.ids.setdefault(f"shop.{made[1]}", made[2])
        if made := re.match(r'CREATE CUSTOM INDEX IF NOT EXISTS "(\w+)"', statement):
            self.built.add(f"shop.{made[1]}")
        return None

    def _obey(self, pod, order):
        self.orders.append((pod, order))
        if order.verb is Action.CONTENTS:
            sizes = {part.name: {"shop.items": 900} for part in self.parts if not part.absent}
            return Result(cql=self.stored, sizes=sizes)
        if order.verb is Action.PROGRESS:
            return Result(size=4 << 30, transferred=1 << 30)
        if order.verb is Action.CLEAR:  # which takes the place of a load
            self.slow.discard((pod, Action.LOAD))
        elif order.verb is Action.FETCH:
            self.downloaded.add(pod)
        elif order.verb is Action.SNAPSHOT:
            self.snapshots.setdefault(pod, (order.tag, set(self.rows[pod])))
        elif order.verb is Action.LOAD and order.sources:
            (table,) = order.tables
            assert self.ids[table.target] == table.id, "Cassandra would skip the files"
            for taker in self.rows if table.streamed else [pod]:
                self.rows[taker] |= BACKED_UP if table.id == ID else set()
        return Result()


class TableWorld(RestoringWorld):
    def __init__(self):
        super().__init__()
        parts, self.jobs = self.jobs.parts, Tables(self.store, self.cassandra)
        tokens = self.snapshot().cql.tokens
        self.jobs.parts = tuple(each.copy_with(tokens=tokens[each.host_id]) for each in parts)

    def ask(self, backup="monday", **more):
        return super().ask(backup, **(more or {"tables": [ITEMS]}))

    def ask_for_everything(self):
        return super().ask()

    @property
    def stage(self):
        operation = self.record.foremost_operation
        return operation and operation.stage

    def reach(self, stage):
        self.run_until(lambda _: self.stage == stage)
        return self

    def holds(self, *rows):
        return self.jobs.rows == {pod: set(rows) for pod in (A, B, C)}

    def is_untouched(self):
        assert self.store.all(kinds.POD).keys() == self.before.keys()
        return self.holds("newer") and not (self.jobs.statements or self.jobs.truncations)


def table_world(monkeypatch):
    world = TableWorld()

    async def read_facts(pod):
        return world.jobs.facts(pod)

    async def truncate(pod, table):
        assert world.jobs.snapshots.keys() == {A, B, C}, "no snapshot could undo it"
        world.jobs.truncate()
        if world.jobs.unreached:
            raise CqlError("Truncate timed out")

    monkeypatch.setattr(tables, "read_facts", read_facts)
    monkeypatch.setattr(tables, "truncate", truncate)
    monkeypatch.setattr(table_jobs, "POLL_SECONDS", 0)
    return world
