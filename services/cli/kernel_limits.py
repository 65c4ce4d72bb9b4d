"""The kernel's limits, as members' containers see them. Only an exec can read them."""

import asyncio
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from services.cli.errors import CommandError
from services.cli.pod_exec import run_in_pod
from services.cli.pods import is_running
from services.cli.simulated import is_simulated
from shared.api import node
from shared.api.checkup import Check, Finding, Unchecked
from shared.api.objects import Obj, key_of
from shared.api.phrases import listed
from shared.kube.client import Kube
from shared.kube.errors import ApiError, KubeError

MAP_COUNT = 1_048_575  # Cassandra warns below this when it starts
OPEN_FILES = 100_000  # what Cassandra's own packages set
PATIENCE_SECONDS = 30.0
_AT_ONCE = 16
# The JVM raises its soft limit on open files to the hard one.
READ = ("bash", "-c", 'echo "$(</proc/sys/vm/max_map_count) $(ulimit -Hn)"')


class Limits(NamedTuple):
    map_count: int
    open_files: int


async def kernel_findings(kube: Kube, pods: Sequence[Obj]) -> list[Finding | Unchecked]:
    """The limits are a host's, so one pod on each is asked."""
    hosts = {pod["spec"]["nodeName"]: pod for pod in pods if pod["spec"].get("nodeName")}
    hosts |= {pod["spec"]["nodeName"]: pod for pod in pods if is_running(pod, node.CONTAINER)}
    if not hosts:
        return [Unchecked(check=Check.KERNEL, message="No member has a pod on a host.")]
    turns = asyncio.Semaphore(_AT_ONCE)
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS

    async def ask(pod: Obj) -> Limits | str:
        try:
            async with asyncio.timeout_at(deadline), turns:
                return await _read(kube, pod)
        except TimeoutError:
            return f"there was no answer within {PATIENCE_SECONDS:g} s"
        except (CommandError, KubeError) as error:
            if isinstance(error, ApiError) and error.status == 403:
                return "it takes get and create on pods/exec"
            return str(error).rstrip(".")

    answers = dict(zip(hosts, await asyncio.gather(*map(ask, hosts.values())), strict=True))
    read = {host: each for host, each in answers.items() if isinstance(each, Limits)}
    unread = defaultdict(list)
    for host, answer in sorted(answers.items()):
        if isinstance(answer, str):
            unread[answer].append(host)
    return [
        *_findings(read),
        *(
            Unchecked(check=Check.KERNEL, message=f"Not read on {listed(names)}: {cause}.")
            for cause, names in unread.items()
        ),
    ]


async def _read(kube: Kube, pod: Obj) -> Limits | str:
    """The limits, or why they are unknown."""
    if not is_running(pod, node.CONTAINER):
        return "no member's container runs there"
    if await is_simulated(kube, pod):
        return "a simulated node runs no programs"
    out = io.BytesIO()
    code = await run_in_pod(kube, key_of(pod), node.CONTAINER, READ, out, io.BytesIO())
    found = re.fullmatch(rb"(\d{1,20}) (\d{1,20})\n", out.getvalue())
    if code or not found:
        return "the container's shell did not print them"
    return Limits(int(found[1]), int(found[2]))


def _findings(hosts: Mapping[str, Limits]) -> Iterator[Finding]:
    if low := {host: each.map_count for host, each in hosts.items() if each.map_count < MAP_COUNT}:
        yield Finding(
            check=Check.KERNEL,
            reason="MapCountLow",
            message=f"vm.max_map_count is {_each(low)}. A member with many SSTables dies there "
            "with OutOfMemoryError: Map failed.",
            cure=f"Set vm.max_map_count={MAP_COUNT} in /etc/sysctl.d on each host, and run "
            "`sysctl --system`. It is no setting of a pod.",
        )
    if low := {h: each.open_files for h, each in hosts.items() if each.open_files < OPEN_FILES}:
        yield Finding(
            check=Check.KERNEL,
            reason="OpenFilesLow",
            message=f"The limit on open files is {_each(low)}. Each SSTable and connection counts.",
            cure=f"Raise the container runtime's LimitNOFILE to {OPEN_FILES} or more on each host, "
            "and then run `ringkeeper task restart NAME`.",
        )


def _each(values: Mapping[str, int]) -> str:
    return listed(f"{value} on {host}" for host, value in sorted(values.items()))
