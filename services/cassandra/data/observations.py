"""The ring controller's last look at each ring, lent to the controllers of keyspaces and roles.

They ask no member for its view themselves, so a hundred resources cost a ring no more polls than
none, and all judge the ring by the same facts.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from services.cassandra.clients.access import Access
from services.cassandra.model import pods
from services.cassandra.model.ring import NodeView
from services.cassandra.model.snapshot import Snapshot
from services.cassandra.observe.observer import record_in
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.safety import validation
from shared.api import names
from shared.api.caching import cached_property
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import Key, Obj, generation_of, key_of, name_of, uid_of, version_of
from shared.bus.cache import Cache
from shared.workloads.pods import is_ready


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    access: Access | None
    recoveries: int = 0  # the cache's, from before the snapshot

    @cached_property
    def state(self) -> ClusterState | None:
        """None where the ring's own planner would have none."""
        try:
            spec = K8ssandraSpec.model_validate(self.snapshot.owner["spec"])
        except ValidationError:
            return None
        record = record_in(self.snapshot)
        if record is None or validation.spec_problems(spec):
            return None
        return ClusterState(self.snapshot, spec.cassandra, record)

    @cached_property
    def era(self) -> object:
        """Changes when the schema does, or a member starts anew, as each does after a restore."""
        views = [each for each in self.snapshot.views.values() if isinstance(each, NodeView)]
        return (
            {pods.incarnation(pod) for pod in self.snapshot.pods.values() if is_ready(pod)},
            {view.schema for view in views},
        )

    @cached_property
    def fingerprint(self) -> object:
        """All that a verdict on a keyspace or a role can turn on."""
        owner = self.snapshot.owner
        record = self.snapshot.config_maps.get(names.record_name(name_of(owner)))
        live = {each.live for each in self.snapshot.views.values() if isinstance(each, NodeView)}
        revisions = uid_of(owner), generation_of(owner), record and version_of(record)
        return revisions, self.recoveries, self.era, live, self.snapshot.cql


class Observations:
    def __init__(self, cache: Cache, look_again: Callable[[Key], None]) -> None:
        self._cache = cache
        self._last: dict[Key, Observation] = {}
        self.listeners: list[Callable[[Key], None]] = []
        self.look_again = look_again

    def of(self, cluster: Obj) -> Observation | None:
        """One from before the end of an outage may show what a restore of etcd has lost."""
        key = key_of(cluster)
        last = self._last.get(key)
        if last is None or last.recoveries != self._cache.recoveries(key.namespace):
            return None
        return last if uid_of(last.snapshot.owner) == uid_of(cluster) else None

    def note(self, observation: Observation) -> None:
        key = key_of(observation.snapshot.owner)
        last, self._last[key] = self._last.get(key), observation
        if last is None or last.fingerprint != observation.fingerprint:
            for listener in self.listeners:
                listener(key)

    def forget(self, key: Key) -> None:
        self._last.pop(key, None)
