"""A table of large rows that do not compress, written and read through the stock driver."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from random import Random

from cassandra import ConsistencyLevel
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, ExecutionProfile, Session
from cassandra.cluster import Cluster as Driver
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.policies import RoundRobinPolicy

from tests.support.cluster import Cluster

ROW_BYTES = 100_000
_AT_ONCE = 8


def fill(cluster: Cluster, table: str, rows: int) -> dict[int, int]:
    """Returns each row's checksum. Every replica has every row, and no compaction runs."""
    cluster.cql(
        f"CREATE TABLE {table} (id int PRIMARY KEY, data blob) WITH compaction ="
        " {'class': 'SizeTieredCompactionStrategy', 'enabled': 'false'}"
    )
    cluster.agree_on_schema()
    written = {}
    with _session(cluster, ConsistencyLevel.ALL) as session:
        insert = session.prepare(f"INSERT INTO {table} (id, data) VALUES (?, ?)")
        for first in range(0, rows, 500):
            keys = range(first, min(first + 500, rows))
            some = {key: Random(key).randbytes(ROW_BYTES) for key in keys}
            execute_concurrent_with_args(session, insert, some.items(), _AT_ONCE)
            written |= {key: zlib.crc32(data) for key, data in some.items()}
    return written


def checksums(cluster: Cluster, table: str, keys: Iterable[int]) -> dict[int, int]:
    """Asks the members in turn, for one replica's answer: a quorum would hide an empty replica."""
    with _session(cluster, ConsistencyLevel.LOCAL_ONE) as session:
        select = session.prepare(f"SELECT id, data FROM {table} WHERE id = ?")
        found, wanted = {}, [(key,) for key in keys]
        for first in range(0, len(wanted), 500):
            some = wanted[first : first + 500]
            for _, rows in execute_concurrent_with_args(session, select, some, _AT_ONCE):
                found |= {row.id: zlib.crc32(row.data) for row in rows}
        return found


@contextmanager
def _session(cluster: Cluster, consistency: int) -> Iterator[Session]:
    user = cluster.superuser
    profile = ExecutionProfile(RoundRobinPolicy(), None, consistency, request_timeout=120)
    with Driver(
        cluster.addresses,
        auth_provider=PlainTextAuthProvider(user.username, user.password),
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        protocol_version=4,
        connect_timeout=30,
        control_connection_timeout=30,
        schema_metadata_enabled=False,
    ) as driver:
        yield driver.connect(wait_for_all_pools=True)
