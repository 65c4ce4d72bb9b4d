"""What `ringkeeper backup` and `ringkeeper restore` both check before they create a request."""

from pydantic import TypeAdapter, ValidationError

from services.cli.errors import USAGE, CommandError
from services.cli.lookups import find_cluster
from shared.api.fields import ObjectName
from shared.api.objects import Obj
from shared.kube.client import Kube


def check_name(name: str) -> None:
    try:
        TypeAdapter(ObjectName).validate_python(name)
    except ValidationError:
        raise CommandError(
            f"{name!r} cannot name a backup; use lower-case letters, digits, dots and dashes", USAGE
        ) from None


async def with_medusa(kube: Kube, namespace: str | None, cluster: str) -> Obj:
    found = await find_cluster(kube, namespace, cluster)
    if not found["spec"].get("medusa", {}).get("enabled"):
        raise CommandError(
            f"{cluster} has no Medusa. Set spec.medusa.enabled to true, which restarts its members "
            "one at a time."
        )
    return found
