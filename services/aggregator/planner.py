"""From a K8ssandra, its reports and the heartbeats to its status.

The status is Ready only on positive word from every enabled component about this very UID and
generation. While it is too early to say, what was said about this generation stands.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from services.aggregator import pacing
from services.aggregator.events import events
from services.aggregator.snapshot import Snapshot
from services.aggregator.verdicts import GRACE_SECONDS, awaiting, read_spec, verdicts
from shared.api.conditions import condition, describes, read_status
from shared.api.findings import whole_checkup
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.kinds import K8SSANDRA
from shared.api.objects import Obj, generation_of, name_of, uid_of
from shared.api.outline import refusal_of
from shared.api.report import Concern, Report, State
from shared.api.status import ComponentStatus, Condition, K8ssandraStatus
from shared.api.steps import Plan, SetStatus
from shared.workloads import spec_checks

_Fact = TypeVar("_Fact")

_MOST_FAULTS = 8
_WORST_FIRST = (State.STALLED, State.RECONCILING, State.SUSPENDED, State.READY)
_STATE_CONDITIONS = (State.READY, State.RECONCILING, State.STALLED)


@dataclass(frozen=True)
class Announce:
    """Tell Kubernetes Events and the gauges about a status that has just been stored."""

    status: K8ssandraStatus
    events: tuple[Obj, ...]


def plan(snapshot: Snapshot) -> Plan[Announce]:
    owner = snapshot.owner
    old = read_status(owner)
    spec = read_spec(snapshot)
    judged = verdicts(snapshot, spec)
    grace_left = GRACE_SECONDS - snapshot.steady_for
    undecided = any(verdict is None for verdict in judged.values())
    wake_after = grace_left if undecided and grace_left > 0 else None
    if undecided and describes(old, generation_of(owner)):
        return Plan(wake_after=wake_after)

    components = {name: verdict or awaiting(name, snapshot) for name, verdict in judged.items()}
    # An outline lacks parts of the spec, so it would be found wanting for them.
    whole = spec if isinstance(spec, K8ssandraSpec) and not refusal_of(owner) else None
    new = _status(snapshot, old, components, whole)
    if new == old:
        return Plan(wake_after=wake_after)
    if (delay := pacing.delay(snapshot, old, new)) > 0:
        return Plan(wake_after=min(delay, wake_after or delay))
    # Events follow the write, so that a write refused as stale announces nothing.
    announce = Announce(new, events(owner, old, new, snapshot.now))
    return Plan((SetStatus(K8SSANDRA, owner, new.wire()), announce), wake_after=wake_after)


def _status(
    snapshot: Snapshot,
    old: K8ssandraStatus,
    components: Mapping[str, Report],
    spec: K8ssandraSpec | None,
) -> K8ssandraStatus:
    overall = _overall(components)
    # Counts and operations outlive the generation that they were reported for, so that an edit
    # does not blank them for a moment.
    latest = {
        name: heard.report
        for name in components
        if (heard := snapshot.reports.get(name)) and heard.uid == uid_of(snapshot.owner)
    }
    ring = latest.get("cassandra") or old
    up, wanted = sum(dc.up for dc in ring.datacenters), sum(dc.size for dc in ring.datacenters)
    warnings = tuple(each for report in latest.values() for each in report.warnings)
    if spec:
        faults = islice(spec_checks.faults(spec, name_of(snapshot.owner)), _MOST_FAULTS)
        warnings += tuple(Concern(reason="InvalidField", message=f"{each}.") for each in faults)
    backups = (
        _last_known(latest.get("medusa"), old, lambda each: each.backups)
        if "medusa" in components
        else None
    )
    reported = latest["cassandra"].checkup if "cassandra" in latest else None
    conditions = []
    for state in _STATE_CONDITIONS:
        holds = overall.state is state
        message = overall.message if holds or state is State.READY else ""
        conditions.append(_condition(snapshot, old, state.value, holds, overall.reason, message))
    return K8ssandraStatus(
        observed_generation=max(old.observed_generation, generation_of(snapshot.owner)),
        ready=overall.state is State.READY,
        members=f"{up}/{wanted}" if ring.datacenters else "",
        conditions=(*conditions, _degraded(snapshot, old, latest)),
        components={
            name: ComponentStatus(
                ready=report.state is State.READY, reason=report.reason, message=report.message
            )
            for name, report in components.items()
        },
        datacenters=ring.datacenters,
        foreign_members=ring.foreign_members,
        site=ring.site,
        warnings=warnings if latest else old.warnings,
        operation=ring.operation,
        recent_operations=ring.recent_operations,
        repairs=_last_known(latest.get("reaper"), old, lambda each: each.repairs)
        if "reaper" in components
        else None,
        backups=backups,
        disks=_last_known(latest.get("cassandra"), old, lambda each: each.disks),
        checkup=whole_checkup(spec, backups, reported, old.checkup) if spec else old.checkup,
    )


def _last_known(
    report: Report | None,
    old: K8ssandraStatus,
    read: Callable[[Report | K8ssandraStatus], _Fact | None],
) -> _Fact | None:
    """A repair, a backup or a disk's figures stay while the component that gave them is down."""
    fresh = read(report) if report else None
    return read(old) if fresh is None else fresh


def _overall(components: Mapping[str, Report]) -> Report:
    """The worst component's state and reason, with the words of every one that is not ready."""
    ranked = sorted(components.items(), key=lambda each: _WORST_FIRST.index(each[1].state))
    worst = ranked[0][1]
    if len(ranked) == 1 or worst.state is State.READY:
        return worst
    names_by_message: dict[str, list[str]] = {}
    for name, report in ranked:
        if report.state is not State.READY:
            names_by_message.setdefault(report.message, []).append(name)
    said = (f"{', '.join(names)}: {message}" for message, names in names_by_message.items())
    return worst.copy_with(message=" ".join(said))


def _degraded(snapshot: Snapshot, old: K8ssandraStatus, latest: Mapping[str, Report]) -> Condition:
    if not latest and (before := condition(old, "Degraded")):
        return before.copy_with(observed_generation=generation_of(snapshot.owner))
    concerns = [each for report in latest.values() for each in report.degraded]
    reason = concerns[0].reason if concerns else "NoneReported"
    message = " ".join(each.message for each in concerns)
    return _condition(snapshot, old, "Degraded", bool(concerns), reason, message)


def _condition(
    snapshot: Snapshot, old: K8ssandraStatus, name: str, holds: bool, reason: str, message: str
) -> Condition:
    before = condition(old, name)
    return Condition(
        type=name,
        status="True" if holds else "False",
        reason=reason,
        message=message,
        observed_generation=generation_of(snapshot.owner),
        last_transition_time=before.last_transition_time
        if before and before.status == str(holds)
        else snapshot.now.replace(microsecond=0),
    )
