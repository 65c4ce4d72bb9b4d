"""The planner of one CassandraRole. What Cassandra has decides, never what was applied before.

So a password or a grant that a restore took back is simply missing, and is applied again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from services.cassandra.clients.secret_logins import SecretLogin
from services.cassandra.data import grants, memberships, passwords, verdicts
from services.cassandra.data.grants import Permissions
from services.cassandra.data.memberships import Parents, StoredRole
from services.cassandra.data.verdicts import Reason, Subject, Verdict
from services.cassandra.model.intent import release_line
from services.cassandra.model.ring import Login
from shared.api import kinds, reserved
from shared.api.data import RoleSpec, RoleStatus
from shared.api.merging import is_ours
from shared.api.objects import Obj, name_of, version_of
from shared.api.phrases import listed
from shared.api.steps import Create, Patch, Plan
from shared.cql.credentials import Credentials

RECHECK_SECONDS = 60.0
# A user's Secret has no label of ours, so no event tells when it changes.
UNWATCHED_SECONDS = 10.0
UNSURE_SECONDS = 5.0
PENDING_SECONDS = 3.0
# The least time between two looks at a role that is being changed.
PROVING_SECONDS = 1.0


class Trouble(StrEnum):
    AUTH_DISABLED = "AuthDisabled"
    GRANT_PENDING = "GrantPending"
    INVALID_SPEC = "InvalidSpec"
    MEMBERSHIP_REFUSED = "MembershipRefused"
    SUPERUSER = "Superuser"


@dataclass(frozen=True)
class Finding:
    """A role as Cassandra has it."""

    exists: bool
    superuser: bool  # itself, or through a role that it was granted
    login: Login  # as the Secret's password would fare
    permissions: Permissions
    resources: frozenset[str]  # all that can be granted on
    verbatim: bool = False  # its password is to include the line break in its Secret
    # Itself, the roles that its spec names, and all that these inherit from.
    related: Mapping[str, StoredRole] = field(default_factory=dict)


@dataclass(frozen=True)
class RoleSnapshot:
    subject: Subject
    reserved: tuple[str, ...] = ()  # the superuser's name
    secret: Obj | None = field(default=None, repr=False)
    fresh_password: str = field(default="", repr=False)
    finding: Finding | str | None = None  # or why Cassandra could not be asked
    declared: Parents = field(default_factory=dict)  # the memberships in the cluster's specs
    rejection: str | None = None  # of the last write, by the API server


@dataclass(frozen=True)
class ChangeRole:
    credentials: Credentials
    create: bool
    set_password: bool
    revoke: Permissions
    grant: Permissions
    leave: tuple[str, ...] = ()
    join: tuple[str, ...] = ()


def plan(snapshot: RoleSnapshot) -> Plan[ChangeRole]:
    subject, secret = snapshot.subject, snapshot.secret
    role, details = subject.resource, verdicts.last_status(subject, RoleStatus)
    if verdict := refusal(snapshot):
        return verdicts.status_plan(subject, verdict, details)
    if secret is None and not passwords.is_given(role):
        return _creating_secret(snapshot, details)
    login = passwords.login_of(role, secret)
    if isinstance(login, Verdict):
        return verdicts.status_plan(subject, login, details, UNSURE_SECONDS)
    assert secret is not None
    lost = passwords.missing_labels(role, secret)
    # One that was restored from a backup has an earlier owner's stamp.
    if not passwords.is_given(role) and (lost or not is_ours(secret, role)):
        return Plan((Patch(kinds.SECRET, secret, {"metadata": {"labels": lost}} if lost else {}),))
    proved = details.secret_version == str(version_of(secret))  # a rotation is no new generation
    if verdict := verdicts.unreachable(subject):
        return verdicts.status_plan(
            subject, replace(verdict, unsure=verdict.unsure and proved), details
        )
    finding = snapshot.finding
    if not isinstance(finding, Finding):
        message = f"The role cannot be read from Cassandra: {finding}."
        verdict = Verdict(Reason.CLUSTER_NOT_READY, message, unsure=proved)
        return verdicts.status_plan(subject, verdict, details, UNSURE_SECONDS)
    credentials = credentials_for(login, finding)
    change = change_needed(snapshot, credentials, finding) if credentials else None
    if finding.superuser and not change:
        message = f"{subject.name!r} is a superuser, which is left as it is. Choose another name."
        verdict = Verdict(Trouble.SUPERUSER, message, stalled=True)
        return verdicts.status_plan(subject, verdict, details, RECHECK_SECONDS)
    if credentials is None:
        verdict = passwords.unusable(str(login.problem))
        return verdicts.status_plan(subject, verdict, details, UNSURE_SECONDS)
    if change and change.set_password and _may_be_foreign(subject, details, proved):
        message = (
            f"The ring is shared, and has a role {subject.name!r} already, with another password. "
            "It is left as it is. Choose another name, or put its password in the Secret."
        )
        verdict = Verdict(passwords.Trouble.NAME_TAKEN, message, stalled=True)
        return verdicts.status_plan(subject, verdict, details, RECHECK_SECONDS)
    details = details.copy_with(verbatim=finding.verbatim or None)
    if change:
        return _change(subject, change, details)
    return _conclusion(snapshot, login, finding, details)


def _creating_secret(snapshot: RoleSnapshot, details: RoleStatus) -> Plan[ChangeRole]:
    subject, role = snapshot.subject, snapshot.subject.resource
    verdict = Verdict(Reason.APPLYING, f"Creating Secret {passwords.secret_name(role)}.")
    if snapshot.rejection:
        verdict = Verdict(passwords.Trouble.REJECTED, snapshot.rejection, stalled=True)
    create = Create(kinds.SECRET, passwords.generated(role, snapshot.fresh_password))
    return Plan((*verdicts.status_plan(subject, verdict, details).steps, create))


def refusal(snapshot: RoleSnapshot) -> Verdict | None:
    """While there is one, Cassandra is not asked and no Secret is made."""
    subject = snapshot.subject
    if verdict := _reservation(snapshot) or verdicts.disqualification(subject):
        return verdict
    assert subject.cluster is not None
    cassandra = subject.cluster["spec"]["cassandra"]
    asked = {p for grant in _spec(subject).grants for p in grant.permissions}
    if not cassandra.get("auth", {}).get("enabled", True):
        reason = Trouble.AUTH_DISABLED
        message = f"K8ssandra {subject.cluster_name} has auth.enabled: false, so it has no roles."
    elif "'" in subject.name:
        # Cassandra pastes the name, unquoted, into statements of its own, and fails halfway.
        reason, message = Trouble.INVALID_SPEC, "name: Cassandra cannot keep an apostrophe in it."
    elif (masking := sorted(asked & grants.MASKING)) and not _has_masking(cassandra["version"]):
        reason, message = Trouble.INVALID_SPEC, f"grants: {masking[0]} needs Cassandra 5.0."
    else:
        return None
    return Verdict(reason, message, stalled=True)


def credentials_for(login: SecretLogin, finding: Finding) -> Credentials | None:
    return login.verbatim if finding.verbatim else login.meant


def change_needed(
    snapshot: RoleSnapshot, credentials: Credentials, finding: Finding
) -> ChangeRole | None:
    subject, wanted = snapshot.subject, _wanted(snapshot)
    if finding.superuser:
        # A superuser is never changed, except to take back a membership that made it one.
        leave = memberships.leading_to_superuser(wanted, finding.related)
        return ChangeRole(credentials, False, False, {}, {}, leave) if leave else None
    joined = memberships.compare(wanted, finding.related)
    granted, held = _granted(subject), finding.permissions
    once_granted = verdicts.last_status(subject, RoleStatus).granted_on

    def possible(permissions: Permissions) -> Permissions:
        return {name: each for name, each in permissions.items() if name in finding.resources}

    change = ChangeRole(
        credentials,
        create=not finding.exists,
        set_password=finding.exists and finding.login is not Login.ACCEPTED,
        revoke=possible(grants.surplus(held, granted, once_granted)),
        grant=possible(grants.without(granted, held)),
        leave=joined.leave,
        join=joined.join,
    )
    alters = change.revoke or change.grant or change.leave or change.join
    return change if change.create or change.set_password or alters else None


def _may_be_foreign(subject: Subject, details: RoleStatus, proved: bool) -> bool:
    """In a shared ring, a role is this resource's once it has logged in with its Secret.

    A site sets a password only when its own Secret changes, or two would undo each other's.
    """
    if subject.state is None or not subject.state.record.shares_ring:
        return False
    record = subject.state.record
    return not details.secret_version or bool(proved and record.site and record.foreign_members)


def _reservation(snapshot: RoleSnapshot) -> Verdict | None:
    subject, role = snapshot.subject, snapshot.subject.resource
    if subject.name in (*reserved.SUPERUSERS, *snapshot.reserved):
        message = f"{subject.name!r} is one of the cluster's own roles. Choose another name."
        return Verdict(Trouble.SUPERUSER, message, stalled=True)
    components = reserved.component_roles(subject.cluster_name)
    for name in () if reserved.is_components(role) else (subject.name, name_of(role)):
        if name in components:
            message = (
                f"The name {name} is kept for the role of {components[name]}, whether or not that "
                "is enabled. Delete this resource, and choose another name."
            )
            return Verdict(passwords.Trouble.NAME_TAKEN, message, stalled=True)
    return passwords.reservation(role, snapshot.secret)


def _conclusion(
    snapshot: RoleSnapshot, login: SecretLogin, finding: Finding, details: RoleStatus
) -> Plan[ChangeRole]:
    """The status of a role in which nothing is left to change."""
    subject, secret = snapshot.subject, snapshot.secret
    assert secret is not None
    granted, joined = _granted(subject), memberships.compare(_wanted(snapshot), finding.related)
    details = details.copy_with(
        secret_version=str(version_of(secret)),
        granted_on=tuple(sorted(granted)),
        member_of=joined.given or None,
    )
    pause = UNWATCHED_SECONDS if passwords.is_given(subject.resource) else RECHECK_SECONDS
    if joined.refusals:
        message = f"{joined.refusals[0]} Take it out of memberOf. The rest is in effect."
        verdict = Verdict(Trouble.MEMBERSHIP_REFUSED, message, stalled=True)
        return verdicts.status_plan(subject, verdict, details, pause)
    places = sorted(granted.keys() - finding.resources)
    absent = [each.partition("/")[2].replace("/", ".") for each in places]
    absent += [f"role {each!r}" for each in joined.absent]
    if absent:
        message = f"Waiting for {listed(absent)} to exist. The other grants are in effect."
        verdict = Verdict(Trouble.GRANT_PENDING, message)
        return verdicts.status_plan(subject, verdict, details, PENDING_SECONDS)
    note = ""
    if login.verbatim:
        part = "is" if finding.verbatim else "is not"
        note = f" The line break or byte order mark in the Secret {part} part of the password."
    verdict = Verdict(Reason.READY, f"It logs in with its Secret, and has its grants.{note}")
    return verdicts.status_plan(subject, verdict, details, pause)


def _change(subject: Subject, change: ChangeRole, details: RoleStatus) -> Plan[ChangeRole]:
    if verdict := verdicts.paused(subject):
        return verdicts.status_plan(subject, verdict, details)
    verdict, pause = verdicts.trying(subject, "Applying the password and the grants")
    if pause:
        return verdicts.status_plan(subject, verdict, details, max(PROVING_SECONDS, pause / 4))
    # The write is conditional, so a spec from the past gets no further.
    covered = tuple(sorted({*details.granted_on, *_granted(subject)}))
    # A membership is recorded before it is granted, so that it is revoked even if the field goes.
    joined = tuple(sorted({*(details.member_of or ()), *change.join}))
    details = details.copy_with(granted_on=covered, member_of=joined or None)
    return Plan((verdicts.status_step(subject, verdict, details), change))


def _wanted(snapshot: RoleSnapshot) -> memberships.Wanted:
    subject = snapshot.subject
    components = reserved.component_roles(subject.cluster_name)
    return memberships.Wanted(
        subject.name,
        _spec(subject).member_of,
        given=verdicts.last_status(subject, RoleStatus).member_of or (),
        reserved={*reserved.SUPERUSERS, *snapshot.reserved, *components},
        declared=snapshot.declared,
    )


def _spec(subject: Subject) -> RoleSpec:
    return RoleSpec.model_validate(subject.resource["spec"])


def _granted(subject: Subject) -> Permissions:
    assert subject.state is not None
    masking = _has_masking(subject.state.record.version)
    return grants.wanted(_spec(subject).grants, masking=masking)


def _has_masking(version: str) -> bool:
    return release_line(version) >= (5, 0)
