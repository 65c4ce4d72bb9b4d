"""Restoring a ring whose pods were made, or whose restore was begun, by release 0.1.0.

Its sidecar can put files where Cassandra does not look, and erases the data that it replaces. A
restore restarts every pod anyway, so it first gives each the present sidecar.
"""

from dataclasses import replace

from services.cassandra.model import pods
from services.cassandra.model.intent import intent_of
from services.cassandra.planning import diagnosis
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Step, waiting
from services.cassandra.planning.layout import Rack
from services.cassandra.planning.resources import templates
from shared.api import kinds
from shared.api.merging import replacing
from shared.api.node import pod_format
from shared.api.objects import is_deleting
from shared.api.operations import Restore, RestoreStage
from shared.api.phrases import listed
from shared.api.steps import Delete, Evict, Ownership
from shared.workloads.pods import is_ready

_BEFORE_APPLYING = (RestoreStage.DOWNLOADING, RestoreStage.HOLDING, RestoreStage.STOPPING)


def migrated(restore: Restore) -> Restore:
    """How a restore of release 0.1.0 goes on. Any other is returned as it is."""
    if restore.reversible or restore.attempt > 1:
        return restore
    if restore.stage in _BEFORE_APPLYING:  # the present sidecar checks what the old one fetched
        return restore.copy_with(
            stage=RestoreStage.DOWNLOADING, reversible=True, restore_auth=False
        )
    if restore.stage is RestoreStage.APPLYING and restore.asked.backup.endswith("nodes"):
        # Members that were reached have lost their data already, and can see none of the backup's.
        return restore.copy_with(stage=RestoreStage.DOWNLOADING, attempt=2)
    return restore


def renew_pods(state: ClusterState, restore: Restore, way_out: str) -> Decision | None:
    """Recreates pods of format 1: one at a time, unless the ring has begun to stop."""
    found = {name: pod for name in restore.sources if (pod := state.pod(name))}
    old = {name: pod for name, pod in found.items() if pod_format(pod) == 1}
    racks = [_on_its_template(rack) for rack in state.racks if rack.own(restore.sources)]
    patches = [step for rack in racks for step in _renew_template(state, rack)]
    if not old and not patches:
        return None
    doing = f"Restarting {listed(old or restore.sources)}, whose sidecar is too old to restore."
    if patches or not all(state.is_current(rack) for rack in racks):
        return waiting(Progress.RESTORING, doing, *patches)
    present = [pod for pod in old.values() if not is_deleting(pod)]
    if at_once := [pod for pod in present if restore.held or not is_ready(pod)]:
        deletions = (Delete(kinds.POD, pod, Ownership.FOREIGN) for pod in at_once)
        return waiting(Progress.RESTORING, doing, *deletions)
    coming = [name for name in state.down if _is_coming_back(state, name)]
    if coming or not present:
        trouble = diagnosis.trouble_among(state, coming or old, Progress.RESTORING)
        return waiting(trouble.reason, f"{doing} {trouble.message} {way_out}")
    # A member that stays down may be why the restore was asked for, so it must not block it.
    pod = present[-1]
    step = Delete(kinds.POD, pod, Ownership.FOREIGN) if state.down else Evict(pod)
    return waiting(Progress.RESTORING, f"{doing} {way_out}", step)


def _on_its_template(rack: Rack) -> Rack:
    """A change of the spec that a roll has yet to bring to this rack must not come along."""
    return replace(rack, intent=(rack.template and intent_of(rack.template)) or rack.intent)


def _renew_template(state: ClusterState, rack: Rack) -> tuple[Step, ...]:
    if rack.stateful_set is None or rack.template is None or pod_format(rack.template) > 1:
        return ()
    changes = {"template": replacing(rack.template, state.template_for(rack))}
    return (templates.written(rack.stateful_set, changes),)


def _is_coming_back(state: ClusterState, name: str) -> bool:
    pod = state.pod(name)
    # A pod that cannot start takes no part in a restore, so stopping another would gain nothing.
    if pod is None or is_deleting(pod) or not pods.has_ever_run(pod):
        return True
    recent = state.now - pods.readiness_changed(pod) <= diagnosis.PATIENCE
    return recent and not diagnosis.is_broken(state, pod)
