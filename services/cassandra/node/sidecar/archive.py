"""A member's archived commit log, below `<prefix>/<member>/commitlogs/`.

    CommitLog-7-1.log                  a closed segment, where Medusa keeps them
    open/CommitLog-7-2.log/FROM-TO     a line of marks, and those bytes of an open segment
    index/TIMELINE/NUMBER_…            the marks of a closed segment; its name has the other facts
    loads/TIMELINE/FROM-TO             SSTables were loaded at these times, and maybe between
    heads/TIMELINE                     the open segments, and the time up to which all is archived

A mark is an offset and two times: the bytes that end there were complete after the first, and by
the second. The segments of a timeline are numbered, so a missing one is noticed.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Protocol

from . import segments
from .common import Json, Refusal

FOLDER = "commitlogs"
SECOND = 1_000_000
# A write is in a complete section by then. Cassandra blocks writes once a sync is this late.
LAG = 15 * SECOND

_SETTLED = 3600 * SECOND  # nothing newer is erased, since a backup or a listing may be under way
_HINTS = 600 * SECOND  # after a start, a member may still lack the writes that it missed
_SAME_RUN = 1000  # a JVM counts its segments from the millisecond of its start
_ENDS = re.compile(r"(\d+)-(\d+)")
_KEY = re.compile(rf"\d+_{segments.NAME.pattern}(_\d+){{4}}")


class Store(Protocol):
    def path(self, *parts: str) -> str: ...
    def under(self, *parts: str) -> dict[str, Any]: ...
    def get(self, blob: Any) -> bytes: ...
    def put(self, path: str, content: bytes) -> None: ...
    def erase(self, blobs: list[Any]) -> None: ...


@dataclass(frozen=True)
class Segment:
    number: int
    name: str
    size: int
    written: int  # its last write came after this
    reach: int  # all that was complete by then is in this segment, or in an earlier one
    lost: int = 0  # 1 if its end was never archived

    @classmethod
    def of(cls, record: Json) -> "Segment":
        return cls(**{each.name: record.get(each.name, 0) for each in fields(cls)})

    @classmethod
    def from_key(cls, key: str) -> "Segment":
        number, name, *numbers = key.split("_")
        return cls(int(number), name, *map(int, numbers))

    @property
    def id(self) -> int:
        return segments.id_of(self.name)

    @property
    def key(self) -> str:
        return f"{self.number}_{self.name}_{self.size}_{self.written}_{self.reach}_{self.lost}"


@dataclass(frozen=True)
class Chain:
    """What follows a backup's part without a hole."""

    start: segments.Position
    segments: tuple[Segment, ...]
    reach: int
    unbroken: bool  # it goes on to the end of its timeline

    def up_to(self, at: int) -> Iterator[Segment]:
        for each in self.segments:
            yield each
            if each.reach >= at + LAG:
                return

    def was_away(self, at: int) -> bool:
        """Whether Cassandra was down at that moment, had only just come back, or had been
        away for so long that a repair may have brought it what it missed."""
        # One that runs writes its size estimates every five minutes.
        last = self.segments[-1].written if self.segments else self.reach
        return (last <= at and self.reach - last > _HINTS) or any(
            at <= later.id * 1000 + _HINTS or later.id * 1000 - earlier.written > _HINTS
            for earlier, later in pairwise(self.segments)
            if later.id - earlier.id > _SAME_RUN and earlier.written <= at
        )


