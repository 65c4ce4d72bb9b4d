"""Keeping cass-operator's hands off a datacenter, while it runs on for its others. Pure.

It reconciles no CassandraDatacenter before its `status.quietPeriod`, not even one that is deleted,
and only runs that one's tasks. So the resource can stay, and handing it back is one more write.
"""

from collections.abc import Iterator

from services.cli.adoption import kinds
from services.cli.errors import CommandError
from shared.api.objects import Obj, annotations_of, name_of
from shared.api.steps import Patch, SetStatus

OWNERS = (kinds.CLUSTER.name, kinds.DATACENTER.name)
FAR_OFF = "2100-01-01T00:00:00Z"
# It says why the operator is idle, and its removal is the event that wakes the operator again.
HELD = "ringkeeper.dev/being-adopted"
_FINALIZER = "finalizer.cassandra.datastax.com"
_NO_FINALIZER = "cassandra.datastax.com/no-finalizer"

DescribedWrite = tuple[str, Patch | SetStatus]


def hold(datacenter: Obj) -> Iterator[DescribedWrite]:
    """A pass that was under way may end by shortening the period, so it is checked at each step."""
    name, status = name_of(datacenter), datacenter.get("status") or {}
    if status.get("quietPeriod") != FAR_OFF:
        quiet = SetStatus(kinds.DATACENTER, datacenter, {**status, "quietPeriod": FAR_OFF})
        yield f"Hold cass-operator off {name}.", quiet
    yield from _mark(datacenter)  # second, since it wakes the operator


def confirm(written: Obj, wanted: Obj) -> None:
    """The API server silently drops a field of the status that the definition lacks."""
    if (written.get("status") or {}).get("quietPeriod") != wanted.get("quietPeriod"):
        raise CommandError(
            f"CassandraDatacenter {name_of(written)} keeps no status.quietPeriod, so its operator "
            "cannot be held off. Run this with --take-back, and upgrade cass-operator"
        )


def resume(datacenter: Obj) -> Iterator[DescribedWrite]:
    name, status = name_of(datacenter), dict(datacenter.get("status") or {})
    if status.pop("quietPeriod", None) == FAR_OFF:
        yield from _mark(datacenter)
        yield f"Let cass-operator manage {name}.", SetStatus(kinds.DATACENTER, datacenter, status)
    if HELD in annotations_of(datacenter):
        yield f"Unmark CassandraDatacenter {name}.", _annotate(datacenter, {HELD: None})


def disarm(datacenter: Obj) -> Iterator[DescribedWrite]:
    """The finalizer would delete the claims that it finds by label, and while held never ends."""
    finalizers = datacenter["metadata"].get("finalizers", ())
    if _FINALIZER in finalizers:
        others = [each for each in finalizers if each != _FINALIZER]
        metadata = {"finalizers": others, "annotations": {_NO_FINALIZER: "true"}}
        patch = Patch(kinds.DATACENTER, datacenter, {"metadata": metadata})
        yield f"Remove cass-operator's finalizer from {name_of(datacenter)}.", patch


def _mark(datacenter: Obj) -> Iterator[DescribedWrite]:
    if HELD not in annotations_of(datacenter):
        message = f"Mark CassandraDatacenter {name_of(datacenter)}."
        yield message, _annotate(datacenter, {HELD: "true"})


def _annotate(datacenter: Obj, annotations: Obj) -> Patch:
    return Patch(kinds.DATACENTER, datacenter, {"metadata": {"annotations": annotations}})
