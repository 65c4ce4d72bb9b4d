"""The login proxy's container, for the pods of Prometheus and Reaper."""

from collections.abc import Sequence

from shared.api.fields import Resources
from shared.api.objects import Obj
from shared.workloads import containers
from shared.workloads.view import View

_COMMAND = ("python", "-m", "services.monitoring.login_proxy", "$(POD_IP)")

_RESOURCES = Resources(
    requests={"cpu": "10m", "memory": "48Mi"}, limits={"cpu": "1", "memory": "128Mi"}
)


def pod_spec(
    view: View,
    name: str,
    image: str,
    arguments: Sequence[str],
    ready: tuple[int, str],
    mounts: dict[str, str] | None = None,
) -> Obj:
    """The proxy's container, which listens on the pod's address, and what pulls its image."""
    proxy = containers.container(
        name,
        image,
        env={"POD_IP": containers.POD_IP},
        mounts=mounts,
        resources=_RESOURCES,
        ready=ready,
        more={"command": [*_COMMAND, *arguments]},
    )
    # Members run the same image first, so whatever lets them pull it serves here too.
    members = view.spec.cassandra.pod_template.get("spec")
    pulling = members.get("imagePullSecrets") if isinstance(members, dict) else None
    return {"containers": [proxy], "imagePullSecrets": pulling}
