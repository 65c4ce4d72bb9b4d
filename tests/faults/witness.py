"""What really happened to each namespace's objects, from watches that pass no proxy."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import uvloop

from services.lab.lab import Lab
from services.lab.simulator.kubelet.mirror import Mirror
from shared.api import kinds, machines
from shared.api.kinds import Kind
from shared.api.merging import stamped_generation
from shared.api.objects import Obj, labels_of, name_of, uid_of
from shared.kube.client import Kube
from shared.kube.ownership import stamped_uid
from tests.support.cluster import ceiling_of
from tests.support.labs import CLEANED
from tests.support.waiting import eventually

WATCHED = (*(kind for kind in CLEANED if kind.name != "ReplicaSet"), kinds.NODE)


@dataclass
class History:
    """One namespace's. The lists only grow, so a reader can take what came after a mark."""

    objects: dict[tuple[str, str], Obj] = field(default_factory=dict)  # by kind and name
    lives: list[tuple[str, str, str]] = field(default_factory=list)  # created|deleted, kind, name
    budgets: list[int] = field(default_factory=list)  # each maxPodUnavailable that it was made for
    regressions: list[str] = field(default_factory=list)
    last_change: float = 0.0  # when an object last came or went

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self.objects.get((kind.name, name))

    def all(self, kind: Kind) -> list[Obj]:
        return [obj for (each, _), obj in self.objects.copy().items() if each == kind.name]

    def changed(self, kind: Kind, obj: Obj) -> None:
        before = self.get(kind, name_of(obj))
        self.objects[kind.name, name_of(obj)] = obj
        if before is None:
            self.lives.append(("created", kind.name, name_of(obj)))
            self.last_change = time.monotonic()
        elif (new := _stamp(obj))[0] == (old := _stamp(before))[0] and new[1] < old[1]:
            self.regressions.append(
                f"{kind.name} {name_of(obj)} went from generation {old[1]} to {new[1]}"
            )
        if kind == kinds.SECRET and before and _password(before) not in (None, _password(obj)):
            self.regressions.append(f"the password in {name_of(obj)} was overwritten")
        # An adoption meets budgets that are not the controller's, and have no ceiling.
        with suppress(ValueError):  # a person has edited it
            if kind == kinds.BUDGET and (value := ceiling_of(obj)) and self.budgets[-1:] != [value]:
                self.budgets.append(value)

    def gone(self, kind: Kind, obj: Obj) -> None:
        if (held := self.get(kind, name_of(obj))) and uid_of(held) == uid_of(obj):
            del self.objects[kind.name, name_of(obj)]
            self.lives.append(("deleted", kind.name, name_of(obj)))
            self.last_change = time.monotonic()


def _password(secret: Obj) -> str | None:
    return secret.get("data", {}).get("password")


def _stamp(obj: Obj) -> tuple[str | None, int]:
    return stamped_uid(obj), stamped_generation(obj)


class Witness:
    def __init__(self, lab: Lab, watched: Sequence[Kind] = WATCHED) -> None:
        self._lab, self.kinds = lab, watched
        self.histories: defaultdict[str, History] = defaultdict(History)
        self.inventories: dict[str, str] = {}  # the namespace that each label's Nodes count for
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> "Witness":
        self._thread.start()
        mirrors = self.call(self._start())
        eventually(lambda: all(each.listed for each in mirrors))
        return self

    def __exit__(self, *_: object) -> None:
        self.call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self) -> list[Mirror]:
        self._kube = await Kube.connect(self._lab.kubeconfig)
        mirrors = [
            Mirror(
                self._kube,
                kind,
                partial(self._tell, History.changed, kind),
                partial(self._tell, History.gone, kind),
            )
            for kind in self.kinds
        ]
        self._watching = asyncio.gather(*(each.run() for each in mirrors))
        return mirrors

    async def _stop(self) -> None:
        self._watching.cancel()
        await asyncio.gather(self._watching, return_exceptions=True)
        await self._kube.close()

    def _tell(self, method, kind: Kind, obj: Obj) -> None:
        inventory = labels_of(obj).get(machines.INVENTORY)
        namespace = obj["metadata"].get("namespace") or self.inventories.get(inventory)
        if namespace in self.histories and name_of(obj) != "kube-root-ca.crt":
            method(self.histories[namespace], kind, obj)
