"""Asking a node over CQL what ring it is in. Nothing here writes."""

from ipaddress import ip_address
from typing import Any

from services.cassandra.clients import statements
from services.cassandra.model.schema import literal
from services.cassandra.model.survey import Peer, Survey
from shared.api.join import ForeignMember
from shared.cql.client import Cql, CqlError, ErrorCode

_NODE = "host_id, data_center, rack, release_version, schema_version, tokens"
_MODE = "storage_compatibility_mode"
_DEFAULT_MODE = "CASSANDRA_4"  # 5.0 shows none where its cassandra.yaml leaves that out


class Unsupported(Exception):
    """Its argument is the node's release, which is too old to be asked for more."""


async def read_peers(cql: Cql) -> dict[str, Peer]:
    """Each owner of tokens that this node knows, itself included, by host ID."""
    places = {"peers_v2": ("peer", "peer_port"), "local": ("broadcast_address", "broadcast_port")}
    return {
        str(row["host_id"]): _peer(row, row[address], row[port])
        for table, (address, port) in places.items()
        for row in await cql.execute(f"SELECT {_NODE}, {address}, {port} FROM system.{table}")
        if row["host_id"] and row["tokens"] and row["data_center"]
    }


async def read_survey(cql: Cql) -> Survey:
    (local,) = await cql.execute(
        "SELECT host_id, cluster_name, partitioner, release_version, schema_version"
        " FROM system.local"
    )
    if local["release_version"].startswith(("2.", "3.")):  # these lack the tables below
        raise Unsupported(local["release_version"])
    keyspaces = await statements.read_keyspaces(cql)
    (after,) = await cql.execute("SELECT schema_version FROM system.local")
    is_steady = after["schema_version"] == local["schema_version"]
    is_superuser = cql.role is None or await _is_superuser(cql, cql.role)
    settings = await read_settings(cql) if is_superuser else {}
    return Survey(
        host_id=str(local["host_id"]),
        cluster_name=local["cluster_name"],
        partitioner=local["partitioner"].rpartition(".")[2],
        schema=str(local["schema_version"]) if is_steady else "",
        peers=await read_peers(cql),
        keyspaces=keyspaces,
        asks_password=cql.role is not None,
        is_superuser=is_superuser,
        snitch=settings.get("endpoint_snitch", "").rpartition(".")[2],
        internode_encryption=settings.get("server_encryption_options_internode_encryption", ""),
        storage_mode=(settings.get(_MODE) or _DEFAULT_MODE) if _MODE in settings else "",
    )


async def _is_superuser(cql: Cql, role: str) -> bool:
    query = f"SELECT is_superuser FROM system_auth.roles WHERE role = {literal(role)}"
    try:
        return any(row["is_superuser"] for row in await cql.execute(query))
    except CqlError as error:
        if error.code != ErrorCode.UNAUTHORIZED:
            raise
        return False


async def read_settings(cql: Cql) -> dict[str, str]:
    """From 4.1 a section's keys follow a dot, and in 4.0 an underscore."""
    rows = await cql.execute("SELECT name, value FROM system_views.settings")
    return {row["name"].replace(".", "_"): row["value"] or "" for row in rows}


def _peer(row: dict[str, Any], address: str, port: int) -> Peer:
    member = ForeignMember(
        datacenter=row["data_center"],
        rack=row["rack"] or "",
        address=str(ip_address(address)),
        release=row["release_version"] or "",
    )
    return Peer(member, port, tuple(sorted(map(int, row["tokens"]))), str(row["schema_version"]))
