"""Making, from the archive, the segments that bring a backup's part to one moment.

Cassandra replays them as it would after a crash, and deletes them, so no setting is left behind.
Its own `restore_point_in_time` would skip tables that are newer than the backup, bring back rows
that were truncated, stop at a column that was added later, and replay roles and its own tables.

The schema's changes go into segments of their own, which point-in-time.sh has replayed first.
"""

import json
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, NamedTuple

from . import segments, table_folders
from .archive import LAG, Archive, Chain
from .common import Json, Refusal
from .drops import Drops
from .segments import Position
from .table_folders import TableFolder

_STAGES = ("schema", "rows")
_TRUNCATED = "truncated.json"
_STALE = "stale"  # point-in-time.sh removes the files that it lists
_UNFILLED = "unfilled"
_LARGEST = 256 << 20
# A restore keeps the ring's logins and this member's identity, and erases Stargate's tokens.
_LEFT_OUT = ("system", "system_auth", "data_endpoint_auth")
# Without what followed the backup, a transaction that it caught midway would be applied again.
_EVEN_SO = ("paxos", "batches")
# The last cell of an update of system.local: a table's ID, a position, and milliseconds.
_TRUNCATION = re.compile(rb"truncated_at.*\x10(.{16})\x14(.{20})\x01\Z", re.DOTALL)
# In a row of system_schema.views: gc_grace_seconds, id, and include_all_columns.
_VIEW_ID = re.compile(rb"(?=\x08.{4}\x08(.{16})\x08[\0\1]\x08)", re.DOTALL)
_SYSTEM = ("system_auth", "system_distributed", "system_traces")


class _Entry(NamedTuple):
    version: int
    position: Position
    after: int
    by: int
    mutation: bytes


@dataclass(frozen=True)
class _Tables:
    """IDs, from the names of folders."""

    known: set[bytes]
    schema: set[bytes]
    left_out: set[bytes]
    local: set[bytes]
    clocks: set[bytes]  # written with the member's own time
    views: set[bytes]  # system_schema.views itself

    @classmethod
    def of(cls, folders: set[TableFolder]) -> "_Tables":
        def ids(*patterns: str) -> set[bytes]:
            return {
                table
                for keyspace, name, table in folders
                if any(fnmatchcase(f"{keyspace}/{name}", each) for each in patterns)
            }

        even_so = ids(*(f"system/{each}" for each in _EVEN_SO))
        left_out = ids(*(f"{each}/*" for each in _LEFT_OUT)) - even_so
        clocks = ids("system/*") - even_so
        schema, views = ids("system_schema/*"), ids("system_schema/views")
        return cls(ids("*/*"), schema, left_out, ids("system/local"), clocks, views)


class _Views:
    """The removal of a view's row has the timestamp of that row, and not of the write behind it.

    So near the moment their updates are left out, and replaying their tables makes them anew.
    """

    def __init__(self, in_backup: list[str], tables: _Tables) -> None:
        self._ids, self._tables = set(map(bytes.fromhex, in_backup)), tables

    def has(self, mutation: bytes) -> bool:
        return segments.table_of(mutation) in self._ids

    def learn(self, mutation: bytes) -> None:
        schema, views = self._tables.schema, self._tables.views
        if segments.table_of(mutation) in schema and any(each in mutation for each in views):
            for part in segments.by_table(mutation, schema.__contains__):
                if segments.table_of(part) in views:
                    self._ids.update(_VIEW_ID.findall(part))


@dataclass
class _Changes:
    schema: list[_Entry] = field(default_factory=list)
    truncated: dict[bytes, Position] = field(default_factory=dict)


def room_for(chain: Chain, at: int) -> int:
    """The download and what is made of it, and later that and the SSTables which it becomes."""
    return 2 * sum(each.size for each in chain.up_to(at))


def prepare(archive: Archive, base: Json, at: int, work: Path, *data: Path) -> None:
    """Fills `work/replay`. `data` are the folders that have this ring's tables."""
    chain = archive.chain(base)
    if not base["since"] <= at <= chain.reach - LAG:
        raise Refusal(f"the archived commit log of {archive.member} does not hold that moment")
    logs, target = work / "logs", work / "replay"
    files = _download(archive, chain, at, logs)
    folders = table_folders.under(*data)
    tables = _Tables.of(folders)
    views = _Views(base["views"], tables)
    end = _end(_entries(files, chain.start), at, tables, views)

    def wanted() -> Iterator[_Entry]:
        for each in _entries(files, chain.start):
            if each.position > end:
                return
            if each.by <= at or (
                segments.timestamp_of(each.mutation) <= at and not views.has(each.mutation)
            ):
                yield each

    drops = Drops(folders)
    changes = _changes(wanted(), tables, drops, base["began"])
    _write(target / "schema", ((each.version, each.mutation) for each in changes.schema))
    _write(target / "rows", _rows(wanted(), tables, changes))
    (target / _TRUNCATED).write_text(json.dumps([each.hex() for each in changes.truncated]))
    (target / _STALE).write_text("".join(f"{each}\n" for each in sorted(drops.stale_files)))
    if _replication_changed(changes.schema, base["replication"]):
        (target / _UNFILLED).touch()
    for file in logs.iterdir():
        file.unlink()


def truncated(folder: Path) -> list[str]:
    """The IDs of the tables whose SSTables in the backup no longer count."""
    return list(json.loads((folder / _TRUNCATED).read_bytes()))


def needs_repair(folder: Path) -> bool:
    """Replicas that were added since the backup got their rows by streams, which no log has."""
    return (folder / _UNFILLED).exists()


