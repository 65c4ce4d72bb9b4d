"""The Secrets with the ring's passwords: making them, and what stops work while one is missing."""

from services.cassandra.manifests import children as build
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import (
    Stall,
    Step,
    Wait,
)
from services.cassandra.planning.resources import login_secrets
from shared.api import kinds, names, sidecar
from shared.api.merging import is_ours
from shared.api.record import Phase
from shared.api.steps import Create, Ownership, Patch


def credentials_problem(state: ClusterState) -> Wait | None:
    """What stops all work. A ring that runs is looked after without its superuser's Secret."""
    snapshot, record = state.snapshot, state.record
    needed = [names.management_name(state.cluster)]
    problem = snapshot.credentials_problem
    if record.auth and record.phase is not Phase.RUNNING:
        own = names.superuser_name(state.cluster)
        if not state.spec.auth.superuser_secret_ref:
            needed.append(own)
        if own not in needed or own in snapshot.secrets:
            problem = problem or snapshot.login_secrets.superuser_problem
    if missing := [name for name in needed if name not in snapshot.secrets]:
        if state.is_new:
            return Wait(Stall.CREDENTIALS_UNUSABLE, problem) if problem else None
        return Wait(
            Stall.CREDENTIALS_UNUSABLE,
            f"Secret {missing[0]} is missing, and a new password would not be the ring's. Restore "
            f"it, with the label ringkeeper.dev/cluster={state.cluster}.",
        )
    return Wait(Stall.CREDENTIALS_UNUSABLE, problem) if problem else None


def _generated(state: ClusterState) -> dict[str, tuple[str, str]]:
    snapshot, cluster = state.snapshot, state.cluster
    management, superuser = snapshot.fresh_passwords
    generated = {names.management_name(cluster): ("ringkeeper", management)}
    name = names.superuser_name(cluster)
    in_use = state.record.auth and not state.spec.auth.superuser_secret_ref
    if in_use and (name in snapshot.secrets or login_secrets.may_generate_superuser(state)):
        generated[name] = (name, superuser)
    name = login_secrets.operator_name(state)
    if state.record.auth and (
        name in snapshot.secrets or login_secrets.may_generate_operator(state)
    ):
        generated[name] = (names.OPERATOR_ROLE, snapshot.fresh_operator_password)
    return generated


def secret_steps(state: ClusterState) -> list[Step]:
    steps: list[Step] = []
    wanted, jmx = _generated(state), names.jmx_name(state.cluster)
    if jmx in state.snapshot.secrets or any(rack.intent.remote_jmx for rack in state.racks):
        wanted[jmx] = ("reaper", state.snapshot.fresh_jmx_password)
    for name, (username, password) in wanted.items():
        current = state.snapshot.secrets.get(name)
        if current is None:
            secret = build.credentials(name, state.cluster, username, password)
            steps.append(Create(kinds.SECRET, secret, Ownership.RETAINED))
        elif not is_ours(current, state.snapshot.owner):
            steps.append(Patch(kinds.SECRET, current, {}, Ownership.RETAINED))
    return steps


def sidecar_key_steps(state: ClusterState) -> tuple[Step, ...]:
    """The sidecars' key. Nothing is lost with it, so a missing one is simply made again."""
    snapshot, name = state.snapshot, sidecar.key_name(state.cluster)
    if current := snapshot.secrets.get(name):
        return () if is_ours(current, snapshot.owner) else (Patch(kinds.SECRET, current, {}),)
    if not any(rack.intent.medusa for rack in state.racks):
        return ()
    values = {sidecar.KEY_FIELD: snapshot.fresh_sidecar_key.encode()}
    return (Create(kinds.SECRET, build.secret(name, state.cluster, values)),)
