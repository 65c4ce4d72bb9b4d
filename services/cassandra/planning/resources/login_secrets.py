"""When a missing Secret of the superuser, or of Ringkeeper's own role, may be made anew.

A tool that restores Kubernetes objects skips those that exist. So a new password is made only
where a working login can put it into effect, and never in the place of one that is on its way.
"""

from datetime import timedelta

from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Stall, Wait
from shared.api import names

# Some secret managers replace a Secret by deleting it and creating it again.
GRACE = timedelta(seconds=15)
RESTORE_GRACE = timedelta(seconds=30)


def operator_name(state: ClusterState) -> str:
    return state.snapshot.login_secrets.operator_name or names.operator_name(state.cluster)


def superuser_name(state: ClusterState) -> str:
    given = state.spec.auth.superuser_secret_ref
    return given.name if given else names.superuser_name(state.cluster)


def may_generate_operator(state: ClusterState) -> bool:
    record, since = state.record, state.snapshot.login_secrets.operator_gone_since
    # A superuser is recorded only once this Secret exists, so then a backup may hold it.
    awaited = record.inherited and record.superuser is not None
    if awaited and (since is None or state.now - since < RESTORE_GRACE):
        return False
    return state.is_new or _is_logged_in(state)


def has_operator_secret(state: ClusterState) -> bool:
    return operator_name(state) in state.snapshot.secrets


def may_generate_superuser(state: ClusterState) -> bool:
    if state.is_new:
        return True
    since = state.snapshot.login_secrets.superuser_gone_since
    if since is None or not _will_generate_superuser(state):
        return False
    return _was_given(state) or state.now - since >= GRACE


def superuser_problem(state: ClusterState) -> Wait | None:
    snapshot, roles = state.snapshot, state.snapshot.cql.roles
    problem = roles.superuser_problem if roles else snapshot.login_secrets.superuser_problem
    if problem and snapshot.login_secrets.superuser_gone_since:
        if _will_generate_superuser(state):
            message = f"Secret {superuser_name(state)} is missing, and will be made anew."
            return Wait(Progress.SECURING, message)
        problem += " If it is in a backup, restore it."
    return Wait(Stall.CREDENTIALS_UNUSABLE, problem) if problem else None


def _will_generate_superuser(state: ClusterState) -> bool:
    if state.spec.auth.superuser_secret_ref or not _is_logged_in(state):
        return False
    # Under a restored resource, a Secret that was never seen may be yet to be restored.
    seen = state.snapshot.login_secrets.superuser_seen
    return seen or _was_given(state) or not state.record.inherited


def _was_given(state: ClusterState) -> bool:
    recorded = state.record.superuser
    return recorded is not None and recorded.secret != superuser_name(state)


def _is_logged_in(state: ClusterState) -> bool:
    return state.cql_contact is not None and state.snapshot.cql.roles is not None
