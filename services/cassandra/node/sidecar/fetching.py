"""Fetching the files of a manifest beside the live data. Cassandra keeps running."""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from . import inventory, progress, volume
from .common import Json, Refusal

# Puts each of these objects somewhere below this folder, under its own name.
Transfer = Callable[[list[str], Path], None]

_BATCH = 32  # files; a sidecar that restarts fetches at most these again
# The running Cassandra needs room as well.
_SPARE_SHARE = 0.05
_MOST_SPARE = 2 << 30


class ExtraDownload(NamedTuple):
    """What a download needs besides the backup's files."""

    room: int
    fetch: Callable[[], None]


def prepare(places: volume.Places, restore: str) -> None:
    """Refuses a volume that this restore could not, or must not, replace the data of."""
    volume.finish_swap(places)  # of a restore that was abandoned
    volume.require_member(places)
    if places.has_served(restore):  # which a restore of etcd makes the controller forget
        raise Refusal("this restore has run before, and would now discard newer rows")


def is_done(places: volume.Places, restore: str) -> bool:
    return places.read("downloaded") == restore and not inventory.fault_of(places.download)


def fetch(
    places: volume.Places,
    order: Json,
    manifest: list[Json],
    transfer: Transfer,
    extra: ExtraDownload | None = None,
) -> None:
    # A member that the backup lacks is filled by repair, and needs about as much room as another.
    room = inventory.size_of(inventory.files_of(manifest)) + (extra.room if extra else 0)
    if order.get("schemaOnly"):
        manifest = [section for section in manifest if section["keyspace"] == "system_schema"]
    files, folder = inventory.files_of(manifest), places.download
    with downloading(places, order["id"]):
        fill(places, files, room - inventory.size_of(files), transfer)
        (folder / inventory.MANIFEST).write_text(json.dumps(manifest))
        if fault := inventory.fault_of(folder) or inventory.checksum_fault_of(folder):
            raise Refusal(f"backup {order['backup']} is damaged: {fault}")
        if extra:
            extra.fetch()


@contextmanager
def downloading(places: volume.Places, restore: str) -> Iterator[None]:
    """Goes on from whatever an earlier try of the same restore has put in the right place."""
    if restore not in (places.read("downloading"), places.read("downloaded")):
        volume.forget_download(places)
    places.write("downloading", restore)
    places.unmark("downloaded")
    try:
        yield
    except Exception:
        volume.forget_download(places)
        raise
    for path in (*places.work.rglob("*"), places.work):
        volume.flush(path)
    places.write("downloaded", restore)
    places.unmark("downloading")


def fill(places: volume.Places, files: dict[Path, Json], reserve: int, transfer: Transfer) -> None:
    """Gives the download these files and no others, if `reserve` bytes stay free beside them."""
    folder = places.download
    folder.mkdir(parents=True, exist_ok=True)
    for stray in inventory.strays(folder, files):
        stray.unlink()
    volume.remove(places.incoming)
    progress.expect(places, inventory.size_of(files))
    missing: defaultdict[Path, list[str]] = defaultdict(list)  # by table or index
    for path, file in files.items():
        if not inventory.is_whole(folder / path, file):
            missing[folder / path.parent].append(file["path"])
            reserve += file["size"]
    _require_room(places.volume, reserve)
    for target, objects in missing.items():
        for first in range(0, len(objects), _BATCH):
            _fetch_batch(objects[first : first + _BATCH], places.incoming, target, transfer)


def _fetch_batch(objects: list[str], incoming: Path, target: Path, transfer: Transfer) -> None:
    """A file gets its place only once it is complete, and never where Medusa would choose."""
    volume.remove(incoming)
    incoming.mkdir()
    transfer(objects, incoming)
    target.mkdir(parents=True, exist_ok=True)
    for file in [path for path in incoming.rglob("*") if path.is_file()]:
        volume.flush(file)
        file.replace(target / file.name)


def _require_room(folder: Path, size: int) -> None:
    usage = shutil.disk_usage(folder)
    needed = size + min(int(usage.total * _SPARE_SHARE), _MOST_SPARE)
    if usage.free < needed:
        raise Refusal(
            f"its volume has {usage.free >> 20} MiB free, and needs {needed >> 20} MiB for the "
            "backup beside the present data; raise storage.size"
        )
