"""Cassandra's commit log files, as 4.0, 4.1 and 5.0 write them without compression.

A segment is a header and then sections. Each section begins with a marker that gives its end, and
Cassandra writes that marker once the section is complete. What lies before the last marker never
changes, so an open segment can be copied piece by piece.
"""

import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from .common import Refusal

NAME = re.compile(r"CommitLog-(\d+)-(\d+)\.log")
HEADER = 20
MARKER = 8

_PLAIN = b"{}"  # the header's parameters, without compression or encryption
_PAIR = struct.Struct(">II")
_TABLE_ID = 16
_IS_EMPTY = 0x01
_DELETES_PARTITION = 0x04
_EPOCH = 1_442_880_000_000_000  # timestamps are stored as microseconds since then
_STRATEGY = re.compile(rb"\0\0\0\x05class\0\0\0.org\.apache\.cassandra\.locator\.", re.DOTALL)
_FALSE = b"\x08\0\x08"  # a cell with its row's timestamp, and the flags of the next such cell


class Position(NamedTuple):
    segment: int
    offset: int


class Keyspace(NamedTuple):
    replication: dict[str, str]
    is_durable: bool


class Deletion(NamedTuple):
    whole: bool  # of the partition
    rows: list[str]  # the last name in the key of each


def version_of(name: str) -> int:
    return int(name.split("-")[1])


def id_of(name: str) -> int:
    return int(name.removesuffix(".log").split("-")[2])


def name_of(version: int, segment: int) -> str:
    return f"CommitLog-{version}-{segment}.log"


def opening(version: int, segment: int, size: int) -> bytes:
    """The header and the marker of a segment that has this size, and one section."""
    checked = struct.pack(">I", version) + _halves(segment) + struct.pack(">I", len(_PLAIN))
    checksum = struct.pack(">I", zlib.crc32(checked + _PLAIN))
    header = struct.pack(">IQH", version, segment, len(_PLAIN)) + _PLAIN + checksum
    return header + _PAIR.pack(size, _marker_checksum(segment, HEADER))


def entry(mutation: bytes) -> bytes:
    size = struct.pack(">I", len(mutation))
    running = zlib.crc32(size)
    closing = struct.pack(">I", zlib.crc32(mutation, running))
    return size + struct.pack(">I", running) + mutation + closing


def complete_size(file: BinaryIO, segment: int, known: int = 0) -> int:
    """Where its last complete section ends, or 0. `known` is the end of an earlier one."""
    handle = file.fileno()
    if os.pread(handle, 2, 12) not in (b"", b"\0\0", struct.pack(">H", len(_PLAIN))):
        raise Refusal("the commit log is compressed or encrypted")
    size, at = os.fstat(handle).st_size, max(known, HEADER)
    while end := _section_end(os.pread(handle, MARKER, at), segment, at, size):
        known = at = end
    return known


def mutations(name: str, content: bytes, start: int) -> Iterator[tuple[int, bytes]]:
    """Each with the offset at which it ends, from the section at `start` on."""
    segment, at = id_of(name), max(start, HEADER)
    while at < len(content):
        end = _section_end(content[at : at + MARKER], segment, at, len(content))
        if end is None:
            raise Refusal(f"the archived {name} is damaged at byte {at}")
        at += MARKER
        while at < end:
            size = int.from_bytes(content[at : at + 4], "big")
            mutation, following = content[at + 8 : at + 8 + size], at + 12 + size
            if following > end or content[at:following] != entry(mutation):
                raise Refusal(f"the archived {name} is damaged at byte {at}")
            yield (at := following), mutation


def table_of(mutation: bytes) -> bytes:
    """The ID of the first table that it updates. The others are of the same keyspace."""
    _, at = _vint(mutation, 0)
    return mutation[at : at + _TABLE_ID]


def key_of(mutation: bytes) -> bytes:
    length, at = _vint(mutation, _vint(mutation, 0)[1] + _TABLE_ID)
    return mutation[at : at + length]


