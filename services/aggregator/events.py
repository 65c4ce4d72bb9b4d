"""Kubernetes Events, from the difference between the stored status and the next one.

Nothing is remembered between passes, so a restart repeats nothing. An Event is named after what
happened, so the API server refuses a second telling.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from shared.api.conditions import condition, holding
from shared.api.kinds import K8SSANDRA
from shared.api.objects import Obj, key_of, uid_of
from shared.api.phrases import clock, shortened
from shared.api.report import OperationStatus, PastOperation
from shared.api.status import K8ssandraStatus

_MESSAGE_LIMIT = 1024


@dataclass(frozen=True)
class _Happening:
    reason: str
    message: str
    occasion: str  # tells it from others with the same reason
    warning: bool = False


def events(
    owner: Obj, old: K8ssandraStatus, new: K8ssandraStatus, now: datetime
) -> tuple[Obj, ...]:
    created = datetime.fromisoformat(owner["metadata"]["creationTimestamp"])
    happenings = (
        *_operations(old, new, created),
        *_transitions(old, new, owner["metadata"]["resourceVersion"]),
    )
    return tuple(_event(owner, each, now) for each in happenings)


def _transitions(old: K8ssandraStatus, new: K8ssandraStatus, version: str) -> Iterator[_Happening]:
    ready = condition(new, "Ready")
    if ready and new.ready and not old.ready:
        yield _Happening("Ready", ready.message, version)
    if ready and old.ready and not new.ready:
        # Following an edit is no cause for alarm.
        unasked = old.observed_generation == new.observed_generation
        yield _Happening("NotReady", f"{ready.reason}: {ready.message}", version, unasked)
    for name in ("Stalled", "Degraded"):
        before, after = holding(old, name), holding(new, name)
        if after and (not before or before.reason != after.reason):
            yield _Happening(name, f"{after.reason}: {after.message}", version, warning=True)


def _operations(
    old: K8ssandraStatus, new: K8ssandraStatus, created: datetime
) -> Iterator[_Happening]:
    told = {each.id for each in old.recent_operations}
    for past in sorted(new.recent_operations, key=lambda each: each.finished):
        # A retained ring brings along the history of an earlier resource.
        if past.id not in told and past.finished >= created:
            seconds = (past.finished - past.started).total_seconds()
            detail = f": {past.detail}" if past.detail else "."
            yield _Happening(
                f"Operation{past.outcome}",
                f"{_title(past)} {past.outcome.lower()} after {seconds:.0f} s{detail}",
                past.id,
                warning=past.outcome != "Succeeded",
            )
    live = new.operation
    if live and not (old.operation and old.operation.id == live.id):
        yield _Happening("OperationStarted", f"{_title(live)} started: {live.cause}", live.id)


def _title(operation: OperationStatus | PastOperation) -> str:
    return f"{operation.type} of {operation.node}" if operation.node else operation.type


def _event(owner: Obj, happening: _Happening, now: datetime) -> Obj:
    key = key_of(owner)
    identity = "\0".join((uid_of(owner), happening.reason, happening.occasion))
    timestamp = clock(now)
    return {
        "metadata": {
            "namespace": key.namespace,
            "name": f"{key.name}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}",
        },
        "involvedObject": {
            "apiVersion": K8SSANDRA.api_version,
            "kind": K8SSANDRA.name,
            "namespace": key.namespace,
            "name": key.name,
            "uid": uid_of(owner),
        },
        "type": "Warning" if happening.warning else "Normal",
        "reason": happening.reason,
        "message": shortened(happening.message, _MESSAGE_LIMIT),
        "source": {"component": "ringkeeper"},
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
        "count": 1,
    }
