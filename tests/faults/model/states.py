"""When two worlds are in the same state: if they differ only in clocks, versions and identifiers.

A run ends as soon as it is in a state from which an earlier run has gone on. Most deeds are undone
within a pass or two, so this is what makes every point affordable.
"""

import hashlib
import re

import orjson

from services.cassandra.manifests.children import WRITTEN_GENERATION
from shared.api import kinds, secrets
from shared.api.objects import name_of, uid_of
from shared.api.record import DATA_KEY, read_record
from tests.faults.model.nodes import JUNK

_IDENTIFIER = re.compile(r"uid\d+|host-id-\d+|10\.0\.\d+\.\d+|host-\d+|volume-\d+")
# A moment, or the number of an entry in the journal.
_MOMENT = re.compile(r'20\d\d-\d\d-\d\dT[\d:+Z]+|[iI]d":"\d+"|id=\d+-')
_ENCODED_JUNK = "YnktaGFuZA=="
_COUNTERS = ("resourceVersion", "generation", "creationTimestamp")
_RECORD = kinds.CONFIG_MAP, "shop-ring"
_MOST_REMEMBERED = 20_000

_summaries = {}  # by the identity of an object, which is kept so that no other gets it


def state_of(world):
    store, kubelet, cassandra, jobs = world.store, world.kubelet, world.cassandra, world.jobs
    now, logins = store.seconds, world.logins
    generation = str(world.owner["metadata"]["generation"]) if world.owner else ""
    objects = sorted(store.everything(), key=lambda e: (e[0].name, name_of(e[1])))
    management = store.get(kinds.SECRET, "shop-management")
    parts = [_summary(kind, obj) for kind, obj in objects if kind not in (kinds.NODE, kinds.VOLUME)]
    parts += [_summary(kind, obj) for kind, obj in objects if kind in (kinds.NODE, kinds.VOLUME)]
    rest = [
        generation,
        [
            (m.pod, host_id, m.disk.host, m.tokens, m.needs_rebuild, cassandra.is_live(m))
            for host_id, m in sorted(cassandra.members.items(), key=lambda each: each[1].pod)
        ],
        [
            (name, p.mode, max(0, p.due - now), p.streaming, p.permit and p.permit.mode)
            for name, p in sorted(cassandra.processes.items())
        ],
        [(name, d.host_id, d.marked, d.line) for name, d in kubelet.disks.items()],
        [
            (name, _matches(kubelet.logins.get(uid_of(pod)), management))
            for name, pod in sorted(store.all(kinds.POD).items())
        ],
        [(name, each.replicas) for name, each in cassandra.keyspaces.items()],
        (cassandra.default_login, cassandra.auth_needs_repair, sorted(cassandra.closed)),
        [logins.accepts(each) for each in (logins.admin, logins.operator, logins.superuser)],
        (sorted(logins.passwords), sorted(kubelet.lost_hosts), _unnumbered(jobs.running())),
        _unnumbered(name for name, job in jobs.states.items() if job.error),
        [sorted(each) for each in (jobs.downloaded, jobs.held, jobs.applied, jobs.former)],
        (store.policy, world.machine_returns, world.acts_done, world.manifest),
        _restarts_left(world),
        store.get(*_RECORD) is None and _RECORD in world.backup,
    ]
    text = "".join(parts) + repr(rest)
    numbers = {}
    text = _IDENTIFIER.sub(lambda found: numbers.setdefault(found[0], f"#{len(numbers)}"), text)
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _unnumbered(jobs):
    return sorted(re.sub(r"-\d+-\d{8}T\d{6}", "", name) for name in jobs)


def _restarts_left(world):
    allowed = world.allowed_restarts or {}
    return [(pod, most - world.restarts.get(pod, 0)) for pod, most in sorted(allowed.items())]


def _matches(login, secret):
    return login and secret and (login.username, login.password) == _login_in(secret)


def _login_in(secret):
    return tuple(secrets.verbatim(secret, key) for key in ("username", "password"))


def _summary(kind, obj):
    if id(obj) not in _summaries:
        if len(_summaries) > _MOST_REMEMBERED:
            _summaries.clear()
        text = orjson.dumps(_essence(kind, obj), option=orjson.OPT_SORT_KEYS).decode()
        text = _MOMENT.sub("", text)
        shape = hashlib.blake2b(_IDENTIFIER.sub("", text).encode(), digest_size=8).hexdigest()
        _summaries[id(obj)] = obj, f"{shape} {' '.join(_IDENTIFIER.findall(text))};"
    return _summaries[id(obj)][1]


def _essence(kind, obj):
    metadata = {k: v for k, v in obj["metadata"].items() if k not in _COUNTERS}
    essence = obj | {"metadata": metadata}
    if kind == kinds.STATEFUL_SET:
        annotations = dict(metadata.get("annotations") or {})
        written = annotations.pop(WRITTEN_GENERATION, "")
        ahead = int(written) - obj["metadata"]["generation"] if written.isdecimal() else None
        return essence | {"metadata": metadata | {"annotations": annotations}, "status": ahead}
    if kind == kinds.SECRET:
        return essence | {"data": {k: v == _ENCODED_JUNK for k, v in obj["data"].items()}}
    if kind == kinds.CONFIG_MAP and obj["data"].get(DATA_KEY, JUNK) != JUNK:
        record = read_record(obj).model_dump(mode="json", exclude={"history", "sequence"})
        return essence | {"data": obj["data"] | {DATA_KEY: record}}
    return essence
