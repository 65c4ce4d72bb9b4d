"""From what was asked and the two schemas, the tables to load and the statements around that.

A table whose rows still belong where they were is imported, each part on its own member. Any other
is streamed. So is one with a materialized view, which an import would leave empty.
"""

import hashlib
import re
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from services.cassandra.model.schema import (
    Index,
    KeyspaceSchema,
    Schema,
    Table,
    literal,
    quoted,
)
from services.cassandra.planning.operations.restore_tables import compatibility
from services.cassandra.planning.operations.restore_tables.placement import Placement
from shared.api.backups import TableChoice, is_system_keyspace
from shared.api.operations import TableScript
from shared.api.phrases import listed
from shared.api.sidecar import RestoredTable

# Streams arrive one after another. A compaction in between must not purge an old tombstone before
# the rows that it deletes have come, so this is the tables' gc_grace_seconds meanwhile.
TEN_YEARS = 315_360_000
_LONGEST_KEYSPACE = 48
_REAPER = "reaper_db"  # its runs and schedules are about another ring's ranges
_NO_KEYSPACE = KeyspaceSchema({}, durable_writes=True)


class Refused(Exception):
    pass


def every_keyspace(stored: Schema, *, replace: bool) -> list[TableChoice]:
    names = _of_users(stored)
    for name in names:
        _require_name("keyspace", name)
    return [TableChoice(keyspace=name, replace=replace) for name in names]


def undescribed(stored: Schema, with_files: Iterable[str]) -> list[str]:
    """The keyspaces that have files in a backup, and no schema."""
    return _of_users({table.partition(".")[0] for table in with_files} - stored.keys())


def _of_users(keyspaces: Iterable[str]) -> list[str]:
    return sorted(name for name in keyspaces if not is_system_keyspace(name) and name != _REAPER)


def _require_name(kind: str, name: str) -> None:
    """Cassandra allows no others, and these go into paths and into keyspace.table."""
    if not re.fullmatch(r"\w{1,222}", name, re.ASCII):
        raise Refused(f"it is damaged: {name!r} cannot name a {kind}")


