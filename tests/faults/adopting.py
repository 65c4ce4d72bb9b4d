"""The steps of docs/adopt.md, on a simulated ring of Bitnami's chart."""

import asyncio
import os
import subprocess
import threading
from contextlib import suppress

from services.lab.client import ApiError
from shared.api import kinds, node
from shared.api.merging import overlay
from shared.api.objects import uid_of
from shared.cql.client import connect
from shared.cql.credentials import Credentials
from shared.workloads.pods import is_ready
from tests.faults.site import Site
from tests.support.console import COMMAND
from tests.support.old_rings import SIZE, Bitnami
from tests.support.waiting import eventually

OLD = Bitnami(cluster="demo")
_PLAN = "demo-adoption"
_DEFAULT = Credentials("cassandra", "cassandra")


def run_old_ring(site: Site) -> None:
    """It grows from one member, so that the others stream system_auth and need no repair."""

    def create(kind, obj):
        alone = {"spec": {"replicas": 1}} if kind == kinds.STATEFUL_SET else {}
        return site.kube.create(kind, overlay(obj, alone), site.namespace)

    async def prepare(address):
        replication = {"class": "NetworkTopologyStrategy", OLD.datacenter: SIZE}
        async with connect(address, node.CQL_PORT, _DEFAULT) as session:
            await session.execute(f"ALTER ROLE cassandra WITH PASSWORD = '{OLD.login.password}'")
            await session.execute(f"ALTER KEYSPACE system_auth WITH replication = {replication}")

    def ready(name):
        return eventually(lambda: is_ready(pod := site.cluster.pod(name)) and pod)

    OLD.install(create, {})
    eventually(lambda: site.simulator.log("factory-role"))
    asyncio.run(prepare(ready(OLD.pods[0])["status"]["podIP"]))
    site.kube.patch(kinds.STATEFUL_SET, OLD.service, {"spec": {"replicas": SIZE}}, site.namespace)
    ready(OLD.pods[-1])


def move_one_member(site: Site) -> None:
    run_old_ring(site)
    with _start(site, stdout=subprocess.PIPE) as command:
        started = any(line.startswith("Start ") for line in command.stdout)
        command.kill()
    assert started, "no member has moved"
    site.cluster.reports("Adopting", f"1 of {SIZE}")


def adopt(site: Site, *flags: str) -> None:
    """As a user would, it runs the command again if a fault ends it, or brings its plan back."""
    plans: set[str] = set()

    def run() -> bool:
        with (
            (site.directory / "adopt.log").open("a") as log,
            _start(site, *flags, stdout=log) as command,
        ):
            while command.poll() is None and not site.has_closed.wait(0.2):
                plans.update(_stored_plans(site))
            command.kill()
        return command.returncode == 0

    def is_back() -> bool:
        """The history may be behind the command, so the API server has the last word."""
        with suppress(ApiError):
            if plans & _stored_plans(site):
                return uid_of(site.kube.get(kinds.CONFIG_MAP, _PLAN, site.namespace)) in plans
        return False

    def persist() -> None:
        has_succeeded = run()
        while not site.has_closed.wait(1 if has_succeeded else 0):
            if not has_succeeded or is_back():
                has_succeeded = run()

    threading.Thread(target=persist).start()


def _stored_plans(site: Site) -> set[str]:
    """By UID, so that a later adoption's is not taken for this one's."""
    stored = site.history.get(kinds.CONFIG_MAP, _PLAN)
    return {uid_of(stored)} if stored else set()


def has_ended(site: Site, *, adopted: bool) -> bool:
    has_cluster = bool(site.history.all(kinds.K8SSANDRA))
    return has_cluster == adopted and not _stored_plans(site)


def _start(site: Site, *flags: str, stdout) -> subprocess.Popen:
    command = [*COMMAND, "adopt", OLD.source, "-n", site.namespace, "--yes", *flags]
    environment = os.environ | site.ground.lab.environment()
    return subprocess.Popen(
        command, env=environment, stdout=stdout, stderr=subprocess.STDOUT, text=True
    )
