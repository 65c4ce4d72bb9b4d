"""Faults of the control plane, which all sites of a wave suffer together."""

import time

from tests.faults import waves
from tests.faults.faults.base import EXPOSURE, Fault


class ApiRestarted(Fault):
    name, at_end, lab_actions = "api-restarted", False, (waves.restart_api_server,)
    _met, _waiting = 0, False

    def before(self, name, call):
        # Ringkeeper may give up on the held call before the wave has met. It must not go on.
        return 503 if self._waiting else None

    def strike(self):
        self._met += 1
        self._waiting = True
        try:
            self.wave.meet()
        finally:
            self._waiting = False

    def finish(self):
        while self._met < self.wave.meetings:
            self.guarded(self.strike)


class EtcdRestored(ApiRestarted):
    """etcd is saved at this step and restored at the next. Cassandra keeps its state."""

    name, rewinds, shows_the_past = "etcd-restored", True, True
    lab_actions = (waves.save_etcd, waves.restore_etcd)

    @property
    def is_lifted(self):
        return self._met != 1 and not self.busy

    def before(self, name, call):
        with self._lock:
            due = call.is_step and self._met == 1 and not self.busy
        if not due:
            return super().before(name, call)
        # The watcher finds its way back last, so the controllers try again on what they knew.
        self.site.proxy.fail(503, lambda request: request.verb in ("list", "watch"))
        self.guarded(self.strike)
        self.later(lambda: (time.sleep(EXPOSURE), self.site.proxy.heal()))
        return 502  # the server that had this call is gone


FAULTS = (ApiRestarted, EtcdRestored)
