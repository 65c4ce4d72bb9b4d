"""Real Cassandra and a real S3 server: a backup and a table's restore, against plain copies."""

import asyncio
import os
import shutil
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from statistics import median

import psutil
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster as Driver
from cassandra.cluster import Session

from services.lab.commands import run
from services.lab.extras import medusa
from services.lab.host import why_no_real_nodes
from services.lab.lab import Lab
from shared.api.merging import overlay
from shared.api.objects import uid_of
from shared.api.sidecar import COMMAND
from tests.bench import plain_copy
from tests.bench.results import Results, Row, say
from tests.bench.site import PATIENCE_SECONDS, new_site
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.console import ringkeeper
from tests.support.default_store import store_environment
from tests.support.medusa import back_up, restore

_ROW_BYTES = 100_000
_ROOM = {"size": "30Gi"}
_NO_LIMIT = "100Gi"


async def measure(results: Results, megabytes: int, rounds: int) -> None:
    backing_up, restoring = f"A backup of {megabytes} MB", "That table's restore"
    if reason := why_no_real_nodes():
        say(f"NOT MEASURED ON REAL CASSANDRA. Real nodes cannot run here: {reason}")
        results.add(Row(backing_up, None, "s"), Row(restoring, None, "s"))
        return
    async with new_site(f"Transfers of {megabytes} MB", simulate=False) as site:
        for image in ("medusa", "seaweedfs"):
            site.lab.add_image(image)
        await site.start()
        cluster = Cluster(site.lab.kube, site.namespace("transfers"), timeout=PATIENCE_SECONDS)
        figures = await asyncio.to_thread(_rounds, site.lab, cluster, megabytes, rounds)
    results.raw["transfers"] = figures
    middle = {name: median(each) for name, each in figures.items()}
    results.add(
        Row(f"{backing_up}, with `bandwidth` lifted", middle["backup"], "s", middle["up"], 1.5),
        Row(f"{backing_up}, at the default 50Mi", middle["paced backup"], "s", middle["up"], 1.5),
        Row(f"{restoring}, with `bandwidth` lifted", middle["restore"], "s", middle["down"], 1.5),
        Row(f"{restoring}, at the default 50Mi", middle["paced restore"], "s", middle["down"], 1.5),
        Row("Peak memory of the sidecar", max(figures["MiB"]), "MiB", limit=300),
    )


