"""`ringkeeper wait`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from services.cli import options
from services.cli.connection import online
from services.cli.errors import STALLED, TIMED_OUT, CommandError
from services.cli.lookups import find_cluster
from services.cli.options import Format
from services.cli.pods import see_status
from services.cli.progress import follow
from services.cli.text import parse_seconds
from shared.api.cluster_summary import ClusterSummary, operation_title, summarize
from shared.api.conditions import read_status
from shared.api.kinds import K8SSANDRA
from shared.api.objects import Obj
from shared.api.report import State
from shared.kube.client import Kube


def wait(
    name: options.Cluster,
    timeout: Annotated[str, typer.Option(help="Such as 90s or 1h; 0 looks once.")] = "30m",
    fail_on_stalled: Annotated[
        bool, typer.Option("--fail-on-stalled", help="Give up as soon as it is stalled.")
    ] = False,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Wait until a cluster is ready with its current spec, showing progress.

    Exits with 0 when it is ready, 3 when it is left stalled, and 4 when the time is up or
    the cluster is stopped.
    """
    seconds = parse_seconds(timeout)
    final = {State.READY, State.STALLED} if fail_on_stalled else {State.READY}

    def is_final(cluster: Obj) -> bool:
        overall = summarize(cluster)
        return overall.state in final or _is_stopped(overall)

    async def action(kube: Kube) -> Obj:
        return await follow(
            kube,
            K8SSANDRA,
            await find_cluster(kube, namespace, name),
            describe=_progress,
            done=is_final,
            seconds=seconds,
            to_stderr=output is Format.JSON,
        )

    cluster = online(kubeconfig, context, action)
    overall = summarize(cluster)
    if output is Format.JSON:
        print(json.dumps({"ready": overall.state is State.READY, **asdict(overall)}, indent=2))
    why = f"{overall.reason}: {overall.message}\n{see_status(cluster)}"
    if overall.state is State.STALLED:
        raise CommandError(f"{name} is stalled. {why}", STALLED)
    if _is_stopped(overall):
        raise CommandError(f"{name} is stopped, so it does not become ready. {why}", TIMED_OUT)
    if overall.state is not State.READY:
        raise CommandError(f"{name} is not ready after {timeout}. {why}", TIMED_OUT)


def _is_stopped(overall: ClusterSummary) -> bool:
    return overall.state is State.SUSPENDED and overall.reason == "Stopped"


def _progress(cluster: Obj) -> str:
    overall, status = summarize(cluster), read_status(cluster)
    if overall.reason == "NotObserved":
        # Usual for a moment after an edit, so not yet the time to suspect the aggregator.
        return "Waiting for Ringkeeper to see this spec"
    state = (
        f"{overall.state} ({overall.reason})" if overall.reason != overall.state else overall.state
    )
    parts = [state, status.members and f"{status.members} up", overall.message]
    if operation := status.operation:
        parts.append(operation_title(operation))
        if operation.blocked_by and operation.blocked_by not in overall.message:
            parts.append(operation.blocked_by)
    return " · ".join(filter(None, parts))
