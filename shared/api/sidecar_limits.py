"""What a running pod's sidecar cannot do with a storage until the pod is restarted."""

from shared.api.medusa import AZURE_IDENTITY_LABEL, BANDWIDTH
from shared.api.node import pod_format
from shared.api.objects import Obj, labels_of, name_of
from shared.api.sidecar import Action, SidecarRequest

_FILES_AT_ONCE = 4  # in a sidecar of format 1, which gives each of them the whole bandwidth
_RESTART = "Restart the members with `ringkeeper task restart NAME`"


def refusal(pod: Obj, order: SidecarRequest) -> str | None:
    """Why the order must not be sent: the sidecar would trust other CAs than the user named."""
    if pod_format(pod) == 1 and order.storage and order.storage.ca_secret_ref:
        return f"the sidecar of {name_of(pod)} is too old for caSecretRef. {_RESTART}"
    return None


def adapted(pod: Obj, order: SidecarRequest) -> SidecarRequest:
    """The order that makes this pod's sidecar do what `order` means."""
    if pod_format(pod) > 1:
        return order
    return order.copy_with(bandwidth=max(1, (order.bandwidth or BANDWIDTH) // _FILES_AT_ONCE))


def explained(pod: Obj, order: SidecarRequest, error: str) -> str:
    """A sidecar's error, with the remedy where the age of its pod may be the cause."""
    storage = order.storage
    if storage and storage.uses_azure_identity and AZURE_IDENTITY_LABEL not in labels_of(pod):
        cause = f"started without the label {AZURE_IDENTITY_LABEL}, which workload identity needs"
    elif pod_format(pod) > 1 or storage is None:
        return error
    elif storage.provider == "gcs" and order.verb is Action.DOWNLOAD and "Timeout" in error:
        cause = "has an old sidecar, which gives up on a file after 60 s"
    elif "aws_session_token" in (order.credentials or ""):
        cause = "has an old sidecar, which ignores aws_session_token"
    else:
        return error
    return f"{error.rstrip(': ')}. Pod {name_of(pod)} {cause}. {_RESTART}"
