"""Making SSTables part of a table on this member alone, as `nodetool refresh` does.

`nodetool import` takes a Java Set, which the management agent cannot build. A refresh takes every
SSTable in the table's own folder that is not live, and renames it. It would also take one that a
flush or a compaction finishes at that instant, so it waits until neither is running.
"""

import json
import os
import re
import time
from pathlib import Path

from . import management, staging, volume
from .common import Json, Pod, Refusal

# Between the numbers that Cassandra has used and those of the links.
_GAP = 1_000_000
_PAUSE_SECONDS = 0.2
_DROPPED = re.compile(r"Unknown keyspace/cf pair|Keyspace \S+ does not exist")


def import_sstables(pod: Pod, folder: Path, table: Json) -> None:
    finish_earlier_try(pod)
    places = volume.Places(pod.data)
    live = staging.directory_of(places.live, table)
    numbers = (file.name.split("-")[1] for file in live.glob("*-*-*-*"))
    first = max((int(each) for each in numbers if each.isdecimal()), default=0) + _GAP
    names: dict[str, str] = {}  # an SSTable is named <version>-<number>-<format>
    for number, data in enumerate(sorted(folder.glob("*-Data.db")), first):
        version, _, form, _ = data.name.split("-")
        names[data.name.removesuffix("-Data.db")] = f"{version}-{number}-{form}"
    _await_quiet(pod, table)
    places.write("importing", json.dumps({"table": table, "names": list(names.values())}))
    # Without its Data.db, a starting Cassandra removes the other files of an SSTable.
    for file in sorted(folder.iterdir(), key=lambda each: each.name.endswith("-Data.db")):
        old, _, component = file.name.rpartition("-")
        _link(file, live / f"{names[old]}-{component}")
    _refresh(pod, table)
    if any((live / f"{name}-Data.db").exists() for name in names.values()):
        raise Refusal(f"Cassandra did not take the SSTables of {table['target']}; see its log")
    places.unmark("importing")


def finish_earlier_try(pod: Pod) -> None:
    """Links that stayed would come alive at some later start, even after a truncation.

    They cannot be removed, since a start may have made them live already.
    """
    places = volume.Places(pod.data)
    if not (noted := places.read("importing")):
        return
    earlier = json.loads(noted)
    live = staging.directory_of(places.live, earlier["table"])
    whole = [name for name in earlier["names"] if (live / f"{name}-Data.db").exists()]
    for name in set(earlier["names"]).difference(whole):
        for file in live.glob(f"{name}-*"):
            file.unlink(missing_ok=True)
    try:
        if whole:
            _await_quiet(pod, earlier["table"])
            _refresh(pod, earlier["table"])
    except Refusal as refusal:
        if not _DROPPED.search(str(refusal)):  # no Cassandra reads a dropped table's folder
            raise
    places.unmark("importing")


def _link(file: Path, target: Path) -> None:
    if file.name.endswith("-TOC.txt"):  # it also lists the files of indexes, which stay behind
        lines = file.read_text().splitlines(keepends=True)
        target.write_text("".join(line for line in lines if "SAI+" not in line))
        volume.flush(target)
    else:
        os.link(file, target)


def _await_quiet(pod: Pod, table: Json) -> None:
    """Whatever writes an SSTable keeps a transaction log beside it."""
    live = staging.directory_of(volume.Places(pod.data).live, table)
    management.flush_tables(pod, *table["target"].split("."), timeout=None)
    time.sleep(_PAUSE_SECONDS)  # for a compaction that the flush sets off
    while any(live.glob("*_txn_*.log")):
        time.sleep(_PAUSE_SECONDS)


def _refresh(pod: Pod, table: Json) -> None:
    operation = "loadNewSSTables(java.lang.String,java.lang.String)"
    management.call_cassandra(pod, operation, *table["target"].split("."), timeout=None)
    volume.flush(staging.directory_of(volume.Places(pod.data).live, table))
    # It may have noted since the truncation that rows do not exist.
    management.call_cassandra(pod, "invalidateRowCache()", timeout=None, bean="type=Caches")
