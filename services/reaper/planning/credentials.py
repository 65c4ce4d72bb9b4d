"""The Secrets that Reaper needs, and the one Secret made from them that its pod reads."""

import hmac
import json

from services.reaper.facts import Snapshot
from services.reaper.planning import encryption
from shared.api import kinds, names, tls
from shared.api.objects import annotations_of
from shared.api.report import Report
from shared.workloads import build, reports
from shared.workloads.build import Child
from shared.workloads.view import View

_SIGNING_KEY = "JWT_SECRET"  # Reaper's own default is public
_SHORTEST_KEY = 43  # 256 bits in base64; with less, Reaper does not start
_VARIABLES = {
    "admin": ("REAPER_AUTH_USER", "REAPER_AUTH_PASSWORD"),
    "jmx": ("REAPER_JMX_AUTH_USERNAME", "REAPER_JMX_AUTH_PASSWORD"),
    "cql": ("REAPER_CASS_AUTH_USERNAME", "REAPER_CASS_AUTH_PASSWORD"),
}


def admin_name(view: View) -> str:
    given = view.spec.reaper.admin_secret_ref
    return given.name if given else view.name("admin")


def environment_name(view: View) -> str:
    return view.name("env")


def sources(view: View) -> dict[str, str]:
    """Secrets' names, by purpose."""
    found = {"admin": admin_name(view), "jmx": names.jmx_name(view.cluster)}
    if view.record and view.record.auth:
        found["cql"] = view.name()
    if view.tls_revision:
        found["tls"] = names.tls_name(view.cluster)
    return found


def generated(view: View) -> tuple[Child, ...]:
    if view.spec.reaper.admin_secret_ref:
        return ()
    login = {"username": "admin", "password": view.fresh_password("admin")}
    return (build.secret(view, admin_name(view), login),)


def problem(snapshot: Snapshot) -> Report | None:
    for purpose, name in sources(snapshot.view).items():
        values = snapshot.secrets.get(name)
        if values is None and purpose == "admin" and snapshot.view.spec.reaper.admin_secret_ref:
            message = f"Secret {name}, which reaper.adminSecretRef names, does not exist."
            return reports.stalled("CredentialsUnusable", message)
        # Its revision is read from the cache, which drops one that has lost its labels.
        is_unseen = purpose == "tls" and not snapshot.view.get(kinds.SECRET, name)
        if values is None or is_unseen:
            return reports.waiting("WaitingForSecret", f"Waiting for Secret {name}.")
        for key in _keys(purpose):
            if not values.get(key, "").strip():
                return reports.stalled("CredentialsUnusable", f"Secret {name} has no {key}.")
    return None


def environment(snapshot: Snapshot) -> Child:
    """Its revision follows the values that went in, not how this release spells them."""
    view, name = snapshot.view, environment_name(snapshot.view)
    given = {
        purpose: [snapshot.secrets[source][key] for key in _keys(purpose)]
        for purpose, source in sources(view).items()
    }
    key = snapshot.secrets.get(name, {}).get(_SIGNING_KEY, "")
    if len(key) < _SHORTEST_KEY:
        key = view.fresh_password("signing")
    values = {_SIGNING_KEY: key, "JAVA_OPTS": ""}
    for purpose in given.keys() & _VARIABLES.keys():
        values |= zip(_VARIABLES[purpose], map(yaml_text, given[purpose]), strict=True)
    if "tls" in given:
        values["JAVA_OPTS"] = encryption.java_options(view, given["tls"][0])
        given["tls"] += encryption.features(view)
    # Keyed, so that the annotation gives no way to test guesses at a password.
    digest = hmac.new(key.encode(), json.dumps(given, sort_keys=True).encode(), "sha256")
    return build.secret(view, name, values, digest.hexdigest()[:16])


def revision_of(environment: Child) -> str:
    return annotations_of(environment.obj)[build.REVISION]


def yaml_text(text: str) -> str:
    """For between double quotes. The image pastes values into YAML, then expands `${...}`."""
    return "".join(c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in text)


def _keys(purpose: str) -> tuple[str, ...]:
    return (tls.STORE_PASSWORD,) if purpose == "tls" else ("username", "password")
