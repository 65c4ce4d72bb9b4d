"""A namespace's state with all that may differ between two good runs taken out."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import orjson

from services.cassandra.manifests.children import WRITTEN_GENERATION
from services.cassandra.model.replication import DISPOSABLE
from shared.api import kinds, labels, machines, node
from shared.api.objects import Obj, annotations_of, is_deleting, labels_of, uid_of
from shared.workloads.changes import WRITTEN_TEMPLATE
from tests.faults.calls import steady
from tests.faults.site import Site

Picture = dict[str, object]  # a path to the value there

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ARBITRARY = (
    (re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)"), "<a time>"),
    (re.compile(r"\b\d+\.\d+\.\d+\.\d+\b"), "<an address>"),
    (re.compile(r"(<namespace>-[-a-z0-9]+)-[0-9a-f]{8}\b"), r"\1"),
    (re.compile(r'"[0-9a-f]{16}(\\?)"'), r'"<a digest>\1"'),
    (re.compile(r'(/revision":")\d+/'), r"\1<a version>/"),
    (re.compile(r"kube-api-access-\w+"), "kube-api-access"),
    (re.compile(r"\bnode-\d\b"), "<a node>"),
)
# Counters and hashes, which depend on the road taken.
_SKIPPED = {
    labels.OWNER_GENERATION,
    WRITTEN_GENERATION,
    machines.INVENTORY,
    "controller-revision-hash",
    "deployment.kubernetes.io/revision",
    "pod-template-hash",
    WRITTEN_TEMPLATE,
    "catalog.json",  # a copy of the last listing, whenever that was
    "history",
    "inherited",
    "readSeconds",
    "restoreEntries",
    "restoreResults",
    "restoreSeconds",
    "sequence",
    "taskEntries",  # keyed by digests of UIDs
    "taskResults",
    "unlockGeneration",
}
_NOT_AS_WRITTEN = ("apiVersion", "kind", "metadata", "status", "data")


def of_objects(site: Site) -> Picture:
    objects = site.history.objects.copy()
    objects.pop(("ServiceAccount", "default"), None)  # it may be made before the site is watched
    known = {uid_of(obj): f"<uid of {kind} {name}>" for (kind, name), obj in objects.items()}
    known |= {each.host_id: f"<host of {each.pod}>" for each in site.simulator.members()}
    found: Picture = {}
    namesakes: Counter[str] = Counter()
    for (kind, name), obj in sorted(objects.items()):
        text = orjson.dumps(_essence(kind, obj)).decode()
        text = _ID.sub(lambda each: known.get(each[0], "<an unknown id>"), text)
        title = f"{kind} {steady(name)}"
        title += "'" * namesakes[title]
        namesakes[title.rstrip("'")] += 1
        found.update(_of_object(title, text.replace(site.namespace, "<namespace>")))
    return found


@lru_cache(maxsize=4096)  # most objects are the same from one look to the next
def _of_object(title: str, text: str) -> Picture:
    for pattern, meaning in _ARBITRARY:
        text = pattern.sub(meaning, text)
    return dict(_leaves(title, orjson.loads(steady(text))))


def of_ring(site: Site) -> Picture:
    """What the simulator knows to be so."""
    rings = [
        {
            "members": {
                each.pod: [each.up, each.leaving, len(each.tokens)] for each in ring.members
            },
            "joining": ring.joining,
            "islands": ring.islands,
            "keyspaces": {
                # No repair fills their new replicas, so which are empty depends on the road taken.
                name: vars(each) | ({"empty_replicas": []} if name in DISPOSABLE else {})
                for name, each in ring.keyspaces.items()
            },
            "roles": ring.roles,
        }
        for ring in site.simulator.rings()
        if any(each.volume for each in ring.members)
    ]
    return dict(_leaves("ring", rings))


def differences(found: Picture, wanted: Picture) -> list[str]:
    return [
        f"{path} is {_short(found, path)}, not {_short(wanted, path)}"
        for path in sorted(found.keys() | wanted.keys())
        if found.get(path, ...) != wanted.get(path, ...)
    ]


def _short(picture: Picture, path: str) -> str:
    return repr(picture[path])[:200] if path in picture else "absent"


def _essence(kind: str, obj: Obj) -> Obj:
    metadata, data = obj["metadata"], dict(obj.get("data") or {})
    data |= {key: _parsed(text) for key, text in data.items() if text.startswith('{"')}
    # A permit says only how its pod is to start this once.
    annotations = {k: v for k, v in annotations_of(obj).items() if k != node.PERMIT}
    annotations |= {k: _parsed(v) for k, v in annotations.items() if v.startswith("{")}
    return {
        "labels": labels_of(obj),
        "annotations": annotations,
        "owners": [each["uid"] for each in metadata.get("ownerReferences", ())],
        "finalizers": metadata.get("finalizers", []),
        "deleting": is_deleting(obj),
        **{field: value for field, value in obj.items() if field not in _NOT_AS_WRITTEN},
        "data": sorted(data) if kind == kinds.SECRET.name else data,
    }


def _parsed(text: str) -> object:
    try:
        return orjson.loads(text)
    except ValueError:  # an edit has spoiled it
        return text


def _leaves(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key in value.keys() - _SKIPPED:
            yield from _leaves(f"{path} .{key}", value[key])
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _leaves(f"{path} [{index}]", each)
    else:
        yield path, value
