"""Why the API server will not create a child, so that its owner's status can say so.

A status is planned before the steps run, so a creation that is planned a second time is tried
first as a dry run. One that succeeds at once costs no extra request.
"""

from typing import Any

from services.machine_scaler.planning.conditions import Verdict
from services.machine_scaler.planning.progress import REJECTED, rejection_of
from shared.api.objects import Key, Obj, key_of, name_of
from shared.api.phrases import shortened
from shared.api.steps import Create, Plan
from shared.kube.client import Kube
from shared.kube.errors import AlreadyExists, Rejected

_LONGEST_MESSAGE = 1000


class Refusals:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._last_planned: dict[Key, str] = {}

    async def ahead_of(self, owner: Obj, plan: Plan[Any]) -> Verdict | None:
        key = key_of(owner)
        earlier = self._last_planned.pop(key, None)
        step = next((each for each in plan.steps if isinstance(each, Create)), None)
        if step is None:
            return None
        name = self._last_planned[key] = name_of(step.obj)
        if name != earlier and not rejection_of(owner):
            return None
        body = {**step.obj, "metadata": {**step.obj["metadata"], "namespace": key.namespace}}
        try:
            await self._kube.create(step.kind, body, dry_run=True)
        except Rejected as error:
            message = f"{step.kind.name} {name} cannot be created: {error.message}"
            return Verdict(False, REJECTED, shortened(message, _LONGEST_MESSAGE))
        except AlreadyExists:
            pass  # the view is behind, which the creation itself will find
        return None

    def forget(self, key: Key) -> None:
        self._last_planned.pop(key, None)
