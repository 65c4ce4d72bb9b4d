"""What a backup must not bring back of a table, view or index that has been dropped since.

It matters for those that were then created again, with the same ID or name. Cassandra would give
them the backup's files, and take the backup's word that they are built.
"""

import re
from collections import defaultdict
from pathlib import Path

from . import segments

_FOLDER = re.compile(r"(\w+)-([0-9a-f]{32})")
# The schema's tables, each with the number of names in a row's key.
_NAMES = {"tables": 1, "views": 1, "indexes": 2}
# Without these tables of `system`, Cassandra builds every view, or every index, as it starts.
_BUILT = {"views": ("built_views", "view_builds_in_progress"), "indexes": ("IndexInfo",)}


class Drops:
    """Follows the schema's changes, in order. The `roots` are folders with this ring's tables."""

    def __init__(self, *roots: Path) -> None:
        self._ids: defaultdict[str, defaultdict[str, set[bytes]]] = defaultdict(
            lambda: defaultdict(set)
        )
        for folder in (each for root in roots for each in root.glob("*/*")):
            if found := _FOLDER.fullmatch(folder.name):
                self._ids[folder.parent.name][found[1]].add(bytes.fromhex(found[2]))
        self._schema = {e: name for name, ids in self._ids["system_schema"].items() for e in ids}
        self._dropped: set[tuple[str, str, str]] = set()
        self.stale_indexes: set[str] = set()

    def emptied_by(self, mutation: bytes) -> set[bytes]:
        """The IDs of the tables in which nothing counts that came before this change."""
        keyspace, emptied = segments.key_of(mutation).decode(), set()
        tables = self._ids[keyspace]
        for update in segments.by_table(mutation, self._schema.__contains__):
            if (sort := self._schema[segments.table_of(update)]) not in _NAMES:
                continue
            if (deleted := segments.deletion_in(update, _NAMES[sort])) is None:
                emptied |= self._created_again(sort, keyspace, update)
                continue
            self._dropped.update((sort, keyspace, name) for name in deleted.rows)
            if sort != "indexes":
                emptied.update(*(tables[e] for e in (tables if deleted.whole else deleted.rows)))
        return emptied

    def _created_again(self, sort: str, keyspace: str, update: bytes) -> set[bytes]:
        dropped = (name for *place, name in self._dropped if place == [sort, keyspace])
        names = {name for name in dropped if name.encode() in update}
        if sort == "indexes":
            self.stale_indexes |= names
        built = _BUILT.get(sort, ()) if names else ()
        return {each for table in built for each in self._ids["system"][table]}
