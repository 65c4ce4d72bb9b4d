"""The parts of a hardened pod."""

from collections.abc import Mapping, Sequence
from typing import Any

from shared.api.fields import Resources
from shared.api.objects import Obj

HARDENED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}
POD_IP = {"fieldRef": {"fieldPath": "status.podIP"}}
POD_NAME = {"fieldRef": {"fieldPath": "metadata.name"}}


def container(
    name: str,
    image: str,
    *,
    args: Sequence[str] = (),
    env: Mapping[str, str | Obj] | None = None,  # text, or a `valueFrom`
    ports: Mapping[str, int] | None = None,
    mounts: Mapping[str, str] | None = None,  # path to volume
    resources: Resources | None = None,
    ready: tuple[int, str] | None = None,  # port and path of the readiness probe
    more: Obj | None = None,  # any other fields
) -> Obj:
    fields: dict[str, Any] = {
        "name": name,
        "image": image,
        "args": [literal(each) for each in args],
        "env": [
            {"name": key, "value": literal(value)}
            if isinstance(value, str)
            else {"name": key, "valueFrom": value}
            for key, value in (env or {}).items()
        ],
        "ports": [{"name": key, "containerPort": port} for key, port in (ports or {}).items()],
        "volumeMounts": [{"name": of, "mountPath": path} for path, of in (mounts or {}).items()],
        "resources": resources and resources.wire(),
        "readinessProbe": ready and http_probe(*ready),
        "securityContext": HARDENED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        **(more or {}),
    }
    return {key: value for key, value in fields.items() if value}


def pod_security(user: int) -> Obj:
    return {
        "runAsNonRoot": True,
        "runAsUser": user,
        "runAsGroup": user,
        "fsGroup": user,
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def literal(text: str) -> str:
    """The kubelet expands $(NAME) in arguments and variables, and turns $$ into $."""
    return text.replace("$", "$$")


def from_secret(name: str, key: str) -> Obj:
    return {"secretKeyRef": {"name": name, "key": key}}


def http_probe(port: int, path: str, period: int = 3, failures: int = 3) -> Obj:
    return {
        "httpGet": {"port": port, "path": path},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def scratch_volume(name: str) -> Obj:
    return {"name": name, "emptyDir": {}}


def secret_volume(name: str, secret: str, keys: Sequence[str] = ()) -> Obj:
    items = {"items": [{"key": key, "path": key} for key in keys]} if keys else {}
    return {"name": name, "secret": {"secretName": secret, **items}}


def config_volume(name: str, config_map: str) -> Obj:
    return {"name": name, "configMap": {"name": config_map}}


def claim_volume(name: str, claim: str) -> Obj:
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}
