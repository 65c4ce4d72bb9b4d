"""`ringkeeper backup --list`: a cluster's RingBackups, and what its storage holds besides."""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import typer

from services.cli.lookups import find_cluster
from services.cli.options import Format
from services.cli.requests import phase_of
from services.cli.screen import plain, show, table
from shared.api import backup_record, kinds
from shared.api.backup_record import REFRESH, BackupEntry, Catalog, read_catalog
from shared.api.backups import SCHEDULE, RingBackupStatus, readable_size
from shared.api.objects import Key, Obj, labels_of, name_of
from shared.api.phrases import listed
from shared.api.sidecar import StoredBackup
from shared.api.task import TaskPhase
from shared.kube.client import Kube
from shared.kube.errors import KubeError
from shared.workloads.view import is_enabled

REFRESH_SECONDS = 20
_POLL_SECONDS = 0.2
_COLOURS = {"Succeeded": "green", "Failed": "red", "Lost": "red"}


@dataclass(frozen=True)
class Backups:
    cluster: Key
    resources: list[Obj]
    entries: dict[str, BackupEntry]
    catalog: Catalog | None
    doubt: str | None  # why this may not be what the storage holds now

    @property
    def names(self) -> set[str]:
        return {name_of(each) for each in self.items()}

    def entry_of(self, resource: Obj) -> BackupEntry | None:
        found = backup_record.entry_of(resource, self.entries.values())
        return found or backup_record.migrated(resource, None)

    def items(self) -> list[Obj]:
        """Oldest first. A backup without a resource is given the form of one, with no UID."""
        found = [*map(self._with_news, self.resources), *self._without_resources()]
        return sorted(found, key=lambda each: (_time_of(each), name_of(each)))

    def _with_news(self, resource: Obj) -> Obj:
        """The record is written a moment before the status that follows from it."""
        entry, stored = self.entry_of(resource), self._stored(name_of(resource))
        if not (entry and entry.succeeded) or resource["spec"].get("discard"):
            return resource
        status = entry.shown
        if entry.lost:
            fault = stored.fault if stored and self._is_here(entry) else None
            status = status.copy_with(
                message=f"It is lost: {fault or 'the storage does not hold it'}."
            )
        return {**resource, "status": status.wire()}

    def _without_resources(self) -> Iterator[Obj]:
        if self.catalog is None:
            return
        claimed = [entry for each in self.resources if (entry := self.entry_of(each))]
        here = [each for each in claimed if self._is_here(each)]
        ids = {each.id for each in claimed}
        spare = {
            each.name: each
            for each in sorted(self.entries.values(), key=lambda each: str(each.status.finished))
            if each.succeeded and each.id not in ids and self._is_here(each)
        }
        for stored in self.catalog.backups:
            namesakes = [each for each in here if each.name == stored.name]
            if any(stored.id == e.stored_id or (e.succeeded and not stored.id) for e in namesakes):
                continue
            entry = spare.pop(stored.name, None)
            is_known = entry and stored.id in ("", entry.stored_id)
            yield self._item(
                stored.name, entry.shown if entry and is_known else self._status(stored)
            )
        for entry in spare.values():
            yield self._item(entry.name, entry.shown)

    def _status(self, stored: StoredBackup) -> RingBackupStatus:
        return RingBackupStatus(
            phase=TaskPhase.FAILED if stored.fault else TaskPhase.SUCCEEDED,
            message=stored.fault or "",
            finished=stored.finished,
            location=self.catalog.location if self.catalog else None,
            size=readable_size(stored.size),
            size_bytes=stored.size,
            files=stored.files,
            absent=stored.absent or None,
        )

    def _item(self, name: str, status: RingBackupStatus) -> Obj:
        metadata = {"name": name, "namespace": self.cluster.namespace}
        return {
            "metadata": metadata,
            "spec": {"cluster": self.cluster.name},
            "status": status.wire(),
        }

    def _stored(self, name: str) -> StoredBackup | None:
        backups = self.catalog.backups if self.catalog else ()
        return next((each for each in backups if each.name == name), None)

    def _is_here(self, entry: BackupEntry) -> bool:
        return bool(self.catalog and entry.location.url == self.catalog.location)


