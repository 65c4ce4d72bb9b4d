"""`ringkeeper cqlsh`."""

import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from typing import Annotated

import typer

from services.cassandra.clients.secret_logins import login_in
from services.cli import cqlsh_tls, options
from services.cli.connection import online
from services.cli.errors import CommandError
from services.cli.forward import Forwarder
from services.cli.lookups import cassandra_pods, find_cluster
from services.cli.pods import see_status
from shared.api.kinds import CONFIG_MAP, SECRET
from shared.api.names import record_name, superuser_name
from shared.api.node import CQL_PORT
from shared.api.objects import Key, Obj, key_of, name_of
from shared.api.record import read_record
from shared.cql.tls import ClientTls
from shared.kube.client import Kube
from shared.workloads.pods import is_ready

_LOGIN_FLAGS = ("-u", "--u", "--cr")  # cqlsh takes --username and --credentials abbreviated too
# cqlsh warns of any server that is not its own patch release, although it speaks to every release
# that Ringkeeper runs. The warning goes to standard output, where it spoils `COPY TO STDOUT`.
_START_CQLSH = """
import sys
from cqlshlib.__main__ import main
from cqlshlib.cqlshmain import Shell
Shell.check_build_versions = lambda shell: None
sys.exit(main())
"""


def cqlsh(
    name: options.Cluster,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- CQLSH-ARGS]", help="Passed on to cqlsh.")
    ] = None,
    pod: Annotated[str | None, typer.Option(help="By default, any ready member.")] = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Open a CQL shell as the superuser. For one statement: cqlsh NAME -- -e 'DESCRIBE CLUSTER'."""
    passed_on = arguments or []

    async def action(kube: Kube) -> int:
        cluster = await find_cluster(kube, namespace, name)
        member = _choose(await cassandra_pods(kube, cluster), cluster, pod)
        login = None if has_own_login(passed_on) else await _superuser(kube, cluster)
        async with Forwarder(kube) as forwarder:
            address = await forwarder.route(member, CQL_PORT)
            return await _run(
                address, login, await cqlsh_tls.needs_of(kube, cluster, member), passed_on
            )

    raise typer.Exit(online(kubeconfig, context, action))


def has_own_login(arguments: Sequence[str]) -> bool:
    """The superuser's password must not be tried under a name that the user chose."""
    return any(each.startswith(_LOGIN_FLAGS) for each in arguments)


def _choose(pods: Sequence[Obj], cluster: Obj, wanted: str | None) -> Obj:
    for pod in pods:
        if is_ready(pod) and wanted in (None, name_of(pod)):
            return pod
    raise CommandError(
        f"{name_of(cluster)} has no ready pod{f' named {wanted}' if wanted is not None else ''}. "
        + see_status(cluster)
    )


async def _superuser(kube: Kube, cluster: Obj) -> str | None:
    """The text of a cqlsh credentials file, or None when the cluster has no authentication."""
    auth = cluster["spec"]["cassandra"].get("auth") or {}
    if not auth.get("enabled", True):
        return None
    name = (auth.get("superuserSecretRef") or {}).get("name") or superuser_name(name_of(cluster))
    key = Key(key_of(cluster).namespace, name)
    login = login_in(name, await kube.get(SECRET, key))
    if login.meant is None:
        raise CommandError(f"{login.problem} Or give a login of your own: -- -u NAME")
    if login.verbatim and await _is_verbatim(kube, cluster):
        raise CommandError(
            f"the superuser's login includes the line break in Secret {key}, which cqlsh's "
            "credentials file cannot hold. Remove it from the Secret, and Cassandra follows"
        )
    lines = []
    for field, value in (("username", login.meant.username), ("password", login.meant.password)):
        if value != value.strip() or not value.isprintable():
            raise CommandError(
                f"the {field} in Secret {key} has a space at its start or end, or a character "
                "that cqlsh's credentials file cannot hold"
            )
        lines.append(f"{field} = {value}\n")
    return "".join(("[PlainTextAuthProvider]\n", *lines))


async def _is_verbatim(kube: Kube, cluster: Obj) -> bool:
    namespace, name = key_of(cluster)
    try:
        record = read_record(await kube.get(CONFIG_MAP, Key(namespace, record_name(name))) or {})
    except ValueError:
        return False
    return record.superuser is not None and record.superuser.verbatim


async def _run(
    address: tuple[str, int], login: str | None, tls: ClientTls | None, arguments: Sequence[str]
) -> int:
    environment = {**os.environ, "CQLSH_HOST": address[0], "CQLSH_PORT": str(address[1])}
    # Only its owner can read the file, and it goes when this block ends.
    with (
        tempfile.NamedTemporaryFile("w", prefix="ringkeeper-cqlsh-") as credentials,
        cqlsh_tls.prepared(tls, arguments) as (passed_on, variables),
    ):
        credentials.write(login or "")
        credentials.flush()
        flags = ["--credentials", credentials.name] if login else []
        # -P keeps modules in the working directory from being run with the password in reach.
        command = (sys.executable, "-P", "-c", _START_CQLSH, *flags, *passed_on)
        process = await asyncio.create_subprocess_exec(*command, env=environment | variables)
        loop = asyncio.get_running_loop()
        # The terminal sends Ctrl-C to cqlsh too, where it only clears the line.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        for ending in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(ending, process.terminate)
        code = await process.wait()
    return code if code >= 0 else 128 - code
