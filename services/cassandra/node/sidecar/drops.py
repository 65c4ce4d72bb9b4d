"""What a backup must not bring back of a table, view or index that has been dropped since.

It matters for those that were then created again, with the same ID or name. Cassandra would give
them the backup's files, and take the backup's word that they are built.
"""

import re
from collections import Counter, defaultdict

from . import segments
from .table_folders import TableFolder

# The schema's tables, each with the number of names in a row's key.
_NAMES = {"tables": 1, "views": 1, "indexes": 2}
# Without those of `system`, Cassandra builds every view, or every index, as it starts.
_STALE = {
    "views": ("system/built_views-*/*-*", "system/view_builds_in_progress-*/*-*"),
    "indexes": ("system/IndexInfo-*/*-*", "{}/*/.{}", "{}/*/*-SI_{}.db"),
}
# Those of the table's other indexes go too. If Cassandra 5.0 builds one beside files that it found
# at its start, it lists some twice, and can take no snapshot.
_SAI_FILES = "{}/{}-*/*-SAI+*"


class Drops:
    """Follows the schema's changes, in order."""

    def __init__(self, folders: set[TableFolder]) -> None:
        names = Counter(each.id for each in folders)
        # Of an ID that has had two names, it is not known which a DROP means.
        self._tables = {table: (at, name) for at, name, table in folders if names[table] == 1}
        self._schema = {t: name for t, (at, name) in self._tables.items() if at == "system_schema"}
        self._seen: set[tuple[str, str, int]] = set()
        self._dropped: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self.stale_files: set[str] = set()  # as patterns, below the data folder

    def emptied_by(self, mutation: bytes, earliest: int) -> set[bytes]:
        """The IDs of the tables in which nothing counts that came before this change.

        A schema that is pulled from a peer repeats old deletions. So one counts only the first
        time, and only if it was made since `earliest`.
        """
        keyspace, emptied = segments.key_of(mutation).decode(), set[bytes]()
        for update in segments.by_table(mutation, self._schema.__contains__):
            if (sort := self._schema[segments.table_of(update)]) not in _NAMES:
                continue
            deleted = segments.deletion_in(update, _NAMES[sort])
            made = segments.timestamp_of(update)
            if deleted is None:
                self._note_creation(sort, keyspace, update, is_new=made >= earliest)
            elif made >= earliest and (sort, keyspace, made) not in self._seen:
                self._seen.add((sort, keyspace, made))
                self._dropped[sort, keyspace].update(deleted.rows)
                emptied.update(
                    table
                    for table, (at, name) in self._tables.items()
                    if at == keyspace and sort != "indexes"
                    if name in deleted.rows or (deleted.whole and sort == "tables")
                )
        return emptied

    def _note_creation(self, sort: str, keyspace: str, update: bytes, *, is_new: bool) -> None:
        for name in self._dropped[sort, keyspace]:
            if name.encode() in update and re.fullmatch(r"\w+", keyspace + name):
                self.stale_files.update(e.format(keyspace, name) for e in _STALE.get(sort, ()))
                is_new = True
        if sort == "indexes" and is_new and b"CUSTOM" in update:
            for at, name in self._tables.values():
                if at == keyspace and bytes([len(name)]) + name.encode() in update:
                    self.stale_files.add(_SAI_FILES.format(at, name))
