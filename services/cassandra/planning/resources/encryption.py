"""Turning TLS on and off, one stage to a roll."""

from collections.abc import Iterator
from typing import Any

from services.cassandra.model.intent import Intent, intent_of
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait
from services.cassandra.planning.procedure import Proposal
from services.cassandra.planning.safety.exposure import internode_conflicts
from shared.api import names
from shared.api.operations import Footprint, Lane
from shared.api.record import Phase, RingRecord
from shared.api.report import Concern
from shared.api.tls import TlsStage

_STAGES = list(TlsStage)


def updated_record(state: ClusterState) -> RingRecord:
    record = next_stage(state)
    return state.record if takes_a_turn(state.record, record) else record


def propose_stage(state: ClusterState) -> Proposal | None:
    """In a site, a stage goes through the scheduler, which gets the lock for it.

    It waits for a window as its roll would, so that the lock is not held until one opens.
    """
    record = next_stage(state) if state.record.site else state.record
    if not takes_a_turn(state.record, record):
        return None
    return Proposal(Footprint(), lambda _: Decision(record), voluntary=True)


def takes_a_turn(before: RingRecord, after: RingRecord) -> bool:
    moves = (before.tls, before.gossip_stage) != (after.tls, after.gossip_stage)
    return moves and before.site is not None and bool(before.local_members)


def is_between_stages(state: ClusterState) -> bool:
    return bool(_stages_in_use(state) - {(state.record.tls, state.record.gossip_stage)})


def next_stage(state: ClusterState) -> RingRecord:
    record, spec = state.record, state.spec.tls
    # The first member of a ring that is joined may be failing for want of this very change.
    is_first = record.is_guest and not record.local_members and not state.ring.trusted_views
    if any(each.lane is not Lane.MAINTENANCE for each in record.footprints) and not is_first:
        return record
    if record.phase is Phase.PROVISIONING or is_first:  # no stage is needed on the way
        stage = TlsStage.REQUIRED if spec.enabled else TlsStage.OFF
        if spec.enabled and not _has_certificates(state):
            stage = record.tls
        return _at(state, stage, _internode_goal(state))
    stage = next(iter(stages_ahead(state)), record.tls)
    internode = next(iter(internode_stages_ahead(state)), record.internode_tls)
    if (spec.enabled or spec.internode) and not _has_certificates(state):
        return record
    if (stage, internode) != (record.tls, record.internode_tls) and any(
        abs(clients.rank - stage.rank) > 1 or abs(gossip.rank - stage.at_least(internode).rank) > 1
        for clients, gossip in _stages_in_use(state)
    ):
        return record
    return _at(state, stage, internode)


def as_running(record: RingRecord, snapshot: Snapshot) -> RingRecord:
    """A record that is rebuilt takes its stages from the members, or it would split them."""
    templates = (each["spec"]["template"] for each in snapshot.stateful_sets.values())
    found = next(filter(None, map(intent_of, (*snapshot.pods.values(), *templates))), None)
    if found is None:
        return record
    return record.copy_with(
        tls=found.tls,
        internode_tls=found.internode_tls,
        client_certificates=found.client_certificates,
        jmx_registry_tls=found.jmx_registry_tls,
    )


def stages_ahead(state: ClusterState) -> list[TlsStage]:
    goal = TlsStage.REQUIRED if state.spec.tls.enabled else TlsStage.OFF
    return _between(state.record.tls, goal)


def internode_stages_ahead(state: ClusterState) -> list[TlsStage]:
    record, goal = state.record, _internode_goal(state)
    if goal.rank <= record.internode_tls.rank:
        return _between(record.internode_tls, goal)
    return _between(record.gossip_stage, goal) or [goal]


def rolls_ahead(state: ClusterState) -> Iterator[str]:
    """What each rolling restart that is yet to begin will change."""
    record, wanted = state.record, state.spec.tls.require_client_certificate
    stages = stages_ahead(state)
    yield from (f"TLS stage {stage}" for stage in stages)
    if not state.spec.tls.enabled:
        for stage in internode_stages_ahead(state)[len(stages) :]:
            yield f"internode TLS stage {stage}"
    if not stages and wanted != record.client_certificates:
        yield f"tls.requireClientCertificate: {str(wanted).lower()}"


