"""Looking after a ring by the last spec that was accepted, while the present one is refused."""

from dataclasses import replace
from functools import lru_cache

import orjson
from pydantic import ValidationError

from services.cassandra.model.snapshot import Snapshot
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from services.cassandra.planning.safety import validation
from shared.api import names
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.merging import is_ours
from shared.api.objects import Obj, is_deleting, name_of
from shared.api.record import read_record
from shared.api.report import Concern

SPEC_KEY = "spec.json"  # in the ConfigMap of the ring record
# It shares that ConfigMap's room. Without one, a ring whose spec is refused is only watched.
_LARGEST_BYTES = 128 * 1024
_CACHED_BYTES = 32 * 1024
# These say what to do now, and are obeyed even in a spec that is refused.
_SWITCHES = ("paused", "unlockNextOperation")


def parse(spec: Obj) -> K8ssandraSpec | Wait:
    """The spec, or what is wrong with it whatever the cluster looks like."""
    text = orjson.dumps(spec)
    return _parse(text) if len(text) <= _CACHED_BYTES else _parse.__wrapped__(text)


@lru_cache(maxsize=64)  # a cluster at work has its spec checked several times a second
def _parse(text: bytes) -> K8ssandraSpec | Wait:
    try:
        parsed = K8ssandraSpec.model_validate(orjson.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        return Wait(Stall.INVALID_SPEC, f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}")
    return next(iter(validation.spec_problems(parsed)), parsed)


def changes_to_keep(snapshot: Snapshot, stored: Obj) -> Obj:
    """What the ConfigMap's data needs in order to hold the snapshot's spec."""
    text = _encoded(snapshot.owner["spec"])
    kept = text if len(text) <= _LARGEST_BYTES else None
    return {} if kept == stored["data"].get(SPEC_KEY) else {SPEC_KEY: kept}


def in_force(snapshot: Snapshot) -> Snapshot:
    """The snapshot with the accepted spec in place of a refused one, and with the refusal."""
    owner = snapshot.owner
    stored = snapshot.config_maps.get(names.record_name(name_of(owner)))
    if stored is None or is_deleting(owner) or not is_ours(stored, owner):
        return snapshot
    accepted = (stored.get("data") or {}).get(SPEC_KEY)
    if accepted in (None, _encoded(owner["spec"])):
        return snapshot
    try:
        refusal, earlier = _refusal(snapshot, stored), orjson.loads(accepted)
    except ValueError:
        return snapshot  # the planner says what is wrong with the ConfigMap
    if refusal is None or not isinstance(earlier, dict):
        return snapshot
    switches = {name: owner["spec"][name] for name in _SWITCHES if name in owner["spec"]}
    concern = Concern(reason=refusal.reason, message=refusal.message)
    return replace(snapshot, owner={**owner, "spec": {**earlier, **switches}}, refusal=concern)


def _refusal(snapshot: Snapshot, stored: Obj) -> Wait | None:
    spec = parse(snapshot.owner["spec"])
    if isinstance(spec, Wait):
        return spec
    state = ClusterState(snapshot, spec.cassandra, read_record(stored))
    return next(validation.change_problems(state), None)


def _encoded(spec: Obj) -> str:
    lasting = {name: value for name, value in spec.items() if name not in _SWITCHES}
    return orjson.dumps(lasting, option=orjson.OPT_SORT_KEYS).decode()
