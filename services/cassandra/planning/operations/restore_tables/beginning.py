"""Judging a restore of tables, and writing it into the journal. Nothing is changed before that."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from services.cassandra.model import schema
from services.cassandra.model.commands import CallSidecar, Command, Inspection
from services.cassandra.model.table_commands import DescribeSchema, Description
from services.cassandra.planning import diagnosis, gates, journal
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Wait, waiting
from services.cassandra.planning.operations.restore import matching, restore_sources
from services.cassandra.planning.operations.restore.restore_sources import (
    REFUSED_PAUSE,
    UNANSWERED_PAUSE,
    Unusable,
)
from services.cassandra.planning.operations.restore_tables import script
from services.cassandra.planning.operations.restore_tables.placement import Place, Placement
from shared.api.backups import TableChoice, snapshot_name
from shared.api.medusa import RestoreFrom
from shared.api.node import pod_format
from shared.api.operations import Footprint, RestoreTables, TableLoader, TableScript
from shared.api.phrases import listed
from shared.api.requests import fingerprint_of
from shared.api.sidecar import Action, Result, SidecarRequest

_LONGEST_TAG = 200
_FOLDER_NAME = re.compile(r"(?!\.\.?$)[^/\0]{1,255}")
# Of the record, and of the tables in a sidecar's order. Each may have 1 MiB, and will yet grow.
LARGEST = 512 * 1024


@dataclass(frozen=True)
class Asked:
    id: str
    request: str | None  # the RingRestore; none for restoreFrom
    backup: RestoreFrom
    tables: Sequence[TableChoice] | None  # none: every keyspace


def begin(state: ClusterState, asked: Asked) -> Decision | Unusable:
    """A decision with a record has begun it."""
    if refusal := _refusal(state, asked):
        return Unusable(refusal)
    found = restore_sources.inspect(state, asked.id, asked.backup, (*state.record.local_members,))
    if not isinstance(found, Inspection):
        return found
    if reason := matching.unreadable(state, found.parts):
        return Unusable(reason)
    if odd := [part.name for part in found.parts if not _FOLDER_NAME.fullmatch(part.name)]:
        return Unusable(f"it is damaged: {odd[0]!r} cannot name a member")
    if wait := whole_ring_wait(state):
        return Decision(wait=wait)
    contact, tokens = state.cql_contact, state.snapshot.cql.tokens
    members = state.record.local_members
    if contact is None or any(each.host_id not in tokens for each in members.values()):
        return waiting(Progress.RESTORING, "Waiting to read the members' tokens over CQL.")
    if len(tokens) > len(members):
        return Unusable("the ring has members that are not in this cluster's pods")
    places = {pod: state.rack_of(pod).place for pod in members}
    placement = Placement(
        {p: Place(at.datacenter, at.rack, tokens[members[p].host_id]) for p, at in places.items()},
        found.parts,
    )
    question = fingerprint_of({"id": asked.id, "schemas": sorted(state.ring.schemas)})
    order = SidecarRequest(
        verb=Action.CONTENTS, id=asked.id, backup=asked.backup.backup, storage=found.location
    )
    contents = _answer(state, f"contents-{asked.id}", CallSidecar(min(members), order), "backup")
    if not isinstance(contents, Result):
        assert isinstance(contents, Decision | Unusable)
        return contents
    live = _answer(state, f"describe-{question}", DescribeSchema(contact), "ring")
    if not isinstance(live, Description):
        assert isinstance(live, Decision)
        return live
    try:
        return _begun(state, asked, found, placement, contents, live)
    except (script.Refused, schema.Unreadable) as refused:
        return Unusable(str(refused))


def whole_ring_wait(state: ClusterState) -> Wait | None:
    """A truncation, a stream and a change of schema each need every member."""
    if state.down:
        trouble = diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
        return Wait(trouble.reason, f"Restoring tables needs every member. {trouble.message}")
    return gates.settled_ring(state)


def _refusal(state: ClusterState, asked: Asked) -> str | None:
    if asked.request and len(snapshot_name(asked.request)) > _LONGEST_TAG:
        return f"its snapshot's name would pass {_LONGEST_TAG} characters; shorten the restore's"
    pods = {name: state.pod(name) for name in state.record.local_members}
    if old := [name for name, pod in pods.items() if pod and pod_format(pod) == 1]:
        return (
            f"the sidecar of {listed(old)} is too old to restore tables or another shape; run "
            f"`ringkeeper task restart {state.cluster}` first"
        )
    return None


def _answer(state: ClusterState, name: str, command: Command, whose: str) -> object:
    """The job's result, or else a Decision or an Unusable. Only a sidecar's refusal is final."""
    job = state.snapshot.jobs.get(name)
    if job and job.succeeded:
        return job.result
    if job and job.failure and isinstance(command, CallSidecar):
        return Unusable(job.failure, state.attempt(name, command, REFUSED_PAUSE))
    detail = f": {job.error}" if job and job.error else ""
    steps = state.attempt(name, command, UNANSWERED_PAUSE)
    return waiting(Progress.RESTORING, f"Reading the {whose}'s schema{detail}.", *steps)


def _begun(
    state: ClusterState,
    asked: Asked,
    found: Inspection,
    placement: Placement,
    contents: Result,
    live: Description,
) -> Decision:
    stored, present = schema.parse(contents.cql), schema.parse(live.cql)
    with_files = {table for sizes in contents.sizes.values() for table in sizes}
    if asked.tables is None and (lost := script.undescribed(stored, with_files)):
        raise script.Refused(f"it has rows of keyspace {listed(lost)} without their schema")
    choices = asked.tables or script.every_keyspace(stored, replace=asked.request is not None)
    writer = script.Writer(asked.id, stored, with_files, present, live.allows_views, placement)
    written, backup, sources = writer.script(choices), asked.backup.backup, placement.sources
    who = f"RingRestore {asked.request}" if asked.request else "restoreFrom"
    operation = RestoreTables(
        footprint=Footprint(),
        cause=f"{who}, backup {backup}",
        since=state.now,
        stage_since=state.now,
        restore_id=asked.id,
        request=asked.request,
        asked=asked.backup,
        location=found.location,
        script=written,
        schema_digest=script.digest(present, written.tables),
        loaders={
            pod: TableLoader(
                host_id=member.host_id,
                claim_uid=member.claim_uid,
                sources=sources[pod],
                reserve=_reserve(pod, sources[pod], placement, written, contents.sizes),
            )
            for pod, member in state.record.local_members.items()
        },
    )
    record = journal.begin(state.record, operation)
    ordered = sum(len(table.model_dump_json(by_alias=True)) for table in written.tables)
    if max(len(record.encode()), ordered) > LARGEST:
        raise script.Refused(
            f"{len(written.tables)} tables are too many for one restore; name fewer in the "
            "`tables` of each of several RingRestores"
        )
    return Decision(record, wait=Wait(Progress.RESTORING, f"Downloading backup {backup}."))


def _reserve(
    pod: str,
    own: Sequence[str],
    placement: Placement,
    written: TableScript,
    sizes: Mapping[str, Mapping[str, int]],
) -> int:
    """What it streams to itself takes the place of its download, one table of a part at a time."""
    from_others = largest = 0.0
    for table in (each for each in written.tables if each.streamed):
        share = placement.share(pod, written.replication[table.target.partition(".")[0]])
        parts = {part: each.get(table.source, 0) for part, each in sizes.items()}
        from_others += share * sum(size for part, size in parts.items() if part not in own)
        largest = max(largest, share * max(parts.values()))
    return int(from_others + largest)
