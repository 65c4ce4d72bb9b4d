"""The controller of Machines. It alone asks a provider to make or destroy anything."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import assert_never

import structlog

from services.machine_scaler import providers
from services.machine_scaler.controllers import node_contents
from services.machine_scaler.controllers.base import ScalerController, list_after, now
from services.machine_scaler.planning import (
    health,
    lifecycle,
    nodes,
    patches,
    teardown,
)
from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.instances import (
    Call,
    CreateInstance,
    DestroyInstance,
    EvictPods,
    Failure,
)
from services.machine_scaler.planning.machine import Machine
from services.machine_scaler.planning.machine_state import MachineState
from services.machine_scaler.providers.base import FAILURES, Provider, ProviderError
from services.machine_scaler.settings import ScalerSettings
from shared.api import kinds
from shared.api.kinds import Kind
from shared.api.labels import CLUSTER
from shared.api.machines import DEPLOYMENT_LABEL, MachinePhase
from shared.api.objects import Key, Obj, key_of, labels_of, name_of
from shared.api.steps import Plan, SetStatus
from shared.kube.errors import ApiError, Conflict, NotFound
from shared.runtime.backoff import Backoff
from shared.runtime.context import Context

log = structlog.get_logger()

_RETRY = Backoff(0.5, 15)


@dataclass
class _Memory:
    """Losing it costs a repeated call, and every call can be repeated."""

    failures: dict[type, tuple[str, int, float]] = field(default_factory=dict)
    destroyed: bool = False

    def note(self, call: Call, error: str | None) -> None:
        _, count, _ = self.failures.pop(type(call), ("", 0, 0))
        if error:
            self.failures[type(call)] = error, count + 1, time.monotonic() + _RETRY.after(count + 1)

    def recall(self) -> Mapping[type, Failure]:
        return {
            sort: Failure(message, retry_at - time.monotonic())
            for sort, (message, _, retry_at) in self.failures.items()
        }


class MachineController(ScalerController[MachineState, Call]):
    kind = kinds.MACHINE
    watches = (
        kinds.K8SSANDRA,
        kinds.MACHINE_DEPLOYMENT,
        kinds.MACHINE_CLASS,
        kinds.NODE,
        kinds.POD,
        kinds.CLAIM,
        kinds.VOLUME,
    )

    def __init__(self, context: Context, settings: ScalerSettings) -> None:
        super().__init__(context, settings)
        self._memory: dict[Key, _Memory] = defaultdict(_Memory)

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        if kind == kinds.MACHINE_CLASS:
            machines = self.cache.list(self.kind, key_of(obj).namespace)
            return [key_of(each) for each in machines if not Machine(each).joined_as]
        if kind != kinds.NODE:
            return ()
        if owner := self._owner_of(obj):
            return (owner,)
        wanted = nodes.provider_id_of(obj)
        machines = self.cache.list(self.kind) if wanted else []
        return [key_of(each) for each in machines if nodes.provider_id_of(each) == wanted]

    def forget(self, key: Key) -> None:
        self._memory.pop(key, None)

    async def observe(self, owner: Obj) -> MachineState:
        machine, memory = Machine(owner), self._memory[key_of(owner)]
        # A restore of etcd can take a deletion back, and the machine may then get a new instance.
        memory.destroyed &= machine.deleting
        node = self.cache.get(kinds.NODE, Key("", machine.node_name or ""))
        state = MachineState(machine, now(), failures=memory.recall(), destroyed=memory.destroyed)
        state = replace(state, refusal=self.refusal(owner))
        if node and nodes.machine_of(node) == key_of(owner):
            state = replace(state, node=node)
        else:
            state = await self._search(state)
        if machine.joined_as and health.problem_of(state.node):
            state = self._among_peers(state, self.cache.list(kinds.NODE))
            state = replace(state, paused=self._is_paused(owner))
        if machine.deleting:
            return await self._with_contents(state)
        return await self._with_live_nodes(state) if self._would_fail(state) else state

    def plan(self, snapshot: MachineState) -> Plan[Call]:
        return lifecycle.plan(snapshot)

    async def perform(self, step: Call, snapshot: MachineState) -> None:
        owner = snapshot.machine.obj
        memory, error = self._memory[key_of(owner)], None
        try:
            match step:
                case CreateInstance(name, settings):
                    await self._provider(owner).create(name, settings)
                case DestroyInstance(name):
                    memory.destroyed = await self._provider(owner).delete(name)
                case EvictPods(pods):
                    error = await self._evict(pods)
                case _:
                    assert_never(step)
        except FAILURES as failure:
            error = str(failure)
            log.warning("the provider failed", call=type(step).__name__, error=error)
        memory.note(step, error)
        if isinstance(step, CreateInstance) or memory.destroyed:
            self.wake(key_of(owner))

    def _class_of(self, machine: Obj) -> Obj | None:
        key = Key(key_of(machine).namespace, machine["spec"]["class"]["name"])
        return self.cache.get(kinds.MACHINE_CLASS, key)

    def _is_paused(self, machine: Obj) -> bool:
        namespace = key_of(machine).namespace
        name = labels_of(machine).get(DEPLOYMENT_LABEL, "")
        deployment = self.cache.get(kinds.MACHINE_DEPLOYMENT, Key(namespace, name))
        name = labels_of(deployment).get(CLUSTER, "") if deployment else ""
        cluster = self.cache.get(kinds.K8SSANDRA, Key(namespace, name))
        return bool(cluster and cluster["spec"].get("paused"))

    def _provider(self, machine: Obj) -> Provider:
        if found := self._class_of(machine):
            return providers.for_class(found, self.kube, self.settings)
        raise ProviderError(_no_class(machine))

    async def _search(self, state: MachineState) -> MachineState:
        """Only the provider can vouch for a Node: `spec.providerID` is anyone's to write."""
        machine = state.machine
        found = self._class_of(machine.obj)
        if found is None:
            return replace(state, obstacle=Verdict(False, "ClassMissing", _no_class(machine.obj)))
        try:
            instance = await self._provider(machine.obj).find(machine.name)
        except FAILURES as error:
            return replace(state, obstacle=Verdict(False, "ProviderFailing", str(error)))
        if instance is None and not patches.has_finalizer(found) and not machine.deleting:
            message = f"Waiting for MachineClass {name_of(found)} to be taken up."
            return replace(state, obstacle=Verdict(False, "Creating", message))
        state = replace(state, instance=instance)
        if instance is None or instance.provider_id is None:
            return state
        return replace(state, node=self._node_among(state, self.cache.list(kinds.NODE)))

    def _node_among(self, state: MachineState, candidates: Iterable[Obj]) -> Obj | None:
        key = key_of(state.machine.obj)
        wanted = state.instance.provider_id if state.instance else None
        for node in candidates:
            is_vouched_for = wanted and nodes.provider_id_of(node) == wanted
            if nodes.machine_of(node) == key or (is_vouched_for and not self._owner_of(node)):
                return node
        return None

    def _owner_of(self, node: Obj) -> Key | None:
        """An annotation that names no Machine may have been edited, and claims nothing."""
        named = nodes.machine_of(node)
        return named if named and self.cache.get(self.kind, named) else None

    async def _live_nodes(self, state: MachineState) -> list[Obj]:
        after = (state.machine.obj, *filter(None, [state.node]))
        return [*await list_after(self.kube, kinds.NODE, None, *after)]

    def _among_peers(self, state: MachineState, all_nodes: Iterable[Obj]) -> MachineState:
        by_machine = {nodes.machine_of(each): each for each in all_nodes}
        machines = self.cache.list(self.kind, key_of(state.machine.obj).namespace)
        peers = [health.Peer(Machine(each), by_machine.get(key_of(each))) for each in machines]
        return replace(state, peers=peers)

    def _would_fail(self, state: MachineState) -> bool:
        return any(
            isinstance(step, SetStatus) and step.status["phase"] == MachinePhase.FAILED
            for step in self.plan(state).steps
        )

    async def _with_live_nodes(self, state: MachineState) -> MachineState:
        """Failing cannot be taken back, so it is judged again on Nodes that were read live."""
        live = await self._live_nodes(state)
        return self._among_peers(replace(state, node=self._node_among(state, live)), live)

    async def _with_contents(self, state: MachineState) -> MachineState:
        if not patches.has_finalizer(state.machine.obj):
            return state
        if name := state.node_name:
            cached = replace(state, contents=node_contents.cached(self.cache, name, state.node))
            if teardown.ring_hold(cached) and not state.destroyed:
                return cached
            found = await self.kube.get(kinds.NODE, Key("", name))
            state = replace(state, node=self._node_among(state, filter(None, [found])))
        elif state.instance:  # its Node may be too new for the cache
            live = await self._live_nodes(state)
            state = replace(state, node=self._node_among(state, live))
        if not (name := name or state.node_name):
            return state
        carried = await node_contents.live(self.kube, self.cache, name, state)
        return replace(state, contents=carried)

    async def _evict(self, pods: Iterable[Obj]) -> str | None:
        refusal = None
        for pod in pods:
            try:
                await self.kube.evict(pod)
            except (NotFound, Conflict):
                continue  # it has gone by itself
            except ApiError as error:
                refusal = refusal or f"Evicting {key_of(pod)} is refused: {error.message}"
        return refusal


def _no_class(machine: Obj) -> str:
    return f"There is no MachineClass {machine['spec']['class']['name']} in this namespace."
