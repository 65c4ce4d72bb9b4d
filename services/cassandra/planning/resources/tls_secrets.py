"""Storing the certificates that were issued."""

from services.cassandra.manifests import children as build
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Step
from shared.api import kinds, names, tls
from shared.api.merging import is_ours
from shared.api.steps import Create, Ownership, Patch


def secret_steps(state: ClusterState) -> list[Step]:
    snapshot, cluster = state.snapshot, state.cluster
    if issue := snapshot.certificates.issue:
        secret = build.secret(issue.name, cluster, issue.data)
        if issue.revision:
            secret["metadata"]["annotations"] = {tls.REVISION: issue.revision}
        # The fence judges whose an occupant without our labels is.
        if issue.current is None or issue.name not in snapshot.secrets:
            return [Create(kinds.SECRET, secret, Ownership.RETAINED)]
        changes = {"metadata": secret["metadata"], "data": secret["data"]}
        return [Patch(kinds.SECRET, issue.current, changes, Ownership.RETAINED)]
    ours = (names.ca_name, names.tls_name, names.client_ca_name)
    kept = (snapshot.secrets.get(name(cluster)) for name in ours)
    return [
        Patch(kinds.SECRET, each, {}, Ownership.RETAINED)
        for each in kept
        if each and not is_ours(each, snapshot.owner)
    ]
