"""Turning TLS on and off, one stage to a roll, and storing the certificates that were issued."""

from services.cassandra.intent import intent_of
from services.cassandra.manifests import children as build
from services.cassandra.planning.moves import Progress, Stall, Step, Wait
from services.cassandra.planning.situation import Situation
from shared.api import kinds, names, tls
from shared.api.merging import is_ours
from shared.api.record import Phase, RingRecord
from shared.api.steps import Create, Hold, Patch
from shared.api.tls import TlsStage

_STAGES = list(TlsStage)


def next_stage(situation: Situation) -> RingRecord:
    record, ahead = situation.record, stages_ahead(situation)
    if not ahead or record.operation:
        return record
    if situation.spec.tls.enabled and not _has_certificates(situation):
        return record
    if record.phase is Phase.PROVISIONING:
        return record.but(tls=ahead[-1])
    there = _STAGES.index(ahead[0])
    if any(abs(_STAGES.index(stage) - there) > 1 for stage in _stages_in_use(situation)):
        return record
    return record.but(tls=ahead[0])


def stages_ahead(situation: Situation) -> list[TlsStage]:
    order = _STAGES if situation.spec.tls.enabled else _STAGES[::-1]
    return order[order.index(situation.record.tls) + 1 :]


def shortfall(situation: Situation) -> Wait | None:
    if problem := situation.snapshot.certificates.problem:
        return Wait(Stall.CERTIFICATES_UNUSABLE, problem)
    if not stages_ahead(situation):
        return None
    stopped = situation.stopped_datacenter
    if stopped and not situation.outdated:
        message = f"Changing TLS restarts every member, so start datacenter {stopped}."
        return Wait(Stall.DATACENTER_STOPPED, message)
    coordinators = situation.snapshot.coordinator_stages.items()
    behind = [pod for pod, stage in coordinators if stage is not situation.record.tls]
    if behind and not situation.outdated:
        message = f"Changing TLS; waiting for the stargate service to replace {behind[0]}."
        return Wait(Progress.RESTARTING, message)
    return Wait(Progress.RESTARTING, f"Changing TLS; members are at stage {situation.record.tls}.")


def secret_steps(situation: Situation) -> list[Step]:
    snapshot, cluster = situation.snapshot, situation.cluster
    if issue := snapshot.certificates.issue:
        secret = build.secret(issue.name, cluster, issue.data)
        if issue.revision:
            secret["metadata"]["annotations"] = {tls.REVISION: issue.revision}
        # The fence judges whose an occupant without our labels is.
        if issue.current is None or issue.name not in snapshot.secrets:
            return [Create(kinds.SECRET, secret, Hold.RETAINED)]
        changes = {"metadata": secret["metadata"], "data": secret["data"]}
        return [Patch(kinds.SECRET, issue.current, changes, Hold.RETAINED)]
    kept = (snapshot.secrets.get(name(cluster)) for name in (names.ca_name, names.tls_name))
    return [
        Patch(kinds.SECRET, each, {}, Hold.RETAINED)
        for each in kept
        if each and not is_ours(each, snapshot.owner)
    ]


def _has_certificates(situation: Situation) -> bool:
    found = situation.snapshot.certificates
    stored = names.tls_name(situation.cluster) in situation.snapshot.secrets
    return stored and not found.problem and not found.issue


def _stages_in_use(situation: Situation) -> set[TlsStage]:
    """Of every pod, and of the template that a member's next pod would come from."""
    templates = (rack.template for rack in situation.racks if rack.members and rack.template)
    intents = map(intent_of, (*situation.snapshot.pods.values(), *templates))
    members = {intent.tls if intent else TlsStage.OFF for intent in intents}
    return members | set(situation.snapshot.coordinator_stages.values())
