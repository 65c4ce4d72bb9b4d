"""What `ringkeeper history` lists, and whom it names."""

from datetime import UTC, datetime

import pytest

from services.cli.actors import REQUESTED_BY, edits_of
from services.cli.timeline import Sources, entries_of
from shared.api import backup_record, labels
from shared.api.backups import SCHEDULE
from shared.api.medusa import Storage
from shared.api.record import RingRecord
from shared.api.report import PastOperation


def at(hour):
    return datetime(2026, 3, 1, hour, tzinfo=UTC)


def record(*causes):
    past = [
        PastOperation(
            id="1", type="Restart", cause=each, started=at(2), finished=at(3), outcome="Succeeded"
        )
        for each in causes
    ]
    return RingRecord.model_construct(history=past)


def wrote(manager, hour, fields):
    return {"manager": manager, "time": at(hour).isoformat(), "fieldsV1": fields}


def request(kind, name, created=1, status=None, **metadata):
    managers = [
        wrote("ringkeeper", 0, {"f:status": {"f:phase": {}}}),
        wrote("kubectl-create", 1, {"f:spec": {".": {}, "f:cluster": {}}}),
    ]
    metadata |= {"name": name, "uid": name, "managedFields": managers}
    metadata["creationTimestamp"] = at(created).isoformat()
    return {"kind": kind, "metadata": metadata, "spec": {"cluster": "shop"}, "status": status}


@pytest.mark.parametrize(
    ("cause", "task", "by"),
    [
        ("heapSize changed", {}, "operator"),
        ("RingTask roll", {}, "kubectl-create"),
        ("RingTask roll", {"annotations": {REQUESTED_BY: "alice"}}, "alice"),
        ("RingTask roll", {"labels": {labels.COMPONENT: "machines"}}, "machines"),
        ("RingTask roll", {"created": 4}, None),
        ("RingTask deleted", {}, None),
        ("RingRestore roll, backup monday", {}, None),
    ],
)
def test_an_operation_names_who_asked_and_never_guesses(cause, task, by):
    (entry,) = entries_of(Sources(record(cause), requests=[request("RingTask", "roll", **task)]))
    assert entry.by == by


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ([("RemoveSite", "dc2"), ("Removesite", "0 members")], ["dc2"]),
        ([("Replace", "shop-0"), ("Replace", "1 member")], ["shop-0"]),
        ([("Restart", "a"), ("Restart", "b"), ("Restart", "2 members")], ["a", "b", "2 members"]),
    ],
)
def test_a_task_of_one_operation_is_listed_once(written, shown):
    (entry,) = record("RingTask t").history
    history = [entry.copy_with(type=kind, node=node) for kind, node in written]
    entries = entries_of(Sources(RingRecord.model_construct(history=history)))
    assert [each.node for each in entries] == shown


def test_backups_are_listed_in_their_place_with_or_without_their_resource():
    def recorded(backup, hour, **more):
        status = {"phase": "Succeeded", "started": at(hour), "finished": at(hour), "size": "1 GiB"}
        fingerprint = backup_record.fingerprint(backup)
        location = Storage(provider="s3", bucket="backups")
        return backup_record.BackupEntry.of(
            backup, fingerprint, location=location, status=status, **more
        )

    nightly = request("RingBackup", "nightly-1", labels={SCHEDULE: "nightly"})
    refused = request(
        "RingBackup", "late", status={"phase": "Failed", "message": "No.", "finished": at(5)}
    )
    backups = [recorded(nightly, 4), recorded(request("RingBackup", "gone"), 1, lost=True)]
    entries = entries_of(Sources(record("tls changed"), None, backups, [refused, nightly]))
    assert [(each.cause, each.outcome, each.by) for each in entries] == [
        ("RingBackup gone", "Failed", None),
        ("tls changed", "Succeeded", "operator"),
        ("RingBackup nightly-1", "Succeeded", "schedule nightly"),
        ("RingBackup late", "Failed", "kubectl-create"),
    ]


def test_edits_are_the_writes_to_the_spec():
    managers = [
        wrote("argocd", 2, {"f:spec": {"f:cassandra": {"f:storage": {"f:size": {}}}}}),
        wrote("ringkeeper", 3, {"f:metadata": {"f:finalizers": {}}}),
        wrote("kubectl-edit", 1, {"f:spec": {"f:paused": {}}}),
    ]
    edits = edits_of({"metadata": {"managedFields": managers}})
    assert [(each.by, each.fields) for each in edits] == [
        ("kubectl-edit", ("paused",)),
        ("argocd", ("cassandra.storage",)),
    ]
