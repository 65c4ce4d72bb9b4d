"""Changing Cassandra's version: preflight, snapshot, canary, the roll, then upgradesstables."""

from collections.abc import Iterator

from services.cassandra.model.intent import intent_of, release_line
from services.cassandra.model.ring import WorkType
from services.cassandra.planning import diagnosis, gates, journal, snapshot_expiry
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.layout import upgrade_snapshot, version_is_cleared
from services.cassandra.planning.procedure import (
    Offer,
    Proposal,
)
from shared.api.operations import (
    Footprint,
)
from shared.api.phrases import each_of, listed
from shared.api.record import MaintenanceJob, Phase, Upgrade


def manage_upgrade(state: ClusterState) -> Offer:
    record, version = state.record, state.spec.version
    if record.phase is not Phase.RUNNING:
        return None
    if record.upgrade is None:
        return None if version == record.version else _offer(state)
    if record.upgrade.target != version:
        return retarget(state, record.upgrade)
    if not version_is_cleared(record, state.spec):
        return None
    if len(_on_target(state)) < len(state.active_members):
        return None
    if state.stopped_datacenter:
        return Decision(wait=gates.settled_ring(state))
    # A release that no member has run, say for want of its image, can still be taken back.
    if state.active_members and not any(map(state.ran_with.get, state.active_members)):
        return None
    return _finish(state, record.upgrade)


def is_canary_turn(state: ClusterState) -> bool:
    upgrade, policy = state.record.upgrade, state.spec.upgrade
    if upgrade is None or upgrade.target == state.record.version:
        return False
    return policy.canary and policy.approved_version != upgrade.target


def canary_hold(state: ClusterState) -> Wait | None:
    if not is_canary_turn(state) or not (canaries := _on_target(state)):
        return None
    if not any(pod in state.ring.up for pod in canaries):
        return diagnosis.trouble_among(state, canaries, Progress.UPGRADING)
    version = state.spec.version
    return Wait(
        Progress.AWAITING_APPROVAL,
        f"{each_of(canaries)} runs {version}. To upgrade the rest, set "
        f'cassandra.upgrade.approvedVersion to "{version}".',
    )


def describe(state: ClusterState) -> Iterator[str]:
    record, version = state.record, state.spec.version
    if version != record.version and record.upgrade is None:
        yield f"Check the ring and snapshot every member, to go from {record.version} to {version}."


def _offer(state: ClusterState) -> Offer:
    """A patch may be the cure for a broken member; a new release line needs a sound ring."""

    def refused(wait: Wait) -> Decision:
        return waiting(wait.reason, f"The upgrade to {state.spec.version} waits. {wait.message}")

    is_patch = release_line(state.spec.version) == release_line(state.record.version)
    if (state.stopped_datacenter or not is_patch) and (wait := _preflight(state)):
        return refused(wait)
    broken = [
        name for name in state.down if (pod := state.pod(name)) and diagnosis.is_broken(state, pod)
    ]
    obstacle = gates.disruption(state, excusing=broken)
    return Proposal(
        Footprint(), lambda _: _prepare(state), refused, voluntary=not broken, obstacle=obstacle
    )


def _prepare(state: ClusterState) -> Decision:
    record, version = state.record, state.spec.version
    tag = f"{snapshot_expiry.PREFIX}{version}-{state.now:%Y%m%d%H%M%S}".replace(".", "-")
    snapshot = MaintenanceJob(
        action=WorkType.SNAPSHOT,
        cause=f"the upgrade from {record.version} to {version}",
        since=state.now,
        pods=state.up,
        required=True,
        tag=tag,
    )
    record = snapshot_expiry.noted(record, tag)
    record = record.copy_with(upgrade=Upgrade(target=version, since=state.now))
    return Decision(
        journal.add_job(record, snapshot), wait=Wait(Progress.UPGRADING, "Taking snapshots.")
    )


def _preflight(state: ClusterState) -> Wait | None:
    record = state.record
    if state.stopped_datacenter:
        return gates.settled_ring(state)
    if state.down:
        return diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN)
    # Once another site has upgraded, nothing can be repaired until this one has too.
    for job in () if record.on_another_line else record.maintenance:
        if job.required or job.action == WorkType.UPGRADE_SSTABLES:
            reason = Stall.OPERATION_FAILING if job.error else Progress.MAINTAINING
            return Wait(reason, f"The {job.action} of {listed(job.pods)} comes first.")
    return gates.settled_ring(state)


def retarget(state: ClusterState, upgrade: Upgrade) -> Decision:
    """A revert or a corrected typo keeps the snapshot; a yet newer line waits for this one."""
    record, version = state.record, state.spec.version
    pending = upgrade_snapshot(record)
    if pending and version == record.version:  # no pod gets a version before the snapshots are done
        detail = f"version was set back to {version}"
        record = journal.close_job(record, pending, state.now, journal.Outcome.ABANDONED, detail)
        return Decision(record.copy_with(upgrade=None))
    if release_line(version) <= release_line(upgrade.target):
        return Decision(record.copy_with(upgrade=upgrade.copy_with(target=version)))
    templates = (rack.template for rack in state.racks if rack.template)
    handed_out = filter(None, map(intent_of, (*templates, *state.snapshot.pods.values())))
    if all(intent.version == record.version for intent in handed_out):
        return Decision(record.copy_with(upgrade=None))
    return Decision(
        wait=Wait(
            Stall.INVALID_SPEC,
            f"The upgrade to {upgrade.target} is under way. Set version back to it, or to another "
            f"release of its line, and on to {version} once the cluster is ready.",
        )
    )


def _finish(state: ClusterState, upgrade: Upgrade) -> Decision | None:
    record, members = state.record, state.active_members
    cause = f"version changed from {record.version} to {upgrade.target}"
    if upgrade.target == record.version:
        cause = f"version was set back to {record.version}"
    if release_line(upgrade.target) != release_line(record.version):
        rewrite = MaintenanceJob(
            action=WorkType.UPGRADE_SSTABLES,
            cause=cause,
            since=state.now,
            pods=members,
        )
        record = journal.add_job(record, rewrite)
    record = record.copy_with(version=upgrade.target, upgrade=None)
    return Decision(journal.note(record, state.now, "Upgrade", cause, since=upgrade.since))


def _on_target(state: ClusterState) -> list[str]:
    version = state.spec.version
    return [pod for pod in state.active_members if _version_of(state, pod) == version]


def _version_of(state: ClusterState, name: str) -> str | None:
    pod = state.pod(name)
    intent = intent_of(pod) if pod else None
    return intent.version if intent else None
