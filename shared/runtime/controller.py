"""What a controller supplies: observe, plan and perform. The loop does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Generic, TypeVar

from shared.api.kinds import K8SSANDRA, Kind
from shared.api.objects import Key, Obj, key_of
from shared.api.steps import KubeStep, Plan
from shared.bus.cache import Oversized
from shared.kube.ownership import cluster_of
from shared.runtime.context import Context
from shared.runtime.queue import WorkQueue

Snapshot = TypeVar("Snapshot")
OwnStep = TypeVar("OwnStep")


class Controller(ABC, Generic[Snapshot, OwnStep]):
    component: ClassVar[str | None] = None  # the name that it reports under
    kind: ClassVar[Kind] = K8SSANDRA  # the owner; its events wake it, but see reads_cluster_status
    watches: ClassVar[tuple[Kind, ...]] = ()  # every other kind that it reads from the cache
    # True only where every write is conditional on the owner itself. Such a controller needs no
    # owner read before a plan, and works on, from live reads, while the cache is behind or away.
    writes_only_owner: ClassVar[bool] = False
    reads_cluster_status: ClassVar[bool] = False  # whether a K8ssandra's new status wakes it
    reads_refused_owners: ClassVar[bool] = False  # whether it plans from an owner's outline

    def __init__(self, context: Context) -> None:
        self.context = context
        self.queue = WorkQueue()
        # By owner, why its last plan could not be carried out. The loop reports that for a
        # component. A controller that writes its owner's status must put it there itself.
        self.refusals: dict[Key, str] = {}

    def keys(self, kind: Kind, obj: Obj) -> Iterable[Key]:
        """The owners that an event wakes. Asked about both the old and the new object."""
        if self.kind == K8SSANDRA and (cluster := cluster_of(kind, obj)):
            return (Key(key_of(obj).namespace, cluster),)
        return ()

    def is_off(self, key: Key) -> bool:
        """Whether this owner has disabled the component. It then reports only failures."""
        try:
            return self.is_disabled_by(self.context.cache.get(self.kind, key))
        except Oversized:
            return False

    def is_disabled_by(self, owner: Obj | None) -> bool:
        return False

    @abstractmethod
    async def observe(self, owner: Obj) -> Snapshot:
        """Gather what `plan` needs. Cached objects are shared: never change one."""

    @abstractmethod
    def plan(self, snapshot: Snapshot) -> Plan[OwnStep]:
        """Decide, without I/O. It runs on another thread than the rest."""

    async def perform(self, step: OwnStep, snapshot: Snapshot) -> None:
        """Carry out a step that is not one of Kubernetes'."""
        raise TypeError(f"{type(self).__name__} planned a {type(step).__name__} but performs none")

    def accepted(self, step: KubeStep, result: Obj, snapshot: Snapshot) -> None:
        """The API server has carried out a step, and answered with this object."""

    def refused(self, step: KubeStep, reason: str, message: str, snapshot: Snapshot) -> None:
        """The API server has refused a step, or its name is taken. The plan ends there."""

    def forget(self, key: Key) -> None:
        """The owner is gone, or its name has passed to a new one."""

    def retire(self, owner: Obj) -> None:
        """As `forget`, for a controller that must know which incarnation went."""
        self.forget(key_of(owner))

    async def background(self) -> None:
        """Runs beside the loop, on the leader only, and is cancelled with it."""

    async def keep_warm(self) -> None:
        """As `background`, but on a standby too. So it only reads."""

    async def close(self) -> None:
        """The service is stopping, and no pass is running."""

    def wake(self, key: Key) -> None:
        self.queue.add(key)

    def wake_all(self) -> None:
        for key in self.context.cache.keys(self.kind):
            self.queue.add(key, routine=True)
