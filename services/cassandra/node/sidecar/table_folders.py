"""The names and IDs of tables, from the names of their folders."""

import re
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"(\w+)-([0-9a-f]{32})")


class TableFolder(NamedTuple):
    keyspace: str
    name: str
    id: bytes


def under(*roots: Path) -> set[TableFolder]:
    """A dropped table's folder stays, so a name may have several IDs, and an ID several names."""
    return {
        TableFolder(folder.parent.name, found[1], bytes.fromhex(found[2]))
        for root in roots
        for folder in root.glob("*/*")
        if (found := _NAME.fullmatch(folder.name))
    }