class Archive:
    """As it is when this is made. Heads are read first, so all that they name gets listed."""

    def __init__(self, store: Store, member: str) -> None:
        self._store, self.member = store, member
        heads = store.under(member, FOLDER, "heads")
        self.heads: dict[str, Json] = {}
        for timeline, blob in heads.items():
            with suppress(ValueError):  # a damaged one holds no moment, and hinders no listing
                self.heads[timeline] = json.loads(store.get(blob))
        self._blobs = store.under(member, FOLDER) if heads else {}
        self._closed: defaultdict[str, list[Segment]] = defaultdict(list)
        self._indexes: dict[str, str] = {}
        self._pieces: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self._loads: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for path in self._blobs:
            match path.split("/"):
                case ["index", timeline, key] if _KEY.fullmatch(key):
                    self._closed[timeline].append(Segment.from_key(key))
                    self._indexes[key] = path
                case ["open", name, ends] if found := _ENDS.fullmatch(ends):
                    self._pieces[name].append((int(found[1]), int(found[2])))
                case ["loads", timeline, ends] if found := _ENDS.fullmatch(ends):
                    self._loads[timeline].append((int(found[1]), int(found[2])))

    def first_load(self, base: Json) -> tuple[int, int] | None:
        """The first loads whose rows that backup's part may lack."""
        later = (each for each in self._loads[base["timeline"]] if each[1] >= base["began"])
        return min(later, default=None)

    def chain(self, base: Json) -> Chain:
        """`base` is what `Spool.end` gave before the backup's flush."""
        start = segments.Position(base["segment"], base["offset"])
        head = self.heads.get(base["timeline"])
        if head is None or head["newest"] < start.segment:  # it is yet to be archived
            return Chain(start, (), 0, unbroken=True)
        known = {each.number: each for each in self._closed[base["timeline"]]}
        known |= {each["number"]: Segment.of(each) for each in head["open"]}
        first = next((n for n, each in known.items() if each.id == start.segment), -1)
        found: list[Segment] = []
        for number in range(first, head["next"]):
            each = known.get(number)
            is_there = each is not None and self._sources(each, start) is not None
            found += [each] if each and is_there else []
            if not each or not is_there or each.lost:
                reach = max((each.reach for each in found), default=0)
                return Chain(start, tuple(found), reach, unbroken=False)
        return Chain(start, tuple(found), head["through"], unbroken=True)

    def read(self, segment: Segment, start: segments.Position) -> tuple[bytes, Any]:
        """Its bytes, of which those before `start` may be zeros, and its marks."""
        content, marks = bytearray(segment.size), []
        for path in self._sources(segment, start) or ():
            data, first = self._store.get(self._blobs[path]), 0
            if path == segment.name:
                line = self._store.get(self._blobs[self._indexes[segment.key]])
            else:
                line, _, data = data.partition(b"\n")
                first = int(path.rpartition("/")[2].partition("-")[0])
            content[first : first + len(data)] = data
            try:
                marks += json.loads(line)
            except ValueError:
                raise Refusal(f"the archived {segment.name} is damaged: it has no marks") from None
        return bytes(content[: segment.size]), sorted(marks)

    def trim(self, bases: Iterable[Json], now: int) -> None:
        """Erases all but what follows these bases. An index goes last, so a crash leaks nothing."""
        starts: dict[str, int] = {}
        oldest = now - _SETTLED
        for base in bases:
            oldest = min(oldest, base["began"])
            starts[base["timeline"]] = min(base["segment"], starts.get(base["timeline"], 2**63))
        for timeline, head in self.heads.items():
            is_over = timeline not in starts and head["through"] < now - _SETTLED
            still_open = [Segment.of(each) for each in head["open"]]
            settled = [each for each in self._closed[timeline] if each.reach < now - _SETTLED]
            unwanted = [each for each in settled if each.id < starts.get(timeline, 2**63)]
            unwanted += still_open if is_over else []
            whole = [each for each in settled if not each.lost and each.name in self._blobs]
            self._erase(path for each in (*whole, *unwanted) for path in self._paths(each.name))
            self._erase(path for each in still_open for path in self._merged(each.name))
            self._erase(each.name for each in unwanted)
            self._erase(f"index/{timeline}/{each.key}" for each in unwanted)
            past = (each for each in self._loads[timeline] if is_over or each[1] < oldest)
            self._erase(f"loads/{timeline}/{first}-{last}" for first, last in past)
            self._erase([f"heads/{timeline}"] if is_over else [])

    def _sources(self, segment: Segment, start: segments.Position) -> list[str] | None:
        """The objects that hold it from `start` on. None if some of it is missing."""
        whole = self._blobs.get(segment.name)
        if whole and whole.size == segment.size and segment.key in self._indexes:
            return [segment.name]
        at, paths = start.offset if segment.id == start.segment else 0, []
        for first, last in sorted(self._pieces[segment.name], key=lambda each: (each[0], -each[1])):
            if first <= at < min(last, segment.size):
                paths.append(f"open/{segment.name}/{first}-{last}")
                at = last
        return paths if at >= segment.size else None

    def _paths(self, name: str) -> list[str]:
        return [f"open/{name}/{first}-{last}" for first, last in self._pieces[name]]

    def _merged(self, name: str) -> Iterator[str]:
        """The pieces that lie within another."""
        covered = 0
        for first, last in sorted(self._pieces[name], key=lambda each: (each[0], -each[1])):
            if last <= covered:
                yield f"open/{name}/{first}-{last}"
            covered = max(covered, last)

    def _erase(self, paths: Iterable[str]) -> None:
        if blobs := [blob for path in paths if (blob := self._blobs.pop(path, None))]:
            self._store.erase(blobs)
