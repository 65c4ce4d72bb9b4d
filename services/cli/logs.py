"""`ringkeeper logs`."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from services.cli import options
from services.cli.connection import explained, is_transient, online
from services.cli.errors import FAILED, USAGE, CommandError
from services.cli.lookups import cassandra_pods, find_cluster
from services.cli.pod_logs import Line, LogError, merged, read_log
from services.cli.pods import container_status, is_running, pod_named, see_status
from services.cli.simulated import is_simulated
from services.cli.text import parse_seconds, printable, suggestion
from shared.api import labels, node
from shared.api.objects import Obj, key_of, labels_of, name_of
from shared.kube.client import Kube
from shared.kube.errors import ApiError, KubeError

POLL_SECONDS = 2.0


@dataclass(frozen=True)
class MemberFilter:
    pods: Sequence[str]
    datacenter: str | None
    rack: str | None

    def admits(self, pod: Obj) -> bool:
        return (
            (not self.pods or name_of(pod) in self.pods)
            and self.datacenter in (None, labels_of(pod).get(labels.DATACENTER))
            and self.rack in (None, labels_of(pod).get(labels.RACK))
        )


def logs(
    name: options.Cluster,
    pod: Annotated[
        list[str] | None, typer.Option(help="Only this member. May be repeated.")
    ] = None,
    datacenter: Annotated[str | None, typer.Option(help="Only this datacenter.")] = None,
    rack: Annotated[str | None, typer.Option(help="Only racks with this name.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on, through restarts and new members.")
    ] = False,
    previous: Annotated[
        bool, typer.Option("--previous", "-p", help="Of the container before its last restart.")
    ] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="Only each member's last lines.")] = None,
    since: Annotated[str | None, typer.Option(help="Only lines newer than this, as 10m.")] = None,
    container: Annotated[
        str, typer.Option("--container", "-c", help="Another container of the members' pods.")
    ] = node.CONTAINER,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print the members' logs, merged by time, each line after its pod's name.

    \b
    ringkeeper logs shop --since 10m | grep -E 'WARN|ERROR'
    ringkeeper logs shop --rack rack1 --tail 20 --follow
    ringkeeper logs shop --pod shop-dc1-rack1-0 --previous
    """
    if follow and previous:
        raise CommandError("a previous container writes no more, so there is no --follow", USAGE)
    members = MemberFilter(pod or (), datacenter, rack)
    window = {"previous": "true"} if previous else {}
    if tail is not None:
        window["tailLines"] = str(tail)
    if since is not None:
        window["sinceSeconds"] = str(max(1, math.ceil(parse_seconds(since))))

    async def action(kube: Kube) -> bool:
        cluster = await find_cluster(kube, namespace, name)
        pods = _chosen(await cassandra_pods(kube, cluster), cluster, members, container)
        if await is_simulated(kube, pods[0]):
            raise CommandError(f"{name} is on simulated nodes, which keep no containers' logs")
        if previous and not (pods := [each for each in pods if _has_restarted(each, container)]):
            raise CommandError(
                f"no {container} container has restarted in those pods. Kubernetes keeps no log "
                "of a pod that was deleted, as each is in a roll"
            )

        async def present() -> list[Obj]:
            return [each for each in await cassandra_pods(kube, cluster) if members.admits(each)]

        printer = _Printer(kube, container, window, pods)
        await printer.print_so_far()
        if follow:
            await printer.follow(present)
        return printer.complete

    if not online(kubeconfig, context, action):
        raise typer.Exit(FAILED)


def _chosen(pods: Sequence[Obj], cluster: Obj, members: MemberFilter, container: str) -> list[Obj]:
    for name in members.pods:
        pod_named(name, pods, cluster)
    chosen = [each for each in pods if members.admits(each)]
    if not chosen:
        which = " that --pod, --datacenter and --rack all fit" if pods else ""
        raise CommandError(f"{name_of(cluster)} has no Cassandra pod{which}. {see_status(cluster)}")
    known = {
        each["name"]
        for pod in chosen
        for each in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ()))
    }
    if container not in known:
        raise CommandError(
            f"those pods have no container {container!r}, but {', '.join(sorted(known))}."
            + suggestion(container, known)
        )
    return chosen


