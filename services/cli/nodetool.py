"""`ringkeeper nodetool`."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from services.cassandra.config.jmx import PASSWORDS
from services.cli import options
from services.cli.connection import explained, online
from services.cli.errors import USAGE, CommandError
from services.cli.lookups import cassandra_pods, find_cluster
from services.cli.pod_exec import run_in_pod
from services.cli.pods import is_running, pod_named, see_status
from services.cli.simulated import is_simulated
from services.cli.text import printable
from shared.api import java_options, node
from shared.api.objects import Obj, has_condition, is_deleting, key_of, name_of
from shared.kube.client import Kube
from shared.kube.errors import ApiError, KubeError

# Each takes a member out of service or moves its tokens, so the user has to say which.
_ONE_NAMED_MEMBER = frozenset(
    {
        *("assassinate", "decommission", "disablebinary", "disablegossip"),
        *("drain", "move", "removenode", "stopdaemon"),
    }
)
_OPTIONS_WITH_VALUE = frozenset(
    {"-h", "--host", "-p", "--port", "-u", "--username", "-pw", "--password"}
    | {"-pwf", "--password-file"}
)
# A pod of format 1 has no script of ours. Its JMX is never encrypted, and asks for a login exactly
# when the password file exists.
_WITH_THE_IMAGES_NODETOOL = f"""file={node.RUNTIME_DIR}/conf/{PASSWORDS}
[[ -e $file ]] && read -r user _ <"$file" && set -- -u "$user" -pwf "$file" "$@"
unset {" ".join(java_options.JVM_VARIABLES)}
exec nodetool "$@"
"""


def nodetool(
    name: options.Cluster,
    arguments: Annotated[
        list[str], typer.Argument(metavar="-- NODETOOL-ARGS", help="Passed on to nodetool.")
    ],
    pod: Annotated[str | None, typer.Option(help="By default, any ready member.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="On each member in turn.")] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Run nodetool in a member's pod, with the login supplied.

    \b
    ringkeeper nodetool shop -- status
    ringkeeper nodetool shop --all -- tablestats -H shop.orders
    """
    if everywhere and pod is not None:
        raise CommandError("give --pod or --all, and not both", USAGE)
    if pod is None and (verb := _verb(arguments)) in _ONE_NAMED_MEMBER:
        raise CommandError(
            f"{verb} takes a member out of service or moves tokens, so it runs only with --pod",
            USAGE,
        )

    async def action(kube: Kube) -> int:
        cluster = await find_cluster(kube, namespace, name)
        pods = await cassandra_pods(kube, cluster)
        if everywhere and pods:
            return await _run_on_each(kube, pods, arguments)
        if pod is not None:
            return await _run(kube, pod_named(pod, pods, cluster), arguments)
        ready = [each for each in pods if has_condition(each, "Ready") and not is_deleting(each)]
        if not ready:
            hint = " --pod reaches one that is not ready." if pods else ""
            raise CommandError(f"{name} has no ready pod.{hint} {see_status(cluster)}")
        typer.echo(f"On {name_of(ready[0])}:", err=True)
        return await _run(kube, ready[0], arguments)

    raise typer.Exit(online(kubeconfig, context, action))


def command_for(pod: Obj, arguments: Sequence[str]) -> list[str]:
    """The login is read inside the pod, so it is in no request and no audit log."""
    if node.pod_format(pod) >= 2:
        return [f"{node.RUNTIME_DIR}/nodetool", *arguments]
    return ["bash", "-c", _WITH_THE_IMAGES_NODETOOL, "nodetool", *arguments]


def _verb(arguments: Sequence[str]) -> str | None:
    words = iter(arguments)
    for word in words:
        if word in _OPTIONS_WITH_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return None


async def _run(kube: Kube, pod: Obj, arguments: Sequence[str]) -> int:
    key, command = key_of(pod), command_for(pod, arguments)
    if not is_running(pod, node.CONTAINER):
        raise CommandError(f"the {node.CONTAINER} container of pod {key} is not running")
    if await is_simulated(kube, pod):
        raise CommandError(f"pod {key} is on a simulated node, which runs no programs")
    try:
        return await run_in_pod(
            kube, key, node.CONTAINER, command, sys.stdout.buffer, sys.stderr.buffer
        )
    except ApiError as error:
        # The error quotes the request, whose arguments may hold a password of the user's.
        need = " It takes get and create on pods/exec." if error.status == 403 else ""
        raise CommandError(
            f"the API server refused to run nodetool in pod {key} (HTTP {error.status}).{need}"
        ) from None


async def _run_on_each(kube: Kube, pods: Sequence[Obj], arguments: Sequence[str]) -> int:
    failed = []
    for pod in pods:
        typer.echo(f"==> {name_of(pod)} <==")
        try:
            if await _run(kube, pod, arguments) == 0:
                continue
        except (CommandError, KubeError) as error:
            cause = explained(error) if isinstance(error, KubeError) else error
            typer.echo(printable(cause), err=True)
        failed.append(name_of(pod))
    if failed:
        raise CommandError(f"nodetool failed on {len(failed)} of {len(pods)}: {', '.join(failed)}")
    return 0
