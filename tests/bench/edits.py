"""The time from a spec edit to its child and its status, by turns with the floor's."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from statistics import median

from shared.api.crds import all_crds
from shared.api.kinds import CRD, K8SSANDRA, SERVICE, STATEFUL_SET, Kind
from shared.api.labels import OWNER_GENERATION
from shared.api.objects import (
    Key,
    Obj,
    annotations_of,
    generation_of,
    has_condition,
    labels_of,
    name_of,
)
from tests.bench import creation
from tests.bench.floor import FLOOR, NO_SCHEMA, kind_of
from tests.bench.results import Results, Row, percentile
from tests.bench.site import Site, new_site
from tests.bench.watching import Moments, watching
from tests.support.cluster import Cluster

NAMESPACE = "edits"
CLUSTER = "edited"
CHILD = f"{CLUSTER}-dc1"
CLOSE_SECONDS = 0.3
RESTED_SECONDS = 3.0  # longer than any timer that an edit sets
_LABEL = "edit"
_numbers = itertools.count()


@dataclass
class Samples:
    """In milliseconds, from just before the edit is sent."""

    floor: list[float] = field(default_factory=list)
    no_schema: list[float] = field(default_factory=list)
    child: list[float] = field(default_factory=list)
    status: list[float] = field(default_factory=list)


class Editor:
    def __init__(self, site: Site) -> None:
        self._kube = site.kube
        self.moments = Moments()

    async def ringkeeper(self, samples: Samples) -> int:
        """Returns the generation that the edit made."""
        sent, generation, seen = await self._edit(K8SSANDRA, CLUSTER, CHILD)
        samples.child.append((seen - sent) * 1000)
        samples.status.append((await self.moments.of(("status", generation)) - sent) * 1000)
        return generation

    async def reconfigure(self, samples: Samples) -> None:
        """An edit for which the members are asked, and which rolls them. Waits for its end."""
        config = {"cassandraYaml": {"concurrent_reads": 8 + len(samples.child)}}
        sent = time.monotonic()
        edited = await self._kube.patch(
            K8SSANDRA, Key(NAMESPACE, CLUSTER), {"spec": {"cassandra": {"config": config}}}
        )
        generation = generation_of(edited)
        samples.child.append((await self.moments.of(("set", generation)) - sent) * 1000)
        samples.status.append((await self.moments.of(("status", generation)) - sent) * 1000)
        await self.moments.of(("ready", generation))

    async def floor(self, samples: Samples) -> None:
        sent, _, seen = await self._edit(kind_of(FLOOR), FLOOR, FLOOR)
        samples.floor.append((seen - sent) * 1000)

    async def no_schema(self, samples: Samples) -> None:
        sent, _, seen = await self._edit(kind_of(NO_SCHEMA), NO_SCHEMA, NO_SCHEMA)
        samples.no_schema.append((seen - sent) * 1000)

    async def by_turns(self, apart: float, wanted: Callable[[Samples], bool], *others) -> Samples:
        """The floor's edits are `apart` seconds apart, and the others' fall evenly between."""
        samples, sides = Samples(), (self.floor, *(others or [self.ringkeeper]))
        while wanted(samples):
            for edit in sides:
                await asyncio.sleep(apart / len(sides))
                await edit(samples)
        return samples

    def on_service(self, service: Obj) -> None:
        self.moments.note((name_of(service), labels_of(service).get(_LABEL)))

    def on_set(self, stateful_set: Obj) -> None:
        self.moments.note(("set", int(annotations_of(stateful_set)[OWNER_GENERATION])))

    def on_cluster(self, cluster: Obj) -> None:
        status = cluster.get("status", {})
        self.moments.note(("status", status.get("observedGeneration")))
        if status.get("ready"):
            self.moments.note(("ready", status["observedGeneration"]))

    async def _edit(self, kind: Kind, name: str, child: str) -> tuple[float, int, float]:
        value = str(next(_numbers))
        changes = {"spec": {"cassandra": {"serviceMetadata": {"labels": {_LABEL: value}}}}}
        sent = time.monotonic()
        edited = await self._kube.patch(kind, Key(NAMESPACE, name), changes)
        return sent, generation_of(edited), await self.moments.of((child, value))


def create_cluster(site: Site) -> Cluster:
    return Cluster(site.lab.kube, site.namespace(NAMESPACE), CLUSTER).create().idle()


@asynccontextmanager
async def editing(site: Site) -> AsyncIterator[Editor]:
    editor = Editor(site)
    handlers = {
        SERVICE: editor.on_service,
        STATEFUL_SET: editor.on_set,
        K8SSANDRA: editor.on_cluster,
    }
    async with watching(site.kube, NAMESPACE, handlers):
        yield editor


async def measure(results: Results, *, samples: int, rested: bool, load: int) -> None:
    async with new_site("Edits") as site:
        await site.start()
        cluster = create_cluster(site)
        for loop in (FLOOR, NO_SCHEMA):
            await start_floor(site, cluster, loop)
        async with editing(site) as editor:
            both = editor.no_schema, editor.ringkeeper
            await editor.by_turns(CLOSE_SECONDS, lambda taken: len(taken.child) < 5, *both)  # warm
            if rested:
                await _at_rest(results, editor, samples)
            if load:
                await _under_load(results, site, editor, load)


async def _at_rest(results: Results, editor: Editor, count: int) -> None:
    rested = await editor.by_turns(
        RESTED_SECONDS,
        lambda taken: len(taken.child) < count / 4,
        editor.no_schema,
        editor.ringkeeper,
    )
    close = await editor.by_turns(CLOSE_SECONDS, lambda taken: len(taken.child) < count)
    rolling = await editor.by_turns(
        RESTED_SECONDS, lambda taken: len(taken.child) < count / 8, editor.reconfigure
    )
    paces = {"rested": rested, f"{CLOSE_SECONDS} s apart": close, "starting a roll": rolling}
    results.raw["edits"] = {pace: asdict(taken) for pace, taken in paces.items()}
    for what, usual, of_a_roll in (("child", 1.5, 2), ("status", 3, 4)):
        for pace, taken in paces.items():
            figure, floor = median(getattr(taken, what)), median(taken.floor)
            limit = of_a_roll if taken is rolling else usual
            results.add(Row(f"Edit to {what}, {pace}, median", figure, "ms", floor, limit))
    what = "Edit to child, rested, against a loop with no schema, median"
    results.add(Row(what, median(rested.child), "ms", median(rested.no_schema), 2.5))


async def _under_load(results: Results, site: Site, editor: Editor, clusters: int) -> None:
    load = asyncio.create_task(creation.through_ringkeeper(site, clusters))
    taken = await editor.by_turns(CLOSE_SECONDS, lambda _: not load.done())
    results.raw["edits under load"] = asdict(taken) | {"load": asdict(await load)}
    floor, beside = percentile(taken.floor, 95), f"while {clusters} clusters are created, p95"
    results.add(
        Row(f"Edit to child {beside}", percentile(taken.child, 95), "ms", floor, 4),
        Row(f"Edit to status {beside}", percentile(taken.status, 95), "ms", floor, 4),
    )


async def start_floor(site: Site, model: Cluster, name: str = FLOOR) -> None:
    """Its spec and its child are as large as the cluster's, and so is the floor's status."""
    kube, kind, owner = site.lab.kube, kind_of(name), model.get()
    group = kind.api_version.partition("/")[0]
    (crd,) = (each for each in all_crds() if each["spec"]["names"]["kind"] == K8SSANDRA.name)
    if name == NO_SCHEMA:
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": anything}
    defined = {"name": f"{kind.plural}.{group}"}
    kube.create(CRD, {"metadata": defined, "spec": crd["spec"] | {"group": group}})
    await site.until(lambda: has_condition(kube.get(CRD, defined["name"]), "Established"))
    kube.create(kind, {"metadata": {"name": name}, "spec": owner["spec"]}, NAMESPACE)
    if name == FLOOR:
        kube.patch(kind, name, {"status": owner["status"]}, NAMESPACE, subresource="status")
    spec = model.children(SERVICE)[CHILD]["spec"]
    child = {"metadata": {"name": name}, "spec": {k: spec[k] for k in ("selector", "ports")}}
    kube.create(SERVICE, child, NAMESPACE)
    site.spawn(name, "tests.bench.floor", name, NAMESPACE)
