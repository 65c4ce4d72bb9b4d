"""Real Cassandra: forming a ring against starting its pods directly, and the gaps in a roll."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from itertools import pairwise
from statistics import median

import psutil

from services.cassandra.model import pods
from services.lab.host import why_no_real_nodes
from shared.api import kinds, names, node
from shared.api.objects import Obj, is_deleting, name_of, uid_of
from shared.workloads.pods import is_ready
from tests.bench.results import Results, Row, say
from tests.bench.site import PATIENCE_SECONDS, Site, new_site
from tests.bench.specimen import Specimen, admit
from tests.bench.watching import Moments, watching
from tests.support.cluster import Cluster, datacenter, quick_start
from tests.support.labs import fresh_namespace

# All the JVMs share a few cores. Cassandra's own delays stay at their defaults.
JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_NAME = "benched"
_MAIN_CLASS = "org.apache.cassandra.service.CassandraDaemon"


async def measure(results: Results, parts: Collection[str], size: int) -> None:
    forming, rolling = f"A real ring of {size}, until secured", "Gap in a real rolling restart"
    titles = {
        "ring": f"{forming}, against its pods bootstrapped in turn",
        "ring-at-once": f"{forming}, against its pods started at once with no auth",
        "roll": rolling,
    }
    if reason := why_no_real_nodes():
        say(f"NOT MEASURED ON REAL CASSANDRA. Real nodes cannot run here: {reason}")
        results.add(*(Row(title, None, "s") for part, title in titles.items() if part in parts))
        return
    async with new_site(f"A real ring of {size}", simulate=False) as site:
        if "ring-at-once" in parts:  # first, so that both timed starts find the nodes warm
            async with _cluster(site) as cluster:
                unsecured = await _form(site, cluster, size, auth={"enabled": False})
                results.raw["formation with no auth"] = unsecured
                with_no_auth = Specimen.of(cluster)
        async with _cluster(site) as cluster:
            formed = await _form(site, cluster, size)
            results.raw["formation"] = [each.wire() for each in cluster.history()]
            specimen = Specimen.of(cluster)
            if "roll" in parts:
                results.raw["real gaps"] = gaps = await _roll(site, cluster)
                results.add(
                    Row(f"{rolling}, median of {len(gaps)}", median(gaps), "s"),
                    Row(f"{rolling}, longest", max(gaps), "s", limit=1),
                )
        if "ring-at-once" in parts:
            async with _empty_namespace(site) as namespace:
                at_once = await _at_once(site, namespace, with_no_auth)
                results.add(Row(titles["ring-at-once"], formed, "s", at_once, 1.2))
        if "ring" in parts:
            async with _empty_namespace(site) as namespace:
                results.raw["bootstraps"] = each_ready = await _in_turn(site, namespace, specimen)
                results.add(Row(titles["ring"], formed, "s", each_ready[-1], 0.25))


@asynccontextmanager
async def _empty_namespace(site: Site) -> AsyncIterator[str]:
    """Once the last ring has gone."""
    await site.until(lambda: not site.lab.kube.list(kinds.VOLUME) and not _jvms())
    with fresh_namespace(site.lab.kube) as namespace:
        yield namespace


@asynccontextmanager
async def _cluster(site: Site) -> AsyncIterator[Cluster]:
    """Ringkeeper runs only meanwhile."""
    async with _empty_namespace(site) as namespace:
        await site.start()
        yield Cluster(site.lab.kube, namespace, _NAME, PATIENCE_SECONDS)
        site.kill()


def _jvms() -> list[psutil.Process]:
    """Any that outlived one ring would slow the next."""
    everything = psutil.process_iter(["cmdline"])
    return [each for each in everything if _MAIN_CLASS in (each.info["cmdline"] or ())]


async def _form(site: Site, cluster: Cluster, size: int, **cassandra: object) -> float:
    racks = quick_start()["spec"]["cassandra"]["datacenters"][0]["racks"][:size]
    wanted = quick_start(
        datacenters=[datacenter(size=size, racks=racks)],
        config={"jvmOptions": {"additionalOptions": JVM_OPTIONS}},
        **cassandra,
    )
    moments = Moments()

    def on_cluster(obj: Obj) -> None:
        moments.note(obj.get("status", {}).get("ready"))

    async with watching(site.kube, cluster.namespace, {kinds.K8SSANDRA: on_cluster}):
        started = time.monotonic()
        cluster.apply(wanted | {"metadata": {"name": cluster.name}})
        return await moments.of(True, PATIENCE_SECONDS) - started


async def _roll(site: Site, cluster: Cluster) -> list[float]:
    """From each new pod turning ready to the next old one being told to stop."""
    old = set(cluster.uids().values())
    (wanted,) = cluster.get()["spec"]["cassandra"]["datacenters"]
    for rack in wanted["racks"]:
        rack["heapSize"] = "500Mi"
    stopped, back = Moments(), Moments()

    def on_pod(pod: Obj) -> None:
        if uid_of(pod) in old and is_deleting(pod):
            stopped.note(name_of(pod))
        elif uid_of(pod) not in old and is_ready(pod):
            back.note(name_of(pod))

    async with watching(site.kube, cluster.namespace, {kinds.POD: on_pod}):
        cluster.edit(wanted)
        await site.until(lambda: len(stopped) == len(old))
    return [stopped[after] - back[before] for before, after in pairwise(stopped)]


async def _at_once(site: Site, namespace: str, specimen: Specimen) -> float:
    """Until every pod is ready. Each gets its permit, with its tokens, as soon as it runs."""
    running, ready = set(), Moments()

    def on_pod(pod: Obj) -> None:
        if pods.is_running(pod) and name_of(pod) not in running:
            running.add(name_of(pod))
            tasks.create_task(admit(site.kube, pod, specimen.permit(_NAME, pod)))
        if is_ready(pod):
            ready.note(name_of(pod))

    async with asyncio.TaskGroup() as tasks, watching(site.kube, namespace, {kinds.POD: on_pod}):
        started = time.monotonic()
        await specimen.copy(site.kube, namespace, _NAME)
        await site.until(lambda: len(ready) == len(specimen.permits))
    return max(ready.values()) - started


async def _in_turn(site: Site, namespace: str, specimen: Specimen) -> list[float]:
    """When each pod turned ready. The first forms a ring of one, and no role is set up."""
    running, moments = {}, Moments()

    def on_pod(pod: Obj) -> None:
        if pods.is_running(pod):
            running[name_of(pod)] = pod
            moments.note((name_of(pod), "running"))
        if is_ready(pod):
            moments.note((name_of(pod), "ready"))

    first, *others = (_NAME + place for place in sorted(specimen.permits))
    seeds, each_ready = (f"{first}.{names.gossip_name(_NAME)}",), []
    async with watching(site.kube, namespace, {kinds.POD: on_pod}):
        started = time.monotonic()
        await specimen.copy(site.kube, namespace, _NAME)
        for name in (first, *others):
            await moments.of((name, "running"), PATIENCE_SECONDS)
            permit = specimen.permit(_NAME, running[name]).copy_with(seeds=seeds)
            if name != first:
                permit = permit.copy_with(mode=node.StartMode.JOIN, tokens=())
            await admit(site.kube, running[name], permit)
            each_ready.append(await moments.of((name, "ready"), PATIENCE_SECONDS) - started)
    return each_ready
