"""Reading the Secrets of one ring's superuser and of Ringkeeper's own role."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from services.cassandra.clients.secret_logins import SecretLogin, login_in
from services.cassandra.clients.statements import role_problem
from services.cassandra.manifests.pod import COMPONENT
from services.cassandra.model.snapshot import SecretFacts
from shared.api import kinds, labels, names, reserved
from shared.api.merging import is_ours
from shared.api.objects import Key, Obj, key_of, labels_of, version_of
from shared.cql.credentials import Credentials
from shared.kube.client import Kube

# A user's Secret has no label of ours, so no event tells when it changes.
UNWATCHED_SECONDS = 10.0


@dataclass(frozen=True)
class OwnLogins:
    """What the two Secrets hold. Both are empty for a ring without authentication."""

    operator: Credentials | None = None
    superuser: SecretLogin = field(default_factory=SecretLogin)
    superuser_secret: str = ""
    superuser_version: int | None = None
    facts: SecretFacts = field(default_factory=SecretFacts)


@dataclass(frozen=True)
class _Reading:
    secret: Obj | None = field(repr=False)
    cached_version: int | None
    at: float


class LoginSecrets:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._readings: dict[Key, _Reading] = {}
        self._superuser: Key | None = None
        self._superuser_seen = False
        self._superuser_gone_since: datetime | None = None
        self._operator_gone_since: datetime | None = None

    async def read(
        self, owner: Obj, known: Mapping[str, Obj], *, joined: bool = False
    ) -> OwnLogins:
        """`known` are the Secrets that the cache shows, without their values."""
        namespace, cluster = key_of(owner)
        key = Key(namespace, superuser_secret_of(owner))
        if key != self._superuser:
            self._readings.clear()
            self._superuser, self._superuser_seen, self._superuser_gone_since = key, False, None
        secret = await self._get(key, known)
        self._superuser_seen |= secret is not None
        self._superuser_gone_since = (
            None if secret else self._superuser_gone_since or datetime.now(UTC)
        )
        superuser = _superuser_login(key.name, secret, cluster, joined)
        name, own = await self._operator_secret(owner, key.name, known)
        self._operator_gone_since = None if own else self._operator_gone_since or datetime.now(UTC)
        operator = login_in(name, own, names.OPERATOR_ROLE)
        facts = SecretFacts(
            operator_name=name,
            operator_problem=operator.problem if own else None,
            operator_gone_since=self._operator_gone_since,
            superuser_problem=superuser.problem,
            superuser_seen=self._superuser_seen,
            superuser_gone_since=self._superuser_gone_since,
        )
        version = version_of(secret) if secret else None
        return OwnLogins(operator.meant, superuser, key.name, version, facts)

    async def has_news(self) -> bool:
        """Whether a superuser's Secret that no event reports on has changed since it was read."""
        key = self._superuser
        last = self._readings.get(key) if key else None
        if key is None or last is None or last.cached_version is not None:
            return False
        if await self._fetch(key) == last.secret:
            return False
        self._readings.pop(key, None)
        return True

    def doubt(self) -> None:
        """A job may have found that a Secret is no longer as it was read."""
        self._readings = {k: v for k, v in self._readings.items() if v.cached_version is not None}

    async def _operator_secret(
        self, owner: Obj, superuser_secret: str, known: Mapping[str, Obj]
    ) -> tuple[str, Obj | None]:
        namespace, cluster = key_of(owner)
        plain, other = names.operator_name(cluster), names.operator_name(cluster, is_taken=True)
        if other not in known and plain != superuser_secret:
            secret = await self._get(Key(namespace, plain), known)
            marks = labels.component_selector(cluster, COMPONENT).items()
            if secret is None or is_ours(secret, owner) or marks <= labels_of(secret).items():
                return plain, secret
        return other, await self._get(Key(namespace, other), known)

    async def _get(self, key: Key, known: Mapping[str, Obj]) -> Obj | None:
        version = version_of(known[key.name]) if key.name in known else None
        last = self._readings.get(key)
        if last and last.secret and last.cached_version == version:
            recent = time.monotonic() - last.at < UNWATCHED_SECONDS
            if version is not None or recent:
                return last.secret
        secret = await self._fetch(key)
        self._readings[key] = _Reading(secret, version, time.monotonic())
        return secret

    async def _fetch(self, key: Key) -> Obj | None:
        """Without `managedFields`, which would take most of the memory."""
        secret = await self._kube.get(kinds.SECRET, key)
        return secret and {**secret, "metadata": {**secret["metadata"], "managedFields": ()}}


def superuser_secret_of(owner: Obj) -> str:
    reference = owner["spec"]["cassandra"].get("auth", {}).get("superuserSecretRef")
    return str(reference["name"]) if reference else names.superuser_name(key_of(owner).name)


def _superuser_login(name: str, secret: Obj | None, cluster: str, joined: bool) -> SecretLogin:
    if secret is None:
        problem = f"Secret {name} does not exist. Create it with the keys username and password."
        return SecretLogin(problem=problem)
    login = login_in(name, secret)
    users = reserved.SUPERUSERS | reserved.component_roles(cluster)
    if joined:  # the default superuser is never disabled there, and may be the only one
        del users[reserved.DEFAULT_ROLE]
    for each in login.readings:
        if user := users.get(each.username):
            problem = f"The username in Secret {name} is that of {user}. Choose another."
            return SecretLogin(problem=problem)
        if cause := role_problem(each):
            return SecretLogin(problem=f"Secret {name} cannot be used: {cause}.")
    return login
