"""`ringkeeper task`."""

from typing import Annotated

import typer

from services.cli import options
from services.cli.connection import online
from services.cli.errors import USAGE, CommandError
from services.cli.lookups import find_cluster
from services.cli.options import Format
from services.cli.requests import Request
from services.cli.ring_tasks import check, task_for
from shared.api.kinds import RING_TASK
from shared.api.objects import Obj
from shared.api.task import TaskType
from shared.kube.client import Kube


def task(
    task_type: Annotated[str, typer.Argument(metavar="TYPE", help=", ".join(TaskType))],
    cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The K8ssandra resource.")],
    datacenter: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this datacenter. For removesite: a lost one. May then be repeated."
        ),
    ] = None,
    rack: Annotated[str | None, typer.Option(help="Only racks with this name.")] = None,
    pod: Annotated[str | None, typer.Option(help="Only this member.")] = None,
    keyspace: Annotated[
        list[str] | None, typer.Option(help="Only this keyspace. May be repeated.")
    ] = None,
    table: Annotated[
        list[str] | None, typer.Option(help="Only this table of --keyspace. May be repeated.")
    ] = None,
    tag: Annotated[str | None, typer.Option(help="For clearsnapshot: its name.")] = None,
    source_datacenter: Annotated[
        str | None, typer.Option(help="For rebuild: where to stream from.")
    ] = None,
    accept_data_loss: Annotated[
        bool,
        typer.Option("--accept-data-loss", help="Go on even if rows may be lost, or return."),
    ] = False,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Create a RingTask: maintenance on a cluster, a datacenter, a rack or a pod."""
    request = Request(RING_TASK, "task", wait, timeout, output)
    is_site = task_type == TaskType.REMOVE_SITE
    if datacenter and len(datacenter) > 1 and not is_site:
        raise CommandError("only removesite takes --datacenter more than once", USAGE)
    given = {
        "cluster": cluster,
        "type": task_type,
        "datacenter": datacenter[0] if datacenter and not is_site else None,
        "lostDatacenters": datacenter if datacenter and is_site else None,
        "rack": rack,
        "pod": pod,
        "keyspaces": keyspace or None,
        "tables": table or None,
        "tag": tag,
        "sourceDatacenter": source_datacenter,
        "acceptDataLoss": accept_data_loss or None,
    }
    # An empty --pod, as from an unset variable, must be refused and not mean every pod.
    spec = {field: value for field, value in given.items() if value is not None}
    check(spec)

    async def action(kube: Kube) -> Obj:
        found = await find_cluster(kube, namespace, cluster)
        return await request.submit(kube, task_for(found, spec))

    request.conclude(online(kubeconfig, context, action))
