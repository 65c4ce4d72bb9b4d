"""`ringkeeper unfence`."""

from typing import Annotated

import typer

from services.cli import options
from services.cli.connection import online
from services.cli.lookups import find_cluster
from services.cli.options import Format
from services.cli.requests import Request
from services.cli.ring_tasks import check, task_for
from shared.api.kinds import RING_TASK
from shared.api.objects import Obj
from shared.api.task import TaskType
from shared.kube.client import Kube


def unfence(
    name: options.Cluster,
    pod: Annotated[str | None, typer.Option(help="By default, every fenced member.")] = None,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Start Cassandra again in a fenced member, and wait until it serves.

    A tool that still runs there is left to finish first.

    \b
    ringkeeper unfence shop
    ringkeeper unfence shop --pod shop-dc1-rack1-0 --timeout 10m
    """
    request = Request(RING_TASK, "task", True, timeout, Format.TEXT)
    spec = {"cluster": name, "type": TaskType.UNFENCE.value}
    spec |= {} if pod is None else {"pod": pod}
    check(spec)

    async def action(kube: Kube) -> Obj:
        cluster = await find_cluster(kube, namespace, name)
        return await request.submit(kube, task_for(cluster, spec))

    request.conclude(online(kubeconfig, context, action))
