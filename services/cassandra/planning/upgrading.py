"""Changing Cassandra's version: preflight, snapshot, canary, the roll, then upgradesstables."""

from services.cassandra.intent import intent_of, release_line
from services.cassandra.planning import gates, journal
from services.cassandra.planning.layout import SNAPSHOT, version_is_cleared
from services.cassandra.planning.moves import Move, Progress, Stall, Wait
from services.cassandra.planning.situation import Situation
from services.cassandra.ring import Action
from shared.api.phrases import listed
from shared.api.record import Chore, Phase, Upgrade


def manage_upgrade(situation: Situation) -> Move | None:
    record, version = situation.record, situation.spec.version
    if record.phase is not Phase.RUNNING:
        return None
    if record.upgrade is None:
        return None if version == record.version else _prepare(situation)
    if record.upgrade.target != version:
        return retarget(situation, record.upgrade)
    if not version_is_cleared(record, situation.spec):
        return None
    if len(_on_target(situation)) < len(situation.active_members):
        return None
    if situation.stopped_datacenter:
        return Move(wait=gates.settled_ring(situation))
    return _finish(situation, record.upgrade)


def is_canary_turn(situation: Situation) -> bool:
    upgrade, policy = situation.record.upgrade, situation.spec.upgrade
    if upgrade is None or upgrade.target == situation.record.version:
        return False
    return policy.canary and policy.approved_version != upgrade.target


def canary_hold(situation: Situation) -> Wait | None:
    if not is_canary_turn(situation) or not (canaries := _on_target(situation)):
        return None
    if not any(pod in situation.ring.up for pod in canaries):
        return gates.trouble_among(situation, canaries, Progress.UPGRADING)
    version = situation.spec.version
    return Wait(
        Progress.AWAITING_APPROVAL,
        f"{listed(canaries)} runs {version}. To upgrade the rest, set "
        f'cassandra.upgrade.approvedVersion to "{version}".',
    )


def _prepare(situation: Situation) -> Move:
    record, version = situation.record, situation.spec.version
    if wait := _preflight(situation):
        return Move(wait=Wait(wait.reason, f"The upgrade to {version} waits. {wait.message}"))
    snapshot = Chore(
        action=SNAPSHOT,
        cause=f"the upgrade from {record.version} to {version}",
        since=situation.now,
        pods=situation.up,
        total=len(situation.up),
        required=True,
        tag=f"before-{version}-{situation.now:%Y%m%d%H%M%S}".replace(".", "-"),
    )
    record = record.but(upgrade=Upgrade(target=version, since=situation.now))
    return Move(journal.owe(record, snapshot), wait=Wait(Progress.UPGRADING, "Taking snapshots."))


def _preflight(situation: Situation) -> Wait | None:
    """A patch may be the cure for a broken member; a new release line needs a sound ring."""
    record = situation.record
    if situation.stopped_datacenter:
        return gates.settled_ring(situation)
    if release_line(situation.spec.version) == release_line(record.version):
        unwell = [
            name
            for name in situation.down
            if not ((pod := situation.pod(name)) and gates.is_broken(situation, pod))
        ]
        return gates.disruption(situation, excusing=set(situation.down) - set(unwell))
    if situation.down:
        return gates.trouble_among(situation, situation.down, Progress.MEMBERS_DOWN)
    for chore in record.chores:
        if chore.required or chore.action == Action.UPGRADE_SSTABLES:
            reason = Stall.OPERATION_FAILING if chore.error else Progress.MAINTAINING
            return Wait(reason, f"The {chore.action} of {listed(chore.pods)} comes first.")
    return gates.settled_ring(situation)


def retarget(situation: Situation, upgrade: Upgrade) -> Move:
    """A revert or a corrected typo keeps the snapshot; a yet newer line waits for this one."""
    record, version = situation.record, situation.spec.version
    owed = next((chore for chore in record.chores if chore.action == SNAPSHOT), None)
    if owed and version == record.version:  # no pod gets a version before the snapshots are done
        detail = f"version was set back to {version}"
        record = journal.close_chore(record, owed, situation.now, journal.Outcome.ABANDONED, detail)
        return Move(record.but(upgrade=None))
    if release_line(version) <= release_line(upgrade.target):
        return Move(record.but(upgrade=upgrade.but(target=version)))
    templates = (rack.template for rack in situation.racks if rack.template)
    handed_out = filter(None, map(intent_of, (*templates, *situation.snapshot.pods.values())))
    if all(intent.version == record.version for intent in handed_out):
        return Move(record.but(upgrade=None))
    return Move(
        wait=Wait(
            Stall.INVALID_SPEC,
            f"The upgrade to {upgrade.target} is under way. Set version back to it, or to another "
            f"release of its line, and on to {version} once the cluster is ready.",
        )
    )


def _finish(situation: Situation, upgrade: Upgrade) -> Move | None:
    record, members = situation.record, situation.active_members
    cause = f"version changed from {record.version} to {upgrade.target}"
    if upgrade.target == record.version:
        cause = f"version was set back to {record.version}"
    if release_line(upgrade.target) != release_line(record.version):
        rewrite = Chore(
            action=Action.UPGRADE_SSTABLES,
            cause=cause,
            since=situation.now,
            pods=members,
            total=len(members),
        )
        record = journal.owe(record, rewrite)
    record = record.but(version=upgrade.target, upgrade=None)
    return Move(journal.note(record, situation.now, "Upgrade", cause, since=upgrade.since))


def _on_target(situation: Situation) -> list[str]:
    version = situation.spec.version
    return [pod for pod in situation.active_members if _version_of(situation, pod) == version]


def _version_of(situation: Situation, name: str) -> str | None:
    pod = situation.pod(name)
    intent = intent_of(pod) if pod else None
    return intent.version if intent else None
