"""`ringkeeper status`."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.live import Live

from services.cli import options
from services.cli.connection import is_transient, online
from services.cli.errors import USAGE, CommandError
from services.cli.lookups import cassandra_pods, find_cluster, ring_record
from services.cli.options import Format
from services.cli.screen import console, plain, show
from services.cli.status_view import cluster_screen, fleet_screen
from shared.api.cluster_summary import summary
from shared.api.kinds import K8SSANDRA
from shared.api.objects import Obj, key_of
from shared.kube.client import Kube
from shared.kube.errors import KubeError, Rejected
from shared.workloads.ring_listing import RingListing, ring_listing

_REFRESH_SECONDS = 1.0


@dataclass(frozen=True)
class View:
    data: Obj
    screen: RenderableType


def status(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="One cluster.")] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="List every namespace's clusters.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date.")] = False,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show one cluster in full, or list several."""
    if name and all_namespaces:
        raise CommandError("give either a name or -A, not both", USAGE)

    async def action(kube: Kube) -> None:
        scope = None if all_namespaces else namespace or kube.namespace
        look = partial(_look, kube, scope, name)
        view = await look()
        if not watch:
            _print(view, output)
        elif output is Format.TEXT and console().is_terminal:
            with Live(view.screen, console=console(), auto_refresh=False) as live:
                await _follow(look, view, lambda new: live.update(new.screen, refresh=True))
        else:
            await _follow(look, view, _printer_of_changes(output))

    online(kubeconfig, context, action)


def _print(view: View, output: Format) -> None:
    if output is Format.JSON:
        print(json.dumps(view.data, indent=2))
    else:
        show(view.screen)


def _printer_of_changes(output: Format) -> Callable[[View], None]:
    last: Obj | None = None

    def print_if_changed(view: View) -> None:
        nonlocal last
        if view.data != last:
            _print(view, output)
            print(flush=True)
        last = view.data

    return print_if_changed


async def _follow(
    look: Callable[[], Awaitable[View]], view: View, display: Callable[[View], None]
) -> None:
    display(view)
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        try:
            view = await look()
        except KubeError as error:
            if not is_transient(error):
                raise
            notice = plain(f"Out of date: {error}", "bold red")
            display(View({**view.data, "outOfDate": str(error)}, Group(notice, view.screen)))
        else:
            display(view)


async def _look(kube: Kube, namespace: str | None, name: str | None) -> View:
    if name:
        return await _detail(kube, await find_cluster(kube, namespace, name))
    clusters = sorted(await kube.list(K8SSANDRA, namespace), key=key_of)
    data = {"items": [summary(each) for each in clusters]}
    if not clusters:
        where = f"namespace {namespace}. Try -A" if namespace else "any namespace"
        return View(data, plain(f"There is no K8ssandra in {where}."))
    if namespace and len(clusters) == 1:
        # The JSON keeps its shape, however many clusters there happen to be.
        return View(data, (await _detail(kube, clusters[0])).screen)
    return View(data, fleet_screen(clusters, datetime.now(UTC)))


async def _detail(kube: Kube, cluster: Obj) -> View:
    ring, notes = await _ring(kube, cluster)
    data = {**summary(cluster), **ring.wire(), "notShown": notes}
    return View(data, cluster_screen(cluster, ring, notes, datetime.now(UTC)))


async def _ring(kube: Kube, cluster: Obj) -> tuple[RingListing, list[str]]:
    """As much as this user may read, and why the rest is missing."""
    pods: list[Obj] = []
    try:
        pods = await cassandra_pods(kube, cluster)
        return ring_listing(cluster, pods, await ring_record(kube, key_of(cluster))), []
    except (Rejected, CommandError) as error:
        return ring_listing(cluster, pods, None), [str(error)]
