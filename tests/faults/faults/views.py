"""Faults of sight: the API server shows the past, or holds its events."""

import copy
import time

from shared.api import kinds
from shared.api.drills import drilled_cluster
from shared.api.objects import is_deleting, name_of
from tests.faults.faults.base import EXPOSURE, USERS_KINDS, AtEndOnly, Fault, Throughout, wait_for
from tests.faults.site import CONTROLLERS, WATCHER


class _Restart(Fault):
    """Every service restarts, and sees the moment after the user's last action but one."""

    shows_the_past, wipes, reads, only = True, True, True, None

    def strike(self):
        self.restart_onto(self.site.edits[-2])

    def restart_onto(self, version: int) -> None:
        site = self.site
        site.kill(WATCHER, CONTROLLERS)
        site.proxy.serve_past(version, only=self.only, reads=self.reads)
        if self.wipes:
            site.stack.stop_nats(wipe=True)
            site.stack.start_nats()
        site.start(WATCHER, CONTROLLERS)
        self.later(self._catch_up)

    def _catch_up(self):
        # With the bus kept, the watcher refuses the past and never becomes ready.
        wait_for(self.site.is_ready, 20 if self.wipes else 2 * EXPOSURE)
        time.sleep(EXPOSURE)
        self.site.proxy.catch_up()


class StaleView(_Restart):
    """Once the workload is done, everything restarts onto the moment of this step."""

    name = "stale-view"

    def after(self, name, call):
        if self.is_due(name):
            self._then = self.site.proxy.now()

    def finish(self):
        if self.struck:
            self.guarded(lambda: self.restart_onto(self._then))
        super().finish()


class StaleSpec(_Restart):
    """Only what the user writes is from the past."""

    name, only = "stale-spec", USERS_KINDS


class LaggingSpec(AtEndOnly, StaleSpec):
    """As that, but direct reads are current."""

    name, reads = "lagging-spec", False


class StaleWatcher(AtEndOnly, _Restart):
    """All lists and watches are from the past, while the bus and direct reads are not."""

    name, shows_the_past, wipes, reads = "stale-watcher", False, False, False


class SecondWatcher(Throughout):
    """It gets the workload's events only once the first has published them all."""

    name = "second-watcher"

    def arm(self):
        self._proxy = self.site.add_watcher()
        wait_for(self.site.is_ready, 20)
        self._proxy.hold_events()

    def strike(self):
        self._proxy.catch_up()
        time.sleep(EXPOSURE)
        self.site.remove_watcher()


class Lag(Throughout):
    """Events are late after each step, which must then not be planned again."""

    name = "lag"

    def before(self, name, call):
        if call.is_step and not self.busy:
            self.site.proxy.hold_events()
            self.later(self._catch_up)

    def _catch_up(self):
        proxy = self.site.proxy
        mark = len(proxy.requests) - 1
        time.sleep(EXPOSURE)
        answers = [each.status for each in proxy.requests[mark:] if each.name == "demo-ring"]
        if answers[:1] == [200] and 409 in answers:
            self.site.breaches.append("a plan was made without the writes of the one before it")
        proxy.catch_up()

    def strike(self):
        pass


class Unobserved(Fault):
    """Events are held across a shrink and its reversal, and then lost to a 410."""

    name = "unobserved"
    # Each record is stamped with the new generation.
    causes = tuple(f"patch configmaps/{each}-ring" for each in ("demo", "far", "staging"))

    def strike(self):
        self.site.proxy.hold_events()
        self.later(self._change_and_reverse)

    def _change_and_reverse(self):
        site = self.site
        for kind in (kinds.K8SSANDRA, kinds.MACHINE_DEPLOYMENT):
            for obj in site.kube.list(kind, site.namespace):
                if is_deleting(obj) or drilled_cluster(obj):  # an edit rightly fails a drill
                    continue
                for spec in (_smaller(obj["spec"]), obj["spec"]):
                    site.kube.patch(kind, name_of(obj), {"spec": spec}, site.namespace)
        time.sleep(EXPOSURE)
        site.proxy.expire_watches()
        site.proxy.catch_up()


def _smaller(spec):
    spec = copy.deepcopy(spec)
    if "replicas" in spec:
        spec["replicas"] -= 1
    else:
        spec["cassandra"]["datacenters"][0]["size"] -= 1
    return spec


FAULTS = (StaleView, StaleSpec, LaggingSpec, StaleWatcher, SecondWatcher, Lag, Unobserved)
