"""Every running node's view of the ring, at a cost that grows with the ring and not its square.

Each node of a large ring is asked for its own state and a digest of its gossip. A few with each
digest are asked for the whole ring, and where they agree, that is the ring that the others see.
A large ring at rest is asked a part at a time.
"""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from services.cassandra.clients.access import Access
from services.cassandra.clients.jolokia import TlsUnreadable
from services.cassandra.clients.management import ManagementError
from services.cassandra.clients.views import Detail, Reading
from services.cassandra.model.ring import GossipDigest, NoAnswer, NodeView
from shared.api.node import pod_format
from shared.api.objects import Obj

SMALL_RING = 12  # up to here a second round of requests would cost more than it saves
SAMPLE = 3
ROUNDS = 3  # the ring may change between two, which leaves a digest without its ring
# More would only queue on the event loop, ahead of other clusters' work.
AT_ONCE = 32
_SLOW_SECONDS = 0.25
LARGE_RING = 32
PART = 16  # so many members of a larger ring at rest are asked in one pass

Views = Mapping[str, NodeView | NoAnswer]


async def confirm_views(
    access: Access, running: Mapping[str, Obj], last: Views, turn: int
) -> Views | None:
    """The last views, if the part whose turn it is answers as it did. Only its loads are new."""
    if len(running) <= LARGE_RING or running.keys() != last.keys():
        return None
    kept = {name: view for name, view in last.items() if isinstance(view, NodeView)}
    if len(kept) < len(last):
        return None
    # Every so-manyth by name, so that each part has members of every rack and datacenter.
    parts = math.ceil(len(running) / PART)
    part = {name: running[name] for name in sorted(running)[turn % parts :: parts]}
    for name, view in (await read_views(access, part)).items():
        if isinstance(view, NoAnswer):
            return None
        kept[name] = replace(kept[name], load_bytes=view.load_bytes)
        if kept[name] != view:
            return None
    return kept


async def read_views(access: Access, running: Mapping[str, Obj]) -> dict[str, NodeView | NoAnswer]:
    if len(running) <= SMALL_RING:
        readings = await asyncio.gather(*(_read(access, p, Detail.WHOLE) for p in running.values()))
        return {name: each.view for name, each in zip(running, readings, strict=True)}
    views: dict[str, NodeView | NoAnswer] = {}
    rings: dict[GossipDigest, NodeView | None] = {}  # None where nodes with that digest disagree
    groups = [list(running)]
    for turn in range(ROUNDS + 1):
        details: dict[str, Detail | None] = {}
        for group in groups:
            few = group if turn == ROUNDS else random.sample(group, min(SAMPLE, len(group)))
            details |= dict.fromkeys(group) | dict.fromkeys(few, Detail.WHOLE_WITH_DIGEST)
        found = await _read_all(access, running, details)
        briefs = {}
        for name, reading in found.items():
            if isinstance(reading.view, NodeView) and reading.digest and not details[name]:
                briefs[name] = reading.view, reading.digest
            else:
                views[name] = _shared(reading, rings)
        unmatched = defaultdict(list)
        for name, (own, digest) in briefs.items():
            if ring := rings.get(digest):
                views[name] = replace(own, members=ring.members, live=ring.live)
            else:
                unmatched[digest].append(name)
        groups = list(unmatched.values())
    return views


def agree_on_schema(views: Views) -> bool:
    serving = (each for each in views.values() if isinstance(each, NodeView) and each.serving_cql)
    return len({each.schema for each in serving}) <= 1


def _shared(reading: Reading, rings: dict[GossipDigest, NodeView | None]) -> NodeView | NoAnswer:
    """Notes a whole view under its digest. Equal rings become one object."""
    view, digest = reading.view, reading.digest
    if digest is None or isinstance(view, NoAnswer):
        return view
    ring = rings.setdefault(digest, view)
    if ring and (ring.members, ring.live) == (view.members, view.live):
        return replace(view, members=ring.members, live=ring.live)
    rings[digest] = None
    return view


async def _read_all(
    access: Access, running: Mapping[str, Obj], details: Mapping[str, Detail | None]
) -> dict[str, Reading]:
    """A node that is slow to answer gives up its place, so hung ones time out side by side."""
    places, loop = asyncio.Semaphore(AT_ONCE), asyncio.get_running_loop()
    found = {}

    async def read(name: str) -> None:
        timer = loop.call_later(_SLOW_SECONDS, places.release)
        found[name] = await _read(access, running[name], details[name])
        if loop.time() < timer.when():
            timer.cancel()
            places.release()

    async with asyncio.TaskGroup() as tasks:
        for name in details:
            await places.acquire()
            tasks.create_task(read(name))
            await asyncio.sleep(0)  # begun together, they would hold the loop at every stage
    return found


async def _read(access: Access, pod: Obj, detail: Detail | None) -> Reading:
    """With no `detail`, as little as the node allows."""
    try:
        node = await access.management(pod)
    except ManagementError as error:
        return Reading(NoAnswer(str(error), lacks_tls=isinstance(error, TlsUnreadable)))
    if pod_format(pod) == 1:
        return await node.whole(Detail.FORMAT_1)
    brief = None if detail else await node.brief()
    return brief or await node.whole(detail or Detail.WHOLE)
