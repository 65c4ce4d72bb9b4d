"""A small blocking client for a lab's API server, over plain dicts. Threads may share one."""

import base64
import builtins
import http.client
import json
import select
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import yaml

from services.lab.errors import LabError
from shared.api.kinds import POD, Kind
from shared.api.objects import Obj

Json = dict[str, Any]

NAMESPACE = Kind("Namespace", "v1", "namespaces", namespaced=False)
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts")
STORAGE_CLASS = Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", namespaced=False)

WARM_UP_SECONDS = 20


class ApiError(LabError):
    """The server's refusal, in its own words. `status` is 0 when there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


class Kube:
    def __init__(self, kubeconfig: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self.server: str = cluster["server"]
        self.token: str = config["users"][0]["user"]["token"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self.tls = ssl.create_default_context(cadata=authority)
        self._idle: list[http.client.HTTPSConnection] = []

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json:
        return self.request("GET", _path(kind, namespace, name))

    def find(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        """Like `get`, but None when the object does not exist."""
        return self._unless_absent("GET", _path(kind, namespace, name))

    def list(
        self,
        kind: Kind,
        namespace: str = "",
        *,
        labels: Mapping[str, str] | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> builtins.list[Json]:
        query = urlencode({"labelSelector": _selector(labels), "fieldSelector": _selector(fields)})
        items = self.request("GET", f"{_path(kind, namespace)}?{query}")["items"]
        return [_typed(kind, item) for item in items]

    def create(self, kind: Kind, obj: Obj, namespace: str = "", *, dry_run: bool = False) -> Json:
        path = _path(kind, namespace or obj["metadata"].get("namespace", ""))
        query = "?fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
        return self.request("POST", path + query, _typed(kind, obj))

    def apply(self, kind: Kind, obj: Obj, namespace: str = "") -> Json:
        """Server-side apply, taking over any field that another manager holds."""
        metadata = obj["metadata"]
        path = _path(kind, namespace or metadata.get("namespace", ""), metadata["name"])
        path += "?fieldManager=ringkeeper-lab&force=true"
        return self.request("PATCH", path, _typed(kind, obj), "application/apply-patch+yaml")

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Obj | builtins.list[Obj],
        namespace: str = "",
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Json:
        """A dict is a merge patch; a list is a JSON patch."""
        style = "merge" if isinstance(patch, Mapping) else "json"
        path = _path(kind, namespace, name, subresource) + ("?dryRun=All" if dry_run else "")
        return self.request("PATCH", path, patch, f"application/{style}-patch+json")

    def delete(
        self,
        kind: Kind,
        name: str,
        namespace: str = "",
        *,
        grace: int | None = None,
        uid: str | None = None,
    ) -> None:
        """Delete without waiting. An absent object is no error."""
        options = {"gracePeriodSeconds": grace, "preconditions": {"uid": uid}}
        self._unless_absent("DELETE", _path(kind, namespace, name), options)

    def evict(self, name: str, namespace: str, *, dry_run: bool = False) -> None:
        """Raises ApiError with status 429 when a disruption budget refuses."""
        path = _path(POD, namespace, name, "eviction") + ("?dryRun=All" if dry_run else "")
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.request("POST", path, body)

    def watch(self, kind: Kind, seconds: int) -> Iterator[tuple[str, Json]]:
        """Every present object as ADDED, then the changes of the next `seconds`."""
        path = f"{_path(kind, '')}?watch=true&timeoutSeconds={seconds}"
        try:
            with closing(self._connect(seconds + 10)) as connection:
                for line in self._send(connection, "GET", path, None, "application/json"):
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise ApiError(0, f"the watch on {kind.plural} broke: {error}") from error

    def request(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Json:
        deadline = time.monotonic() + WARM_UP_SECONDS
        while True:
            try:
                result: Json = json.loads(self.text(method, path, body, content_type))
            except ApiError as error:
                # An API server that has just started turns reads away until its caches are filled.
                if (method, error.status) != ("GET", 429) or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
            else:
                return result

    def text(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> str:
        connection = self._take()
        try:
            return self._send(connection, method, path, body, content_type).read().decode()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise ApiError(0, f"no answer from the API server {self.server}: {error}") from error
        except ApiError:
            raise
        except BaseException:
            connection.close()
            raise
        finally:
            self._idle.append(connection)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _unless_absent(self, method: str, path: str, body: object = None) -> Json | None:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _connect(self, timeout: int = 60) -> http.client.HTTPSConnection:
        address = urlsplit(self.server).netloc
        return http.client.HTTPSConnection(address, timeout=timeout, context=self.tls)

    def _take(self) -> http.client.HTTPSConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._connect()
        # An idle connection turns readable when the server hangs up. Closed, it reopens on use.
        if connection.sock:
            hung_up = select.poll()
            hung_up.register(connection.sock, select.POLLIN)
            if hung_up.poll(0):
                connection.close()
        return connection

    def _send(
        self,
        connection: http.client.HTTPSConnection,
        method: str,
        path: str,
        body: object,
        content_type: str,
    ) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        payload = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        connection.request(method, path, payload, headers)
        response = connection.getresponse()
        if response.status < 400:
            return response
        text = response.read().decode(errors="replace")
        is_json = response.headers.get_content_type() == "application/json"
        raise ApiError(response.status, json.loads(text).get("message", text) if is_json else text)


def _path(kind: Kind, namespace: str, *rest: str) -> str:
    root = "apis" if "/" in kind.api_version else "api"
    scope = ("namespaces", namespace) if namespace and kind.namespaced else ()
    parts = (quote(part, safe="") for part in (*scope, kind.plural, *rest) if part)
    return "/".join(("", root, kind.api_version, *parts))


def _typed(kind: Kind, obj: Obj) -> Json:
    return {"apiVersion": kind.api_version, "kind": kind.name, **obj}


def _selector(pairs: Mapping[str, str] | None) -> str:
    return ",".join(f"{key}={value}" for key, value in (pairs or {}).items())


def is_ready(port: int, path: str = "/readyz") -> bool:
    """Whether a plain HTTP server on loopback answers `path` with 200."""
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
