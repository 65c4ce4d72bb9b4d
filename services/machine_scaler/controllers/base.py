"""What the controllers of the four machine kinds share.

The cache follows each kind apart, so it may show a set's new stamp before the marks that were
written ahead of it. A plan that changes more than a status is therefore made from live lists.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.progress import REJECTED
from services.machine_scaler.settings import ScalerSettings
from shared.api.kinds import Kind
from shared.api.objects import Obj, key_of, version_of
from shared.api.steps import Plan, SetStatus
from shared.kube.client import Kube, Selector
from shared.kube.fence import Stale
from shared.runtime.context import Context
from shared.runtime.controller import Controller

Snapshot = TypeVar("Snapshot")
OwnStep = TypeVar("OwnStep")


class ScalerController(Controller[Snapshot, OwnStep]):
    def __init__(self, context: Context, settings: ScalerSettings) -> None:
        super().__init__(context)
        self.settings = settings
        self.cache = context.cache
        self.kube = context.kube

    def refusal(self, owner: Obj) -> Verdict | None:
        message = self.refusals.get(key_of(owner))
        return Verdict(False, REJECTED, message) if message else None


def now() -> datetime:
    return datetime.now(UTC)


def acts(plan: Plan[Any]) -> bool:
    return any(not isinstance(step, SetStatus) for step in plan.steps)


def require_current(kind: Kind, version: int, *after: Obj) -> None:
    """An API server that lags answers even a consistent list from the past."""
    if version < (known := max(map(version_of, after))):
        raise Stale("list", f"a list of {kind.plural} is from version {version}, before {known}")


async def list_after(
    kube: Kube, kind: Kind, namespace: str | None, *after: Obj, selector: Selector = None
) -> Sequence[Obj]:
    """A list that shows every write made before the last write to any of `after`."""
    listing = await kube.listing(kind, namespace, selector)
    require_current(kind, listing.version, *after)
    return listing.items
