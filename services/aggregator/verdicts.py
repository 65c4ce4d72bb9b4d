"""Whether each component is ready. A report counts only while someone stands behind it."""

from collections.abc import Iterator, Set

from pydantic import ValidationError

from services.aggregator.snapshot import Snapshot
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import generation_of, is_deleting, uid_of
from shared.api.outline import refusal_of
from shared.api.report import Report, State
from shared.api.services import COMPONENT_SERVICES

# After a restart of the aggregator or of NATS, how long silence proves nothing.
GRACE_SECONDS = 10.0
AWAITING = "AwaitingReport"


def read_spec(snapshot: Snapshot) -> K8ssandraSpec | ValidationError:
    try:
        return K8ssandraSpec.model_validate(snapshot.owner.get("spec"))
    except ValidationError as error:
        return error


def verdicts(snapshot: Snapshot, spec: K8ssandraSpec | ValidationError) -> dict[str, Report | None]:
    """By component that is enabled, or cannot be removed. None if it is too early to say."""
    if isinstance(spec, ValidationError):
        first = spec.errors()[0]
        field = ".".join(map(str, ("spec", *first["loc"])))
        return {"cassandra": _stalled("InvalidSpec", f"{field}: {first['msg']}")}
    if (refusal := refusal_of(snapshot.owner)) and not is_deleting(snapshot.owner):
        # No component acts. Each stays listed, so that its last backup or repair can fall due.
        return dict.fromkeys(spec.enabled_components(), _stalled("InvalidSpec", refusal))
    enabled = {name: _verdict(name, snapshot) for name in spec.enabled_components()}
    return enabled | dict(_stuck_removals(snapshot, enabled.keys()))


def awaiting(component: str, snapshot: Snapshot) -> Report:
    return Report(
        state=State.RECONCILING,
        reason=AWAITING,
        message=f"Waiting for the {COMPONENT_SERVICES[component]} service to report on "
        f"generation {generation_of(snapshot.owner)}.",
    )


def _verdict(component: str, snapshot: Snapshot) -> Report | None:
    settled = snapshot.steady_for >= GRACE_SECONDS
    if not snapshot.connected:
        message = "The aggregator cannot reach NATS, so it hears no service. Check NATS."
        return _stalled("BusUnreachable", message) if settled else None

    service = COMPONENT_SERVICES[component]
    # The watcher comes first: without it the other services fall silent too.
    if snapshot.alive["watcher"] is False:
        return _stalled(
            "WatcherSilent",
            "The watcher service sends no heartbeat, so changes go unseen. "
            "Start it, or read its log.",
        )
    if snapshot.alive[service] is False:
        return _stalled(
            "ServiceSilent",
            f"The {service} service is absent or sends no heartbeat. Start it, or "
            + ("read its log." if component == "cassandra" else f"disable {component}."),
        )
    if snapshot.alive["watcher"] is None or snapshot.alive[service] is None:
        return None

    owner, heard = snapshot.owner, snapshot.reports.get(component)
    if not heard or heard.uid != uid_of(owner) or heard.generation < generation_of(owner):
        return awaiting(component, snapshot) if settled else None
    if heard.generation > generation_of(owner):
        return None  # our own view of the resource is the stale one
    if is_deleting(owner) and heard.report.state is State.READY:
        return Report(state=State.RECONCILING, reason="Deleting", message="Being deleted.")
    return heard.report


def _stuck_removals(snapshot: Snapshot, enabled: Set[str]) -> Iterator[tuple[str, Report]]:
    """A disabled component whose Deployment or Ingress cannot be deleted goes on serving."""
    current = uid_of(snapshot.owner), generation_of(snapshot.owner)
    for name in sorted(snapshot.reports.keys() - enabled):
        heard = snapshot.reports[name]
        is_stalled = heard.report.state is State.STALLED
        is_heard = snapshot.alive.get(COMPONENT_SERVICES.get(name, ""))
        if is_stalled and is_heard and (heard.uid, heard.generation) == current:
            yield name, heard.report


def _stalled(reason: str, message: str) -> Report:
    return Report(state=State.STALLED, reason=reason, message=message)
