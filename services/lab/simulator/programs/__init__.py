"""Stand-ins for the programs that run beside Cassandra, one to a module.

A module has `claims(container, pod) -> bool` and `async run(box: Box) -> None`, and may list in
`ACTIONS` the names under which a test can hold or fail its work.
docs/development/simulator.md has the rest.
"""

import importlib
import logging
import pkgutil
from functools import cache
from typing import Protocol, cast

from services.lab.simulator.kubelet.box import Box
from shared.api.objects import Obj, annotations_of

# On a pod whose real programs a test runs by itself, at the pod's address.
NO_STAND_INS = "lab.ringkeeper.dev/no-stand-ins"

log = logging.getLogger(__name__)


class Program(Protocol):
    def claims(self, container: Obj, pod: Obj) -> bool: ...

    async def run(self, box: Box) -> None: ...


def program_for(container: Obj, pod: Obj) -> Program | None:
    if NO_STAND_INS in annotations_of(pod):
        return None
    return next((each for each in _programs() if each.claims(container, pod)), None)


def actions() -> set[str]:
    return {action for each in _programs() for action in getattr(each, "ACTIONS", ())}


@cache
def _programs() -> tuple[Program, ...]:
    found = []
    for each in pkgutil.iter_modules(__path__, f"{__name__}."):
        try:
            module = importlib.import_module(each.name)
        except Exception:  # one broken stand-in must not take the lab's nodes with it
            log.exception("cannot load %s", each.name)
        else:
            if hasattr(module, "claims") and hasattr(module, "run"):
                found.append(cast(Program, module))
    return tuple(found)
