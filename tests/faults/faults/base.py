"""What every fault is."""

import threading
import time
from typing import ClassVar

from tests.faults.calls import Call
from tests.faults.site import Site
from tests.faults.waves import Wave

END = "the end"  # a point too: the workload is done and the cluster idle
EXPOSURE = 1.5  # how long services that are running are left with a false view
USERS_KINDS = {"k8ssandras", "ringtasks", "ringbackups", "ringrestores", "machinedeployments"}


class Fault:
    name: ClassVar[str]
    at_end: ClassVar = True
    elections: ClassVar = False
    shows_the_past: ClassVar = False  # so the bus may hold it, and writes may be tried in vain
    causes: ClassVar[tuple] = ()  # calls that it rightly brings on in an idle cluster
    rewinds: ClassVar = False  # Kubernetes itself goes back
    lab_actions: ClassVar[tuple] = ()  # what a wave does to the lab at each of its meetings

    def __init__(self, site: Site, at: str, wave: Wave | None = None) -> None:
        self.site, self.at, self.wave = site, at, wave
        self.struck = False
        self.errors: list[str] = []  # the harness's own
        self._lock = threading.Lock()
        self._running = 0

    @staticmethod
    def applies(call: Call) -> bool:
        return call.is_step

    @property
    def busy(self) -> bool:
        return self._running > 0

    @property
    def is_lifted(self) -> bool:
        """Whether another may strike."""
        return not self.busy

    def arm(self) -> None:
        """The user is about to act."""

    def before(self, name: str, call: Call) -> int | None:
        """The call waits. A status refuses it."""

    def after(self, name: str, call: Call) -> int | None:
        """The call has taken effect, and its answer waits. A status replaces that."""
        if self.is_due(name):
            self.guarded(self.strike)

    def finish(self) -> None:
        """The workload is done."""
        if self.is_due(END):
            self.guarded(self.strike)

    def strike(self) -> None:
        raise NotImplementedError

    def is_due(self, name: str) -> bool:
        with self._lock:
            due = name == self.at and not self.struck
            self.struck |= due
            return due

    def guarded(self, work, *, wait: bool = True) -> None:
        """While `work` runs, the fault is busy and the workload cannot be judged."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self.errors.append(repr(error))
            finally:
                with self._lock:
                    self._running -= 1

        with self._lock:
            self._running += 1
        if wait:
            run()
        else:
            threading.Thread(target=run, daemon=True).start()

    def later(self, work) -> None:
        self.guarded(work, wait=False)


class AtEndOnly(Fault):
    @staticmethod
    def applies(call):
        return False


class Throughout(AtEndOnly):
    """One point for the whole workload. `strike`, at its end, lifts it."""


def wait_for(condition, seconds: float) -> None:
    """Not reaching it is no error."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
