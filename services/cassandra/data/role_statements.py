"""Reading a role from Cassandra, and changing it. Each change can be repeated."""

from collections.abc import Sequence
from typing import Any

from services.cassandra.clients.secret_logins import SecretLogin
from services.cassandra.clients.statements import set_password
from services.cassandra.data import grants
from services.cassandra.data.memberships import StoredRole
from services.cassandra.data.roles import ChangeRole, Finding
from services.cassandra.model.ring import Login
from services.cassandra.model.schema import literal, quoted
from shared.cql.client import Consistency, Cql

_ALL_TABLES = "*"  # from 4.1


async def read_role(
    cql: Cql, login: SecretLogin, was_verbatim: bool, member_of: Sequence[str] = ()
) -> Finding:
    """From the tables, as the LIST statements answer from caches and a login would be audited."""
    name = login.readings[0].username
    lineage, offered = await _lineage(cql, name), await _lineage(cql, *member_of)
    own = lineage.get(name, {})
    beyond_data = {each: await _other_resources(cql, each) for each in offered}
    chosen, has_password = await login.choose({name: own.get("salted_hash")}, was_verbatim)
    held = await _auth_rows(cql, "resource, permissions", "role_permissions", name)
    return Finding(
        exists=bool(lineage),
        superuser=any(row["is_superuser"] for row in lineage.values()),
        login=Login.ACCEPTED if has_password and own["can_login"] else Login.REFUSED,
        permissions={
            row["resource"]: frozenset(row["permissions"]) for row in held if row["permissions"]
        },
        resources=await _resources(cql),
        verbatim=chosen is not None and chosen == login.verbatim,
        related={
            each: StoredRole(
                frozenset(row["member_of"] or ()),
                bool(row["is_superuser"]),
                beyond_data.get(each, ()),
            )
            for each, row in (lineage | offered).items()
        },
    )


async def change_role(cql: Cql, change: ChangeRole) -> None:
    """Revoking comes first, so that a new password never opens more than the spec grants."""
    role, password = literal(change.credentials.username), literal(change.credentials.password)
    for parent in change.leave:
        await cql.execute(f"REVOKE {literal(parent)} FROM {role}")
    for resource, permissions in change.revoke.items():
        for permission in sorted(permissions):
            await cql.execute(f"REVOKE {permission} ON {_in_cql(resource)} FROM {role}")
    if change.create or change.set_password:
        verb = "CREATE ROLE IF NOT EXISTS" if change.create else "ALTER ROLE"
        await set_password(cql, f"{verb} {role} WITH PASSWORD = {password} AND LOGIN = true")
    for resource, permissions in change.grant.items():
        for permission in sorted(permissions):
            await cql.execute(f"GRANT {permission} ON {_in_cql(resource)} TO {role}")
    for parent in change.join:
        await cql.execute(f"GRANT {literal(parent)} TO {role}")


async def _lineage(cql: Cql, *names: str) -> dict[str, dict[str, Any]]:
    """By name, those of the roles that exist, and all that they inherit from."""
    rows, seen, unread = {}, set(names), list(set(names))
    columns = "can_login, is_superuser, member_of, salted_hash"
    while unread:
        name = unread.pop()
        for row in await _auth_rows(cql, columns, "roles", name):
            rows[name] = row
            unread += set(row["member_of"] or ()) - seen
            seen.update(unread)
    return rows


async def _other_resources(cql: Cql, role: str) -> tuple[str, ...]:
    rows = await _auth_rows(cql, "resource, permissions", "role_permissions", role)
    held = (row["resource"] for row in rows if row["permissions"])
    return tuple(sorted(each for each in held if each.partition("/")[0] != grants.ROOT))


async def _auth_rows(cql: Cql, columns: str, table: str, role: str) -> list[dict[str, Any]]:
    query = f"SELECT {columns} FROM system_auth.{table} WHERE role = {literal(role)}"
    return await cql.execute(query, consistency=Consistency.LOCAL_QUORUM)


async def _resources(cql: Cql) -> frozenset[str]:
    found = {grants.ROOT}
    for schema in ("system_schema", "system_virtual_schema"):
        for row in await cql.execute(f"SELECT keyspace_name FROM {schema}.keyspaces"):
            found |= {
                grants.resource_of(row["keyspace_name"], each) for each in (None, _ALL_TABLES)
            }
        for row in await cql.execute(f"SELECT keyspace_name, table_name FROM {schema}.tables"):
            found.add(grants.resource_of(row["keyspace_name"], row["table_name"]))
    return frozenset(found)


def _in_cql(resource: str) -> str:
    match resource.split("/"):
        case [_, keyspace]:
            return f"KEYSPACE {quoted(keyspace)}"
        case [_, keyspace, table] if table == _ALL_TABLES:
            return f"ALL TABLES IN KEYSPACE {quoted(keyspace)}"
        case [_, keyspace, table]:
            return f"TABLE {quoted(keyspace)}.{quoted(table)}"
    return "ALL KEYSPACES"
