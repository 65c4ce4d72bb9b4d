"""A role's Secret: the one that is generated, and what makes any usable."""

import base64
from enum import StrEnum

from services.cassandra.clients.secret_logins import SecretLogin, login_in
from services.cassandra.data.verdicts import Verdict
from shared.api import data, kinds, labels, reserved, secrets
from shared.api.merging import is_ours
from shared.api.objects import Obj, labels_of, name_of

COMPONENT = "role"


class Trouble(StrEnum):
    NAME_TAKEN = "NameTaken"
    REJECTED = "Rejected"
    SECRET_MISSING = "SecretMissing"
    SECRET_UNUSABLE = "SecretUnusable"


def is_given(role: Obj) -> bool:
    return "secretRef" in role["spec"]


def secret_name(role: Obj) -> str:
    return str(role["spec"]["secretRef"]["name"]) if is_given(role) else name_of(role)


def generated(role: Obj, password: str) -> Obj:
    values = {"username": data.cassandra_name(role), "password": password}
    marks = labels.component_labels(role["spec"]["cluster"], COMPONENT)
    return {
        "apiVersion": kinds.SECRET.api_version,
        "kind": kinds.SECRET.name,
        "metadata": {"name": name_of(role), "labels": marks},
        "data": {key: base64.b64encode(value.encode()).decode() for key, value in values.items()},
    }


def missing_labels(role: Obj, secret: Obj) -> dict[str, str]:
    """All of a generated Secret's labels, if it lacks one by which it is found."""
    cluster = role["spec"]["cluster"]
    is_found = labels.component_selector(cluster, COMPONENT).items() <= labels_of(secret).items()
    return {} if is_found else labels.component_labels(cluster, COMPONENT)


def reservation(role: Obj, secret: Obj | None) -> Verdict | None:
    """Why no Secret may be generated under this name. A role that has had one keeps it."""
    suffix = reserved.secret_suffix(name_of(role))
    if is_given(role) or suffix is None or reserved.is_components(role):
        return None
    if _is_generated(role, secret) or (role.get("status") or {}).get("secretVersion"):
        return None
    message = (
        f"Its Secret would be {name_of(role)}, and clusters need the names that end in {suffix}. "
        "Give this resource another name and put the role's in spec.name, or set secretRef."
    )
    return Verdict(Trouble.NAME_TAKEN, message, stalled=True)


def login_of(role: Obj, secret: Obj | None) -> SecretLogin | Verdict:
    name, username = secret_name(role), data.cassandra_name(role)
    if secret is None:
        message = f"Secret {name} does not exist. Create it with the key password."
        return Verdict(Trouble.SECRET_MISSING, message)
    if not is_given(role) and not _is_generated(role, secret):
        message = (
            f"Secret {name} exists and was not made for this role. To use its password, name it "
            "in secretRef. Otherwise delete it if nothing needs it, or rename this resource."
        )
        return Verdict(Trouble.NAME_TAKEN, message, stalled=True)
    try:
        has_name = secrets.has_key(secret, "username")
        if has_name and secrets.read_line(name, secret, "username") != username:
            return unusable(
                f"The username in Secret {name} is not {username!r}. Correct it, take it out, or "
                "make the resource again with that spec.name."
            )
    except secrets.UnusableSecret as error:
        return unusable(str(error))
    login = login_in(name, secret, username)
    return login if login.readings else unusable(str(login.problem))


def unusable(message: str) -> Verdict:
    return Verdict(Trouble.SECRET_UNUSABLE, message, stalled=True)


def _is_generated(role: Obj, secret: Obj | None) -> bool:
    """The ring's own Secrets bear the cluster's label too, and must never pass to a role."""
    if secret is None:
        return False
    is_no_others = labels_of(secret).get(labels.COMPONENT, COMPONENT) == COMPONENT
    return not missing_labels(role, secret) or (is_no_others and is_ours(secret, role))
