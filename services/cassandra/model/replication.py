"""Which keyspaces are Cassandra's own, and how many replicas a keyspace has in each datacenter."""

from collections.abc import Mapping

from services.cassandra.model.ring import Keyspace
from services.cassandra.model.schema import literal, quoted
from shared.api.placement import BY_DATACENTER, LOCAL
from shared.api.site import LOCK_KEYSPACE

AUTH = "system_auth"
DISPOSABLE = ("system_distributed", "system_traces")  # histories, which are not worth a repair
# system_auth is last: once it has empty replicas, a new login may fail until the repair.
SYSTEM_KEYSPACES = (*DISPOSABLE, AUTH)


def replicas_of(keyspaces: Mapping[str, Keyspace], name: str) -> dict[str, int]:
    keyspace = keyspaces.get(name)
    if keyspace is None or keyspace.strategy != BY_DATACENTER:
        return {}
    return {datacenter: count for datacenter, count in keyspace.replicas.items() if count}


def user_keyspaces(keyspaces: Mapping[str, Keyspace]) -> dict[str, Keyspace]:
    return {
        name: keyspace
        for name, keyspace in sorted(keyspaces.items())
        if name not in (*SYSTEM_KEYSPACES, LOCK_KEYSPACE) and keyspace.strategy != LOCAL
    }


def alter_statement(keyspace: str, replicas: Mapping[str, int]) -> str:
    """For a user to run."""
    name = keyspace if keyspace in SYSTEM_KEYSPACES else quoted(keyspace)
    factors = ", ".join(f"{literal(each)}: {n}" for each, n in sorted(replicas.items()))
    return f"ALTER KEYSPACE {name} WITH replication = {{'class': '{BY_DATACENTER}', {factors}}};"
