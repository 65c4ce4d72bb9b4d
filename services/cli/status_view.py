"""Draws the screens of `ringkeeper status`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.console import Group, RenderableType
from rich.text import Text

from services.cli.disk_view import disk_table
from services.cli.hints import where
from services.cli.screen import plain, section, table
from services.cli.text import span
from shared.api.cluster_summary import operation_title, summarize
from shared.api.conditions import holding, read_status
from shared.api.join import ForeignMemberStatus
from shared.api.members import MemberRow
from shared.api.objects import Obj, key_of
from shared.api.phrases import clock, count, listed
from shared.api.report import (
    BackupSummary,
    DatacenterCounts,
    KeyspaceRepair,
    OperationStatus,
    RecoveryWindow,
    State,
)
from shared.api.site import SiteStatus
from shared.workloads.ring_listing import RingListing

_LOOKS = {
    State.READY: ("●", "green"),
    State.RECONCILING: ("◐", "yellow"),
    State.STALLED: ("✖", "red"),
    State.SUSPENDED: ("○", "blue"),
}
_MOST_MEMBERS = 24
_MOST_KEYSPACES = 5
_BAR_WIDTH = 20


def fleet_screen(clusters: Sequence[Obj], now: datetime) -> RenderableType:
    rows = []
    for cluster in clusters:
        status, overall = read_status(cluster), summarize(cluster)
        rows.append(
            (
                *key_of(cluster),
                _badge(overall.state),
                status.members,
                cluster["spec"]["cassandra"]["version"],
                overall.reason,
                operation_title(status.operation) if status.operation else "",
                _oldest_repair(status.repairs, now),
                _ago(status.backups.last_finished, now) if status.backups else "",
                len(status.checkup.findings) if status.checkup else "",
                _age(cluster, now),
            )
        )
    headers = ("namespace", "name", "state", "members", "version", "reason", "operation")
    return table((*headers, "repaired", "backed up", "findings", "age"), rows)


def _oldest_repair(repairs: Sequence[KeyspaceRepair] | None, now: datetime) -> str:
    times = [each.last_repaired for each in repairs or ()]
    if not times:
        return ""
    return _ago(None if None in times else min(filter(None, times)), now)


def cluster_screen(
    cluster: Obj, ring: RingListing, notes: Sequence[str], now: datetime
) -> RenderableType:
    return Group(*_heading(cluster, ring, now), *_sections(cluster, ring.members, notes, now))


def _heading(cluster: Obj, ring: RingListing, now: datetime) -> Iterator[Text]:
    overall, status = summarize(cluster), read_status(cluster)
    cassandra = cluster["spec"]["cassandra"]
    facts = (
        cassandra.get("clusterName"),
        _releases(ring, cassandra["version"]),
        status.members and f"{status.members} members up",
        cluster["spec"].get("paused") and "paused",
        f"age {_age(cluster, now)}",
    )
    yield Text("  ").join(
        (
            plain(key_of(cluster), "bold"),
            _badge(overall.state),
            plain(" · ".join(filter(None, facts)), "dim"),
        )
    )
    if overall.state is not State.READY:
        yield plain(f"{overall.reason}: ", _LOOKS[overall.state][1]) + plain(overall.message)
    if status.checkup and (findings := status.checkup.findings):
        namespace, name = key_of(cluster)
        reasons = listed(dict.fromkeys(each.reason for each in findings))
        yield plain(f"{count(len(findings), 'finding')} before production: ", "yellow") + plain(
            f"{reasons}. See `ringkeeper doctor {name} {where(namespace)}`."
        )


def _releases(ring: RingListing, wanted: str) -> str:
    """What the members run. Without pods, it is what the ring last ran."""
    running = Counter(str(each) for each in ring.versions.values() if each)
    ordered = sorted(running, key=lambda each: [int(n) for n in re.findall(r"[0-9]{1,9}", each)])
    if len(ordered) > 1:
        actual: str | None = ", ".join(f"{v} on {count(running[v], 'member')}" for v in ordered)
    else:
        actual = ordered[0] if ordered else ring.ring_version
    if not actual:
        return f"the spec asks for Cassandra {wanted}"
    return f"Cassandra {actual}" + ("" if actual == wanted else f"; the spec asks for {wanted}")


def _sections(
    cluster: Obj, members: Sequence[MemberRow], notes: Sequence[str], now: datetime
) -> Iterator[RenderableType]:
    status = read_status(cluster)
    if status.operation:
        yield section("Operation", _operation(status.operation, now))
    concerns = [(each.reason, each.message) for each in status.warnings]
    if degraded := holding(status, "Degraded"):
        concerns.insert(0, (degraded.reason, degraded.message))
    concerns += (("NotShown", note) for note in notes)
    if concerns:
        lines = ((plain(reason, "yellow"), message) for reason, message in concerns)
        yield section("Warnings", table(("", ""), lines))
    if status.components:
        overall = summarize(cluster)
        said = "" if overall.state is State.READY else overall.message  # in the heading
        components = (
            (_mark(name, each.ready), each.reason, "" if each.message in said else each.message)
            for name, each in status.components.items()
        )
        yield section("Components", table(("", "", ""), components))
    if status.datacenters:
        counts = ((d.name, d.size, d.members, d.up, d.updated, _bar(d)) for d in status.datacenters)
        headers = ("name", "wanted", "members", "up", "updated", "")
        yield section("Datacenters", table(headers, counts))
    if members:
        yield section("Members", _members(members, now))
    if status.foreign_members:
        yield section("Members that others manage", _foreign_members(status.foreign_members))
    if status.site:
        yield section(f"Site {status.site.name}", table(("", ""), _lock(status.site)))
    if status.disks:
        yield section("Disks", disk_table(status.disks, now))
    if upkeep := [*_backup(status.backups, now), *_repairs(status.repairs, now)]:
        yield section("Repair and backup", table(("", "", "", ""), upkeep))
    if status.backups and status.backups.recoverable:
        yield section("Points in time", table(("", ""), _windows(status.backups.recoverable)))


def _windows(windows: Sequence[RecoveryWindow]) -> Iterator[Sequence[object]]:
    for each in windows:
        yield "Recoverable", f"{clock(each.since)} to {clock(each.until) if each.until else 'now'}"
        if each.ended_by:
            yield plain("Gap", "yellow"), each.ended_by


def _backup(backups: BackupSummary | None, now: datetime) -> Iterator[Sequence[object]]:
    if backups:
        ages = _ago(backups.last_finished, now), _due(backups.due_by, now)
        yield plain("Backup", "dim"), backups.last_name or "", *ages


def _repairs(repairs: Sequence[KeyspaceRepair] | None, now: datetime) -> Iterator[Sequence[object]]:
    ranked = _most_urgent_first(repairs or ())
    for each in ranked[:_MOST_KEYSPACES]:
        ages = _ago(each.last_repaired, now), _due(each.due_by, now)
        yield plain("Repair", "dim"), each.keyspace, *ages
    if ranked[_MOST_KEYSPACES:]:
        yield "", plain(f"and {len(ranked) - _MOST_KEYSPACES} more, due later", "dim"), "", ""


def _ago(moment: datetime | None, now: datetime) -> str:
    return f"{span(now - moment)} ago" if moment else "never"


def _due(moment: datetime | None, now: datetime) -> Text:
    if moment and moment < now:
        return plain(f"overdue by {span(now - moment)}", "red")
    return plain(f"due in {span(moment - now)}" if moment else "", "dim")


def _most_urgent_first(repairs: Sequence[KeyspaceRepair]) -> list[KeyspaceRepair]:
    return sorted(repairs, key=lambda each: each.due_by.timestamp() if each.due_by else math.inf)


def _operation(operation: OperationStatus, now: datetime) -> RenderableType:
    title = plain(operation_title(operation)) + plain(f"  for {span(now - operation.since)}", "dim")
    rows = [(plain("Doing", "dim"), title), (plain("Because", "dim"), plain(operation.cause))]
    if operation.blocked_by:
        rows.append((plain("Waiting", "yellow"), plain(operation.blocked_by)))
    return table(("", ""), rows)


def _members(members: Sequence[MemberRow], now: datetime) -> RenderableType:
    # A large ring would scroll its few troubled members off the screen.
    chosen = {m.pod for m in sorted(members, key=lambda m: m.state == "Ready")[:_MOST_MEMBERS]}
    rows = (
        (
            _mark(each.pod, each.state == "Ready"),
            f"{each.datacenter}/{each.rack}",
            plain(each.state, "" if each.state == "Ready" else "yellow"),
            each.address or "",
            (each.host_id or "")[:8],
            each.node or "",
            each.restarts,
            span(now - each.created) if each.created else "",
        )
        for each in members
        if each.pod in chosen
    )
    shown = table(("pod", "rack", "state", "address", "host", "node", "restarts", "age"), rows)
    if hidden := len(members) - len(chosen):
        return Group(shown, plain(f"and {hidden} more; -o json lists them all", "dim"))
    return shown


def _lock(site: SiteStatus) -> Iterator[Sequence[object]]:
    if (lock := site.lock) is None:
        yield "Lock", "free"
    else:
        yield "Lock", f"{lock.id}, held by {lock.site} since {clock(lock.since)}"
        yield "For", lock.operation
    if site.waiting:
        yield "Waiting", ", ".join(site.waiting)


def _foreign_members(members: Sequence[ForeignMemberStatus]) -> RenderableType:
    chosen = sorted(members, key=lambda each: each.state == "Up")[:_MOST_MEMBERS]
    rows = (
        (
            _mark(each.address, each.state == "Up"),
            f"{each.datacenter}/{each.rack}",
            plain(each.state, "" if each.state == "Up" else "yellow"),
            each.host_id[:8],
            each.release,
        )
        for each in chosen
    )
    shown = table(("address", "rack", "state", "host", "release"), rows)
    if hidden := len(members) - len(chosen):
        return Group(shown, plain(f"and {hidden} more; -o json lists them", "dim"))
    return shown


def _badge(state: State) -> Text:
    symbol, colour = _LOOKS[state]
    return plain(f"{symbol} {state}", f"bold {colour}")


def _mark(name: str, good: bool) -> Text:
    return Text.assemble(("● ", "green") if good else ("○ ", "yellow"), plain(name))


def _bar(counts: DatacenterCounts) -> Text:
    total = max(counts.size, counts.members)
    width = min(total, _BAR_WIDTH)
    up = counts.up * width // total if total else 0
    return Text.assemble(("■" * up, "green"), ("□" * (width - up), "yellow"))


def _age(cluster: Obj, now: datetime) -> str:
    return span(now - datetime.fromisoformat(cluster["metadata"]["creationTimestamp"]))
