"""The data volume: holding Cassandra back, and putting a download in the place of its data.

Every step survives a crash at any point, and the start gate lets no Cassandra see a state in
between. `apply` moves the live data aside. `abort` can bring it back until `release` admits
clients, and only `prune` erases it.
"""

import logging
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from . import assembly, inventory, management, replay
from .common import DownloadGone, Json, Pod, Refusal

SNAPSHOT_PREFIX = "medusa-"
# They would bring back what was written after the backup.
REPLAYED = ("commitlog", "hints", "saved_caches")
_REPLAYING = "commitlog/replay"  # where the start gate looks for it


@dataclass(frozen=True)
class Places:
    volume: Path

    @property
    def live(self) -> Path:
        return self.volume / "data"

    @property
    def work(self) -> Path:
        return self.volume / "ringkeeper/restore"

    @property
    def download(self) -> Path:
        return self.work / "download"

    @property
    def former(self) -> Path:
        """What restores have replaced, in a folder for each."""
        return self.volume / "ringkeeper/former"

    @property
    def incoming(self) -> Path:
        """The files that are being transferred."""
        return self.work / "incoming"

    @property
    def replay(self) -> Path:
        """The segments that lead from a backup to a point in time, until the swap."""
        return self.work / "replay"

    def has_served(self, restore: str) -> bool:
        """Whether clients were let in after this restore. Release 0.1.0 kept only `restored`."""
        unkept = self.read("restored") == restore and not (self.former / restore).exists()
        return restore in (self.read("served") or "").split() or (
            unkept and not self.read("reverting")
        )

    def add_served(self, restore: str) -> None:
        self.write("served", " ".join(sorted({*(self.read("served") or "").split(), restore})))

    def mark(self, name: str) -> Path:
        """A file that holds the ID of a restore, and is named for how far that has got."""
        return self.volume / "ringkeeper" / name

    def read(self, name: str) -> str | None:
        return self.mark(name).read_text().strip() if self.mark(name).exists() else None

    def write(self, name: str, restore: str) -> None:
        draft = self.mark(f"{name}.new")
        draft.write_text(f"{restore}\n")
        flush(draft)
        draft.replace(self.mark(name))
        flush(draft.parent)

    def unmark(self, name: str) -> None:
        if self.mark(name).exists():
            self.mark(name).unlink()
            flush(self.mark(name).parent)


def hold(pod: Pod, order: Json) -> Json:
    places = Places(pod.data)
    _require_download(places, order["id"])
    # The mark of an abandoned restore stays, so that aborting this one does not release it.
    if places.read("hold") is None:
        places.write("hold", order["id"])
    _trial(pod).unlink(missing_ok=True)
    if _is_stopped(pod):
        return {"stopped": True}
    try:  # the commit log is about to go, and the JVM may be killed before it has drained
        management.flush_tables(pod, "system_auth", timeout=30)
    except (OSError, Refusal) as error:
        logging.info("system_auth was not flushed: %s", error)
    return {"stopped": False}


def apply(pod: Pod, order: Json) -> None:
    """The volume stays held. Only this pod may start on it, and with its CQL port closed."""
    places, restore = Places(pod.data), order["id"]
    if places.read("restored") != restore and places.read("swapping") != restore:
        _require_download(places, restore)
        if places.read("hold") is None or not _is_stopped(pod):
            raise Refusal("Cassandra is not known to be stopped")
        _assemble(places, order)
        places.write("swapping", restore)
    finish_swap(places)
    places.unmark("downloaded")
    remove(places.download)
    if places.read("hold") is not None:
        _trial(pod).touch()


def recall(pod: Pod, order: Json) -> Json:
    """A restore that has served cannot be recalled, so there is no stop to wait for."""
    _trial(pod).unlink(missing_ok=True)
    return {"stopped": _is_stopped(pod) or Places(pod.data).has_served(order["id"])}


def release(pod: Pod, order: Json) -> None:
    places = Places(pod.data)
    _require_restored(places, order["id"])
    places.add_served(order["id"])
    places.unmark("hold")
    _trial(pod).unlink(missing_ok=True)


