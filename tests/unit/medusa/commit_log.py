"""A member's volume, its commit log in Cassandra's format, and a storage, in virtual time."""

import json
import struct
import zlib
from types import SimpleNamespace

from services.cassandra.node.sidecar import replay, segments, shipping, spool
from services.cassandra.node.sidecar.archive import SECOND, Archive
from services.cassandra.node.sidecar.common import Pod

START = 1_800_000_000 * SECOND
FIRST = START // 1000
TABLES = ("shop/items", "shop/carts", "system/local", "system/paxos", "system_auth/roles")
SCHEMAS = ("system_schema/tables", "system_schema/views", "system_schema/indexes")
BY_TOWN = bytes([0xB0] * 16)
IDS = {name: bytes([n] * 16) for n, name in enumerate((*TABLES, *SCHEMAS), 0xA0)}
ITEMS, CARTS, LOCAL, PAXOS, ROLES, SCHEMA, VIEWS, INDEXES = IDS.values()
LATER = bytes.fromhex("c1d2e3f4a5b611f0a1b2c3d4e5f60718")


def update(table, timestamp, body, key=b"k"):
    since_2015 = (timestamp - 1_442_880_000_000_000) % 2**64
    header = b"\x10\xff" + since_2015.to_bytes(8) + b"\0\0\1"
    return table + bytes([len(key)]) + key + header + body + b"\1"


def mutation(*updates):
    return bytes([len(updates)]) + b"".join(updates)


class Storage:
    def __init__(self):
        self.objects, self.uploaded, self.puts_left = {}, 0, None

    def path(self, *parts):
        return "/".join(parts)

    def under(self, *parts):
        folder = self.path(*parts, "")
        return {
            name.removeprefix(folder): SimpleNamespace(name=name, size=len(content))
            for name, content in self.objects.items()
            if name.startswith(folder)
        }

    def get(self, blob):
        return self.objects[blob.name]

    def put(self, path, content):
        if self.puts_left == 0:
            raise ConnectionError
        self.objects[path], self.uploaded = content, self.uploaded + len(content)
        self.puts_left = self.puts_left and self.puts_left - 1

    def erase(self, blobs):
        for blob in blobs:
            del self.objects[blob.name]


class Member:
    def __init__(self, root, monkeypatch):
        self.root, self.now, self.storage = root, START, Storage()
        monkeypatch.setattr(spool, "now", lambda: self.now)
        self.spool = spool.Spool(Pod("pod-0", "", root, root, root, root, 0, 0, 0))
        self.spool.folder.mkdir(parents=True)
        self.spool.write("timeline", "first")
        for name, table in IDS.items():
            (root / f"data/{name}-{table.hex()}").mkdir(parents=True)
        self.begin_segment(FIRST)
        self.write(b"at start", LOCAL)

    @property
    def file(self):
        return self.root / "commitlog" / segments.name_of(7, self.segment)

    def begin_segment(self, number):
        self.segment, self.offset = number, segments.HEADER
        self.file.write_bytes(segments.opening(7, number, 0)[: self.offset].ljust(1 << 16, b"\0"))

    def close_segment(self, *, lost=False, restart=False):
        kept = self.file.rename(self.spool.folder / self.file.name)
        if lost:
            kept.rename(f"{kept}.lost").write_bytes(b"")
        self.begin_segment(self.now // 1000 if restart else self.segment + 1)

    def append(self, content):
        self.now += 1000
        entry, halves = segments.entry(content), (self.segment & 0xFFFFFFFF, self.segment >> 32)
        end = self.offset + segments.MARKER + len(entry)
        marker = struct.pack(">II", end, zlib.crc32(struct.pack(">III", *halves, self.offset)))
        with self.file.open("r+b") as file:
            file.seek(self.offset)
            file.write(marker + entry)
        self.offset = end

    def write(self, text, table=ITEMS, timestamp=None, key=b"k"):
        self.append(mutation(update(table, timestamp or self.now + 1000, b"<<<%s>" % text, key)))

    def truncate(self, table):
        record = struct.pack(">qiq", self.segment, self.offset, self.now // 1000 + 1)
        body = b"\x0ctruncated_at\x10" + table + b"\x14" + record
        self.append(mutation(update(LOCAL, self.now + 1000, body)))

    def log(self, line, file="loads.log"):
        self.now += 1000
        at = spool.to_text(self.now)[:23].replace("T", " ").replace(".", ",")
        (self.root / "logs").mkdir(exist_ok=True)
        with (self.root / "logs" / file).open("a") as log:
            log.write(f"{at} {line}\n")

    def turns(self, count=1):
        for _ in range(count):
            self.now += 15 * SECOND
            shipping.ship(self.spool, self.storage)

    def back_up(self, name="monday", **replication):
        base = self.spool.end() | {"since": self.now, "undurable": [], "replication": replication}
        base["views"] = [BY_TOWN.hex()]
        self.storage.put(f"ringkeeper/{name}/pod-0.json", json.dumps({"log": base}).encode())
        return base

    def chain(self, base):
        return Archive(self.storage, "pod-0").chain(base)

    def restored(self, base, at, stage="rows"):
        """The texts that Cassandra would be given."""
        work = self.root / "work"
        replay.prepare(Archive(self.storage, "pod-0"), base, at, work, self.root / "data")
        replay.renumber(work / "replay", self.now // 1000)
        return [
            each[each.index(b"<<<") + 3 : each.rindex(b">")].decode()
            for file in sorted((work / "replay" / stage).glob("*.log"))
            for _, each in segments.mutations(file.name, file.read_bytes(), 0)
        ]
