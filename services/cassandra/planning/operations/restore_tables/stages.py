"""Loading tables of a backup into a ring that keeps serving.

Nothing changes until every member holds a verified download, and until a row changes the restore
can be called off. After that it is carried through. One that is given up still runs the statements
that put indexes and options back, and never drops a table, which clients may have written to.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from services.cassandra.model import schema
from services.cassandra.model.commands import RunWork
from services.cassandra.model.ring import Work, WorkType
from services.cassandra.model.table_commands import (
    ChangeSchema,
    DescribeSchema,
    Description,
    TableFacts,
    TruncateTables,
    Truncation,
)
from services.cassandra.planning import journal, requests, snapshot_expiry
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Wait, as_seen, waiting
from services.cassandra.planning.operations.restore import restore_sources, transfer_progress
from services.cassandra.planning.operations.restore_tables import beginning, outcome, rounds, script
from services.cassandra.planning.operations.restore_tables.rounds import Round
from shared.api import kinds
from shared.api.backups import snapshot_name
from shared.api.operations import RestoreTables, TableStage
from shared.api.phrases import each_of, listed
from shared.api.record import RingRecord
from shared.api.sidecar import Action, Cause
from shared.api.steps import Confirm

_WINDING_UP = (TableStage.INDEXING, TableStage.CLEANING)
# An older snapshot would lack too much of what a truncation discards. It is not taken again, since
# after a restore of etcd it may be the only copy of a table that has been truncated since.
FRESH = timedelta(minutes=20)
_STALE = f"its snapshot was over {FRESH.seconds // 60} minutes old before it could truncate"


def step(state: ClusterState, operation: RestoreTables, refusal: Wait | None) -> Decision:
    stage = operation.stage
    if stage in outcome.NO_ROW_CHANGED and not _is_wanted(state, operation):
        name, seen = operation.request, state.snapshot.restores
        gone = (as_seen(kinds.RING_RESTORE, name, seen),) if name else ()
        return Decision(abandon(state, operation, None), preconditions=gone)
    if stage in _WINDING_UP:
        return _STAGES[stage](state, operation)
    if stage is not TableStage.COMPACTING and (changed := _changed_members(state, operation)):
        return _given_up(state, operation, f"{each_of(changed)} was replaced or removed meanwhile")
    if stage is not TableStage.COMPACTING and (wait := beginning.whole_ring_wait(state)):
        return waiting(wait.reason, f"{wait.message} {rounds.way_out(operation)}")
    return _STAGES[stage](state, operation)


def abandon(state: ClusterState, operation: RestoreTables, cause: str | None) -> RingRecord:
    if operation.stage is TableStage.CLEANING:
        return outcome.ended(state, operation)
    error = f"{cause} abandoned it" if cause else "it is no longer asked for"
    record = _given_up(state, operation, error).record
    assert record is not None
    return record


def _download(state: ClusterState, operation: RestoreTables) -> Decision:
    fetched = rounds.order(state, operation, Action.FETCH)
    if fetched.refusal and operation.request:
        return _given_up(state, operation, fetched.refusal)
    if fetched.refusal:  # a new cluster keeps trying
        unusable = restore_sources.Unusable(fetched.refusal)
        stall = restore_sources.stalled_on(operation.asked, unusable)
        return replace(stall, steps=tuple(fetched.steps))
    if fetched.left:
        doing = f"Downloading and verifying backup {operation.asked.backup}"
        return _transferring(state, operation, doing, fetched, empties=False)
    described = rounds.once(state, operation, "describe", DescribeSchema)
    read = rounds.read_tables(state, operation)
    if described.left or read.left:
        pending = described if described.left else read
        return rounds.awaiting(operation, "Checking the schema", pending)
    (live,) = described.results(Description).values()
    if script.digest(schema.parse(live.cql), operation.script.tables) != operation.schema_digest:
        return _given_up(state, operation, "the schema of its tables changed during the download")
    writes = {pod: facts.counter_writes for pod, facts in read.results(TableFacts).items()}
    begun = _moved(state, operation.copy_with(counter_writes=writes), TableStage.PREPARING)
    return replace(begun, preconditions=_still_asked(state, operation))


def _prepare(state: ClusterState, operation: RestoreTables) -> Decision:
    changed = _change_schema(state, operation, operation.script.before, past_refusals=False)
    if changed.left:
        return rounds.awaiting(operation, "Preparing the schema", changed)
    if refusals := _refusals(changed):
        return _given_up(state, operation, refusals[0])
    targets = {table.target for table in operation.script.tables}
    read = rounds.read_tables(state, operation, until=lambda facts: targets <= facts.ids.keys())
    if read.left:
        return rounds.awaiting(operation, "Waiting for the tables to appear", read)
    seen = read.results(TableFacts)
    if problem := outcome.interference(operation, seen):
        return _given_up(state, operation, problem)
    truncations = {
        table.target: tuple(sorted({each.truncated_at.get(table.id, 0) for each in seen.values()}))
        for table in operation.script.tables
    }
    operation, following = operation.copy_with(truncations=truncations), TableStage.LOADING
    if any(table.replaces for table in operation.script.tables):
        operation = operation.copy_with(snapshot_since=state.now)
        following = TableStage.SNAPSHOTTING
    record = _moved(state, operation, following).record
    assert record is not None
    if following is TableStage.SNAPSHOTTING and operation.request:
        record = snapshot_expiry.noted(record, snapshot_name(operation.request))
    return Decision(record, preconditions=_still_asked(state, operation))


def _snapshot(state: ClusterState, operation: RestoreTables) -> Decision:
    if not _is_fresh(state, operation):
        return _given_up(state, operation, _STALE)
    taken = rounds.order(state, operation, Action.SNAPSHOT)
    if taken.refusal:
        return _given_up(state, operation, taken.refusal)
    if taken.left:
        return rounds.awaiting(operation, "Taking a snapshot", taken)
    # Only the plan that journals the stage can know that no TRUNCATE has been sent yet.
    truncating = operation.copy_with(stage=TableStage.TRUNCATING)
    first = _truncation(state, truncating, is_repeat=False)
    moved = _moved(state, operation, TableStage.TRUNCATING)
    return replace(moved, steps=tuple(first.steps), preconditions=_still_asked(state, operation))


def _truncate(state: ClusterState, operation: RestoreTables) -> Decision:
    truncated = _truncation(state, operation, is_repeat=True)
    if truncated.left:
        return rounds.awaiting(operation, "Truncating", truncated)
    (result,) = truncated.results(Truncation).values()
    everyone = tuple(sorted(operation.loaders))
    is_untruncated = all(result.missed.get(table) == everyone for table in result.after)
    if is_untruncated and not _is_fresh(state, operation):
        return _given_up(state, operation, _STALE)
    operation = operation.copy_with(truncations={**operation.truncations, **result.after})
    for table, pods in result.missed.items():  # the backup's rows are still loaded
        error = f"{table} was not truncated on {listed(pods)}, and may keep newer rows"
        operation = operation.copy_with(error=error)
    return _moved(state, operation, TableStage.LOADING)


def _load(state: ClusterState, operation: RestoreTables) -> Decision:
    loaded = rounds.order(state, operation, Action.LOAD)
    if loaded.refused:
        # A job's answer is remembered, so each minute has its own.
        read = rounds.read_tables(state, operation, purpose=f"read-{state.now:%H%M}")
        gone = (
            loaded.problem_of(p) for p, why in loaded.causes.items() if why == Cause.DOWNLOAD_GONE
        )
        if final := outcome.lost_table(operation, read.results(TableFacts)) or next(gone, None):
            return _given_up(state, operation, final)
        loaded.steps += read.steps
    if loaded.left:
        doing = f"Loading {listed(table.target for table in operation.script.tables)}"
        return _transferring(state, operation, doing, loaded, empties=True)
    return _moved(state, operation, TableStage.VERIFYING)


def _verify(state: ClusterState, operation: RestoreTables) -> Decision:
    read = rounds.read_tables(state, operation)
    if read.left:
        return rounds.awaiting(operation, "Checking the tables", read)
    error = operation.error or outcome.interference(operation, read.results(TableFacts))
    return _moved(state, operation.copy_with(error=error), TableStage.COMPACTING)


def _compact(state: ClusterState, operation: RestoreTables) -> Decision:
    """Each replica in the backup has streamed its own copy. A failure here only costs room."""
    streamed: dict[str, list[str]] = {}
    if sum(len(each.sources) for each in operation.loaders.values()) > 1:
        for table in (each for each in operation.script.tables if each.compacted):
            keyspace, name = table.target.split(".")
            streamed.setdefault(keyspace, []).append(name)
    work = {
        pod: Work(WorkType.COMPACT, (keyspace,), tuple(names))
        for pod in operation.loaders
        for keyspace, names in streamed.items()
        if pod in state.up and f"{pod}/{keyspace}" not in operation.compacted
    }
    if not work:
        return _moved(state, operation.copy_with(compacted=()), TableStage.INDEXING)
    turns = {f"{pod}/{each.keyspaces[0]}": RunWork(pod, each) for pod, each in work.items()}
    compacting = rounds.run(state, operation, "compact", turns)
    if over := [*compacting.answers, *compacting.refused]:
        compacted = operation.copy_with(compacted=(*operation.compacted, *over))
        return Decision(journal.update(state.record, compacted))
    return waiting(Progress.RESTORING, f"Compacting on {listed(work)}.", *compacting.steps)


def _index(state: ClusterState, operation: RestoreTables) -> Decision:
    if operation.reached is TableStage.LOADING:
        # This order ends a sidecar's load, and is answered once Cassandra's streams have ended.
        cleared = rounds.order(state, operation, Action.CLEAR)
        if any(pod in state.up and pod not in cleared.refused for pod in cleared.left):
            message = f"Waiting for the load to stop. {rounds.way_out(operation)}"
            return waiting(Progress.RESTORING, message, *cleared.steps)
    if rounds.is_still_changing(state, operation):
        message = f"Waiting for the last statement to end. {rounds.way_out(operation)}"
        return waiting(Progress.RESTORING, message)
    changed = _change_schema(state, operation, operation.script.after, past_refusals=True)
    if changed.left:
        return rounds.awaiting(operation, "Creating indexes and views", changed)
    if refusals := _refusals(changed):
        return _given_up(state, operation, refusals[0])
    if operation.error:
        return _moved(state, operation, TableStage.CLEANING)
    if wanted := set(operation.script.built):
        read = rounds.read_tables(state, operation, until=lambda facts: wanted <= facts.built)
        if read.left:
            return rounds.awaiting(operation, f"Building {listed(sorted(wanted))}", read)
    return _moved(state, operation, TableStage.CLEANING)


def _clean(state: ClusterState, operation: RestoreTables) -> Decision:
    """Each member gets one try. The next restore removes a download that stays behind."""
    cleared = rounds.order(state, operation, Action.CLEAR)
    if any(pod not in cleared.errors and state.pod(pod) for pod in cleared.left):
        return waiting(Progress.RESTORING, "Removing the download.", *cleared.steps)
    return Decision(outcome.ended(state, operation))


_STAGES: dict[TableStage, Callable[[ClusterState, RestoreTables], Decision]] = {
    TableStage.DOWNLOADING: _download,
    TableStage.PREPARING: _prepare,
    TableStage.SNAPSHOTTING: _snapshot,
    TableStage.TRUNCATING: _truncate,
    TableStage.LOADING: _load,
    TableStage.VERIFYING: _verify,
    TableStage.COMPACTING: _compact,
    TableStage.INDEXING: _index,
    TableStage.CLEANING: _clean,
}


def _transferring(
    state: ClusterState, operation: RestoreTables, doing: str, asked: Round, *, empties: bool
) -> Decision:
    gauge = transfer_progress.measure(
        state, operation.restore_id, asked.left, operation.stage_since, empties=empties
    )
    decision = rounds.awaiting(operation, doing, asked, gauge.text)
    return replace(decision, steps=(*decision.steps, *gauge.steps))


def _change_schema(
    state: ClusterState, operation: RestoreTables, statements: tuple[str, ...], past_refusals: bool
) -> Round:
    if not statements:
        return Round()
    return rounds.once(
        state,
        operation,
        rounds.STATEMENTS,
        lambda pod: ChangeSchema(pod, statements, past_refusals),
    )


def _refusals(changed: Round) -> list[str]:
    return [refusal for each in changed.results(tuple).values() for refusal in each]


def _truncation(state: ClusterState, operation: RestoreTables, *, is_repeat: bool) -> Round:
    ids = {table.target: table.id for table in operation.script.tables if table.replaces}
    pods, may_send = tuple(sorted(operation.loaders)), _is_fresh(state, operation)
    command = TruncateTables(pods, ids, operation.truncations, is_repeat, may_send)
    return rounds.run(state, operation, rounds.STATEMENTS, {rounds.RING: command})


def _is_fresh(state: ClusterState, operation: RestoreTables) -> bool:
    return operation.snapshot_since is not None and state.now - operation.snapshot_since < FRESH


def _changed_members(state: ClusterState, operation: RestoreTables) -> list[str]:
    members = state.record.local_members
    then = {(pod, each.host_id, each.claim_uid) for pod, each in operation.loaders.items()}
    now = {(pod, each.host_id, each.claim_uid) for pod, each in members.items()}
    return sorted({pod for pod, _, _ in then ^ now})


def _moved(state: ClusterState, operation: RestoreTables, stage: TableStage) -> Decision:
    moved = operation.copy_with(stage=stage, stage_since=state.now)
    return Decision(journal.update(state.record, moved))


def _given_up(state: ClusterState, operation: RestoreTables, error: str) -> Decision:
    stage = operation.stage
    if operation.error is None or stage is TableStage.LOADING:
        operation = operation.copy_with(error=operation.error or error, reached=stage)
    given_up = operation.copy_with(unfinished=stage is TableStage.INDEXING)
    has_no_more = stage in (TableStage.DOWNLOADING, TableStage.INDEXING)
    return _moved(state, given_up, TableStage.CLEANING if has_no_more else TableStage.INDEXING)


def _still_asked(state: ClusterState, operation: RestoreTables) -> tuple[Confirm, ...]:
    return requests.still_asked(state, kinds.RING_RESTORE, operation.restore_id)


def _is_wanted(state: ClusterState, operation: RestoreTables) -> bool:
    if operation.request is None:
        return state.spec.restore_from == operation.asked
    return bool(_still_asked(state, operation))