async def read(kube: Kube, namespace: str | None, cluster: str, refresh: bool = True) -> Backups:
    """Backups outlive their cluster, so it need not exist."""
    key = Key(namespace or kube.namespace, cluster)
    owner = await kube.get(kinds.K8SSANDRA, key)
    catalog, record, doubt = None, None, None
    try:
        if owner and is_enabled(owner, "medusa"):
            catalog, doubt = await _catalog(kube, key, refresh)
        else:
            doubt = "The storage was not read, which takes a cluster with medusa.enabled."
        name = backup_record.record_name(cluster)
        record = await kube.get(kinds.CONFIG_MAP, Key(key.namespace, name))
    except KubeError as error:
        doubt = f"The storage was not read: {error}"
    everything = await kube.list(kinds.RING_BACKUP, key.namespace)
    own = [each for each in everything if each["spec"]["cluster"] == cluster]
    if not own and not owner:
        await find_cluster(kube, namespace, cluster)
    return Backups(key, own, backup_record.read_entries(record), catalog, doubt)


def print_list(backups: Backups, output: Format) -> None:
    items = backups.items()
    if output is Format.JSON:
        print(json.dumps({"items": items}, indent=2))
    elif items:
        headers = ("name", "phase", "started (UTC)", "size", "schedule", "detail")
        show(table(headers, [_row(each) for each in items]))
    else:
        show(plain("No backup is known." if backups.doubt else "There is no backup yet."))
    if backups.doubt:
        typer.echo(f"Warning: {backups.doubt}", err=True)


async def _catalog(kube: Kube, cluster: Key, refresh: bool) -> tuple[Catalog | None, str | None]:
    """Only the members can reach the storage, so the medusa service is asked to list it."""
    key = Key(cluster.namespace, backup_record.catalog_name(cluster.name))
    catalog, token = read_catalog(await kube.get(kinds.CONFIG_MAP, key)), secrets.token_hex(8)
    if catalog is None:
        return None, "The medusa service has not listed the storage yet."
    if not refresh:
        return catalog, None
    stale = "This is the last listing of the storage"
    try:
        await kube.patch(kinds.CONFIG_MAP, key, {"metadata": {"annotations": {REFRESH: token}}})
    except KubeError as error:
        return catalog, f"{stale}, since a new one cannot be asked for: {error}"
    before = catalog.refresh
    with suppress(TimeoutError):
        async with asyncio.timeout(REFRESH_SECONDS):
            while catalog.refresh == before:  # the answer to another's request serves as well
                await asyncio.sleep(_POLL_SECONDS)
                catalog = read_catalog(await kube.get(kinds.CONFIG_MAP, key)) or catalog
    if catalog.refresh == before:
        return catalog, f"{stale}; no member gave a new one in {REFRESH_SECONDS} s."
    if catalog.error:
        return catalog, f"{stale}, since {catalog.location} cannot be listed now: {catalog.error}."
    if catalog.known_only:
        return catalog, (
            "Until a member restarts, its sidecar can only look for the backups that Ringkeeper "
            "knows of, and does not check each file."
        )
    if catalog.omitted:
        return catalog, f"The storage holds {catalog.omitted} older backups as well."
    return catalog, None


def _row(item: Obj) -> tuple[object, ...]:
    status = item.get("status") or {}
    phase = "Lost" if status.get("lost") else phase_of(item)
    is_plain = phase == "Succeeded" and not item["spec"].get("discard")
    details = [status.get("location" if is_plain else "message", "")]
    if is_plain and status.get("absent"):
        details.append(f"without {listed(status['absent'], 2)}")
    if "uid" not in item["metadata"]:
        details.append("(no RingBackup)")
    return (
        name_of(item),
        plain(phase, _COLOURS.get(phase, "yellow")),
        (status.get("started") or status.get("finished", ""))[:19].replace("T", " "),
        status.get("size", ""),
        labels_of(item).get(SCHEDULE, ""),
        " ".join(details),
    )


def _time_of(item: Obj) -> str:
    status = item.get("status") or {}
    moment = status.get("started") or status.get("finished")
    return str(moment or item["metadata"].get("creationTimestamp", ""))
