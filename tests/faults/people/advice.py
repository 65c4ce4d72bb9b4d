"""Doing what a complaint tells a person to do, with no more knowledge than its words give."""

import re
from typing import TYPE_CHECKING

from shared.api import claims, kinds
from shared.api.objects import name_of
from tests.faults.people.complaints import REQUESTS, Complaint, failure_of
from tests.support.claims import save_volumes
from tests.support.waiting import eventually

if TYPE_CHECKING:
    from tests.faults.people.attempt import Attempt

# The manual's advice for each of these is to restore or correct what the message names.
_CORRECTABLE = {
    "CertificatesUnusable",
    "ClaimMissing",
    "CredentialsUnusable",
    "NodeUnreachable",
    "Overridden",
    "PodFailing",
    "PodRefused",
    "PodUnschedulable",
    "Rejected",
    "RingRecordMissing",
    "RingRecordUnreadable",
    "SecretUnusable",
    "StorageUnusable",
    "SuperuserRefused",
    "Unschedulable",
    "WaitingForRole",
    "WaitingForSecret",
    "NetworkPolicyMissing",
}
_REQUESTS = {failure_of(each): each for each in REQUESTS}


def follow(attempt: "Attempt", complaint: Complaint) -> bool:
    """False if it gives nothing to do, as when it only asks for patience."""
    if "If its log says that the volume is empty" in complaint.message:
        return any(map(complaint.names, attempt.wiped)) and _replace_member(attempt, complaint)
    if complaint.reason in _CORRECTABLE or " is refused: " in complaint.message:
        return _correct(attempt, complaint)
    return complaint.reason in _REMEDIES and _REMEDIES[complaint.reason](attempt, complaint)


def _correct(attempt: "Attempt", complaint: Complaint) -> bool:
    return attempt.undo(lambda each: complaint.names(each.name))


def _named(attempt: "Attempt", complaint: Complaint, kind: kinds.Kind) -> list[dict]:
    return [each for each in attempt.site.history.all(kind) if complaint.names(name_of(each))]


def _save_claim(attempt: "Attempt", complaint: Complaint) -> bool:
    if "kubectl patch pv" in complaint.message:
        save_volumes(attempt.site.kube, complaint.message)
        return True
    lost = {name_of(each) for each in _named(attempt, complaint, kinds.CLAIM)}
    for pod in attempt.site.history.all(kinds.POD):
        if lost.intersection(claims.mounted_by(pod["spec"])):
            attempt.excuse(name := name_of(pod), down=1)
            if name in attempt.cluster.record().local_members:
                attempt.cluster.start_task("restart", pod=name)
            else:
                attempt.cluster.delete_pod(name)
    attempt.expected, attempt.is_spent = None, True  # its volume keeps the policy Retain
    return bool(lost)


def _replace_member(attempt: "Attempt", complaint: Complaint) -> bool:
    named = [each for each in attempt.cluster.record().local_members if complaint.names(each)]
    for pod in named[:1]:
        attempt.excuse(pod)
        attempt.cluster.start_task("replace", pod=pod)
    return bool(named)


def _free_name(attempt: "Attempt", complaint: Complaint) -> bool:
    site = attempt.site
    command = re.search(r"`kubectl label .*? ((?:\S+=\S+ ?)+)`", complaint.message)
    for kind in site.ground.witness.kinds:
        for name in map(name_of, site.history.all(kind)):
            if f"{kind.name} {site.namespace}/{name} already exists" not in complaint.message:
                continue
            if command:
                wanted = dict(each.split("=") for each in command[1].split())
                site.kube.patch(kind, name, {"metadata": {"labels": wanted}}, site.namespace)
            else:
                site.kube.delete(kind, name, site.namespace)
            return True
    return False


def _mend_provider(attempt: "Attempt", complaint: Complaint) -> bool:
    """The message quotes the provider, whose objects are its own affair."""
    return attempt.undo()


def _ask_again(attempt: "Attempt", complaint: Complaint) -> bool:
    """A backup or a restore may fail when a member is lost under it, and must then work."""
    site, kind = attempt.site, _REQUESTS[complaint.reason]
    for failed in _named(attempt, complaint, kind) if attempt.has_lost_member else ():
        attempt.undo()
        site.kube.delete(kind, name := name_of(failed), site.namespace)
        eventually(lambda name=name: not site.history.get(kind, name))
        metadata = {"name": f"{name}-again" if "another name" in complaint.message else name}
        site.kube.create(kind, {"metadata": metadata, "spec": failed["spec"]}, site.namespace)
        attempt.expected = None
        return True
    return False


_REMEDIES = {
    claims.TERMINATING: _save_claim,
    "MemberLost": _replace_member,
    "NameTaken": _free_name,
    "ProviderFailing": _mend_provider,
    **dict.fromkeys(_REQUESTS, _ask_again),
}
