"""The statements that the controller needs. Each can be repeated, and users' text stays text."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from services.cassandra.model.ring import Keyspace
from services.cassandra.model.schema import literal, quoted
from shared.api.placement import BY_DATACENTER
from shared.api.reserved import DEFAULT_ROLE
from shared.cql.client import Consistency, Cql, CqlError, ErrorCode
from shared.cql.credentials import Credentials

DEFAULT_SUPERUSER = Credentials(DEFAULT_ROLE, "cassandra")

# Recent patch releases let a role's password be set once in five seconds.
PASSWORD_TRIES = 8
PASSWORD_PAUSE_SECONDS = 1.0
# By default a member keeps a role's hash for this long, and judges logins by it.
CACHE_SECONDS = 2.0


@dataclass(frozen=True)
class RoleRow:
    can_login: bool
    is_superuser: bool
    salted_hash: str | None = field(repr=False)
    password_set: int = 0  # in seconds since 1970


async def read_keyspaces(cql: Cql) -> dict[str, Keyspace]:
    """As this node's schema has them."""
    rows = await cql.execute("SELECT keyspace_name, replication FROM system_schema.keyspaces")
    tables: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for kind in ("table", "view"):
        query = f"SELECT keyspace_name, {kind}_name, gc_grace_seconds FROM system_schema.{kind}s"
        for row in await cql.execute(query):
            tables[row["keyspace_name"]][row[f"{kind}_name"]] = row["gc_grace_seconds"]
    options = {row["keyspace_name"]: dict(row["replication"]) for row in rows}
    return {name: _keyspace(each, tables[name]) for name, each in options.items()}


async def read_tokens(cql: Cql) -> dict[str, tuple[int, ...]]:
    """Of this node and its peers, by host ID."""
    return {
        str(row["host_id"]): tuple(sorted(map(int, row["tokens"])))
        for table in ("peers_v2", "local")
        for row in await cql.execute(f"SELECT host_id, tokens FROM system.{table}")
        if row["host_id"] and row["tokens"]
    }


async def read_roles(cql: Cql) -> dict[str, RoleRow]:
    """From the table, as LIST ROLES answers from a cache and has no hashes."""
    query = (
        "SELECT role, can_login, is_superuser, salted_hash, writetime(salted_hash) AS password_set"
        " FROM system_auth.roles"
    )
    return {
        row["role"]: RoleRow(
            bool(row["can_login"]),
            bool(row["is_superuser"]),
            row["salted_hash"],
            (row["password_set"] or 0) // 10**6,
        )
        async for row in cql.scan(query, consistency=Consistency.LOCAL_QUORUM)
    }


async def create_keyspace(cql: Cql, keyspace: str, replicas: Mapping[str, int]) -> None:
    options = _replication(keyspace, replicas)
    await cql.execute(f"CREATE KEYSPACE IF NOT EXISTS {quoted(keyspace)} WITH {options}")


async def set_replication(cql: Cql, keyspace: str, replicas: Mapping[str, int]) -> None:
    """A datacenter that is left out, or given 0, keeps no replica."""
    options = _replication(keyspace, replicas)
    await cql.execute(f"ALTER KEYSPACE {quoted(keyspace)} WITH {options}")


async def set_own_replication(
    cql: Cql, keyspace: str, replicas: Mapping[str, int], foreign: Collection[str]
) -> None:
    """The statement replaces the whole map, so the others' entries are read just before it."""
    query = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = "
    for row in await cql.execute(query + literal(keyspace)):
        stored = dict(row["replication"])
        if (strategy := stored.pop("class").rpartition(".")[2]) != BY_DATACENTER:
            raise CqlError(f"keyspace {keyspace} uses {strategy}, and the ring is shared")
        theirs = {name: factor for name, factor in stored.items() if name in foreign}
        ours = {name: count for name, count in replicas.items() if name not in foreign}
        options = _replication(keyspace, ours, theirs)
        await cql.execute(f"ALTER KEYSPACE {quoted(keyspace)} WITH {options}")


def role_problem(credentials: Credentials) -> str | None:
    """Why Cassandra could not have this role, if so."""
    if not credentials.username or not credentials.password:
        return "a role needs a name and a password"
    if "\0" in credentials.username + credentials.password:
        return "a role's name and password cannot hold a NUL character"
    if "'" in credentials.username:
        # Cassandra pastes the name, unquoted, into statements of its own, and fails halfway.
        return "a role's name cannot hold an apostrophe"
    return None


async def create_superuser(cql: Cql, credentials: Credentials) -> bool:
    """Make it a superuser with this password, whatever it was. Return whether it existed."""
    if problem := role_problem(credentials):
        raise CqlError(problem)
    role = f"{literal(credentials.username)} WITH PASSWORD = {literal(credentials.password)}"
    if cql.role == credentials.username:  # no role may set its own superuser status
        await set_password(cql, f"ALTER ROLE {role}")
        return True
    role += " AND LOGIN = true AND SUPERUSER = true"
    try:
        await set_password(cql, f"CREATE ROLE {role}")
    except CqlError as error:
        if error.code != ErrorCode.INVALID or not str(error).endswith("already exists"):
            raise
        await set_password(cql, f"ALTER ROLE {role}")
        return True
    return False


async def disable_login(cql: Cql, name: str) -> None:
    """Its open connections, and roles that inherit from it, keep their rights.

    The password changes too, since Stargate checks nothing else.
    """
    password = literal(secrets.token_urlsafe(32))
    await set_password(
        cql, f"ALTER ROLE {literal(name)} WITH PASSWORD = {password} AND LOGIN = false"
    )


async def disable_default_superuser(cql: Cql) -> None:
    """Run as another superuser. Dropped, the role could be created again by a starting node."""
    password = literal(secrets.token_urlsafe(32))
    await set_password(
        cql,
        f"ALTER ROLE {literal(DEFAULT_SUPERUSER.username)} WITH PASSWORD = {password}"
        " AND LOGIN = false AND SUPERUSER = false",
    )


async def set_password(cql: Cql, statement: str) -> None:
    for tries_left in reversed(range(PASSWORD_TRIES)):
        try:
            await cql.execute(statement)
        except CqlError as error:
            if error.code != ErrorCode.OVERLOADED or not tries_left:
                raise
            await asyncio.sleep(PASSWORD_PAUSE_SECONDS)
        else:
            return


def _replication(
    keyspace: str, replicas: Mapping[str, int], verbatim: Mapping[str, str] | None = None
) -> str:
    if reserved := {"class", "replication_factor"} & replicas.keys():
        raise CqlError(f"Cassandra cannot replicate to a datacenter named {min(reserved)!r}")
    factors = [f"{literal(name)}: {count:d}" for name, count in sorted(replicas.items()) if count]
    factors += [f"{literal(name)}: {literal(text)}" for name, text in (verbatim or {}).items()]
    if not factors:
        raise CqlError(f"keyspace {keyspace} would be left with no replica")
    options = ", ".join(["'class': 'NetworkTopologyStrategy'", *factors])
    return f"replication = {{{options}}}"


def _keyspace(replication: dict[str, str], tables: Mapping[str, int]) -> Keyspace:
    strategy = replication.pop("class").rpartition(".")[2]
    # "3/1" is three replicas, one of them transient. Other strategies may have other options.
    counts = {name: value.partition("/")[0] for name, value in replication.items()}
    replicas = {name: int(n) for name, n in counts.items() if n.isdecimal()}
    return Keyspace(strategy, replicas, bool(tables), tables)
