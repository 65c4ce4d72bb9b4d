"""`ringkeeper fence`."""

import asyncio
import io
import sys
from collections.abc import Sequence
from typing import Annotated, BinaryIO

import typer

from services.cli import options
from services.cli.connection import online
from services.cli.errors import TIMED_OUT, CommandError
from services.cli.hints import where
from services.cli.lookups import cassandra_pods, find_cluster
from services.cli.options import Format
from services.cli.pod_exec import run_in_pod
from services.cli.pods import pod_named
from services.cli.requests import Request
from services.cli.ring_tasks import check, task_for
from services.cli.simulated import is_simulated
from services.cli.text import printable
from shared.api import node
from shared.api.kinds import RING_TASK
from shared.api.objects import Obj, key_of
from shared.api.task import TaskType
from shared.kube.client import Kube
from shared.kube.errors import ApiError

OFFLINE = ("bash", f"{node.RUNTIME_DIR}/offline.sh")
NOT_FENCED = 75  # that script's exit code
POLL_SECONDS = 0.5
# Longer than a kubelet may take to tell the gate, and the gate to kill a JVM that does not drain.
PROOF_SECONDS = 420.0


def fence(
    name: options.Cluster,
    pod: Annotated[str, typer.Option(help="The member to stop.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- TOOL ARGS]", help="Run in the pod once it is fenced."),
    ] = None,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Drain and stop one member's Cassandra, and keep its pod up for offline tools.

    A member that serves waits until the ring can spare it. It stays fenced until `unfence`.

    \b
    ringkeeper fence shop --pod shop-dc1-rack1-0
    ringkeeper fence shop --pod shop-dc1-rack1-0 -- sstablescrub shop orders
    """
    request = Request(RING_TASK, "task", True, timeout, Format.TEXT, to_stderr=bool(command))
    spec = {"cluster": name, "type": TaskType.FENCE.value, "pod": pod}
    check(spec)

    async def action(kube: Kube) -> int:
        cluster = await find_cluster(kube, namespace, name)
        request.conclude(await request.submit(kube, task_for(cluster, spec)))
        found = pod_named(pod, await cassandra_pods(kube, cluster), cluster)
        target = f"{name} {where(key_of(cluster).namespace)} --pod {pod}"
        if not await is_simulated(kube, found):
            await _await_proof(kube, found)
        elif command:
            raise CommandError(f"{pod} is fenced, but on a simulated node, which runs no programs")
        if not command:
            typer.echo(
                f"{pod} is fenced: Cassandra has stopped.\n"
                f"Run a tool:  ringkeeper fence {target} -- sstableutil KEYSPACE TABLE\n"
                f"Get a shell: kubectl exec -it {where(key_of(cluster).namespace)} {pod} "
                f"-c {node.CONTAINER} -- {' '.join(OFFLINE)} bash\n"
                f"End it:      ringkeeper unfence {target}"
            )
            return 0
        try:
            return await _run(kube, found, command, sys.stdout.buffer, sys.stderr.buffer)
        finally:
            typer.echo(f"{pod} stays fenced until `ringkeeper unfence {target}`.", err=True)

    raise typer.Exit(online(kubeconfig, context, action))


async def _await_proof(kube: Kube, pod: Obj) -> None:
    """A JVM closes its ports before it ends, so only its parent, the gate, knows that it has."""
    try:
        async with asyncio.timeout(PROOF_SECONDS):
            while code := await _run(kube, pod, (), said := io.BytesIO(), said):
                if code != NOT_FENCED:
                    words = printable(said.getvalue().decode(errors="replace").strip())
                    raise CommandError(f"pod {key_of(pod)} cannot say if it is fenced: {words}")
                await asyncio.sleep(POLL_SECONDS)
    except TimeoutError:
        raise CommandError(
            f"pod {key_of(pod)} has not confirmed that Cassandra has stopped. See its log.",
            TIMED_OUT,
        ) from None


async def _run(kube: Kube, pod: Obj, command: Sequence[str], out: BinaryIO, err: BinaryIO) -> int:
    try:
        return await run_in_pod(kube, key_of(pod), node.CONTAINER, (*OFFLINE, *command), out, err)
    except ApiError as error:
        # The error quotes the request, whose arguments may hold a password of the user's.
        need = " That takes get and create on pods/exec." if error.status == 403 else ""
        raise CommandError(
            f"the fence is set, but the API server refused to run a command in pod {key_of(pod)} "
            f"(HTTP {error.status}), where alone it can be confirmed.{need}"
        ) from None
