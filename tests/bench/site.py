"""A new lab for one measurement, with Ringkeeper's processes and what is read from outside them."""

import asyncio
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psutil
from prometheus_client.parser import text_string_to_metric_families

from services.lab.client import NAMESPACE, SERVICE_ACCOUNT
from services.lab.commands import tail
from services.lab.lab import Lab
from shared.api.services import SERVICES
from shared.kube.client import Kube
from tests.bench.results import say
from tests.support.waiting import eventually

PATIENCE_SECONDS = 1200
# An API server that shares two saturated cores can pause for longer than the default lease.
_SETTINGS = {"leader_election": True, "identity": "bench", "lease_seconds": 60}
_READS = {"GET", "LIST", "WATCH"}


class Site:
    def __init__(self, lab: Lab, kube: Kube, session: aiohttp.ClientSession) -> None:
        self.lab = lab
        self.kube = kube
        self._session = session
        self._processes = lab.processes
        self._ports = lab.state.ports
        self._running: dict[str, int] = {}  # Ringkeeper's processes, and the port of each

    def namespace(self, name: str) -> str:
        self.lab.kube.create(NAMESPACE, {"metadata": {"name": name}})
        eventually(lambda: self.lab.kube.find(SERVICE_ACCOUNT, "default", name))
        return name

    def spawn(self, name: str, *arguments: str, env: Mapping[str, str] | None = None) -> None:
        """Run a Python module in the lab, which ends it on going down."""
        command, base = self.lab.command([sys.executable, "-P", "-m", *arguments])
        root = {"PYTHONPATH": str(Path(__file__).parents[2])}
        self._processes.start(name, command, base | root | dict(env or {}))

    async def start(self, *, together: bool = False, **settings: object) -> None:
        """Start every service, with leader election as the chart does, and wait for readiness."""
        for name in ("all",) if together else SERVICES:
            self._running[name] = port = self._ports["aggregator" if together else name]
            chosen = {"http_port": port, **_SETTINGS, **settings}
            env = {f"RINGKEEPER_{setting.upper()}": str(each) for setting, each in chosen.items()}
            self.spawn(name, "services.cli", "run", name, env=env)
        for name in self._running:
            while not await self._get(name, "/readyz"):
                self._require_running()
                await asyncio.sleep(0.05)

    def kill(self) -> None:
        self._require_running()
        while self._running:
            self._processes.kill(self._running.popitem()[0])

    async def until(self, check: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not check():
            self._require_running()
            if time.monotonic() > deadline:
                raise TimeoutError(f"nothing came of {PATIENCE_SECONDS} s of waiting")
            await asyncio.sleep(0.2)

    async def settled(self, clusters: int) -> None:
        """Wait until the ring's service has passed over that many, and no service has a backlog."""
        rings = "cassandra" if "cassandra" in self._running else "all"
        while True:
            self._require_running()
            passes = await self.metric(rings, "ringkeeper_reconcile_total", service="cassandra")
            if passes >= clusters and not sum(
                [await self.metric(name, "ringkeeper_queue_depth") for name in self._running]
            ):
                return
            await asyncio.sleep(0.5)

    async def metric(self, process: str, name: str, /, **labels: str) -> float:
        samples = _samples(await self._get(process, "/metrics"), name)
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    async def writes(self) -> Counter[str]:
        """All write requests so far, by resource, as the API server counts them."""
        counts: Counter[str] = Counter()
        for sample in _samples(await self.kube.text("/metrics"), "apiserver_request_total"):
            about = sample.labels
            if about["verb"] not in _READS and about["resource"]:
                target = "/".join(filter(None, (about["resource"], about["subresource"])))
                counts[target] += int(sample.value)
        return counts

    def cpu_seconds(self) -> Counter[str]:
        """Of each process of the lab, and of the benchmark itself."""
        names = [path.name for path in (self.lab.directory / "pids").iterdir()]
        pids = {name: pid for name in names if (pid := self._processes.pid(name))}
        times = {name: psutil.Process(pid).cpu_times() for name, pid in pids.items()}
        times["bench"] = psutil.Process().cpu_times()
        return Counter({name: each.user + each.system for name, each in times.items()})

    def peak_mib(self) -> dict[str, float]:
        """The most that each of Ringkeeper's processes has ever had resident."""
        peaks = {}
        for name in self._running:
            status = Path(f"/proc/{self._processes.pid(name)}/status").read_text()
            peaks[name] = int(status.partition("VmHWM:")[2].split()[0]) / 1024
        return peaks

    async def _get(self, process: str, path: str) -> str:
        try:
            async with self._session.get(f"http://127.0.0.1:{self._running[process]}{path}") as got:
                return await got.text() if got.ok else ""
        except aiohttp.ClientError:
            return ""

    def _require_running(self) -> None:
        for name in self._running:
            if not self._processes.pid(name):
                raise RuntimeError(f"{name} exited:\n{tail(self._processes.log(name).read_text())}")


@asynccontextmanager
async def new_site(purpose: str, *, simulate: bool = True) -> AsyncIterator[Site]:
    lab = Lab(tempfile.mkdtemp(prefix="ringkeeper-bench-"))
    say(f"{purpose}, in {lab.directory}")
    try:
        lab.up(simulate=simulate, services=False)
        async with (
            await Kube.connect(lab.kubeconfig, timeout=120) as kube,
            aiohttp.ClientSession() as session,
        ):
            yield Site(lab, kube, session)
    finally:
        lab.down()


def _samples(exposition: str, name: str) -> Sequence:
    lines = [line for line in exposition.splitlines() if line.startswith(name + "{")]
    families = text_string_to_metric_families("\n".join(lines))
    return [sample for family in families for sample in family.samples]
