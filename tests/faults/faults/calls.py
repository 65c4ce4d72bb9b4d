"""Faults of one call: its sender dies or freezes, or its answer is an error."""

import signal
import time

from shared.runtime.watchdog import DEPOSED
from tests.faults.faults.base import Fault, wait_for
from tests.faults.site import CONTROLLERS, LEASE_SECONDS


class Crash(Fault):
    name, at_end = "crash", False

    @staticmethod
    def applies(call):
        return True

    def strike(self):
        self.site.kill(CONTROLLERS)
        self.site.start(CONTROLLERS)


class Throttled(Fault):
    """This call and the next two are refused."""

    name, at_end, status = "429", False, 429
    _left = 0

    def before(self, name, call):
        if self.is_due(name):
            self._left = 3
        return self._refusal()

    def after(self, name, call):
        """A call that took this name only on its way can no longer be refused."""

    def _refusal(self):
        with self._lock:
            self._left -= 1
            return self.status if self._left >= 0 else None


class ServerError(Throttled):
    """This call takes effect and is answered with an error. The next two are refused."""

    name, status = "500", 500

    @staticmethod
    def applies(call):
        return call.is_step or call.port == "management"

    def before(self, name, call):
        return self._refusal()

    def after(self, name, call):
        if not self.is_due(name):
            return None
        self._left = 2
        return self.status


class FrozenLeader(Fault):
    """The leader stops with this call on its way. It arrives once a successor has done more."""

    name, at_end, elections = "frozen-leader", False, True

    def before(self, name, call):
        if self.is_due(name):
            self.guarded(self.strike)

    def strike(self):
        site = self.site
        frozen = site.instances[CONTROLLERS].process
        frozen.send_signal(signal.SIGSTOP)
        done = len(site.gate.recording)
        site.start(CONTROLLERS)
        time.sleep(LEASE_SECONDS)
        wait_for(lambda: len(site.gate.recording) >= done + 4, LEASE_SECONDS)
        self.later(lambda: self._thaw(frozen))

    def _thaw(self, frozen):
        time.sleep(0.3)
        frozen.send_signal(signal.SIGCONT)
        wait_for(lambda: frozen.poll() is not None, LEASE_SECONDS)
        if frozen.poll() != DEPOSED:
            self.site.breaches.append("a leader that was frozen past its lease went on")
        frozen.kill()


FAULTS = (Crash, Throttled, ServerError, FrozenLeader)
