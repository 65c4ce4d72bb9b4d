"""Giving a ring its roles, and keeping them as their Secrets say.

Ringkeeper's own role comes first, since every other login can then be changed through it. A role
moves no data, so these jobs run beside any operation and hold none up.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from services.cassandra.model import commands
from services.cassandra.model.commands import RoleCommand, StartJob
from services.cassandra.model.ring import Login
from services.cassandra.planning import diagnosis, gates, journal
from services.cassandra.planning.cluster_state import RETRY, ClusterState
from services.cassandra.planning.decision import Decision, Progress, Stall, Wait, waiting
from services.cassandra.planning.layout import with_datacenter
from services.cassandra.planning.operations.replication import system_keyspaces
from services.cassandra.planning.operations.restore import restore_requests
from services.cassandra.planning.resources import login_secrets
from shared.api.phrases import listed
from shared.api.record import DatacenterState, Phase, RingRecord, SuperuserRecord
from shared.api.report import Concern
from shared.api.stargate import AUTH_KEYSPACE

# For work that does not hold up readiness, and may fail for as long as a datacenter is stopped.
PATIENT_RETRY = timedelta(seconds=20)
_OPERATOR, _SUPERUSER = "CreateOperatorRole", "CreateSuperuser"


@dataclass(frozen=True)
class _Change:
    command: RoleCommand
    doing: str

    @property
    def job(self) -> str:
        return type(self.command).__name__


def secure(state: ClusterState) -> Decision | None:
    """Replication, repair, and only then the roles: each needs the one before."""
    record = state.record
    if record.phase is not Phase.SECURING or any(job.required for job in record.maintenance):
        return None
    if state.down:
        return Decision(wait=diagnosis.trouble_among(state, state.down, Progress.MEMBERS_DOWN))
    if wait := gates.settled_ring(state):
        return Decision(wait=wait)
    if state.snapshot.cql.keyspaces is None or state.cql_contact is None:
        return waiting(Progress.SECURING, "Waiting for Cassandra to accept its first login.")
    if decision := system_keyspaces.replicate_new_ring(state) or _first_roles(state):
        return decision
    if decision := restore_requests.begin_from_spec(state):
        return decision
    record = record.copy_with(phase=Phase.RUNNING)
    for name, known in record.datacenters.items():
        if known.state is DatacenterState.REBUILDING:
            record = with_datacenter(record, name, state=DatacenterState.SERVING)
    formed = next((each.finished for each in record.history if each.type == "Form"), None)
    return Decision(journal.note(record, state.now, "Secure", "a new cluster", since=formed))


def superuser_record(state: ClusterState) -> RingRecord:
    """A role is recorded before it is made, and forgotten only once it no longer logs in."""
    record, roles = state.record, state.snapshot.cql.roles
    if not (roles and roles.superuser and login_secrets.has_operator_secret(state)):
        return record
    if record.is_guest:  # a role that is recorded would be disabled once the Secret names another
        return record
    known = record.superuser.roles if record.superuser else ()
    former = [each for each in known if each != roles.superuser]
    if roles.superuser_in_order and not _is_running(state, _SUPERUSER):
        former = [each for each in former if each in roles.enabled]
    recorded = SuperuserRecord(
        secret=login_secrets.superuser_name(state),
        roles=(*former, roles.superuser),
        verbatim=roles.verbatim,
    )
    return record.copy_with(superuser=recorded)


def role_steps(state: ClusterState) -> tuple[StartJob, ...]:
    record = state.record
    if record.phase is not Phase.RUNNING or record.replaces_data or record.is_guest:
        return ()
    if record.adopting:  # a ring that is taken back is to have the roles that it had
        return ()
    steps = _token_steps(state)
    if change := _next_change(state):
        patient = change.job == _OPERATOR and state.job_error(change.job)
        steps += state.attempt(change.job, change.command, PATIENT_RETRY if patient else RETRY)
    return steps


def login_problem(state: ClusterState) -> Wait | None:
    """Whether the superuser's Secret, and no former login, works where clients are sent."""
    cql, datacenters = state.snapshot.cql, state.record.datacenters
    serving = [
        pod
        for pod in state.up
        if datacenters[state.rack_of(pod).datacenter].state is DatacenterState.SERVING
    ]
    problem = login_secrets.superuser_problem(state)
    locked_out = bool(serving) and all(cql.logins.get(pod) is Login.REFUSED for pod in serving)
    is_wrong = locked_out or (cql.roles is not None and not cql.roles.superuser_in_order)
    if state.record.is_guest and is_wrong:
        return problem or Wait(
            Stall.SUPERUSER_REFUSED,
            f"Secret {login_secrets.superuser_name(state)} does not hold the login of a superuser "
            "of the ring. While join is set Ringkeeper changes no login, so correct the Secret or "
            "run ALTER ROLE.",
        )
    if locked_out:
        return problem or Wait(
            Stall.SUPERUSER_REFUSED,
            "Cassandra refuses both Ringkeeper's own role and the credentials in the superuser "
            "Secret. Put the credentials of any superuser of the ring in that Secret.",
        )
    if silent := [pod for pod in serving if cql.logins.get(pod) is not Login.ACCEPTED]:
        return Wait(Progress.CHECKING_CQL, f"Waiting for CQL to answer on {listed(silent)}.")
    return (problem or _roles_wait(state)) if serving and state.record.auth else None


