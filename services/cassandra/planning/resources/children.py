"""Keeping the Secrets, Services, seeds and budget as the record says they should be."""

from collections.abc import Iterable

from services.cassandra.manifests import children as build
from services.cassandra.planning import absences, fences
from services.cassandra.planning.adoption import places
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Step
from services.cassandra.planning.operations import permits
from services.cassandra.planning.resources import (
    budgets,
    credentials,
    member_services,
    tls_secrets,
)
from shared.api import kinds, names, node
from shared.api.merging import converge
from shared.api.objects import is_deleting, name_of
from shared.api.operations import RemoveNode
from shared.api.record import AbsenceStage, DatacenterState
from shared.api.steps import Delete, Patch


def child_steps(state: ClusterState) -> tuple[Step, ...]:
    snapshot, cluster = state.snapshot, state.cluster
    gossip = build.gossip_service(cluster)
    seeds_name = names.seeds_name(cluster)
    seeds = build.config_map(seeds_name, cluster, _for_gates(state))
    return (
        *budgets.budget_steps(state),
        *credentials.secret_steps(state),
        *tls_secrets.secret_steps(state),
        *credentials.sidecar_key_steps(state),
        *converge(
            kinds.SERVICE, gossip, snapshot.services.get(names.gossip_name(cluster)), snapshot.owner
        ),
        *converge(kinds.CONFIG_MAP, seeds, snapshot.config_maps.get(seeds_name), snapshot.owner),
        *_cql_service_steps(state),
        *member_services.service_steps(state),
        *_of_each_pod_the_first(*fences.nudges(state), *member_services.address_steps(state)),
        *permits.withdrawals(state),
    )


def _of_each_pod_the_first(*patches: Step) -> Iterable[Step]:
    """A second patch would rest on a version that the first has just replaced."""
    by_pod: dict[str, Step] = {}
    for each in patches:
        assert isinstance(each, Patch)
        by_pod.setdefault(name_of(each.current), each)
    return by_pod.values()


def _for_gates(state: ClusterState) -> dict[str, str | None]:
    removed = (op.targets[0].pod for op in state.record.operations if isinstance(op, RemoveNode))
    monitoring = state.snapshot.owner["spec"].get("prometheus", {})
    closed = absences.pods_at(state, AbsenceStage.UNHINTED, AbsenceStage.REPAIRING)
    adopted = state.record.adopting.expired if state.record.adopting else ()
    refused = sorted({*absences.pods_at(state, AbsenceStage.EXPIRED), *adopted, *removed})
    return {
        node.SEEDS_KEY: ",".join(_seeds(state)),
        node.TABLE_METRICS_KEY: ",".join(sorted(set(monitoring.get("tableMetrics", ())))) or None,
        # A gate that waits reads the two files one after the other, so the refused are in both.
        node.CLOSED_KEY: ",".join(sorted({*closed, *refused})) or None,
        node.REFUSED_KEY: ",".join(refused) or None,
        node.FENCED_KEY: ",".join(sorted(fences.for_gates(state))) or None,
    }


def _seeds(state: ClusterState) -> tuple[str, ...]:
    """Never a node that is yet to join: a seed skips streaming."""
    if state.spec.adopt:
        return places.seeds(state, state.spec.adopt)
    members = state.active_members or tuple(state.record.local_members)
    return state.seeds_among(members or state.wanted_pods)


def _cql_service_steps(state: ClusterState) -> list[Step]:
    """A datacenter has its Service only while it holds its data."""
    snapshot = state.snapshot
    steps: list[Step] = []
    for name, known in sorted(state.record.datacenters.items()):
        current = snapshot.services.get(known.service)
        if known.state is DatacenterState.SERVING:
            metadata = state.spec.service_metadata
            wanted = build.cql_service(known.service, state.cluster, name, metadata)
            steps += converge(kinds.SERVICE, wanted, current, snapshot.owner)
        elif current and not is_deleting(current):
            steps.append(Delete(kinds.SERVICE, current))
    return steps
