"""The statements on the lock that the sites of one ring share."""

from collections.abc import Mapping
from datetime import UTC, datetime

from services.cassandra.clients import statements
from services.cassandra.model.ring_lock import LockChange, RingLock
from services.cassandra.model.schema import literal
from shared.api.phrases import clock
from shared.api.site import LOCK_KEYSPACE, LOCK_TABLE
from shared.cql.client import Consistency, Cql, CqlError

_TABLE = f"{LOCK_KEYSPACE}.{LOCK_TABLE}"
_ROW = "name = 'ring'"
# Before 5.0, a table that two sites create at once would get two IDs, and split the schema.
_TABLE_ID = "6f1d3c52-8a47-4be0-9c15-72e4a0d9b683"
_TRIES = 4


async def create(cql: Cql, replicas: Mapping[str, int]) -> None:
    await statements.create_keyspace(cql, LOCK_KEYSPACE, replicas)
    await cql.execute(
        f"CREATE TABLE IF NOT EXISTS {_TABLE} (name text PRIMARY KEY, version bigint, holder text,"
        " id text, operation text, since text, waiting text, datacenters text)"
        f" WITH gc_grace_seconds = 864000 AND ID = {_TABLE_ID}"
    )


async def read(cql: Cql, consistency: Consistency) -> RingLock:
    columns = "version, holder, id, operation, since, waiting, datacenters"
    query = f"SELECT {columns} FROM {_TABLE} WHERE {_ROW}"
    for row in await cql.execute(query, consistency=consistency):
        try:
            return RingLock(
                version=int(row["version"]),
                holder=row["holder"] or "",
                id=row["id"] or "",
                operation=row["operation"] or "",
                since=datetime.fromisoformat(row["since"]).astimezone(UTC),
                waiting=tuple((row["waiting"] or "").split()),
                datacenters=tuple((row["datacenters"] or "").split()),
            )
        except (TypeError, ValueError):
            raise CqlError(
                f"its row was edited by hand; run DELETE FROM {_TABLE} WHERE {_ROW} IF EXISTS"
            ) from None
    return RingLock()


async def change(cql: Cql, wanted: LockChange) -> RingLock:
    """Returns the row as a quorum of the whole ring has agreed on it."""
    for _ in range(_TRIES):
        before = await read(cql, Consistency.SERIAL)
        after = wanted.applied_to(before, datetime.now(UTC))
        if after == before or await _swap(cql, before, after):
            return after
    raise CqlError("other sites keep changing it")


async def _swap(cql: Cql, before: RingLock, after: RingLock) -> bool:
    """Every column is written, so that one change fills a replica that was added empty."""
    texts = {
        "holder": after.holder,
        "id": after.id,
        "operation": after.operation,
        "since": clock(after.since),
        "waiting": " ".join(after.waiting),
        "datacenters": " ".join(after.datacenters),
    }
    columns = ", ".join(f"{name} = {literal(text)}" for name, text in texts.items())
    (row,) = await cql.execute(
        f"UPDATE {_TABLE} SET version = {after.version:d}, {columns} WHERE {_ROW}"
        f" IF version = {before.version or 'null'}",
        consistency=Consistency.QUORUM,
    )
    return bool(row["[applied]"])
