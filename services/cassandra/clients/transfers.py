"""Making a decommission or a rebuild stream every range, whatever an earlier one has.

Cassandra notes each range that a peer has received, and never sends it to that peer again. A member
that restarts halfway is normal again and takes writes, which the peer would then never get
(CASSANDRA-16290, in 4.0, 4.1 and 5.0). Likewise it never fetches a range that it once fetched.
"""

from services.cassandra.model.schema import literal
from shared.cql.client import Cql, CqlError

_TABLE = "system.transferred_ranges_v2"
_AVAILABLE = "system.available_ranges_v2"
_DECOMMISSION = "Unbootstrap"


async def forget_transferred_ranges(cql: Cql) -> None:
    """On this node only. TRUNCATE would need every member of the ring to be up."""
    for keyspace in await _noted_keyspaces(cql):
        await cql.execute(
            f"DELETE FROM {_TABLE} WHERE operation = {literal(_DECOMMISSION)}"
            f" AND keyspace_name = {literal(keyspace)}"
        )
    if await _noted_keyspaces(cql):
        raise CqlError(f"{_TABLE} keeps rows that were deleted, so the node's clock is behind them")


async def forget_available_ranges(cql: Cql) -> None:
    for row in await cql.execute(f"SELECT keyspace_name FROM {_AVAILABLE}"):
        keyspace = literal(row["keyspace_name"])
        await cql.execute(f"DELETE FROM {_AVAILABLE} WHERE keyspace_name = {keyspace}")
    if await cql.execute(f"SELECT keyspace_name FROM {_AVAILABLE}"):
        raise CqlError(f"{_AVAILABLE} keeps rows that were deleted; another rebuild may be running")


async def _noted_keyspaces(cql: Cql) -> set[str]:
    rows = await cql.execute(f"SELECT operation, keyspace_name FROM {_TABLE}")
    return {row["keyspace_name"] for row in rows if row["operation"] == _DECOMMISSION}