def digest(live: Schema, tables: Iterable[RestoredTable]) -> str:
    """Of the part of a schema that a script for these tables takes for granted."""
    facts: list[object] = []
    for each in tables:
        name, table = each.target.split(".")
        keyspace = live.get(name, _NO_KEYSPACE)
        found = keyspace.tables.get(table)
        facts += [
            sorted(keyspace.replication.items()),
            found and (found.id, found.definition, found.alterations),
            sorted((n, i.definition) for n, i in keyspace.indexes.items() if i.table == table),
            sorted(n for n, view in keyspace.views.items() if view.table == table),
        ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@dataclass
class Writer:
    restore_id: str
    stored: Schema
    with_files: Collection[str]  # the tables and views that were in the backup's snapshots
    live: Schema
    allows_views: bool
    placement: Placement
    _tables: list[RestoredTable] = field(default_factory=list)
    _replication: dict[str, dict[str, str]] = field(default_factory=dict)
    _before: list[str] = field(default_factory=list)
    _after: list[str] = field(default_factory=list)
    _built: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    def script(self, choices: Iterable[TableChoice]) -> TableScript:
        for choice in choices:
            self._choose(choice)
        return TableScript(
            tables=tuple(self._tables),
            replication=self._replication,
            before=tuple(dict.fromkeys(self._before)),
            after=tuple(self._after),
            built=tuple(self._built),
            notes=tuple(self._notes),
        )

    def _choose(self, choice: TableChoice) -> None:
        stored, target = self.stored.get(choice.keyspace), choice.target_keyspace
        if stored is None:
            has = listed(name for name in sorted(self.stored) if not is_system_keyspace(name))
            raise Refused(f"it has no keyspace {choice.keyspace}; it has {has or 'none'}")
        self._keyspace(stored, target)
        if choice.table is None:
            self._whole_keyspace(choice, stored)
        elif view := stored.views.get(choice.table):
            raise Refused(f"{choice.table} is a materialized view; restore {view.table}, its table")
        elif choice.table not in stored.tables:
            has = listed(sorted(stored.tables)) or "none"
            raise Refused(f"it has no table {choice.keyspace}.{choice.table}; it has {has}")
        else:
            self._table(choice, choice.table, choice.as_ or choice.table)

    def _keyspace(self, stored: KeyspaceSchema, name: str) -> None:
        if name in self._replication:
            return
        if name in self.live:
            self._replication[name] = self.live[name].replication
            return
        if len(name) > _LONGEST_KEYSPACE:
            raise Refused(f"a keyspace's name has at most {_LONGEST_KEYSPACE} characters")
        replication = self._replication[name] = self.placement.replication_for(stored.replication)
        options = ", ".join(f"{literal(k)}: {literal(v)}" for k, v in replication.items())
        self._before.append(
            f"CREATE KEYSPACE IF NOT EXISTS {quoted(name)} WITH replication = {{{options}}}"
            f" AND durable_writes = {str(stored.durable_writes).lower()}"
        )
        if replication != stored.replication:
            factors = ", ".join(f"{k}: {v}" for k, v in replication.items() if k != "class")
            self._notes.append(f"{name} is replicated as {factors}")

    def _whole_keyspace(self, choice: TableChoice, stored: KeyspaceSchema) -> None:
        described = {f"{choice.keyspace}.{name}" for name in (*stored.tables, *stored.views)}
        for name in sorted(set(self.with_files) - described):
            if name.startswith(f"{choice.keyspace}."):
                raise Refused(f"it has rows of {name} without its schema; name the other tables")
        live = self.live.get(choice.target_keyspace, _NO_KEYSPACE)
        self._types(
            stored, choice.target_keyspace, [t for t in stored.types if t not in live.types]
        )
        for name in stored.tables:
            self._table(choice, name, name)
        if functions := sorted(stored.functions - live.functions):
            self._notes.append(f"function {listed(functions)} of {choice.keyspace} is left out")
        if newer := sorted(live.tables.keys() - stored.tables.keys()):
            self._notes.append(f"{choice.target_keyspace} keeps {listed(newer)}, not in the backup")

    def _types(self, stored: KeyspaceSchema, keyspace: str, names: Iterable[str]) -> None:
        live = self.live.get(keyspace, _NO_KEYSPACE)
        for name in names:
            if name not in live.types:
                definition = stored.types[name].definition
                self._before.append(
                    f"CREATE TYPE IF NOT EXISTS {quoted(keyspace, name)} {definition}"
                )
            elif difference := compatibility.type_difference(stored, live, name):
                raise Refused(f"in {keyspace}, {difference}; restore the keyspace as another")

    def _table(self, choice: TableChoice, source: str, name: str) -> None:
        _require_name("table", source)
        keyspace, stored = choice.target_keyspace, self.stored[choice.keyspace]
        live, target = self.live.get(keyspace, _NO_KEYSPACE), f"{keyspace}.{name}"
        if any(each.target == target for each in self._tables):
            raise Refused(f"{target} is asked for twice")
        if name in live.views:
            raise Refused(f"{target} is a materialized view now")
        table, existing = stored.tables[source], live.tables.get(name)
        if existing and not choice.replace:
            way = "choose another name" if choice.as_ else "restore it as another, or with replace"
            raise Refused(f"{target} exists; {way}")
        if existing and f"{choice.keyspace}.{source}" not in self.with_files:
            raise Refused(f"it has the schema of {target}, but the table was in no snapshot")
        if existing and (difference := compatibility.table_difference(table, existing)):
            raise Refused(f"{target} cannot be replaced: {difference}. Restore it as another")
        self._types(stored, keyspace, compatibility.types_of(stored, table))
        streamed = (
            self.placement.own_parts is None
            or self._replication[keyspace] != stored.replication
            or any(view.table == name for view in live.views.values())
        )
        table_id = existing.id if existing else self._create(keyspace, name, table)
        taker = existing or table
        if streamed:
            self._keep_tombstones(quoted(keyspace, name), taker)
        if streamed and existing:
            self._suspend_indexes(keyspace, name, live.indexes)
        if existing:
            self._note_dropped(stored, live, name)
        else:
            self._derive(stored, source, keyspace, name)
        restored = RestoredTable(
            source=f"{choice.keyspace}.{source}",
            target=target,
            id=table_id,
            columns=tuple(sorted({*taker.columns, *taker.dropped})),
            replaces=existing is not None,
            streamed=streamed,
            # A major compaction would merge time windows, whose copies merge by themselves.
            compacted=streamed and "TimeWindowCompactionStrategy" not in taker.definition,
            has_counters=any(each.type.split()[0] == "counter" for each in table.columns.values()),
        )
        self._tables.append(restored)

    def _create(self, keyspace: str, name: str, table: Table) -> str:
        """Its ID tells it from a table of that name which someone else has made meanwhile."""
        table_id = uuid.uuid5(uuid.NAMESPACE_URL, f"{self.restore_id}/{keyspace}.{name}")
        target = quoted(keyspace, name)
        self._before.append(
            f"CREATE TABLE IF NOT EXISTS {target} {table.definition} AND ID = {table_id}"
        )
        self._before += [f"ALTER TABLE {target} {each}" for each in table.alterations]
        return str(table_id)

    def _keep_tombstones(self, target: str, table: Table) -> None:
        statement = f"ALTER TABLE {target} WITH gc_grace_seconds = "
        self._before.append(f"{statement}{max(TEN_YEARS, table.gc_grace_seconds)}")
        self._after.append(f"{statement}{table.gc_grace_seconds}")

    def _suspend_indexes(self, keyspace: str, table: str, indexes: Mapping[str, Index]) -> None:
        """The bulk loader sends whole SSTables without their SAI files, which receivers refuse."""
        for name, index in indexes.items():
            if index.table == table and index.is_storage_attached:
                self._before.append(f"DROP INDEX IF EXISTS {quoted(keyspace, name)}")
                self._index(keyspace, name, table, index)

    def _derive(self, stored: KeyspaceSchema, source: str, keyspace: str, table: str) -> None:
        """A new table's indexes and views, which Cassandra builds from the loaded rows."""
        live = self.live.get(keyspace, _NO_KEYSPACE)
        for old, index in stored.indexes.items():
            if index.table == source:
                name = old if table == source else f"{table}_{old.removeprefix(f'{source}_')}"
                self._require_free(keyspace, name, "index", live.indexes)
                self._index(keyspace, name, table, index)
        views = {name: view for name, view in stored.views.items() if view.table == source}
        if views and table != source:
            self._notes.append(f"{table} has no copy of view {listed(views)}")
            return
        for name, view in views.items():
            if not self.allows_views:
                raise Refused(
                    f"{source} has the materialized view {name}, and this ring's cassandraYaml "
                    "does not enable materialized views"
                )
            self._require_free(keyspace, name, "view", {*live.tables, *live.views})
            self._after.append(
                f"CREATE MATERIALIZED VIEW IF NOT EXISTS {quoted(keyspace, name)} {view.selection}"
                f" {quoted(keyspace, table)} {view.definition}"
            )
            self._built.append(f"{keyspace}.{name}")

    def _note_dropped(self, stored: KeyspaceSchema, live: KeyspaceSchema, table: str) -> None:
        """A table that is replaced keeps its present schema."""
        gone = [n for n, i in stored.indexes.items() if i.table == table and n not in live.indexes]
        gone += [n for n, v in stored.views.items() if v.table == table and n not in live.views]
        if gone:
            self._notes.append(f"{listed(gone)} of {table} stays dropped")

    def _require_free(self, keyspace: str, name: str, kind: str, taken: Collection[str]) -> None:
        if name in taken or f"{keyspace}.{name}" in self._built:
            raise Refused(f"the name of {kind} {name} is taken in {keyspace}")

    def _index(self, keyspace: str, name: str, table: str, index: Index) -> None:
        self._after.append(
            f"CREATE {'CUSTOM ' * index.is_custom}INDEX IF NOT EXISTS {quoted(name)}"
            f" ON {quoted(keyspace, table)} {index.definition}"
        )
        self._built.append(f"{keyspace}.{name}")
