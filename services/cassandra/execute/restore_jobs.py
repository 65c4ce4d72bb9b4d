"""The calls that a restore makes."""

import hashlib

from services.cassandra.clients.access import Access
from services.cassandra.execute import table_jobs
from services.cassandra.model.commands import CallSidecar, InspectBackup, Inspection, ReadTokens
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.model.table_commands import TableCommand
from shared.api import backup_record, kinds
from shared.api.medusa import Storage
from shared.api.objects import Key, key_of
from shared.api.requests import has_ended, receipt_id
from shared.api.sidecar import Action, SidecarRequest
from shared.kube.client import Kube
from shared.kube.errors import KubeError
from shared.runtime.sidecar import OrderFailed, OrderUnanswered, Sidecars


async def carry_out(
    command: CallSidecar | InspectBackup | ReadTokens | TableCommand,
    snapshot: Snapshot,
    access: Access,
    kube: Kube,
    truncate_seconds: float,
) -> object:
    if isinstance(command, TableCommand):
        return await table_jobs.carry_out(command, snapshot, access, truncate_seconds)
    pod, cluster = snapshot.pods[command.pod], key_of(snapshot.owner)
    sidecars = Sidecars(kube, access.session, cluster)
    match command:
        case CallSidecar(_, order):
            return await sidecars.carry_out(pod, order)
        case InspectBackup(_, asked):
            location = await _locate(command, cluster, kube)
            question = hashlib.sha256(f"{asked.backup} {location}".encode()).hexdigest()[:16]
            order = SidecarRequest(
                verb=Action.INSPECT, id=question, backup=asked.backup, storage=location
            )
            try:
                return Inspection(location, (await sidecars.carry_out(pod, order)).parts)
            except OrderFailed as error:
                raise type(error)(f"{error} (in {location.url})") from None
        case ReadTokens():
            async with access.admin_cql(pod) as cql:
                (row,) = await cql.execute("SELECT tokens FROM system.local")
            return tuple(sorted(map(int, row["tokens"])))


async def _locate(command: InspectBackup, cluster: Key, kube: Kube) -> Storage:
    """The RingBackup is read live, since it may be another cluster's."""
    name = command.asked.backup
    if command.asked.storage:
        return command.asked.storage.of(cluster)
    try:
        backup = await kube.get(kinds.RING_BACKUP, Key(cluster.namespace, name))
        whose = backup["spec"]["cluster"] if backup else cluster.name
        key = Key(cluster.namespace, backup_record.record_name(whose))
        entries = backup_record.read_entries(await kube.get(kinds.CONFIG_MAP, key))
    except KubeError as error:
        raise OrderUnanswered(f"RingBackup {name} cannot be read: {error}") from None
    if backup is None:
        return command.own_storage
    if backup["spec"].get("discard"):
        raise OrderFailed(f"RingBackup {name} is being discarded")
    entry = backup_record.entry_of(backup, entries.values())
    entry = entry or backup_record.migrated(backup, command.own_storage)
    if entry is None and whose == cluster.name:
        # After a loss of Kubernetes, manifests make the RingBackup anew and it waits for the ring.
        return command.own_storage
    if entry is None and (receipt_id(backup) or has_ended(backup)):
        raise OrderFailed(f"there is no record of where RingBackup {name} is; name its storage")
    # To wait for it would be to stop the ring at some later moment that nobody chose.
    if entry is None or not entry.finished:
        raise OrderFailed(f"RingBackup {name} has not finished")
    if not entry.succeeded:
        raise OrderFailed(f"RingBackup {name} failed")
    return entry.location