def warnings(state: ClusterState) -> Iterator[Concern]:
    roles, secret = state.snapshot.cql.roles, login_secrets.superuser_name(state)
    problem = state.snapshot.login_secrets.operator_problem
    error = state.job_error(_OPERATOR) if roles and not roles.operator_in_order else None
    if problem or error:
        cause = f"{problem} Delete it to get a new one." if problem else f"It fails: {error}."
        yield Concern(
            reason="OperatorRoleMissing",
            message=f"Ringkeeper cannot set up its own role. {cause} Until then, leave Secret "
            f"{secret} as it is.",
        )
    if roles and roles.verbatim:
        yield Concern(
            reason="LoginHasLineBreak",
            message=f"The superuser's login includes the line break or byte order mark in Secret "
            f"{secret}, as clients that read it verbatim expect. Remove that to drop it.",
        )
    if roles and (error := state.job_error(_token_job(roles.passwords))):
        message = f"Stargate's tokens of former passwords cannot be revoked yet: {error}."
        yield Concern(reason="TokensNotRevoked", message=message)


def steps_ahead(state: ClusterState) -> Iterator[str]:
    """What `ringkeeper plan` says of the superuser."""
    roles, recorded = state.snapshot.cql.roles, state.record.superuser
    secret = login_secrets.superuser_name(state)
    if roles and recorded and recorded.secret != secret:
        if problem := login_secrets.superuser_problem(state):
            yield problem.message
        yield f"Give the superuser the login in Secret {secret}; the former one stops working."


def _first_roles(state: ClusterState) -> Decision | None:
    cql = state.snapshot.cql
    if not state.record.auth:
        return None
    if wait := login_secrets.superuser_problem(state):
        return Decision(wait=wait)
    if change := _next_change(state):
        steps = state.attempt(change.job, change.command)
        return Decision(steps=steps, wait=_progress(state, change))
    if wait := _roles_wait(state):
        return Decision(wait=wait)
    if any(cql.logins.get(pod) is not Login.ACCEPTED for pod in state.up):
        return waiting(Progress.SECURING, "Checking Ringkeeper's role on every member.")
    if any(cql.default_superuser.get(pod) is not Login.REFUSED for pod in state.up):
        return waiting(Progress.SECURING, "Disabling the default superuser.")
    return None


def _next_change(state: ClusterState) -> _Change | None:
    cql, contact = state.snapshot.cql, state.cql_contact
    roles, recorded = cql.roles, state.record.superuser
    if roles is None or contact is None:
        return None
    if not state.snapshot.login_secrets.operator_problem and not (
        roles.operator_in_order and cql.as_operator
    ):
        if roles.operator_in_order or not login_secrets.has_operator_secret(state):
            return None
        return _Change(commands.CreateOperatorRole(contact), "Creating Ringkeeper's own role")
    is_recorded = recorded is not None and roles.superuser in recorded.roles
    if is_recorded and not roles.superuser_in_order:
        return _Change(commands.CreateSuperuser(contact), "Setting the superuser's login")
    if _has_unwanted_default(state) or Login.ACCEPTED in cql.default_superuser.values():
        return _Change(commands.DisableDefaultSuperuser(contact), "Disabling the default superuser")
    if is_recorded and (former := sorted(roles.enabled - {roles.superuser})):
        command = commands.DisableFormerSuperuser(contact, former[0])
        return _Change(command, "Disabling the former superuser")
    return None


def _has_unwanted_default(state: ClusterState) -> bool:
    """In a ring that others formed, their applications may log in as the default superuser."""
    roles = state.snapshot.cql.roles
    return roles is not None and roles.default_logs_in and state.record.joined is None


def _roles_wait(state: ClusterState) -> Wait | None:
    cql = state.snapshot.cql
    if cql.roles is None:
        cause = f": {cql.roles_error}" if cql.roles_error else ""
        return Wait(Progress.CHECKING_CQL, f"Waiting to read the roles over CQL{cause}.")
    if state.record.is_guest:
        return None
    serves = cql.roles.superuser_in_order and not _has_unwanted_default(state)
    if change := _next_change(state):
        # A ring from before Ringkeeper had a role serves its clients without one.
        excused = serves and change.job == _OPERATOR and state.job_error(change.job)
        return None if excused else _progress(state, change)
    has_login = cql.as_operator or state.snapshot.login_secrets.operator_problem
    # These jobs end once members have dropped the former password from their caches.
    busy = any(_is_running(state, each) for each in (_SUPERUSER, "DisableFormerSuperuser"))
    if busy or not (serves and has_login):
        return Wait(Progress.SECURING, "Waiting for the new logins to take effect.")
    return None


def _progress(state: ClusterState, change: _Change) -> Wait:
    error = state.job_error(change.job)
    message = f"{change.doing}; the last try failed: {error}" if error else change.doing
    return Wait(Progress.SECURING, f"{message}.")


def _token_steps(state: ClusterState) -> tuple[StartJob, ...]:
    """Once for each state of the passwords, through a datacenter that holds the tokens."""
    cql = state.snapshot.cql
    tokens = (cql.keyspaces or {}).get(AUTH_KEYSPACE)
    if cql.roles is None or tokens is None or state.cql_contact is None:
        return ()
    name = _token_job(cql.roles.passwords)
    if (job := state.snapshot.jobs.get(name)) and job.succeeded:
        return ()
    holders = (
        pod
        for pod in state.up
        if cql.logins.get(pod) is Login.ACCEPTED
        and tokens.replicas.get(state.rack_of(pod).datacenter)
    )
    command = commands.RevokeTokens(next(holders, state.cql_contact))
    return state.attempt(name, command, PATIENT_RETRY)


def _token_job(passwords: str) -> str:
    return f"RevokeTokens-{passwords}"


def _is_running(state: ClusterState, name: str) -> bool:
    job = state.snapshot.jobs.get(name)
    return job is not None and job.running
