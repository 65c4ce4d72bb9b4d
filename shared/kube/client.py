"""A Kubernetes client for plain JSON. Every request has a timeout, and no write is retried."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

import aiohttp
import orjson

from shared.api.kinds import POD, SECRET, Kind
from shared.api.objects import Key, Obj, key_of, uid_of
from shared.kube.credentials import Credentials
from shared.kube.decoding import decode
from shared.kube.errors import ApiError, KubeError, NotFound, Unreachable, error_from

__all__ = ["ApiError", "Kube", "KubeError", "Listing", "Selector", "path_of"]

Selector = str | Mapping[str, str] | None

_JSON = "application/json"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_MERGE_PATCH = "application/merge-patch+json"
_JSON_PATCH = "application/json-patch+json"
# With the parameter, the library sends bytes as they are. Its own encoding writes an emoji as two
# escapes, which the API server's YAML parser refuses.
_APPLY_PATCH = "application/apply-patch+yaml; charset=utf-8"
_PAGE_SIZE = 100
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Listing:
    items: Sequence[Obj]
    version: int


def path_of(kind: Kind, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
    root = "api" if kind.api_version == "v1" else "apis"
    scope = ("namespaces", namespace) if kind.namespaced and namespace else ()
    parts = (*scope, kind.plural, name, subresource)
    if {".", ".."} & set(parts):
        raise KubeError(f"'.' and '..' cannot name a {kind.name} or its namespace")
    return f"/{root}/{kind.api_version}/" + "/".join(quote(p, safe="") for p in parts if p)


def _object_path(kind: Kind, key: Key, subresource: str = "") -> str:
    # Without a name the path is the collection's, and a DELETE would take all of it.
    if not key.name or (kind.namespaced and not key.namespace):
        raise KubeError(f"'{key}' does not name a {kind.name}")
    return path_of(kind, key.namespace, key.name, subresource)


def _selecting(selector: Selector) -> dict[str, str]:
    if isinstance(selector, Mapping):
        selector = ",".join(f"{label}={value}" for label, value in selector.items())
    return {"labelSelector": selector} if selector else {}


def _writing(dry_run: bool) -> dict[str, str]:
    # Strict, so that a misspelt field is refused instead of silently dropped.
    return {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})


def _typed(kind: Kind, obj: Obj) -> Obj:
    """List items and metadata-only answers do not say what they are."""
    return {**obj, "apiVersion": kind.api_version, "kind": kind.name}


def _payload(body: object, content_type: str) -> object:
    """The library encodes JSON itself, and gets plain values that are within orjson's depth."""
    if body is None:
        return None
    data = orjson.dumps(body, default=dict)
    return data if content_type == _APPLY_PATCH else orjson.loads(data)


