"""`ringkeeper restore`."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer
from pydantic import ValidationError

from services.cli import options, restore_effects
from services.cli.backup_checks import check_name, with_medusa
from services.cli.connection import online
from services.cli.errors import USAGE, CommandError
from services.cli.lookups import ring_record
from services.cli.options import Format
from services.cli.requests import Request
from shared.api.backups import RingRestoreSpec
from shared.api.kinds import CONFIG_MAP, RING_RESTORE
from shared.api.labels import CLUSTER
from shared.api.medusa import Medusa
from shared.api.names import record_name
from shared.api.objects import Key, Obj, key_of
from shared.api.record import stored_format
from shared.api.windows import exactly
from shared.kube.client import Kube


def restore(
    cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The K8ssandra resource.")],
    backup: Annotated[
        str | None,
        typer.Argument(metavar="[BACKUP]", help="A RingBackup, or a backup in its storage."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option("--at", metavar="TIME", help="In place of a backup: a moment, with its zone."),
    ] = None,
    table: Annotated[
        str | None, typer.Option("--table", metavar="KEYSPACE.TABLE", help="Only this table.")
    ] = None,
    keyspace: Annotated[
        str | None, typer.Option("--keyspace", metavar="KEYSPACE", help="Only this keyspace.")
    ] = None,
    as_: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Give it this new name.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Snapshot and truncate the tables that exist.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    restore_auth: Annotated[
        bool,
        typer.Option("--restore-auth", help="Also put the grants back as the backup has them."),
    ] = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Restore a table or a keyspace while the ring serves, or replace all of its data.

    \b
    Examples:
      ringkeeper restore shop monday --table shop.orders --as orders_monday --wait
      ringkeeper restore shop monday --keyspace shop --replace --wait
      ringkeeper restore shop monday --wait      # everything; the ring stops
      ringkeeper restore shop --at 2026-03-01T12:00:00Z --wait
    """
    spec: dict[str, object] = {"cluster": cluster, **_source(backup, at)}
    if at is not None and (table is not None or keyspace is not None or restore_auth):
        cause = "it cannot go with --table, --keyspace or --restore-auth"
        raise CommandError(f"--at restores every table and keeps the grants, so {cause}", USAGE)
    spec |= {"restoreAuth": True} if restore_auth else {}
    spec |= _tables(table, keyspace, as_, replace)
    asked = _validated(spec)
    request = Request(RING_RESTORE, "restore", wait, timeout, output)
    owner = online(kubeconfig, context, lambda kube: with_medusa(kube, namespace, cluster))
    key = key_of(owner)
    if asked.point_in_time and not Medusa.model_validate(owner["spec"]["medusa"]).archives:
        raise CommandError(f"{key} archives no commit logs: medusa.pointInTime.enabled is not true")
    if warning := restore_effects.warning(asked, str(key)):
        if not yes and not sys.stdin.isatty():
            raise CommandError(f"{warning}. Add --yes to go on.", USAGE)
        if not yes and not typer.confirm(f"Warning: {warning}. Go on?", err=True):
            raise CommandError("nothing was done")

    async def action(kube: Kube) -> Obj:
        if asked.tables:
            await _require_a_controller_that_knows_tables(kube, key)
        metadata = {
            "generateName": f"{cluster[:40]}-restore-".replace(".", "-"),
            "namespace": key.namespace,
            "labels": {CLUSTER: cluster},
        }
        return await request.submit(kube, {"metadata": metadata, "spec": spec})

    request.conclude(online(kubeconfig, context, action))


async def _require_a_controller_that_knows_tables(kube: Kube, cluster: Key) -> None:
    """That of release 0.1.0 would overlook `tables`, and restore the whole ring."""
    stored = await kube.get(CONFIG_MAP, Key(cluster.namespace, record_name(cluster.name)))
    if not (stored and await ring_record(kube, cluster)):
        raise CommandError(f"{cluster} has no ring record, so there is no ring to restore into")
    if stored_format(stored) == 1:
        raise CommandError(
            f"{cluster} may still be run by Ringkeeper 0.1.0, which would restore the whole ring "
            f"instead. Upgrade Ringkeeper, and run `ringkeeper task restart {cluster.name}` first"
        )


def _source(backup: str | None, at: str | None) -> Obj:
    if backup is not None and at is None:
        check_name(backup)
        return {"backup": backup}
    if backup is not None or at is None:
        raise CommandError("give either a backup or --at", USAGE)
    example = "such as 2026-03-01T12:00:00Z or 2026-03-01T13:00:00+01:00"
    try:
        moment = datetime.fromisoformat(at)
        if moment.tzinfo is None:
            raise CommandError(f"--at {at} has no zone; give a time {example}", USAGE)
        text = exactly(moment)
    except (ValueError, OverflowError):
        raise CommandError(f"--at takes a time {example}, not {at!r}", USAGE) from None
    if moment > datetime.now(UTC):
        raise CommandError(f"--at {at} is in the future", USAGE)
    return {"pointInTime": text}


def _tables(table: str | None, keyspace: str | None, as_: str | None, replace: bool) -> Obj:
    """An empty value is refused, since leaving it out would replace everything."""
    if table is None and keyspace is None:
        if as_ is not None or replace:
            raise CommandError("--as and --replace need --table or --keyspace", USAGE)
        return {}
    if table is not None and keyspace is not None:
        raise CommandError("give either --table or --keyspace", USAGE)
    if table is not None:
        if table.count(".") != 1:
            raise CommandError(f"--table takes KEYSPACE.TABLE, not {table!r}", USAGE)
        keyspace, table = table.split(".")
    choice = {"keyspace": keyspace, "table": table, "as": as_, "replace": replace or None}
    return {"tables": [{name: value for name, value in choice.items() if value is not None}]}


def _validated(spec: Obj) -> RingRestoreSpec:
    try:
        return RingRestoreSpec.model_validate(spec)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["loc"][:1] == ("tables",) and isinstance(first["input"], str):
            cause = f"{first['input']!r} is not a name of 1 to 222 letters, digits and underscores"
        elif first["loc"] == ("cluster",):
            cause = f"{first['input']!r} cannot name a cluster"
        raise CommandError(cause, USAGE) from None
