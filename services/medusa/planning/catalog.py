"""The ConfigMap in which `ringkeeper backup --list` finds the last listing of the storage."""

from services.medusa.planning.listing import Listings
from services.medusa.snapshot import Snapshot
from shared.api.backup_record import (
    CATALOG_KEY,
    Catalog,
    catalog_name,
    read_catalog,
)
from shared.api.sidecar import StoredBackup
from shared.workloads import build
from shared.workloads.build import Child

_MOST_LISTED = 1200
_LONGEST_FAULT = 250


def stored_and_wanted(snapshot: Snapshot) -> tuple[Child, Child]:
    """The two are equal after a listing that has found nothing new."""
    view, url = snapshot.view, snapshot.location.url
    wanted, last = read_catalog(snapshot.catalog), Listings(snapshot).last(snapshot.location)
    if wanted is None or wanted.location != url:
        wanted = Catalog(location=url, error="it has not been listed yet")
    if last and last.finished:
        wanted = wanted.copy_with(error=last.error, refresh=last.question.refresh)
        if last.result:
            newest = sorted(last.result.backups, key=lambda each: (str(each.finished), each.name))
            wanted = wanted.copy_with(
                backups=tuple(map(_shortened, newest[-_MOST_LISTED:])),
                omitted=len(newest[:-_MOST_LISTED]),
                known_only=last.result.known_only,
            )
    text = wanted.model_dump_json(by_alias=True, exclude_defaults=True)
    name, data = catalog_name(view.cluster), (snapshot.catalog or {}).get("data") or {}
    return build.config_map(view, name, data), build.config_map(view, name, {CATALOG_KEY: text})


def _shortened(backup: StoredBackup) -> StoredBackup:
    fault = backup.fault and backup.fault[:_LONGEST_FAULT]
    return backup.copy_with(fault=fault, absent=backup.absent[:3])
