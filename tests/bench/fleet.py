"""Many clusters: creating them, and then what they cost at rest and across a restart."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import asdict
from statistics import median

from shared.api import kinds
from shared.api.objects import Obj, name_of, version_of
from shared.api.services import SERVICES
from shared.runtime.settings import Settings
from tests.bench import creation, edits
from tests.bench.creation import Creation
from tests.bench.results import Results, Row
from tests.bench.site import PATIENCE_SECONDS, Site, new_site
from tests.bench.specimen import CHILDREN, Specimen
from tests.bench.watching import Moments, watching
from tests.support.simulator import Simulator

SCALE = 10  # the small fleet is this many times smaller
_QUIET_SECONDS = 5
_DEATHS = 20
_DEATHS_APART_SECONDS = 1.5  # so that they fall at every point between two checks


async def measure(results: Results, parts: Collection[str], count: int, idle_seconds: int) -> None:
    """Each fleet has a new lab, in which one cluster has been made first to warm it."""
    if "creation" in parts:
        small, small_mib, specimen = await _small_fleet(count // SCALE)
        direct = await _direct_fleet(count, specimen)
    async with new_site(f"{count} clusters") as site:
        await site.start()
        edits.create_cluster(site)
        large = await creation.through_ringkeeper(site, count)
        peaks = {"created": site.peak_mib()}
        results.raw |= {"creation": asdict(large), "peak MiB": peaks}
        if "creation" in parts:
            results.raw |= {"small creation": asdict(small), "direct creation": asdict(direct)}
            results.add(*_creation_rows(count, large, direct))
            mib, against = sum(peaks["created"].values()), f"{count} against {count // SCALE}"
            results.add(
                Row(f"Time to all Ready, {against}", large.ready, "s", small.ready, SCALE + 1),
                Row(f"Memory of all services, {against}", mib, "MiB", small_mib, SCALE + 1),
            )
        await _await_quiet(site)
        if "restart" in parts or "idle" in parts:
            # Every kind is then listed once in the idle window, as it is in ten minutes by default.
            relist = max(idle_seconds * 0.75, 60)
            lease = Settings.model_fields["lease_seconds"].default
            await _restart(results, site, count, relist_seconds=relist, lease_seconds=lease)
            if "idle" in parts:
                await _idle(results, site, count, idle_seconds)
                await _deaths(results, site, count)
            peaks["restarted"] = site.peak_mib()
        if "memory" in parts:
            await _memory(results, site, count, peaks)


async def _small_fleet(count: int) -> tuple[Creation, float, Specimen]:
    async with new_site(f"{count} clusters") as site:
        await site.start()
        specimen = Specimen.of(edits.create_cluster(site))
        created = await creation.through_ringkeeper(site, count)
        return created, sum(site.peak_mib().values()), specimen


async def _direct_fleet(count: int, specimen: Specimen) -> Creation:
    async with new_site(f"The children of {count} clusters, without Ringkeeper") as site:
        await creation.warm_directly(site, specimen)
        return await creation.directly(site, count, specimen)


def _creation_rows(count: int, ours: Creation, direct: Creation) -> list[Row]:
    """Only the last row has every child on both sides: a CQL Service follows the securing."""
    what = f"Creating {count} clusters, until"
    return [
        Row(f"{what} all StatefulSets exist", ours.stateful_sets, "s", direct.stateful_sets, 1.5),
        Row(f"{what} all pods are ready", ours.pods_ready, "s", direct.pods_ready, 1.5),
        Row(f"{what} all are secured and Ready", ours.ready, "s", direct.pods_ready, 1.5),
    ]


async def _restart(results: Results, site: Site, count: int, **settings: object) -> None:
    before, writes = await _versions(site), await site.writes()
    async with edits.editing(site) as editor:
        site.kill()
        started = time.monotonic()
        await site.start(**settings)
        answering = time.monotonic() - started
        generation = await editor.ringkeeper(edits.Samples())
        working = await editor.moments.of(("ready", generation)) - started
    await site.settled(count)
    settled, cpu = time.monotonic() - started, site.cpu_seconds()
    await _await_quiet(site)
    written = sorted({name for name, _ in before.items() ^ (await _versions(site)).items()})
    statuses = [name for name in written if name.startswith(kinds.K8SSANDRA.name)]
    results.raw["restart"] = {
        "readyz_seconds": answering,
        "cpu_seconds": {name: cpu[name] for name in SERVICES},
        "written": written,
        "writes": dict(await site.writes() - writes),
    }
    what = f"Restart at {count} clusters"
    results.add(
        Row(f"{what}, until a new edit is Ready", working, "s", limit=10),
        Row(f"{what}, until no service has a backlog", settled, "s"),
        Row(f"{what}, children written", len(written) - len(statuses), "", limit=0),
        Row(f"{what}, statuses written", len(statuses), ""),
    )


async def _idle(results: Results, site: Site, count: int, seconds: int) -> None:
    writes, cpu, started = await site.writes(), site.cpu_seconds(), time.monotonic()
    await site.until(lambda: time.monotonic() - started >= seconds)
    cpu, elapsed = site.cpu_seconds() - cpu, time.monotonic() - started
    writes = await site.writes() - writes
    results.raw["idle"] = {"seconds": elapsed, "cpu_seconds": dict(cpu), "writes": dict(writes)}
    clusters = site.lab.kube.list(kinds.K8SSANDRA, creation.NAMESPACE)
    assert sum(each["status"]["ready"] for each in clusters) == count, "stalled is not idle"
    share = 100 * sum(cpu[name] for name in (*SERVICES, "nats")) / elapsed
    what = f"Idle at {count} clusters for {seconds} s"
    results.add(
        Row(f"{what}, writes but leases", _telling(writes), "", limit=0),
        Row(f"{what}, of one core, with NATS", share, "%", limit=8),
    )


async def _deaths(results: Results, site: Site, count: int) -> None:
    """Members fall silent, as on a lost node. Kubernetes goes on showing their pods as ready."""
    simulator = Simulator(site.lab.url("simulator"), creation.NAMESPACE)
    numbers = range(0, count, max(count // _DEATHS, 1))[:_DEATHS]
    victims = {
        (name := creation.name_at(number)): f"{name}-dc1-rack1-{turn % creation.MEMBERS}"
        for turn, number in enumerate(numbers)
    }
    died, noticed = Moments(), Moments()

    def changed(cluster: Obj) -> None:
        if cluster["status"]["datacenters"][0]["up"] < creation.MEMBERS:
            noticed.note(name_of(cluster))

    async with watching(site.kube, creation.NAMESPACE, {kinds.K8SSANDRA: changed}):
        for name, pod in victims.items():
            died.note(name)
            await asyncio.to_thread(simulator.cut_off, pod)
            await asyncio.sleep(_DEATHS_APART_SECONDS)
        took = [await noticed.of(name, PATIENCE_SECONDS) - died[name] for name in victims]
    for pod in victims.values():
        simulator.cut_off(pod, False)
    await _await_quiet(site)
    results.raw["deaths noticed"] = took
    what = f"Idle at {count} clusters, from a member's silent death to the status"
    results.add(
        Row(f"{what}, median of {len(took)}", median(took), "s"),
        Row(f"{what}, longest", max(took), "s", limit=30),
    )


async def _memory(results: Results, site: Site, count: int, peaks: dict[str, dict]) -> None:
    mib, name = max((mib, name) for each in peaks.values() for name, mib in each.items())
    site.kill()
    await site.start(together=True)
    await site.settled(count)
    await _await_quiet(site)
    peaks["together"] = site.peak_mib()
    what = f"Peak memory at {count} clusters"
    results.add(
        Row(f"{what}, largest service ({name})", mib, "MiB", limit=150),
        Row(f"{what}, restarted as one process", peaks["together"]["all"], "MiB", limit=300),
    )


async def _await_quiet(site: Site) -> None:
    """Kubernetes is still writing events and statuses when the last cluster turns Ready."""
    last = _telling(await site.writes())
    for _ in range(24):  # a system that never goes quiet is for the idle row to report
        await asyncio.sleep(_QUIET_SECONDS)
        if last == (last := _telling(await site.writes())):
            return


def _telling(writes: dict[str, int]) -> int:
    """Leaves out Leases, and the heartbeats of the nodes."""
    return sum(
        count for target, count in writes.items() if target not in ("leases", "nodes/status")
    )


async def _versions(site: Site) -> dict[str, int]:
    return {
        f"{kind.name} {name_of(each)}": version_of(each)
        for kind in (*CHILDREN, kinds.POD, kinds.CLAIM, kinds.K8SSANDRA)
        for each in (await site.kube.listing(kind, creation.NAMESPACE, metadata_only=True)).items
    }
