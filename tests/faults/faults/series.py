"""One fault at several points of one run of a workload, each once the last has been lifted."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence

from tests.faults.calls import Call
from tests.faults.faults.base import Fault, wait_for
from tests.faults.site import Site
from tests.faults.waves import Wave

# Under the timeout of a request to the API server, and over the time that any fault lasts.
_HOLD_SECONDS = 15


class Series:
    def __init__(
        self, kind: type[Fault], site: Site, points: Sequence[str], wave: Wave | None = None
    ) -> None:
        self.kind = kind
        self.faults = {at: kind(site, at, wave) for at in points}
        self.last_strike = time.monotonic()
        self._turn = threading.Lock()

    @property
    def busy(self) -> bool:
        return any(each.busy for each in self.faults.values())

    @property
    def errors(self) -> list[str]:
        return [error for each in self.faults.values() for error in each.errors]

    def arm(self) -> None:
        for each in self.faults.values():
            each.arm()

    def before(self, name: str, call: Call) -> int | None:
        return self._offer(name, lambda fault: fault.before(name, call))

    def after(self, name: str, call: Call) -> int | None:
        return self._offer(name, lambda fault: fault.after(name, call))

    def in_order_of_finishing(self) -> list[Fault]:
        return sorted(self.faults.values(), key=lambda each: each.is_lifted)

    def _offer(self, name: str, hook: Callable[[Fault], int | None]) -> int | None:
        due = self.faults.get(name)
        due = None if due is None or due.struck else due
        refusals = [hook(each) for each in self.faults.values() if each is not due]
        if (refusal := next(filter(None, refusals), None)) or due is None:
            return refusal
        if not self._turn.acquire(timeout=_HOLD_SECONDS):
            return None
        try:
            wait_for(lambda: _are_lifted(self.faults.values()), _HOLD_SECONDS)
            # Otherwise its point is not reached, and is tried again.
            return hook(due) if _are_lifted(self.faults.values()) else None
        finally:
            self.last_strike = time.monotonic()
            self._turn.release()


def _are_lifted(faults: Iterable[Fault]) -> bool:
    return all(each.is_lifted for each in faults)
