"""What each order does to the model. It refuses what the sidecar refuses."""

import copy
from collections.abc import Callable
from typing import Any

from services.lab.simulator.kubelet.box import Box
from services.lab.simulator.model import roles
from services.lab.simulator.model.errors import CqlError
from services.lab.simulator.model.state import AUTH, Disk, Member, Ring
from services.lab.simulator.programs.medusa.buckets import Failure, Upload, folder_of
from shared.api import node
from shared.api.sidecar import Order, Part, Result, Verb

_BYTES_PER_ROW = 100


def carry_out(box: Box, order: Order) -> Result:
    return _VERBS[order.verb](box, order) or Result()


def _check(box: Box, order: Order) -> None:
    folder_of(box, order)


def _backup(box: Box, order: Order) -> Result:
    uploads = folder_of(box, order).setdefault(order.backup, {})
    upload = uploads.get(box.key.name) or _upload(box, order)
    if upload.id != order.id:
        raise Failure(f"the storage already holds another backup named {order.backup}")
    uploads[box.key.name] = upload
    rows = sum(map(len, upload.rows.values()))
    return Result(size=(rows + 1) * _BYTES_PER_ROW, files=len(upload.keyspaces))


def _upload(box: Box, order: Order) -> Upload:
    process, member = box.cassandra, _member(box)
    if process is None or not process.serving_cql:
        raise Failure("NoHostAvailable: Connection refused")
    if not process.accepts(encrypted=bool(order.ca)):
        raise Failure("NoHostAvailable: the TLS handshake failed")
    if process.settings.auth:
        try:
            roles.authenticate(process, *(order.login or ("", "")))
        except CqlError as error:
            raise Failure(f"NoHostAvailable: {error}") from None
    if order.members.get(box.key.name) != box.address:
        raise Failure("the token map would not name this member")
    part = Part(
        name=box.key.name,
        datacenter=member.datacenter,
        rack=member.rack,
        tokens=tuple(sorted(member.tokens)),
        version=member.release,
        host_id=order.host_id,
    )
    rows = {keyspace: dict(held) for keyspace, held in process.disk.rows.items()}
    return Upload(order.id, tuple(order.members), part, rows, copy.deepcopy(member.ring.keyspaces))


def _delete(box: Box, order: Order) -> None:
    folder = folder_of(box, order)
    uploads = folder.get(order.backup, {})
    others = {name: each for name, each in uploads.items() if each.id != order.id}
    folder[order.backup] = {} if order.by_name else others


def _inspect(box: Box, order: Order) -> Result:
    uploads = folder_of(box, order).get(order.backup, {})
    members = sorted({name for each in uploads.values() for name in each.members})
    if not members:
        raise Failure(f"the storage holds no backup named {order.backup}")
    return Result(parts=tuple(_stored(box, order, name).part for name in members))


def _download(box: Box, order: Order) -> None:
    _member(box)
    if _marks(box).get("downloaded") != order.id:
        _marks(box).update(download=_stored(box, order, order.source), downloaded=order.id)


def _hold(box: Box, order: Order) -> Result:
    _require_download(box, order)
    _disk(box).held = _disk(box).held or order.id
    return Result(stopped=box.cassandra is None)


def _apply(box: Box, order: Order) -> None:
    marks, disk = _marks(box), _disk(box)
    if marks.get("restored") != order.id:
        _require_download(box, order)
        if not disk.held or box.cassandra:
            raise Failure("Cassandra is not known to be stopped")
        ring, upload = _member(box).ring, marks["download"]
        upload = upload if order.add_roles else _without_roles(upload)
        others = [each for each in ring.members.values() if each.disk]
        done = [each for each in others if _has_restored(box, each, order.id)]
        # The real sidecar cannot know this, and the ring would be left half restored.
        if early := [e for e in others if e not in done and not _is_held(e)]:
            box.record("medusa-unsafe", f"{early[0].pod.name} can still run on its old data")
        if not done:
            _take_schema(ring, upload)
        _take_rows(disk, upload)
        marks.update(restored=order.id, downloaded=None, download=None)
    disk.held = None


def _abort(box: Box, order: Order) -> None:
    if _marks(box).get("restored") == order.id:
        raise Failure("this volume's data has been replaced already")
    if _disk(box).held == order.id:
        _disk(box).held = None
    _marks(box).update(downloaded=None, download=None)


def _without_roles(upload: Upload) -> Upload:
    upload = copy.deepcopy(upload)
    for key in [key for key in upload.keyspaces[AUTH].written if key.table == roles.TABLE]:
        upload.keyspaces[AUTH].written.discard(key)
        upload.rows.get(AUTH, {}).pop(key, None)
    return upload


def _take_schema(ring: Ring, upload: Upload) -> None:
    logins = {key for key in ring.keyspaces[AUTH].written if key.table == roles.TABLE}
    ring.keyspaces = copy.deepcopy(upload.keyspaces)
    ring.keyspaces[AUTH].written |= logins
    ring.schema_changes += 1


def _take_rows(disk: Disk, upload: Upload) -> None:
    logins = {
        key: cell for key, cell in disk.rows.get(AUTH, {}).items() if key.table == roles.TABLE
    }
    disk.rows = {keyspace: dict(held) for keyspace, held in upload.rows.items()}
    auth = disk.rows.setdefault(AUTH, {})
    for key, cell in logins.items():
        auth[key] = max(cell, auth.get(key, cell), key=lambda each: each.timestamp)


def _stored(box: Box, order: Order, member: str) -> Upload:
    if upload := folder_of(box, order).get(order.backup, {}).get(member):
        return upload
    raise Failure(f"backup {order.backup} is incomplete: {member} did not finish its part")


def _require_download(box: Box, order: Order) -> None:
    if _marks(box).get("downloaded") != order.id:
        raise Failure("the download is no longer on its volume")


def _has_restored(box: Box, member: Member, restore: str) -> bool:
    return bool(member.disk and box.site.stored.get(member.disk, {}).get("restored") == restore)


def _is_held(member: Member) -> bool:
    return bool(member.disk and member.disk.held and member.process is None)


def _member(box: Box) -> Member:
    if member := _disk(box).member:
        return member
    raise Failure("its volume holds no member; replace that member first")


def _disk(box: Box) -> Disk:
    return box.disk(node.DATA_DIR)


def _marks(box: Box) -> dict[str, Any]:
    return box.storage(node.DATA_DIR)


_VERBS: dict[Verb, Callable[[Box, Order], Result | None]] = {
    Verb.CHECK: _check,
    Verb.BACKUP: _backup,
    Verb.DELETE: _delete,
    Verb.INSPECT: _inspect,
    Verb.DOWNLOAD: _download,
    Verb.HOLD: _hold,
    Verb.APPLY: _apply,
    Verb.ABORT: _abort,
}
