"""A service's view of Kubernetes, kept from the bus alone. Within an epoch it never goes back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from shared.api.kinds import CLAIM, POD, SECRET, Kind
from shared.api.objects import Key, Obj, key_of, labels_of
from shared.api.outline import refusal_of
from shared.bus import subjects
from shared.bus.connection import BusError, Epoch, Stored
from shared.bus.envelopes import Listed
from shared.bus.feed import Gap
from shared.bus.kind_store import MANY, KindStore, decode
from shared.kube.ownership import stamped_uid


class Oversized(Exception):
    """The object exists, but the bus cannot carry its contents."""

    def __init__(self, kind: Kind, key: Key, part: Obj) -> None:
        self.part = part  # as much of it as the bus does carry
        refusal = refusal_of(part)
        super().__init__(
            f"{kind.name} {key} is refused: {refusal}"
            if refusal
            else f"{kind.name} {key} is too large or too deep for the bus. Shrink it."
        )


class Listener(Protocol):
    def changed(self, kind: Kind, key: Key, old: Obj | None, new: Obj | None) -> None: ...

    def relisted(self) -> None:
        """A newer marker has taken effect."""

    def sync_changed(self) -> None:
        """`problem` has changed. On becoming synced, anything may have changed unannounced."""

    def refused(self, check: str, message: str) -> None: ...


class Cache:
    def __init__(self) -> None:
        self.epoch: Epoch | None = None
        self.problem: str | None = "waiting for the bus"  # why it is not synced
        self.listeners: list[Listener] = []
        self._stores: dict[str, KindStore] = {}  # what is read: the last epoch that was complete
        self._loading = self._stores  # what is written: the same, except early in an epoch
        self._markers: dict[tuple[str, str], Listed] = {}
        self._unconfirmed: list[Listed] = []
        self._seen: set[tuple[str, Key]] = set()
        self._recoveries: Counter[str] = Counter()  # by namespace, or by "" for all

    @property
    def synced(self) -> bool:
        return self.problem is None

    def doubted(self, namespace: str) -> str | None:
        """A kind that the watcher has lost sight of in this namespace; if it is empty, in any."""
        for marker in self._markers.values():
            if self._is_doubted(marker) and _concerns(marker.namespace, namespace):
                return marker.kind
        return None

    def recoveries(self, namespace: str) -> int:
        """Rises with each load, and when a doubt ends. What was read before may have been wrong."""
        return sum(n for each, n in self._recoveries.items() if _concerns(each, namespace))

    def _is_doubted(self, marker: Listed) -> bool:
        return marker.doubted and not self._is_by_namespace(marker.kind)

    def lacks_secrets(self, namespace: str) -> bool:
        """Whether the watcher has yet to bind rights in this namespace, and list its Secrets."""
        if SECRET.name not in self._stores or not self._is_by_namespace(SECRET.name):
            return False
        marker = self._markers.get((SECRET.name, namespace))
        return marker is None or marker.doubted

    def _is_by_namespace(self, kind: str) -> bool:
        return kind == SECRET.name and self.epoch is not None and self.epoch.secrets_by_namespace

    def track(self, kinds: Iterable[Kind]) -> Sequence[str]:
        """Choose the kinds to hold, and return the subjects to feed this cache from."""
        self._stores.update({kind.name: KindStore(kind) for kind in kinds})
        return [
            subject
            for name in self._stores
            for subject in (subjects.resources(name), subjects.every_listed(name))
        ]

    def get(self, kind: Kind, key: Key) -> Obj | None:
        entry = self._store(kind).entries.get(key)
        if entry and entry.oversized:
            raise Oversized(kind, key, entry.obj or {})
        return entry.obj if entry else None

    def of_cluster(self, kind: Kind, namespace: str, cluster: str) -> list[Obj]:
        store = self._store(kind)
        found = []
        for key in (keys := sorted(store.by_cluster.get(Key(namespace, cluster), ()))):
            entry = store.entries[key]
            keeps = len(keys) > MANY and not entry.oversized
            if obj := entry.keep() if keeps else self._as_child(kind, key):
                found.append(obj)
        return found

    def _as_child(self, kind: Kind, key: Key) -> Obj | None:
        """An oversized object holds up a cluster only if the cluster cannot do without it."""
        try:
            return self.get(kind, key)
        except Oversized as error:
            if "spec" in error.part and not refusal_of(error.part):
                return error.part  # it lacks only other tools' metadata
            if kind in (POD, CLAIM) or stamped_uid(error.part):
                raise
            return None

    def has_any(self, kind: Kind, cluster: Key) -> bool:
        return cluster in self._store(kind).by_cluster

    def list(self, kind: Kind, namespace: str | None = None) -> list[Obj]:
        """An oversized object appears in part, maybe without a spec, so that it blocks no other."""
        entries = self._store(kind).entries
        keys = sorted(key for key in entries if namespace in (None, key.namespace))
        return [obj for key in keys if (obj := entries[key].keep())]

    def keys(self, kind: Kind) -> Sequence[Key]:
        return sorted(key for key, entry in self._store(kind).entries.items() if entry.live)

    def covers(self, kind: Kind, obj: Obj) -> bool:
        """Whether this object's changes come to this cache at all."""
        marker = self._marker(kind.name, key_of(obj))
        return marker is not None and (marker.label is None or marker.label in labels_of(obj))

    def version(self, kind: Kind, key: Key) -> int:
        """The cache shows every change to this name up to the returned version."""
        entry, marker = self._store(kind).entries.get(key), self._marker(kind.name, key)
        return max(entry.version if entry else 0, marker.version if marker else 0)

    def begin(self, epoch: Epoch) -> None:
        if epoch != self.epoch:
            self._loading = {name: KindStore(store.kind) for name, store in self._stores.items()}
        self.epoch = epoch
        self._markers, self._unconfirmed, self._seen = {}, [], set()
        self._recoveries[""] += 1
        self._set_problem("loading from the bus")

    def receive(self, message: Stored) -> None:
        if subjects.is_listed(message.subject):
            # A replaced message moves to the end of the stream, behind the marker that vouches
            # for it. So a marker counts only once the reader has drained.
            self._unconfirmed.append(Listed.decode(message.data))
        else:
            self._apply(message.data)

    def drained(self) -> None:
        if self.synced and not self._unconfirmed:
            return
        confirmed, self._unconfirmed = self._unconfirmed, []
        for marker in confirmed:
            held = self._markers.get((marker.kind, marker.namespace), marker)
            if marker.kind in self._loading and marker.version >= held.version:
                self._markers[marker.kind, marker.namespace] = marker
                if self._is_doubted(held) and not marker.doubted:
                    self._recoveries[marker.namespace] += 1
                self._sweep(marker)
        if self.synced:
            for listener in self.listeners:
                listener.relisted()
        elif missing := self._unlisted():
            self._set_problem(f"waiting for the watcher to list {', '.join(missing)}")
        else:
            self._stores, self._seen = self._loading, set()
            self._set_problem(None)

    def interrupted(self, error: BusError) -> None:
        if isinstance(error, Gap):
            self._refuse("gap", str(error))
        self._set_problem(str(error))

    def _apply(self, data: bytes) -> None:
        entry = decode(data)
        store = self._loading.get(entry.kind)
        if store is None or self.epoch is None or entry.epoch != self.epoch.id:
            return
        held, marker = store.entries.get(entry.key), self._marker(entry.kind, entry.key)
        if not self.synced:
            self._seen.add((entry.kind, entry.key))
        # Once a tombstone is purged, the marker stands in for it.
        known = held.version if held else marker.version if marker else 0
        if entry.version < known:
            about = f"{entry.kind} {entry.key}"
            self._refuse("regression", f"{about} came at version {entry.version}, after {known}")
        elif entry.version > known:
            store.put(entry.key, data)
            if self.synced:
                old = held.obj if held else None
                for listener in self.listeners:
                    listener.changed(store.kind, entry.key, old, entry.obj)

    def _sweep(self, marker: Listed) -> None:
        """Drop the tombstones that the marker covers, and whatever went while we were away."""
        store = self._loading[marker.kind]
        for key, entry in [*store.entries.items()]:
            covered = marker.namespace in ("", key.namespace) and entry.version <= marker.version
            vanished = not self.synced and (marker.kind, key) not in self._seen
            if covered and (not entry.live or vanished):
                store.drop(key)

    def _unlisted(self) -> Sequence[str]:
        namespaces = self.epoch.namespaces if self.epoch else ()
        return [
            f"{name} in {namespace}" if namespace else name
            for name, store in self._loading.items()
            for namespace in (namespaces if namespaces and store.kind.namespaced else ("",))
            if (name, namespace) not in self._markers and not self._is_by_namespace(name)
        ]

    def _marker(self, kind: str, key: Key) -> Listed | None:
        return self._markers.get((kind, key.namespace)) or self._markers.get((kind, ""))

    def _store(self, kind: Kind) -> KindStore:
        if kind.name not in self._stores:
            raise LookupError(f"{kind.name} is not cached: add it to the controller's `watches`")
        return self._stores[kind.name]

    def _set_problem(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            for listener in self.listeners:
                listener.sync_changed()

    def _refuse(self, check: str, message: str) -> None:
        for listener in self.listeners[:1]:  # once, however many controllers share the cache
            listener.refused(check, message)


def _concerns(listed: str, namespace: str) -> bool:
    """An empty name stands for every namespace."""
    return not namespace or listed in ("", namespace)