def timestamp_of(mutation: bytes) -> int:
    """A lower bound of the timestamps in its first update. For a client's write it is exact."""
    length, at = _vint(mutation, _vint(mutation, 0)[1] + _TABLE_ID)
    if mutation[at + length] & _IS_EMPTY:
        return _EPOCH
    unsigned = (_vint(mutation, at + length + 1)[0] + _EPOCH) % 2**64
    return unsigned - 2**64 if unsigned >= 2**63 else unsigned


def by_table(mutation: bytes, is_table: Callable[[bytes], bool]) -> list[bytes]:
    """One mutation for each of its tables.

    Updates have no length, but each begins with its table's ID and the key that they all share.
    """
    count, first = _vint(mutation, 0)
    if count == 1:
        return [mutation]
    length, at = _vint(mutation, first + _TABLE_ID)
    key, starts = mutation[first + _TABLE_ID : at + length], [first]
    found = at + length + _TABLE_ID
    while (found := mutation.find(key, found + 1)) > 0:
        if is_table(mutation[found - _TABLE_ID : found]):
            starts.append(found - _TABLE_ID)
    if len(starts) != count:
        raise Refusal(f"a batch in the commit log cannot be split into its {count} tables")
    ends = [*starts[1:], len(mutation)]
    return [b"\1" + mutation[start:end] for start, end in zip(starts, ends, strict=True)]


def deletion_in(update: bytes, names: int) -> Deletion | None:
    """What an update of a table of the schema deletes, if that is all it does."""
    length, at = _vint(update, _vint(update, 0)[1] + _TABLE_ID)
    flags, at = update[at + length], at + length + 1
    if flags & _IS_EMPTY:
        return None
    columns, at = _vint(update, _skip(update, at, 3))  # the least timestamp, deletion time and TTL
    if columns:
        return None
    if flags & _DELETES_PARTITION:
        return Deletion(True, [])
    count, at = _vint(update, at)
    rows = []
    for _ in range(count):
        at += 2  # the flags of the row, and of its key
        for _ in range(names):
            length, start = _vint(update, at)
            at = start + length
        rows.append(update[start:at].decode())
        at = _skip(update, at, 2)  # the deletion's two times
    return Deletion(False, rows)


def keyspace_in(mutation: bytes) -> Keyspace | None:
    """Every change of a keyspace's schema repeats its row: durable_writes, and then replication.

    That is a frozen map: a count, and texts with their lengths. Capitals sort before `class`.
    """
    found = _STRATEGY.search(mutation)
    for start in range(found.start() - 4, -1, -1) if found else ():
        count, at = int.from_bytes(mutation[start : start + 4], "big"), start + 4
        texts: list[str] = []
        while 0 < count < 256 and len(texts) < 2 * count and at + 4 <= len(mutation):
            first, at = at + 4, at + 4 + int.from_bytes(mutation[at : at + 4], "big")
            texts.append(mutation[first:at].decode(errors="replace"))
        if len(texts) == 2 * count and at <= len(mutation) and "class" in texts[::2]:
            before_length = mutation[: start - (1 if at - start < 0x80 else 2)]
            replication = dict(zip(texts[::2], texts[1::2], strict=True))
            return Keyspace(replication, not before_length.endswith(_FALSE))
    return None


def _section_end(marker: bytes, segment: int, at: int, size: int) -> int | None:
    if len(marker) < MARKER:
        return None
    end, checksum = _PAIR.unpack(marker)
    return end if checksum == _marker_checksum(segment, at) and at < end <= size else None


def _marker_checksum(segment: int, at: int) -> int:
    return zlib.crc32(_halves(segment) + struct.pack(">I", at))


def _halves(segment: int) -> bytes:
    return _PAIR.pack(segment & 0xFFFFFFFF, segment >> 32)


def _skip(data: bytes, at: int, numbers: int) -> int:
    for _ in range(numbers):
        _, at = _vint(data, at)
    return at


def _vint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends. The leading ones of the first byte count the other bytes."""
    first = data[at]
    if first < 0x80:
        return first, at + 1
    more = 8 - (first ^ 0xFF).bit_length()
    rest = data[at + 1 : at + 1 + more]
    return int.from_bytes(bytes([first & (0xFF >> more)]) + rest, "big"), at + 1 + more
