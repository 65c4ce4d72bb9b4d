"""A member's metrics port: whether its JVM answers, and the disk figures from metrics.sh."""

import asyncio
from contextlib import closing

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from services.cassandra.model.ring import DiskReading, Space
from shared.api.addresses import host_and_port
from shared.api.node import METRICS_PORT

SIZE = "cassandra_disk_size_bytes"
FREE = "cassandra_disk_free_bytes"
SNAPSHOTS = "cassandra_snapshot_bytes"
LOAD = "cassandra_load_bytes"
_TIMEOUT = aiohttp.ClientTimeout(total=10)
PING_SECONDS = 3.0
_PING = b"GET /-/healthy HTTP/1.1\r\nHost: %b\r\nConnection: close\r\n\r\n"


async def ping(host: str, port: int = METRICS_PORT) -> bool:
    """Whether the JVM answers. This path reads no bean, and aiohttp would triple its cost."""
    try:
        async with asyncio.timeout(PING_SECONDS):
            reader, writer = await asyncio.open_connection(host, port)
            with closing(writer):
                writer.write(_PING % host_and_port(host, port).encode())
                status = await reader.readline()
                while await reader.read(4096):
                    pass
    except (OSError, ValueError):
        return False
    return status.startswith(b"HTTP/1.1 200")


async def read_disks(session: aiohttp.ClientSession, host: str, port: int) -> DiskReading | None:
    """None unless the answer gives the data volume's space."""
    url = f"http://{host_and_port(host, port)}/metrics"
    names = [("name[]", each) for each in (SIZE, FREE, SNAPSHOTS, LOAD)]
    try:
        async with session.get(
            url, params=names, timeout=_TIMEOUT, allow_redirects=False, raise_for_status=True
        ) as response:
            families = text_string_to_metric_families(await response.text())
        found = {
            (each.name, each.labels.get("volume")): int(each.value)
            for family in families
            for each in family.samples
            if each.name in (SIZE, FREE, SNAPSHOTS, LOAD)
        }
    except (aiohttp.ClientError, OSError, ValueError, OverflowError):
        return None

    def space(volume: str) -> Space | None:
        size, free = found.get((SIZE, volume)), found.get((FREE, volume))
        return Space(size, free) if size and free is not None else None

    if (data := space("data")) is None:
        return None
    return DiskReading(
        data,
        load_bytes=found.get((LOAD, None), 0),
        snapshot_bytes=found.get((SNAPSHOTS, "data"), 0),
        commit_log=space("commitlog"),
    )