def _rounds(lab: Lab, cluster: Cluster, megabytes: int, rounds: int) -> dict[str, list[float]]:
    wanted = quick_start(datacenters=[datacenter(size=1)], storage=_ROOM, heapSize="1Gi")
    with lab.entered():
        cluster.apply(overlay(wanted, {"spec": {"medusa": {"enabled": True, "store": _ROOM}}}))
        written = _fill(cluster.ready(), megabytes * 10**6 // _ROW_BYTES)
        race = _Race(lab, cluster)
        for number in range(rounds):
            race.upload(name := f"round{number}")
            for table in race.download(name):
                assert _checksums(cluster, table) == written
                cluster.cql(f"DROP TABLE bench.{table}")
            race.nodetool("clearsnapshot", "--all")
    return race.figures


class _Race:
    """Ringkeeper and the plain copy take turns, on the member's own volume."""

    def __init__(self, lab: Lab, cluster: Cluster) -> None:
        self.figures: defaultdict[str, list[float]] = defaultdict(list)
        self._lab, self._cluster, self._sidecar = lab, cluster, _sidecar_of(cluster)
        volume = Path(f"/proc/{self._sidecar}/root/var/lib/cassandra")
        self._data, self._copy = volume / "data", volume / "plain-copy"

    def upload(self, name: str) -> None:
        self.nodetool("flush")
        files = [each for each in self._data.glob("*/*/*") if each.is_file()]
        for file in files:
            link = self._copy / file.relative_to(self._data)
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # a system table was compacted
                link.hardlink_to(file)
        self.figures["files copied"].append(len(files))
        self._plain_copy("up", f"plain/{name}")
        for figure, bandwidth in (("backup", _NO_LIMIT), ("paced backup", None)):
            self._cluster.edit(spec={"medusa": {"bandwidth": bandwidth}}).ready()
            with self._timed(figure):
                backup = back_up(self._cluster, f"{name}-{figure.split()[0]}", mode="Full")
                self.figures["files backed up"].append(backup.ends("Succeeded")["files"])

    def download(self, name: str) -> Iterator[str]:
        """Yields each table that it has restored."""
        self._copy.mkdir()
        self._plain_copy("down", f"plain/{name}/bench/")
        for figure, bandwidth in (("restore", _NO_LIMIT), ("paced restore", None)):
            self._cluster.edit(spec={"medusa": {"bandwidth": bandwidth}}).ready()
            table = f"{name}_{figure.split()[0]}"
            tables = [{"keyspace": "bench", "table": "blobs", "as": table}]
            with self._timed(figure):
                restore(self._cluster, f"{name}-backup", tables=tables).ends("Succeeded")
            yield table

    def nodetool(self, *arguments: str) -> None:
        name, namespace = self._cluster.name, self._cluster.namespace
        ringkeeper("nodetool", name, "-n", namespace, "--", *arguments, lab=self._lab)

    def _plain_copy(self, direction: str, prefix: str) -> None:
        command = medusa.python(), "-P", plain_copy.__file__, direction, prefix, self._copy
        environment = store_environment(self._cluster)
        with self._timed(direction):
            run(*command, env=environment)
        shutil.rmtree(self._copy)

    @contextmanager
    def _timed(self, figure: str) -> Iterator[None]:
        # No step may pay for the one before it: for its writes, or the listing after a backup.
        os.sync()
        time.sleep(1)
        self._cluster.until(lambda: not psutil.Process(self._sidecar).children())
        with _peak_memory(self._sidecar, self.figures["MiB"]):
            started = time.monotonic()
            yield
            self.figures[figure].append(seconds := time.monotonic() - started)
        self.figures["load average"].append(load := os.getloadavg()[0])
        say(f"{figure}: {seconds:.1f} s, at a load average of {load:.1f}")


@contextmanager
def _session(cluster: Cluster) -> Iterator[Session]:
    login = PlainTextAuthProvider(cluster.superuser.username, cluster.superuser.password)
    with Driver(cluster.addresses, auth_provider=login) as driver:
        session = driver.connect()
        session.default_timeout, session.default_fetch_size = 120, 50
        yield session


def _fill(cluster: Cluster, rows: int) -> dict[int, int]:
    """No compaction runs, so every transfer is of the same files."""
    cluster.keyspace("bench", dc1=1)
    cluster.cql(
        "CREATE TABLE bench.blobs (id int PRIMARY KEY, data blob) WITH compaction ="
        " {'class': 'SizeTieredCompactionStrategy', 'enabled': 'false'}"
    )
    random, checksums = Random(0), {}
    with _session(cluster) as session:
        insert = session.prepare("INSERT INTO bench.blobs (id, data) VALUES (?, ?)")
        for key in range(rows):
            data = random.randbytes(_ROW_BYTES)
            session.execute(insert, (key, data))
            checksums[key] = zlib.crc32(data)
    return checksums


def _checksums(cluster: Cluster, table: str) -> dict[int, int]:
    with _session(cluster) as session:
        rows = session.execute(f"SELECT id, data FROM bench.{table}")
        return {row.id: zlib.crc32(row.data) for row in rows}


def _sidecar_of(cluster: Cluster) -> int:
    """Its process on this machine, where other labs may have theirs."""
    (pod,) = (cluster.pod(name) for name in cluster.record().local_members)
    for process in psutil.process_iter(["cmdline"]):
        if tuple(process.info["cmdline"] or ()) == COMMAND:
            with suppress(OSError):
                if uid_of(pod) in Path(f"/proc/{process.pid}/mountinfo").read_text():
                    return process.pid
    raise LookupError("the sidecar has no process")


@contextmanager
def _peak_memory(server: int, peaks: list[float]) -> Iterator[None]:
    """The sum over the sidecar's processes of the most that each has had resident, in MiB."""
    over, sums = threading.Event(), []

    def sample() -> None:
        while not over.wait(0.1):
            pids, total = [server], 0
            for pid in pids:
                with suppress(OSError, IndexError):  # it has just ended
                    status = Path(f"/proc/{pid}/status").read_text()
                    total += int(status.partition("VmHWM:")[2].split()[0])
                    for children in Path(f"/proc/{pid}/task").glob("*/children"):
                        pids += map(int, children.read_text().split())
            sums.append(total / 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        over.set()
        sampler.join()
    peaks.append(max(sums))