def prune(pod: Pod, order: Json) -> None:
    places = Places(pod.data)
    _require_restored(places, order["id"])
    if places.read("hold") is not None:
        raise Refusal("the restored data does not serve yet")
    remove(places.former)
    remove(places.volume / _REPLAYING)
    forget_download(places)


def abort(pod: Pod, order: Json) -> None:
    places, restore = Places(pod.data), order["id"]
    finish_swap(places)
    if places.has_served(restore):
        raise Refusal("this volume's data has been replaced already")
    if places.read("restored") == restore:
        if not _is_stopped(pod):
            raise Refusal("Cassandra is not known to be stopped")
        places.write("reverting", restore)
        finish_swap(places)
    if places.read("hold") == restore:
        places.unmark("hold")
    forget_download(places)


def finish_swap(places: Places) -> None:
    """Completes a swap that has begun, in either direction."""
    if restore := places.read("swapping"):
        _swap_in(places, places.former / restore)
        places.write("restored", restore)
        places.unmark("swapping")
    if restore := places.read("reverting"):
        _swap_back(places, places.former / restore)
        places.unmark("restored")
        places.unmark("reverting")


def forget_download(places: Places) -> None:
    places.unmark("downloaded")
    places.unmark("downloading")
    remove(places.work)


def require_member(places: Places) -> None:
    if not any(places.live.glob("system/local-*/*-Data.db")):
        raise Refusal("its volume holds no member; replace that member first")


def clear_snapshots(pod: Pod) -> None:
    """On disk, which needs no Cassandra. Medusa's own call for this is ambiguous on 5.0."""
    for snapshot in Places(pod.data).live.glob(f"*/*/snapshots/{SNAPSHOT_PREFIX}*"):
        shutil.rmtree(snapshot, ignore_errors=True)


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _trial(pod: Pod) -> Path:
    """With this file the gate starts a held volume, for no clients. It goes with the pod."""
    return pod.runtime / "trial"


def _is_stopped(pod: Pod) -> bool:
    return (pod.runtime / "held").exists() and not _trial(pod).exists()


def _require_download(places: Places, restore: str) -> None:
    if places.read("downloaded") != restore:
        raise DownloadGone("the download is no longer on its volume")
    if fault := inventory.fault_of(places.download):
        raise Refusal(f"the download is not what the backup's manifest says: {fault}")


def _require_restored(places: Places, restore: str) -> None:
    if places.read("restored") != restore or places.read("reverting"):
        raise Refusal("its volume does not hold the restored data")


def _assemble(places: Places, order: Json) -> None:
    require_member(places)
    target = places.work / "next"
    remove(target)
    truncated = []
    if order.get("at"):
        truncated = replay.truncated(places.replay)
        drafts = replay.renumber(places.replay, time.time_ns() // 1_000_000)
        for path in (*drafts, *{each.parent for each in drafts}):
            flush(path)
    assembly.assemble(places.live, places.download, target, order, truncated)
    for folder, _, _ in os.walk(target):
        flush(Path(folder))
    flush(places.work)


def _swap_in(places: Places, former: Path) -> None:
    former.mkdir(parents=True, exist_ok=True)
    for name in REPLAYED:
        if (places.volume / name).exists() and not (former / name).exists():
            (places.volume / name).rename(former / name)
        (former / name).mkdir(exist_ok=True)  # so that going back replaces each of them
    if (places.work / "next").exists():
        if places.live.exists():
            places.live.rename(former / "data")
        (places.work / "next").rename(places.live)
    if places.replay.exists():
        (places.volume / _REPLAYING).parent.mkdir(exist_ok=True)
        places.replay.rename(places.volume / _REPLAYING)
        flush((places.volume / _REPLAYING).parent)
    for folder in (former, places.former, places.volume):
        flush(folder)


def _swap_back(places: Places, former: Path) -> None:
    for name in (*REPLAYED, "data"):
        if (former / name).exists():
            remove(places.volume / name)
            (former / name).rename(places.volume / name)
    flush(places.volume)
    remove(former)