def _has_restarted(pod: Obj, container: str) -> bool:
    return "terminated" in container_status(pod, container).get("lastState", {})


class _Printer:
    """Remembers each pod's last line, so that a log that is opened again repeats nothing."""

    def __init__(
        self, kube: Kube, container: str, window: Mapping[str, str], pods: Sequence[Obj]
    ) -> None:
        self._kube, self._container, self._window, self._pods = kube, container, window, pods
        self._first_runs = {self._run_of(each) for each in pods}
        self._width = max(len(name_of(each)) for each in pods)
        self._last: dict[str, Line] = {}
        self._complaints: dict[str, str] = {}

    @property
    def complete(self) -> bool:
        return not self._complaints

    async def print_so_far(self) -> None:
        async for line in merged(self._lines(each, self._window) for each in self._pods):
            self._print(line)

    async def follow(self, present: Callable[[], Awaitable[list[Obj]]]) -> None:
        """Until it is cancelled. A log ends with its container, or when the connection drops."""
        streams: dict[str, asyncio.Task[None]] = {}
        ended: set[str | None] = {None}  # containers that had stopped when their log was opened
        try:
            while True:
                for name in [name for name, stream in streams.items() if stream.done()]:
                    streams.pop(name).result()
                for pod in await self._listed(present):
                    if name_of(pod) not in streams and self._run_of(pod) not in ended:
                        streams[name_of(pod)] = asyncio.create_task(self._follow_one(pod))
                        if not is_running(pod, self._container):
                            ended.add(self._run_of(pod))
                await asyncio.sleep(POLL_SECONDS)
        finally:
            for stream in streams.values():
                stream.cancel()
            await asyncio.gather(*streams.values(), return_exceptions=True)

    async def _listed(self, present: Callable[[], Awaitable[list[Obj]]]) -> list[Obj]:
        try:
            return await present()
        except KubeError as error:
            if not is_transient(error):
                raise
            self._complain("the list of pods", explained(error))
            return []

    async def _follow_one(self, pod: Obj) -> None:
        last = self._last.get(name_of(pod))
        if last:
            window: Mapping[str, str] = {"sinceTime": f"{last.time:%Y-%m-%dT%H:%M:%SZ}"}
        else:
            window = self._window if self._run_of(pod) in self._first_runs else {}
        async for line in self._lines(pod, {**window, "follow": "true"}):
            if last is None or line > last:
                self._print(line)

    async def _lines(self, pod: Obj, window: Mapping[str, str]) -> AsyncIterator[Line]:
        """A member whose log cannot be read holds up no other."""
        query = {**window, "container": self._container}
        if self._run_of(pod) is None:
            self._complain(name_of(pod), f"its {self._container} container has not started")
            return
        try:
            async for line in read_log(self._kube, key_of(pod), query):
                yield line
        except (KubeError, LogError) as error:
            if isinstance(error, ApiError) and error.status in (401, 403):
                raise
            self._complain(name_of(pod), str(error))

    def _run_of(self, pod: Obj) -> str | None:
        return container_status(pod, self._container).get("containerID")

    def _print(self, line: Line) -> None:
        self._last[line.pod] = max(line, self._last.get(line.pod, line))
        # Clients' text reaches the log, and must not steer the terminal. Tabs indent stack traces.
        text = "\t".join(map(printable, line.text.split("\t")))
        print(f"{line.pod:{self._width}} {text}", flush=True)

    def _complain(self, source: str, cause: str) -> None:
        if self._complaints.get(source) != cause:
            self._complaints[source] = cause
            typer.echo(printable(f"cannot read {source}: {cause}"), err=True)
