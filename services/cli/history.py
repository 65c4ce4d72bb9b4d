"""`ringkeeper history`."""

import json
from datetime import UTC, datetime

import typer

from services.cli import options
from services.cli.connection import online
from services.cli.lookups import find_cluster, ring_record
from services.cli.options import Format
from services.cli.screen import plain, show, table
from services.cli.text import printable, span
from services.cli.timeline import Entry, Sources, entries_of, spec_edits
from shared.api import backup_record, kinds
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj
from shared.api.phrases import clock, listed
from shared.kube.client import Kube
from shared.kube.errors import ApiError

_COLOURS = {"Succeeded": "green", "Failed": "red", "Running": ""}


def history(
    name: options.Cluster,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """List a cluster's operations, backups and edits, oldest first, and who asked for each.

    \b
    ringkeeper history shop
    """
    sources = online(kubeconfig, context, lambda kube: _read(kube, namespace, name))
    entries, edits = entries_of(sources), spec_edits(sources)
    if output is Format.JSON:
        live = sources.record.foremost_operation if sources.record else None
        result = {
            "items": [_item(each, each.finished) for each in entries if each.finished],
            "running": live and live.wire(),
            "edits": [
                {"time": clock(each.time), "by": each.by, "fields": each.fields} for each in edits
            ],
        }
        print(json.dumps(result, indent=2))
        return
    rows: list[tuple[str, *tuple[object, ...]]] = [
        (_when(each.time), "Edit", "", "", "", each.by, f"it has set {listed(each.fields)}")
        for each in edits
    ]
    rows += [
        (
            _when(each.started),
            each.type,
            each.node or "",
            span((each.finished or datetime.now(UTC)) - each.started),
            plain(each.outcome, _COLOURS.get(each.outcome, "yellow")),
            each.by or "unknown",
            f"{each.cause} ({each.detail})" if each.detail else each.cause,
        )
        for each in entries
    ]
    rows.sort(key=lambda row: row[0])
    headers = ("started (UTC)", "operation", "node", "took", "outcome", "by", "cause")
    show(table(headers, rows) if rows else plain(f"{name} has had no operation yet."))


async def _read(kube: Kube, namespace: str | None, name: str) -> Sources:
    key = Key(namespace or kube.namespace, name)
    # The record comes first, since it is retained when the resource is deleted.
    record = await ring_record(kube, key)
    if record is None:
        await find_cluster(kube, namespace, name)

    async def readable(kind: Kind, only: str | None = None) -> list[Obj]:
        """The right to read the record is enough for the operations themselves."""
        try:
            if only:
                found = await kube.get(kind, Key(key.namespace, only))
                return [found] if found else []
            everyones = await kube.list(kind, key.namespace)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            typer.echo(printable(f"warning: left out for want of {kind.plural}: {error}"), err=True)
            return []
        return [each for each in everyones if each["spec"]["cluster"] == name]

    request_kinds = (kinds.RING_TASK, kinds.RING_RESTORE, kinds.RING_BACKUP)
    backups = await readable(kinds.CONFIG_MAP, backup_record.record_name(name))
    return Sources(
        record,
        cluster=next(iter(await readable(kinds.K8SSANDRA, name)), None),
        backups=[*backup_record.read_entries(next(iter(backups), None)).values()],
        requests=[each for kind in request_kinds for each in await readable(kind)],
    )


def _item(entry: Entry, finished: datetime) -> Obj:
    return {**entry.wire(), "seconds": (finished - entry.started).total_seconds()}


def _when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
