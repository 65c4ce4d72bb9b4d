"""Runs a command against the API server, and words its failures."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from services.cli.errors import CommandError
from shared.kube.client import Kube
from shared.kube.errors import ApiError, KubeError, NotFound, Unreachable

Result = TypeVar("Result")


def online(
    kubeconfig: str | None, context: str | None, action: Callable[[Kube], Awaitable[Result]]
) -> Result:
    async def connected() -> Result:
        async with await Kube.connect(kubeconfig, context) as kube:
            return await action(kube)

    try:
        return asyncio.run(connected())
    except KubeError as error:
        raise CommandError(explained(error)) from None


def explained(error: KubeError) -> str:
    if isinstance(error, Unreachable):
        return f"{error}\nCheck that the cluster is up, and that --context names the right one."
    if isinstance(error, NotFound) and error.reason != "NotFound":
        return (
            "this Kubernetes does not have Ringkeeper's resource definitions.\n"
            "Install them: ringkeeper crds | kubectl apply --server-side -f -"
        )
    if isinstance(error, ApiError) and error.status == 401:
        return "the API server refused the kubeconfig's credentials.\nLog in again, or renew them."
    if isinstance(error, ApiError) and error.status == 403:
        return f"{error}\nAsk for that permission, or choose another user with --context."
    return str(error)


def is_transient(error: KubeError) -> bool:
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, Unreachable)