def shortfall(state: ClusterState) -> Wait | None:
    if problem := state.snapshot.certificates.problem:
        return Wait(Stall.CERTIFICATES_UNUSABLE, problem)
    record = state.record
    if not any(rolls_ahead(state)):
        return None
    stopped = state.stopped_datacenter
    if stopped and not state.outdated:
        message = f"Changing TLS restarts every member, so start datacenter {stopped}."
        return Wait(Stall.DATACENTER_STOPPED, message)
    present = record.tls, record.gossip_stage
    coordinators = state.snapshot.coordinator_stages.items()
    behind = [pod for pod, stages in coordinators if stages != present]
    if behind and not state.outdated:
        message = f"Changing TLS; waiting for the stargate service to replace {behind[0]}."
        return Wait(Progress.RESTARTING, message)
    stage = record.tls if stages_ahead(state) else present[1]
    return Wait(Progress.RESTARTING, f"Changing TLS; members are at stage {stage}.")


def warnings(state: ClusterState) -> Iterator[Concern]:
    if state.snapshot.lacks_network_policy and state.record.phase is Phase.RUNNING:
        yield Concern(
            reason="NetworkPolicyMissing",
            message="The members have no NetworkPolicy; the cassandra service's log says why. To "
            "do without one, set networkPolicy.enabled: false.",
        )
    spec = state.spec.tls
    is_plain = _internode_goal(state) is TlsStage.OFF and not spec.enabled
    is_unset = spec.internode is None and state.spec.join is None
    if is_plain and is_unset and not any(internode_conflicts(state.spec)):
        yield Concern(
            reason="GossipUnprotected",
            message="Only the NetworkPolicy keeps other peers from joining this ring. Set "
            "tls.internode: true, which takes three rolling restarts; or false, to accept that.",
        )


def _has_certificates(state: ClusterState) -> bool:
    found = state.snapshot.certificates
    stored = names.tls_name(state.cluster) in state.snapshot.secrets
    return stored and not found.problem and not found.issue


def _between(here: TlsStage, goal: TlsStage) -> list[TlsStage]:
    order = _STAGES if goal.rank >= here.rank else _STAGES[::-1]
    return order[order.index(here) + 1 : order.index(goal) + 1]


def _internode_goal(state: ClusterState) -> TlsStage:
    """If the spec does not say, a new ring encrypts gossip unless it brings stores of its own."""
    record, wanted = state.record, state.spec.tls.internode
    if wanted is None and state.spec.join and not record.local_members:
        wanted = state.spec.tls.enabled  # the others would not trust an authority of our own
    if wanted is None and state.is_new:
        wanted = not any(internode_conflicts(state.spec))
    if wanted is None:
        return record.internode_tls
    return TlsStage.REQUIRED if wanted else TlsStage.OFF


def _at(state: ClusterState, stage: TlsStage, internode: TlsStage) -> RingRecord:
    record, required = state.record, stage is TlsStage.REQUIRED
    wanted: dict[str, Any] = {
        "tls": stage,
        "internode_tls": internode,
        "client_certificates": required and state.spec.tls.require_client_certificate,
        "jmx_registry_tls": required and _encrypts_registry(state),
    }
    is_same = all(getattr(record, name) == value for name, value in wanted.items())
    return record if is_same else record.copy_with(**wanted)


def _encrypts_registry(state: ClusterState) -> bool:
    """Not while that alone would restart a member, as it would those of release 0.1.0."""
    return state.record.jmx_registry_tls or not any(
        each.tls is TlsStage.REQUIRED and each.remote_jmx and not each.jmx_registry_tls
        for each in filter(None, _intents_in_use(state))
    )


def _intents_in_use(state: ClusterState) -> Iterator[Intent | None]:
    """Of every pod, and of the template that a member's next pod would come from."""
    templates = (rack.template for rack in state.racks if rack.members and rack.template)
    return map(intent_of, (*state.snapshot.pods.values(), *templates))


def _stages_in_use(state: ClusterState) -> set[tuple[TlsStage, TlsStage]]:
    """Pairs of the stage for clients and the stage of gossip."""
    members = {
        (each.tls, each.gossip_stage) if each else (TlsStage.OFF, TlsStage.OFF)
        for each in _intents_in_use(state)
    }
    return members | set(state.snapshot.coordinator_stages.values())
