"""Choosing among a cluster's pods."""

from collections.abc import Sequence

from services.cli.errors import CommandError
from services.cli.hints import where
from services.cli.text import suggestion
from shared.api.objects import Obj, key_of, name_of


def pod_named(name: str, pods: Sequence[Obj], cluster: Obj) -> Obj:
    by_name = {name_of(each): each for each in pods}
    if name not in by_name:
        hint = suggestion(name, by_name) or f" {see_status(cluster)}"
        raise CommandError(f"{name_of(cluster)} has no Cassandra pod {name!r}.{hint}")
    return by_name[name]


def container_status(pod: Obj, container: str) -> Obj:
    """Empty until the kubelet has reported on that container."""
    status = pod.get("status") or {}
    reported = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    return next((each for each in reported if each["name"] == container), {})


def is_running(pod: Obj, container: str) -> bool:
    return "running" in container_status(pod, container).get("state", {})


def see_status(cluster: Obj) -> str:
    namespace, name = key_of(cluster)
    return f"See `ringkeeper status {name} {where(namespace)}`."
