"""The API server: versioned objects, conditional writes, and the clock."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from shared.api import kinds
from shared.api.objects import is_deleting, name_of

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


def merge_patch(base, changes):
    merged = dict(base) if isinstance(base, Mapping) else {}
    for field, value in changes.items():
        if value is None:
            merged.pop(field, None)
        elif isinstance(value, Mapping):
            merged[field] = merge_patch(merged.get(field), value)
        else:
            merged[field] = value
    return merged


class Store:
    """Objects are replaced and never changed, so a snapshot stays as it was taken."""

    def __init__(self):
        self.seconds = 0
        self.version = 0
        self._objects = defaultdict(dict)
        self._uids = itertools.count(1)

    @property
    def now(self):
        return EPOCH + timedelta(seconds=self.seconds)

    def all(self, kind):
        return dict(self._objects[kind])

    def get(self, kind, name):
        return self._objects[kind].get(name)

    def create(self, kind, obj):
        assert self.get(kind, name_of(obj)) is None, f"{kind.name} {name_of(obj)} exists"
        metadata = {
            "namespace": "test",
            "uid": f"uid{next(self._uids)}",
            "generation": 1,
            "creationTimestamp": self.now.isoformat(),
        }
        return self._put(kind, merge_patch({}, merge_patch(obj, {"metadata": metadata})))

    def patch(self, kind, name, changes):
        return self.update(kind, merge_patch(self.get(kind, name), changes))

    def update(self, kind, obj):
        current = self.get(kind, name_of(obj))
        if obj == current:
            return current
        if obj.get("spec") != current.get("spec"):
            generation = current["metadata"]["generation"] + 1
            obj = merge_patch(obj, {"metadata": {"generation": generation}})
        return self._put(kind, obj)

    def delete(self, kind, name):
        """A pod on a node waits for its kubelet, and a claim for the protection controller."""
        obj = self.get(kind, name)
        lingers = kind == kinds.CLAIM or (kind == kinds.POD and obj["spec"].get("nodeName"))
        if not lingers:
            self.remove(kind, name)
        elif not is_deleting(obj):
            self.patch(kind, name, {"metadata": {"deletionTimestamp": self.now.isoformat()}})

    def remove(self, kind, name):
        del self._objects[kind][name]
        self.version += 1

    def backup(self):
        return {kind: dict(objects) for kind, objects in self._objects.items()}

    def restore(self, backup):
        self._objects = defaultdict(dict, {kind: dict(each) for kind, each in backup.items()})
        self.version += 1

    def _put(self, kind, obj):
        self.version += 1
        obj = merge_patch(obj, {"metadata": {"resourceVersion": str(self.version)}})
        self._objects[kind][name_of(obj)] = obj
        return obj
