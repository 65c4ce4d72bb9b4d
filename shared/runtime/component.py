"""The base of a component's controller: it gathers a `View`, health checks included."""

import asyncio
import base64
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from itertools import filterfalse
from typing import ClassVar, NamedTuple

import aiohttp
from yarl import URL

from shared.api import kinds, labels
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj, key_of, labels_of, name_of, version_of
from shared.runtime.context import Context
from shared.runtime.controller import Controller, OwnStep, Snapshot
from shared.workloads import pods
from shared.workloads.view import View, is_enabled

COMPONENT_KINDS = (
    kinds.CONFIG_MAP,
    kinds.SECRET,
    kinds.CLAIM,
    kinds.SERVICE,
    kinds.DEPLOYMENT,
    kinds.INGRESS,
    kinds.POD,
    kinds.KEYSPACE,
    kinds.ROLE,
)

_TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=3)
_SECOND_TRY_SECONDS = 0.5


class Check(NamedTuple):
    """A GET that a healthy pod answers with 2xx."""

    port: int
    path: str


class ComponentController(Controller[Snapshot, OwnStep]):
    watches: ClassVar[tuple[Kind, ...]] = COMPONENT_KINDS
    # Whatever reaches a pod without the user asking: images, resources, heap sizes.
    defaults: ClassVar[Mapping[str, str]] = {}

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.session = aiohttp.ClientSession(
            # No limit, or one cluster's hung pods would use up the connections of all.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
        )
        self._secrets: dict[Key, dict[str, tuple[int, dict[str, str]]]] = {}

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        """Where the component is off, only what is left of its own children concerns it."""
        owners = super().keys(kind, obj)
        if labels_of(obj).get(labels.COMPONENT) == self.component:
            return owners
        return filterfalse(self.is_off, owners)

    def is_disabled_by(self, owner: Obj | None) -> bool:
        assert self.component is not None
        return owner is None or not is_enabled(owner, self.component)

    def checks(self, pod: Obj) -> Iterable[Check]:
        """What to ask one of the component's pods."""
        return ()

    async def view(self, owner: Obj, more: Mapping[Kind, Iterable[Obj]] | None = None) -> View:
        """`more` adds children of kinds that are not cached."""
        assert self.component is not None
        cache, key = self.context.cache, key_of(owner)
        found = {kind: cache.of_cluster(kind, *key) for kind in self.watches}
        objects = {
            kind: {name_of(each): each for each in listed}
            for kind, listed in {**found, **(more or {})}.items()
        }
        view = View(
            owner=owner,
            component=self.component,
            now=datetime.now(UTC),
            objects=objects,
            defaults=self.defaults,
            entropy=secrets.token_hex(32),
        )
        if not view.active:
            return view
        ready = [pod for pod in view.of(kinds.POD) if pods.is_ready(pod) and pods.address_of(pod)]
        findings = await asyncio.gather(*map(self._examine, ready))
        return replace(view, health=dict(zip(map(name_of, ready), findings, strict=True)))

    async def read_secret(self, view: View, name: str) -> Mapping[str, str] | None:
        """A Secret's text values. One that the cache shows is read again only once it changes."""
        known = self._secrets.setdefault(key_of(view.owner), {})
        cached = view.get(kinds.SECRET, name)
        if cached and name in known and known[name][0] >= version_of(cached):
            return known[name][1]
        secret = await self.context.kube.get(kinds.SECRET, Key(view.namespace, name))
        if secret is None:
            known.pop(name, None)
            return None
        values = {
            field: base64.b64decode(value).decode(errors="replace")
            for field, value in (secret.get("data") or {}).items()
        }
        known[name] = version_of(secret), values
        return values

    def forget(self, key: Key) -> None:
        self._secrets.pop(key, None)

    async def close(self) -> None:
        await self.session.close()

    async def _examine(self, pod: Obj) -> str | None:
        for check in self.checks(pod):
            if await self._ask(pod, check):
                await asyncio.sleep(_SECOND_TRY_SECONDS)  # one failure may be a blip
                if finding := await self._ask(pod, check):
                    return f"GET {check.path} on port {check.port} {finding}."
        return None

    async def _ask(self, pod: Obj, check: Check) -> str | None:
        """The answer's body is never quoted: it may hold anything, and differ each time."""
        url = url_of(pod, check.port).join(URL(check.path))
        try:
            async with self.session.get(url, allow_redirects=False) as response:
                await response.read()
                return None if 200 <= response.status < 300 else f"gave HTTP {response.status}"
        except TimeoutError:
            return "got no answer in time"
        except aiohttp.ClientError:
            return "could not connect"


def url_of(pod: Obj, port: int) -> URL:
    return URL.build(scheme="http", host=pods.address_of(pod) or "", port=port)
