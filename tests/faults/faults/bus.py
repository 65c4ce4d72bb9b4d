"""Faults of NATS, and of the way from it to the controllers."""

import time

from shared.runtime.peers import SILENCE_SECONDS
from tests.faults.faults.base import EXPOSURE, USERS_KINDS, AtEndOnly, Fault, Throughout, wait_for


class NatsKilled(Fault):
    name, at_end, wipes = "nats-killed", False, False

    def strike(self):
        self.site.stack.stop_nats(wipe=self.wipes)
        self.later(self._start_again)

    def _start_again(self):
        time.sleep(0.5)
        self.site.stack.start_nats()


class NatsWiped(NatsKilled):
    name, at_end, wipes = "nats-wiped", True, True


class HalfListed(AtEndOnly, NatsWiped):
    """After a wipe, the watcher can at first list the users' resources and no child."""

    name = "half-listed"

    def strike(self):
        self.site.proxy.fail(503, lambda it: it.verb == "list" and it.plural not in USERS_KINDS)
        super().strike()

    def _start_again(self):
        super()._start_again()
        time.sleep(2 * EXPOSURE)
        self.site.proxy.heal()


class NatsPartitioned(Fault):
    """The controllers hear nothing for longer than a heartbeat lasts. The watcher goes on."""

    name, at_end = "nats-partitioned", False

    def strike(self):
        site = self.site
        self.later(lambda: site.ground.witness.call(site.relay.stall(SILENCE_SECONDS + 1)))


class EventsLost(Throughout):
    """The four messages after each step never arrive."""

    name = "events-lost"

    def before(self, name, call):
        if call.is_step:
            self.site.relay.to_lose = 4
            # As with `lag`, the time to finish counts from the last step's fault, not the first's.
            self.later(lambda: wait_for(lambda: not self.site.relay.to_lose, EXPOSURE))

    def strike(self):
        self.site.relay.to_lose = 0


class EventsReplayed(Throughout):
    """Each event and report is followed by the one before it."""

    name = "events-replayed"

    def arm(self):
        self.site.relay.replays = True

    def strike(self):
        self.site.relay.replays = False


FAULTS = (NatsKilled, NatsWiped, HalfListed, NatsPartitioned, EventsLost, EventsReplayed)
