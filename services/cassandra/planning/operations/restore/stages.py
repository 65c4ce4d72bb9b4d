"""Replacing the data of every member with a backup's.

Nothing stops until each member holds a verified download. Nothing is replaced until each volume is
marked and each Cassandra is known to have stopped, for one that ran on would spread its newer
schema and hints. The members then start with their CQL ports closed, and keep their former data.
Until the ring is whole and those ports open, a restore can be called off, and all is as it was.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from services.cassandra.planning import diagnosis, journal, requests
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import (
    Decision,
    Progress,
    Stall,
    Step,
    Wait,
    as_seen,
    waiting,
)
from services.cassandra.planning.journal import Outcome
from services.cassandra.planning.operations.restore import (
    restore_sources,
    restore_trial,
    restore_upgrade,
    transfer_progress,
)
from services.cassandra.planning.operations.restore.restore_sources import Source, Unusable
from services.cassandra.planning.operations.restore.sidecar_requests import ask, awaiting
from services.cassandra.planning.resources import claim_safety
from shared.api import kinds, node
from shared.api.medusa import RestoreFrom
from shared.api.objects import is_deleting, uid_of
from shared.api.operations import (
    Footprint,
    Restore,
    RestoreRing,
    RestoreStage,
)
from shared.api.phrases import listed
from shared.api.record import RingRecord
from shared.api.sidecar import Action
from shared.api.steps import Confirm, Delete, Ownership
from shared.api.windows import exactly

_UNCHANGED = (RestoreStage.DOWNLOADING, RestoreStage.HOLDING, RestoreStage.STOPPING)
_ON_TRIAL = (RestoreStage.APPLYING, RestoreStage.REPAIRING)
_UNLOCK = "Set unlockNextOperation to go on without that member."
_STILL_HELD = (
    "A member whose log says that it waits for a restore must be replaced, or restored again."
)


def begin(
    state: ClusterState,
    asked: RestoreFrom,
    source: Source,
    restore_id: str,
    request: str | None,
    at: datetime | None = None,
) -> Decision:
    what = f"backup {asked.backup}{_replayed(at)}"
    operation = RestoreRing(
        footprint=Footprint(whole_ring=True),
        cause=f"{f'RingRestore {request}' if request else 'restoreFrom'}, {what}",
        since=state.now,
        targets=tuple(map(state.target, sorted(source.parts))),
        restore=Restore(
            id=restore_id,
            request=request,
            asked=asked,
            location=source.location,
            sources=source.names,
            at=at,
            absent=tuple(sorted(pod for pod, part in source.parts.items() if part.absent)),
            unfilled=tuple(sorted(pod for pod, part in source.parts.items() if part.unfilled)),
            reversible=True,
            restore_auth=asked.restore_auth,
        ),
    )
    wait = Wait(Progress.RESTORING, f"Downloading backup {asked.backup}.")
    return Decision(journal.begin(state.record, operation), wait=wait)


def step(state: ClusterState, operation: RestoreRing, refusal: Wait | None) -> Decision:
    restore = operation.restore
    if (current := restore_upgrade.migrated(restore)) != restore:
        return Decision(_with(state, current))
    can_abort = _can_abort(restore)
    if can_abort and not _is_wanted(state, restore):
        name, seen = restore.request, state.snapshot.restores
        gone = (as_seen(kinds.RING_RESTORE, name, seen),) if name else ()
        return Decision(_aborting(state, restore, "it is no longer asked for"), preconditions=gone)
    renews = restore.stage in (*_UNCHANGED, *_ON_TRIAL)
    if renews and (decision := restore_upgrade.renew_pods(state, restore, _way_out(restore))):
        return decision
    return _STAGES[restore.stage](state, operation, restore)


def abandon(state: ClusterState, operation: RestoreRing, cause: str) -> RingRecord:
    """A member that stays marked cannot start, so none can come back with the wrong data."""
    restore = restore_upgrade.migrated(operation.restore)
    # Without its repair, a member that the backup lacks would answer that rows do not exist.
    if _can_abort(restore) and (restore.stage in _UNCHANGED or _unrepaired(restore)):
        return _aborting(state, restore, f"{cause} abandoned it")
    if restore.stage in _ON_TRIAL:
        late = restore_trial.not_started(state, restore)
        return _with(state, restore.copy_with(stage=RestoreStage.OPENING, left_out=late))
    if restore.stage is RestoreStage.OPENING:
        stuck = ask(state, operation, Action.RELEASE).left or _down(state, restore)
        stuck = stuck or tuple(restore.sources)
    elif restore.stage is RestoreStage.REVERTING:
        stuck = ask(state, operation, Action.RECALL, until_stopped=True).left
    else:
        message = f"Abandoned by {cause}. {_STILL_HELD}"
        return _ended(state, restore, Outcome.ABANDONED, message)
    return _with(state, restore.copy_with(left_out=tuple(sorted({*restore.left_out, *stuck}))))


def _download(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    asked = ask(state, operation, Action.DOWNLOAD)
    if asked.refusal and restore.request is None:  # a new cluster has nothing to go back to
        stall = restore_sources.stalled_on(restore.asked, Unusable(asked.refusal))
        return Decision(steps=asked.steps, wait=stall.wait)
    if asked.refusal:
        return _refused(state, restore, asked.refusal, asked.steps)
    if not asked.left and (wait := claim_safety.hold(state, restore.sources)):
        return Decision(wait=wait)  # that pod could not be stopped, so no other is held for it
    if not asked.left:
        unfilled = tuple(sorted(restore.sources)) if asked.unfilled else restore.unfilled
        holding = restore.copy_with(stage=RestoreStage.HOLDING, held=True, unfilled=unfilled)
        return Decision(_with(state, holding))
    gauge = transfer_progress.measure(state, restore.id, asked.left, operation.since)
    logs = " and the commit logs" if restore.at else ""
    doing = f"Downloading and verifying backup {restore.asked.backup}{logs} on {listed(asked.left)}"
    asked = replace(asked, steps=(*asked.steps, *gauge.steps))
    return awaiting(state, f"{doing}{gauge.text}", asked, _way_out(restore))


def _hold(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    asked = ask(state, operation, Action.HOLD)
    if asked.refusal:
        return _refused(state, restore, asked.refusal, asked.steps)
    if asked.left:
        doing = f"Preparing {listed(asked.left)} to stop"
        return awaiting(state, doing, asked, _way_out(restore))
    if decision := _await_coordinators(state, restore):
        return decision
    return Decision(_stopping(state, restore.copy_with(stage=RestoreStage.STOPPING)))


def _stop(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    if deletions := _deletions(state, operation):
        still_asked = _still_asked(state, restore)
        return waiting(Progress.RESTORING, "Stopping every member.", *still_asked, *deletions)
    asked = ask(state, operation, Action.HOLD, until_stopped=True)
    if asked.refusal:
        return _refused(state, restore, asked.refusal, asked.steps)
    if not asked.left and (decision := _await_coordinators(state, restore)):
        return decision
    if not asked.left:
        applying = _with(state, restore.copy_with(stage=RestoreStage.APPLYING))
        return Decision(applying, preconditions=_still_asked(state, restore))
    doing = f"Waiting for {listed(asked.left)} to stop, and to come back without Cassandra"
    return awaiting(state, doing, asked, _way_out(restore))


def _apply(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    """Also while repairing, since a pod that is recreated meanwhile waits for the order again."""
    asked, way_out = ask(state, operation, Action.APPLY), _way_out(restore)
    if asked.refusal:
        message = f"Replacing the data fails on {asked.refusal}. It is retried. {way_out}"
        return waiting(Stall.OPERATION_FAILING, message, *asked.steps)
    if asked.left:
        return awaiting(state, f"Replacing the data of {listed(asked.left)}", asked, way_out)
    if decision := restore_trial.await_ring(state, restore, way_out):
        return decision
    if not (empty := _unrepaired(restore)):
        opening = _with(state, restore.copy_with(stage=RestoreStage.OPENING))
        return Decision(opening, preconditions=_still_asked(state, restore))
    if restore.stage is RestoreStage.APPLYING:
        return Decision(_with(state, restore.copy_with(stage=RestoreStage.REPAIRING)))
    if decision := restore_trial.repair(state, operation, empty[0], way_out):
        return decision
    return Decision(_with(state, restore.copy_with(repaired=(*restore.repaired, empty[0]))))


def _open(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    asked = ask(state, operation, Action.RELEASE)
    if asked.left:
        return awaiting(state, f"Opening {listed(asked.left)} to clients", asked, _UNLOCK)
    if down := _down(state, restore):
        trouble = diagnosis.trouble_among(state, down, Progress.RESTORING)
        message = f"Opening {listed(down)} to clients. {trouble.message} {_UNLOCK}"
        return waiting(trouble.reason, message, *restore_trial.open_ports(state, restore))
    serving = [name for name in restore.sources if name in state.up]
    asked = ask(state, operation, Action.PRUNE, among=serving)
    if asked.left:
        doing = f"Erasing the former data of {listed(asked.left)}"
        return awaiting(state, doing, asked, _UNLOCK)
    backup = f"{restore.asked.backup}{_replayed(restore.at)}"
    if missing := [name for name in restore.sources if name not in serving]:
        message = (
            f"Backup {backup} is restored, but unlockNextOperation went on without "
            f"{listed(missing)}, whose former data stays in {node.DATA_DIR}/ringkeeper/former. "
            f"Delete its pod to start it again. {_STILL_HELD}"
        )
        return Decision(_ended(state, restore, Outcome.ABANDONED, message))
    message = f"Backup {backup} is restored on every member."
    return Decision(_ended(state, restore, Outcome.SUCCEEDED, message))


def _revert(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    """No member goes back while another runs on the backup, whose schema and rows would spread."""
    if deletions := _deletions(state, operation):
        message = "Stopping every member, to go back to its former data."
        return waiting(Progress.RESTORING, message, *deletions)
    asked = ask(state, operation, Action.RECALL, until_stopped=True)
    if asked.left:
        doing = f"Waiting for {listed(asked.left)} to stop, and to go back to its former data"
        return awaiting(state, doing, asked, _UNLOCK)
    return Decision(_with(state, restore.copy_with(stage=RestoreStage.ABORTING)))


def _abort(state: ClusterState, operation: RestoreRing, restore: Restore) -> Decision:
    asked = ask(state, operation, Action.ABORT)
    # A download that stays behind only takes room, but a mark would keep its member down.
    if awaited := asked.left if restore.held else asked.untried:
        return awaiting(state, f"Calling the restore off on {listed(awaited)}", asked, _UNLOCK)
    result = "No data was changed."
    if restore.left_out:
        result = f"All but {listed(restore.left_out)} have their former data again. {_STILL_HELD}"
    message = f"The restore was called off: {restore.error}. {result}"
    return Decision(_ended(state, restore, Outcome.FAILED, message))


_STAGES: dict[RestoreStage, Callable[[ClusterState, RestoreRing, Restore], Decision]] = {
    RestoreStage.DOWNLOADING: _download,
    RestoreStage.HOLDING: _hold,
    RestoreStage.STOPPING: _stop,
    RestoreStage.APPLYING: _apply,
    RestoreStage.REPAIRING: _apply,
    RestoreStage.OPENING: _open,
    RestoreStage.REVERTING: _revert,
    RestoreStage.ABORTING: _abort,
}


def _replayed(at: datetime | None) -> str:
    return f" with the commit logs up to {exactly(at)}" if at else ""


def _can_abort(restore: Restore) -> bool:
    return restore.reversible and restore.stage in (*_UNCHANGED, *_ON_TRIAL)


def _unrepaired(restore: Restore) -> list[str]:
    return [name for name in (*restore.absent, *restore.unfilled) if name not in restore.repaired]


def _down(state: ClusterState, restore: Restore) -> tuple[str, ...]:
    return tuple(name for name in state.down if name not in restore.left_out)


def _deletions(state: ClusterState, operation: RestoreRing) -> list[Delete]:
    return [
        Delete(kinds.POD, pod, Ownership.FOREIGN)
        for target in operation.targets
        if (pod := state.pod(target.pod))
        and not is_deleting(pod)
        and (uid_of(pod) == target.pod_uid or state.ring.view(target.pod))
    ]


def _refused(
    state: ClusterState, restore: Restore, cause: str, retry: tuple[Step, ...]
) -> Decision:
    if _can_abort(restore):
        return Decision(_aborting(state, restore, cause))
    message = f"The restore fails on {cause}. It is retried. {_way_out(restore)}"
    return waiting(Stall.OPERATION_FAILING, message, *retry)


def _await_coordinators(state: ClusterState, restore: Restore) -> Decision | None:
    """One that outlived the restore could gossip the newer schema back."""
    if not (coordinators := state.snapshot.coordinators):
        return None
    message = f"Waiting for the stargate service to stop {listed(coordinators)}."
    return waiting(Progress.RESTORING, f"{message} {_way_out(restore)}")


def _way_out(restore: Restore) -> str:
    if not _can_abort(restore):
        return _UNLOCK if restore.stage in _ON_TRIAL else "unlockNextOperation abandons it."
    undo = f"Deleting RingRestore {restore.request}" if restore.request else "Removing restoreFrom"
    if restore.stage in _UNCHANGED:
        return f"{undo} calls it off."
    back = f"No client is served yet. {undo} brings every member's former data back."
    return back if _unrepaired(restore) else f"{back} {_UNLOCK}"


def _still_asked(state: ClusterState, restore: Restore) -> tuple[Confirm, ...]:
    return requests.still_asked(state, kinds.RING_RESTORE, restore.id)


def _is_wanted(state: ClusterState, restore: Restore) -> bool:
    if restore.request is None:
        return state.spec.restore_from == restore.asked
    return bool(_still_asked(state, restore))


def _running(state: ClusterState) -> RestoreRing:
    assert state.record.restoring is not None
    return state.record.restoring


def _with(state: ClusterState, restore: Restore) -> RingRecord:
    footprint = Footprint(whole_ring=True, replaces_data=restore.held)
    operation = _running(state).copy_with(restore=restore, footprint=footprint)
    return journal.update(state.record, operation)


def _stopping(state: ClusterState, restore: Restore) -> RingRecord:
    """The record with the pods that are to be deleted."""
    operation = _running(state)
    targets = tuple(state.target(each.pod) for each in operation.targets)
    return journal.update(state.record, operation.copy_with(targets=targets, restore=restore))


def _aborting(state: ClusterState, restore: Restore, cause: str) -> RingRecord:
    if restore.stage in _ON_TRIAL:
        return _stopping(state, restore.copy_with(stage=RestoreStage.REVERTING, error=cause))
    return _with(state, restore.copy_with(stage=RestoreStage.ABORTING, error=cause))


def _ended(state: ClusterState, restore: Restore, outcome: Outcome, message: str) -> RingRecord:
    record, operation = state.record, _running(state)
    if restore.request:
        result = journal.result(outcome, message, state.now, operation.since)
        if restore.stage is RestoreStage.OPENING and outcome is not Outcome.SUCCEEDED:
            result = result.copy_with(progress=restore.stage)  # clients may have written since
        record = record.copy_with(restore_results={**record.restore_results, restore.id: result})
    if restore.stage is RestoreStage.OPENING or restore.attempt > 1:
        record = record.copy_with(restores=record.restores + 1)
    detail = None if outcome is Outcome.SUCCEEDED else message
    return journal.end(record, operation, state.now, outcome, detail)