def renumber(folder: Path, milliseconds: int) -> list[Path]:
    """Gives the segments IDs just below the present time, once Cassandra has stopped.

    It skips what has the position of a flush or a truncation that it knows of, and replays only
    segments whose IDs are below the time of its start.
    """
    drafts = [each for stage in _STAGES for each in sorted((folder / stage).glob("*.draft"))]
    for stale in folder.glob("*/CommitLog-*.log"):
        stale.unlink()
    for number, draft in enumerate(drafts, milliseconds - len(drafts)):
        version = int(draft.stem.partition("-")[2])
        with draft.open("r+b") as file:
            file.write(segments.opening(version, number, draft.stat().st_size))
        draft.with_name(segments.name_of(version, number)).hardlink_to(draft)
    return drafts


def _download(archive: Archive, chain: Chain, at: int, logs: Path) -> list[Path]:
    """Goes on from what an earlier try has fetched."""
    logs.mkdir(parents=True, exist_ok=True)
    files = []
    for segment in chain.up_to(at):
        files.append(file := logs / segment.name)
        if not (file.exists() and file.stat().st_size == segment.size):
            content, marks = archive.read(segment, chain.start)
            file.with_suffix(".json").write_text(json.dumps(marks))
            file.write_bytes(content)
    return files


def _entries(files: list[Path], start: Position) -> Iterator[_Entry]:
    for file in files:
        segment, version = segments.id_of(file.name), segments.version_of(file.name)
        marks = iter(json.loads(file.with_suffix(".json").read_bytes()))
        first, marked, after, by = start.offset if segment == start.segment else 0, 0, 0, 0
        for offset, mutation in segments.mutations(file.name, file.read_bytes(), first):
            while marked < offset:
                if (mark := next(marks, None)) is None:
                    raise Refusal(f"the archived {file.name} is damaged: it has too few marks")
                marked, after, by = mark
            yield _Entry(version, Position(segment, offset), after, by, mutation)


def _end(entries: Iterable[_Entry], at: int, tables: _Tables, views: _Views) -> Position:
    """Of the last write that came before the moment.

    The marks tell that to within seconds, whatever the clients' timestamps are. In those seconds,
    only a recent timestamp counts: a hint has that of an older write.
    """
    end = Position(0, 0)
    for each in entries:
        views.learn(each.mutation)
        if each.by <= at:
            end = each.position
        elif each.after < at + LAG:
            timestamp = segments.timestamp_of(each.mutation)
            if each.after - LAG <= timestamp <= at and not views.has(each.mutation):
                end = each.position
            elif timestamp > at + LAG and segments.table_of(each.mutation) in tables.clocks:
                break
    return end


def _changes(
    entries: Iterable[_Entry], tables: _Tables, drops: Drops, backup_began: int
) -> _Changes:
    changes = _Changes()
    for each in entries:
        table = segments.table_of(each.mutation)
        if table in tables.schema:
            # Each start writes the schema of these two anew.
            if segments.key_of(each.mutation) not in (b"system", b"system_schema"):
                changes.schema.append(each)
                emptied = drops.emptied_by(each.mutation, max(each.after, backup_began) - LAG)
                changes.truncated |= dict.fromkeys(emptied, each.position)
        elif table in tables.local and (found := _TRUNCATION.search(each.mutation)):
            segment, offset, milliseconds = struct.unpack(">qiq", found[2])
            if found[1] in tables.left_out:
                continue
            if milliseconds * 1000 < backup_began:  # later rows may be only in the backup's files
                raise Refusal("a table was being truncated just as the backup began")
            changes.truncated[found[1]] = Position(segment, offset)
    return changes


def _replication_changed(schema: list[_Entry], then: dict[str, dict[str, str]]) -> bool:
    """Refuses a keyspace whose writes were not logged, since its rows could not be right."""
    known, changed = dict(then), False
    for each in schema:
        name = segments.key_of(each.mutation).decode()
        if name in _SYSTEM or not (keyspace := segments.keyspace_in(each.mutation)):
            continue
        if not keyspace.is_durable:
            raise Refusal(f"keyspace {name} had durable_writes off, so no commit log has its rows")
        changed |= known.setdefault(name, keyspace.replication) != keyspace.replication
    return changed


def _rows(
    entries: Iterable[_Entry], tables: _Tables, changes: _Changes
) -> Iterator[tuple[int, bytes]]:
    schema = b"".join(each.mutation for each in changes.schema)
    others = tables.schema | tables.left_out

    def is_table(candidate: bytes) -> bool:
        """One that was created and dropped since the backup is only in the schema's changes."""
        is_uuid = 1 <= candidate[6] >> 4 <= 8 and candidate[8] >> 6 == 2
        return candidate in tables.known or (is_uuid and candidate in schema)

    for each in entries:
        if segments.table_of(each.mutation) in others:
            continue
        # Cassandra skips the whole of a batch if one of its tables has been dropped.
        is_split = schema or changes.truncated
        for part in segments.by_table(each.mutation, is_table) if is_split else [each.mutation]:
            if each.position > changes.truncated.get(segments.table_of(part), (0, 0)):
                yield each.version, part


def _write(folder: Path, mutations: Iterable[tuple[int, bytes]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    with closing(_Drafts(folder)) as drafts:
        for version, mutation in mutations:
            drafts.file_for(version).write(segments.entry(mutation))


class _Drafts:
    """Segments of one section each, which `renumber` gives their headers."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count, self._version = folder, 0, 0
        self._file: BinaryIO | None = None

    def file_for(self, version: int) -> BinaryIO:
        if self._file is None or version != self._version or self._file.tell() > _LARGEST:
            self.close()
            self._count, self._version = self._count + 1, version
            self._file = (self._folder / f"{self._count:06}-{version}.draft").open("wb")
            self._file.write(bytes(segments.HEADER + segments.MARKER))
        return self._file

    def close(self) -> None:
        if self._file:
            self._file.close()
