"""Copying what is new in the commit log to the storage. archive.py has the layout.

Objects go first, then the head that names them, and then the volume's own record. So a crash at any
point only makes some uploads happen twice.
"""

import json
import uuid
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from . import loads, segments, spool
from .archive import FOLDER, Segment, Store
from .common import Json, Refusal
from .spool import LOST, Spool

# So many small pieces are uploaded once more, as one. A segment may stay open for weeks.
_MERGED = 32


def resume(local: Spool, store: Store) -> None:
    """A volume that was put back from a snapshot must not go on where another life has been."""
    progress = local.progress()
    head = store.under(local.pod.name, FOLDER, "heads").get(progress["timeline"])
    if head and json.loads(store.get(head))["turn"] > progress["turn"] + 1:
        local.write("closed", "0\n")
        local.write("timeline", str(uuid.uuid4()))


def ship(local: Spool, store: Store) -> None:
    """One turn. FileNotFoundError means that a segment moved meanwhile, and calls for another."""
    began, progress = spool.now(), local.progress()
    files = local.files()
    records: dict[str, Json] = {each["name"]: each for each in progress["open"]}
    due = {n: p for n, p in files.items() if n in records or segments.id_of(n) > progress["newest"]}
    with ExitStack() as stack:
        # Those that Cassandra may still write or delete, newest first. It completes sections in
        # order, so all that comes before a section which was seen is seen too.
        live = {
            name: stack.enter_context(path.open("rb"))
            for name, path in reversed(due.items())
            if path.parent != local.folder and not _mark(local, name).exists()
        }
        sizes = {name: _size(file, name, records) for name, file in live.items()}
        seen = spool.now()
        for name in sorted({*due, *records}, key=segments.id_of):
            if name not in live:
                _close(local, store, progress, name, due.get(name))
            elif sizes[name] > records.get(name, {}).get("size", 0):
                record = _grown(progress, name, sizes[name], seen)
                _put_piece(local, store, record, live[name])
    if loaded := [each for each in loads.ends(local.pod.data) if each > progress["loaded"]]:
        name, progress["loaded"] = f"{min(loaded)}-{max(loaded)}", max(loaded)
        store.put(store.path(local.pod.name, FOLDER, "loads", progress["timeline"], name), b"\n")
    if progress["open"] and progress["open"][-1]["number"] == progress["next"] - 1:
        progress["open"][-1]["reach"] = began
    progress["through"] = began
    _commit(local, store, progress)
    for name in files:
        if name not in due:  # a start has spooled it again
            _unspool(local, name)


def _mark(local: Spool, name: str) -> Path:
    """It also says that the segment is closed, though Cassandra may keep it for a long time."""
    return local.folder / f"{name}{LOST}"


def _unspool(local: Spool, name: str) -> None:
    for path in (local.folder / name, _mark(local, name)):
        path.unlink(missing_ok=True)


def _size(file: BinaryIO, name: str, records: dict[str, Json]) -> int:
    return segments.complete_size(file, segments.id_of(name), records.get(name, {}).get("size", 0))


def _record(progress: Json, name: str) -> Json:
    record: Json | None = next((each for each in progress["open"] if each["name"] == name), None)
    if record is None:
        times = dict.fromkeys(("written", "reach"), progress["through"])
        record = {"number": progress["next"], "name": name, "size": 0, "merged": 0, **times}
        record["marks"] = []
        progress["open"].append(record)
        progress["next"] += 1
        progress["newest"] = segments.id_of(name)
    return record


def _grown(progress: Json, name: str, size: int, seen: int) -> Json:
    record = _record(progress, name)
    if size > record["size"]:
        record["marks"].append([size, progress["through"], seen])
        record["written"] = progress["through"]
    record["size"] = size
    return record


def _put_piece(local: Spool, store: Store, record: Json, file: BinaryIO) -> None:
    marks, skipped = record["marks"], len(record["marks"]) - 1
    if len(marks) - record["merged"] >= _MERGED:
        skipped, record["merged"] = record["merged"], len(marks)
    first, last = marks[skipped - 1][0] if skipped else 0, record["size"]
    file.seek(first)
    content = json.dumps(marks[skipped:]).encode() + b"\n" + file.read(last - first)
    store.put(
        store.path(local.pod.name, FOLDER, "open", record["name"], f"{first}-{last}"), content
    )


def _close(local: Spool, store: Store, progress: Json, name: str, path: Path | None) -> None:
    """Without a path, the segment was open and has vanished."""
    record, member = _record(progress, name), local.pod.name
    content = _whole(name, path) if path and not path.name.endswith(LOST) else None
    if content is None or len(content) < record["size"]:
        record["lost"] = 1
    else:
        _grown(progress, name, len(content), spool.now())
        store.put(store.path(member, FOLDER, name), content)
    index = store.path(member, FOLDER, "index", progress["timeline"], Segment.of(record).key)
    store.put(index, json.dumps(record["marks"]).encode())
    progress["open"].remove(record)
    _commit(local, store, progress)
    _unspool(local, name)


def _whole(name: str, path: Path) -> bytes | None:
    """None if it is torn, as after a loss of power. Its pieces in the storage then stand."""
    with path.open("rb") as file:
        content = file.read(segments.complete_size(file, segments.id_of(name)))
    try:
        deque(segments.mutations(name, content, 0), maxlen=0)
    except Refusal:
        return None
    return content


def _commit(local: Spool, store: Store, progress: Json) -> None:
    progress["turn"] += 1
    head = progress | {"open": [vars(Segment.of(each)) for each in progress["open"]]}
    place = store.path(local.pod.name, FOLDER, "heads", progress["timeline"])
    store.put(place, json.dumps(head).encode())
    local.write("progress", json.dumps(progress))
    # spool.sh passes over these, which a start would spool again.
    unclosed = (segments.id_of(each["name"]) - 1 for each in progress["open"])
    local.write("closed", f"{min(unclosed, default=progress['newest'])}\n")
