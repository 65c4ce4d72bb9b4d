"""A member's commit log on its volumes: Cassandra's own folder, and the spool that spool.sh fills.

The spool is inside the data volume's commit log folder, which a restore moves aside. The start gate
then begins a new timeline, so what was written before a restore is never taken to lead to what was
written after it.
"""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from . import segments, volume
from .common import Json, Pod

LOST = ".lost"  # an empty file, in place of a segment that the spool had no room for
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def now() -> int:
    """All times of the archive are microseconds, like Cassandra's timestamps."""
    return time.time_ns() // 1000


def from_text(moment: str) -> int:
    return (datetime.fromisoformat(moment) - _UNIX_EPOCH) // _MICROSECOND


def to_text(moment: int) -> str:
    return (_UNIX_EPOCH + moment * _MICROSECOND).isoformat()


@dataclass(frozen=True)
class Spool:
    pod: Pod

    @property
    def folder(self) -> Path:
        return self.pod.data / "commitlog/spool"

    @property
    def timeline(self) -> str | None:
        """None unless Cassandra has been started with archiving."""
        with suppress(FileNotFoundError):
            return (self.folder / "timeline").read_text().strip()
        return None

    @property
    def is_due(self) -> bool:
        """This pod archives, and no restore holds its volume and may move the folder."""
        archives = (self.pod.runtime / "conf/commitlog_archiving.properties").exists()
        return archives and not volume.Places(self.pod.data).mark("hold").exists()

    def progress(self) -> Json:
        """What has been archived of this timeline."""
        fresh = {"timeline": self.timeline, "turn": 0, "through": 0, "next": 0, "newest": 0}
        with suppress(FileNotFoundError):
            stored: Json = json.loads((self.folder / "progress").read_bytes())
            if stored["timeline"] == fresh["timeline"]:
                return stored
        return fresh | {"loaded": 0, "open": []}

    def write(self, name: str, text: str) -> None:
        draft = self.folder / f"{name}.new"
        draft.write_text(text)
        volume.flush(draft)
        draft.replace(self.folder / name)
        volume.flush(self.folder)

    def files(self) -> dict[str, Path]:
        """Each segment by name: spooled if it is there, else in Cassandra's folder, else lost.

        Segments move between the volumes, and from there into the spool, so the folders are listed
        in such an order that none can be missed.
        """
        home = self.folder.parent
        own = [self.pod.commit_log / "commitlog", home] if self.pod.commit_log else []
        found = {
            path.name: path
            for folder in (home, *own, self.folder)
            for path in folder.glob("CommitLog-*.log")
            if segments.NAME.fullmatch(path.name) and not path.is_symlink()  # those are replayed
        }
        lost = {path.name.removesuffix(LOST): path for path in self.folder.glob(f"*{LOST}")}
        return dict(sorted((lost | found).items(), key=lambda each: segments.id_of(each[0])))

    def end(self) -> Json | None:
        """Where the log stands. A flush that begins after this call holds all that is before it."""
        began, timeline = now(), self.timeline
        for name, path in reversed(self.files().items()) if timeline else ():
            with suppress(FileNotFoundError), path.open("rb") as file:
                if offset := segments.complete_size(file, segments.id_of(name)):
                    place = {"segment": segments.id_of(name), "offset": offset}
                    return {"timeline": timeline, "began": began, **place}
        return None
