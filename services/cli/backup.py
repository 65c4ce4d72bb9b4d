"""`ringkeeper backup`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from services.cli import backup_list, options
from services.cli.backup_checks import check_name, with_medusa
from services.cli.connection import online
from services.cli.errors import USAGE, CommandError
from services.cli.options import Format
from services.cli.requests import Request
from services.cli.text import suggestion
from shared.api.backups import LONGEST_NAME
from shared.api.kinds import RING_BACKUP
from shared.api.labels import CLUSTER, RECEIPT
from shared.api.names import child_name
from shared.api.objects import Obj, key_of, name_of, uid_of
from shared.api.requests import has_ended
from shared.kube.client import Kube


def backup(
    cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The K8ssandra resource.")],
    name: Annotated[str | None, typer.Option(help="By default, the cluster and the time.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Share no file with other backups.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List its backups instead.")] = False,
    discard: Annotated[
        str | None, typer.Option(metavar="BACKUP", help="Erase this backup instead.")
    ] = None,
    wait: options.Wait = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Back a cluster up, list its backups, or discard one."""
    makes = name is not None or full or wait or timeout is not None
    if makes + listing + (discard is not None) > 1:
        raise CommandError("--list and --discard go with no option for making a backup", USAGE)
    if listing:
        found = online(kubeconfig, context, lambda k: backup_list.read(k, namespace, cluster))
        backup_list.print_list(found, output)
        return
    if discard is not None:
        online(kubeconfig, context, lambda kube: _discard(kube, namespace, cluster, discard))
        typer.echo(f"ringbackup/{discard} is being erased from storage, and then goes")
        return
    if name is None:
        name = child_name(cluster, f"{datetime.now(UTC):%Y%m%d-%H%M%S}", limit=LONGEST_NAME)
    check_name(name)
    request = Request(RING_BACKUP, "backup", wait, timeout, output)

    async def action(kube: Kube) -> Obj:
        found = await with_medusa(kube, namespace, cluster)
        metadata = {
            "name": name,
            "namespace": key_of(found).namespace,
            "labels": {CLUSTER: cluster},
        }
        spec = {"cluster": cluster, "mode": "Full" if full else "Differential"}
        return await request.submit(kube, {"metadata": metadata, "spec": spec})

    request.conclude(online(kubeconfig, context, action))


async def _discard(kube: Kube, namespace: str | None, cluster: str, name: str) -> None:
    found = await backup_list.read(kube, namespace, cluster, refresh=False)
    if name not in found.names:
        found = await backup_list.read(kube, namespace, cluster)
    if name not in found.names:
        raise CommandError(f"{cluster} has no backup {name!r}.{suggestion(name, found.names)}")
    owner = await with_medusa(kube, namespace, cluster)
    by_name = {"discard": True, "existing": True}
    resource = next((each for each in found.resources if name_of(each) == name), None)
    if resource is None:
        metadata = {
            "name": name,
            "namespace": key_of(owner).namespace,
            "labels": {CLUSTER: cluster},
        }
        await kube.create(
            RING_BACKUP, {"metadata": metadata, "spec": {"cluster": cluster, **by_name}}
        )
        return
    uid = {"uid": uid_of(resource)}
    changes: Obj = {"metadata": uid, "spec": {"discard": True}}
    if has_ended(resource) and found.entry_of(resource) is None:  # it came back without its record
        changes = {"metadata": {**uid, "annotations": {RECEIPT: None}}, "spec": by_name}
    await kube.patch(RING_BACKUP, key_of(resource), changes)
