"""Giving fetched tables to the running Cassandra.

Rows keep their timestamps, so loading an SSTable twice changes no answer. Cassandra gets hard
links, and a table's download goes only once it has taken all of them.
"""

import os
import shutil
import time
import uuid
from pathlib import Path

from . import importing, management, staging, volume
from .common import DownloadGone, Json, Pod, Refusal

_PAUSE_SECONDS = 2.0
_QUIET_LOOKS = 5
# The controller has a tighter limit, but a restore of etcd can make it forget when it began.
_OLDEST_SNAPSHOT_SECONDS = 3600


def snapshot(pod: Pod, order: Json) -> None:
    """Cassandra writes a snapshot's manifest after its links, so one without it was cut short."""
    places, tag = _fetched(pod, order), order["tag"]
    if places.has_served(order["id"]):  # which a restore of etcd makes the controller forget
        raise Refusal("this restore has loaded rows before, and would now discard newer ones")
    # What an earlier restore left under way would otherwise arrive after the truncation.
    importing.finish_earlier_try(pod)
    _await_earlier_stream(pod, places)
    for table in (each for each in order["tables"] if each["replaces"]):
        folder = staging.snapshot_of(places, table, tag)
        if not (folder / "manifest.json").exists():
            volume.remove(folder)
            management.flush_tables(pod, *table["target"].split("."), timeout=None)
            management.take_snapshot(pod, tag, table["target"])
        if not (folder / "manifest.json").exists():
            raise Refusal(f"Cassandra left no snapshot {tag} of {table['target']}")
        if time.time() - (folder / "manifest.json").stat().st_mtime > _OLDEST_SNAPSHOT_SECONDS:
            raise Refusal(f"snapshot {tag} of {table['target']} is too old to undo this restore")
        for path in (folder / "manifest.json", folder, folder.parent, folder.parent.parent):
            volume.flush(path)


def load(pod: Pod, order: Json) -> None:
    places = _fetched(pod, order)
    places.add_served(order["id"])
    for table in order["tables"]:
        for source in order["sources"]:
            folder = staging.folder_of(places, source, table)
            receipt = places.work / "loaded" / source / table["target"]
            if not receipt.exists():
                _load(pod, places, folder, table)
                receipt.parent.mkdir(parents=True, exist_ok=True)
                receipt.touch()
                for path in (receipt.parent, receipt.parent.parent, places.work):
                    volume.flush(path)
            volume.remove(folder)


def clear(pod: Pod, order: Json) -> None:
    places = volume.Places(pod.data)
    _await_earlier_stream(pod, places)
    if order["id"] in (places.read("downloading"), places.read("downloaded")):
        importing.finish_earlier_try(pod)
        volume.forget_download(places)


def _fetched(pod: Pod, order: Json) -> volume.Places:
    places = volume.Places(pod.data)
    if places.read("downloaded") != order["id"]:
        raise DownloadGone("the download is no longer on its volume")
    return places


def _load(pod: Pod, places: volume.Places, folder: Path, table: Json) -> None:
    live = staging.directory_of(places.live, table)
    if not folder.exists():
        raise DownloadGone(f"the download of {table['source']} is no longer on its volume")
    if not live.exists():
        raise Refusal(f"its Cassandra does not have table {table['target']}")
    if not any(folder.iterdir()):
        return
    if table["streamed"]:
        _stream(pod, places, folder, table)
    else:
        importing.import_sstables(pod, folder, table)


def _stream(pod: Pod, places: volume.Places, folder: Path, table: Json) -> None:
    """Each try has its own links, since Cassandra may still have those of the last open."""
    _await_earlier_stream(pod, places)
    tries = places.work / "offered"
    volume.remove(tries)
    offered = staging.directory_of(tries / uuid.uuid4().hex, table)
    shutil.copytree(folder, offered, copy_function=os.link)
    places.write("streaming", table["target"])
    management.call_cassandra(pod, "bulkLoad(java.lang.String)", str(offered), timeout=None)
    places.unmark("streaming")
    volume.remove(tries)


def _await_earlier_stream(pod: Pod, places: volume.Places) -> None:
    """A bulkLoad goes on when its caller is killed, and nothing can end it.

    It lists no stream while it is still opening its files, so one look is not enough.
    """
    if places.read("streaming") is None:
        return
    quiet = 0
    while quiet < _QUIET_LOOKS:
        time.sleep(_PAUSE_SECONDS)
        is_loading = any(
            each["description"] == "Bulk Load" for each in management.current_streams(pod)
        )
        quiet = 0 if is_loading else quiet + 1
    places.unmark("streaming")