class Kube:
    def __init__(self, credentials: Credentials, timeout: float) -> None:
        self._credentials = credentials
        self._timeout = aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_SECONDS)
        self._api = credentials.api
        self.namespace = credentials.namespace  # the context's default
        self.server = credentials.server
        self.unanswered = 0  # requests on their way, but for watches
        self.latency = 0.0  # seconds that the last of them took

    @classmethod
    async def connect(
        cls,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        *,
        timeout: float = 20,
    ) -> Self:
        return cls(await Credentials.load(kubeconfig, context), timeout)

    async def close(self) -> None:
        await self._api.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def get(self, kind: Kind, key: Key, *, metadata_only: bool = False) -> Obj | None:
        """A consistent read. None only when the API server itself says that there is none."""
        accept = _METADATA if metadata_only else _JSON
        try:
            return _typed(kind, await self.request("GET", _object_path(kind, key), accept=accept))
        except NotFound as error:
            if error.reason != "NotFound":  # a missing CRD, or a gateway's own 404
                raise
            return None

    async def list(
        self, kind: Kind, namespace: str | None = None, selector: Selector = None
    ) -> list[Obj]:
        """A consistent list, of all namespaces unless one is given."""
        return [*(await self.listing(kind, namespace, selector)).items]

    async def listing(
        self,
        kind: Kind,
        namespace: str | None = None,
        selector: Selector = None,
        *,
        metadata_only: bool = False,
        trim: Callable[[Obj], Obj] = lambda obj: obj,
    ) -> Listing:
        """`trim` is applied page by page, so that the whole objects are never all in memory."""
        params = {**_selecting(selector), "limit": str(_PAGE_SIZE)}
        accept = _METADATA_LIST if metadata_only else _JSON
        items: list[Obj] = []
        while True:
            page = await self.request("GET", path_of(kind, namespace), params=params, accept=accept)
            items += (trim(_typed(kind, item)) for item in page.get("items") or ())
            if not page["metadata"].get("continue"):
                return Listing(items, int(page["metadata"]["resourceVersion"]))
            params["continue"] = page["metadata"]["continue"]

    async def create(self, kind: Kind, obj: Obj, *, dry_run: bool = False) -> Obj:
        path = path_of(kind, obj["metadata"].get("namespace") or self.namespace)
        return await self.request("POST", path, _typed(kind, obj), params=_writing(dry_run))

    async def patch(
        self, kind: Kind, key: Key, changes: Obj, *, subresource: str = "", dry_run: bool = False
    ) -> Obj:
        """A JSON merge patch. `metadata.resourceVersion` in it makes it conditional."""
        return await self.request(
            "PATCH",
            _object_path(kind, key, subresource),
            changes,
            params=_writing(dry_run),
            content_type=_MERGE_PATCH,
        )

    async def apply(self, kind: Kind, obj: Obj, *, dry_run: bool = False) -> Obj:
        """Server-side apply, taking over any field that another manager holds."""
        key = Key(obj["metadata"].get("namespace") or self.namespace, obj["metadata"]["name"])
        return await self.request(
            "PATCH",
            _object_path(kind, key),
            _typed(kind, obj),
            params={"fieldManager": "ringkeeper", "force": "true"} | _writing(dry_run),
            content_type=_APPLY_PATCH,
        )

    async def replace_status(self, kind: Kind, current: Obj, status: Obj) -> Obj:
        """Conditional on `current`, of which only the metadata is used."""
        operations = [
            {"op": "replace", "path": f"/metadata/{field}", "value": current["metadata"][field]}
            for field in ("uid", "resourceVersion")
        ]
        operations.append({"op": "add", "path": "/status", "value": status})
        path = _object_path(kind, key_of(current), "status")
        return await self.request("PATCH", path, operations, content_type=_JSON_PATCH)

    async def delete(
        self,
        kind: Kind,
        key: Key,
        *,
        uid: str | None = None,
        version: int | None = None,
        grace_seconds: int | None = None,
        orphan: bool = False,
    ) -> Obj | None:
        """Returns the object where the answer holds it. Raises NotFound if there was none."""
        options = {
            "propagationPolicy": "Orphan" if orphan else "Background",
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid, "resourceVersion": str(version) if version else None},
        }
        answer = await self.request("DELETE", _object_path(kind, key), options)
        return None if answer.get("kind") == "Status" else answer

    async def evict(self, pod: Obj, *, dry_run: bool = False) -> None:
        """Raises TooManyRequests when the disruption budget says no."""
        key = key_of(pod)
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": key.namespace, "name": key.name},
            "deleteOptions": {"preconditions": {"uid": uid_of(pod)}},
        }
        params = {"dryRun": "All"} if dry_run else None
        await self.request("POST", _object_path(POD, key, "eviction"), eviction, params=params)

    async def watch(
        self,
        kind: Kind,
        namespace: str | None = None,
        selector: Selector = None,
        *,
        version: int,
        seconds: int,
        metadata_only: bool = False,
    ) -> AsyncGenerator[tuple[str, Obj], None]:
        """Yield (type, object) after `version`, bookmarks too, until the server ends the watch.

        The server is asked to end it after `seconds`; a longer silence is a dead connection.
        """
        params = _selecting(selector) | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(version),
            "timeoutSeconds": str(seconds),
        }
        async with self._open(
            "GET",
            path_of(kind, namespace),
            {"Accept": _METADATA if metadata_only else _JSON},
            params=params,
            timeout=aiohttp.ClientTimeout(
                connect=_CONNECT_SECONDS, sock_read=seconds + min(seconds, _CONNECT_SECONDS)
            ),
        ) as response:
            # aiohttp's own line reader gives up on long lines.
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    event = await decode(line)
                    obj = event["object"]
                    if event["type"] == "ERROR":
                        raise error_from(obj.get("code", 500), orjson.dumps(obj))
                    yield event["type"], _typed(kind, obj)
            if rest:
                raise Unreachable(f"the watch of {kind.plural} ended inside an event")

    async def websocket(
        self, path: str, *, params: Mapping[str, str] | None = None, protocols: Sequence[str] = ()
    ) -> aiohttp.ClientWebSocketResponse:
        """Open an authenticated websocket, such as a pod's `portforward`. The caller closes it."""
        # The library's WsApiClient ignores the proxy and the TLS server name.
        rest = self._api.rest_client
        try:
            return await rest.pool_manager.ws_connect(
                self.server + path,
                params=params,
                protocols=protocols,
                headers=await self._headers(),
                proxy=rest.proxy,
                server_hostname=rest.server_hostname,
                max_msg_size=0,
            )
        except aiohttp.WSServerHandshakeError as error:
            message = f"the API server refused a websocket to {path} (HTTP {error.status})"
            raise error_from(error.status, orjson.dumps({"message": message})) from None
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from None

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = _JSON,
        accept: str = _JSON,
    ) -> Obj:
        self.unanswered += 1
        started = time.monotonic()
        try:
            async with self._open(
                method,
                path,
                {"Accept": accept, "Content-Type": content_type},
                params=params,
                body=_payload(body, content_type),
                timeout=self._timeout,
            ) as response:
                answer: Obj = await decode(await response.read())
                return answer
        finally:
            self.unanswered -= 1
            self.latency = time.monotonic() - started

    async def text(self, path: str, params: Mapping[str, str] | None = None) -> str:
        """GET something that is not JSON, such as a pod's log."""
        async with self._open("GET", path, {}, params=params, timeout=self._timeout) as response:
            return await response.text(errors="replace")

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        *,
        params: Mapping[str, str] | None,
        timeout: aiohttp.ClientTimeout,
        body: object = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            # Not `call_api`, which keeps the last answer, and that may be a Secret. A preloaded
            # answer would be logged and quoted in exceptions, so the status is checked here.
            async with await self._api.request(
                method,
                self.server + path,
                query_params=params,
                headers={**headers, **await self._headers()},
                body=body,
                _preload_content=False,
                _request_timeout=timeout,
            ) as response:
                if response.status == 401:
                    self._credentials.expire()
                if response.status >= 300:
                    secret = method != "GET" and SECRET.plural in path.split("/")
                    raise error_from(response.status, await response.read(), confidential=secret)
                yield response
        except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
            raise self._unreachable(error) from None

    async def _headers(self) -> dict[str, str]:
        return {"User-Agent": "ringkeeper", **await self._credentials.headers()}

    def _unreachable(self, error: Exception) -> Unreachable:
        cause = "timed out" if isinstance(error, TimeoutError) else str(error) or repr(error)
        return Unreachable(f"no answer from the API server at {self.server}: {cause}")
