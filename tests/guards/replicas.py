"""The guards that let several replicas of a service share one bus."""

from tests.guards.guard import Guard

SHIP = "tests/system/ship"
REPLICAS = {
    "watchdog": Guard(
        "shared/runtime/watchdog.py",
        "signal.setitimer(signal.ITIMER_REAL, left)",
        "pass",
        "tests/unit/core/test_watchdog.py frozen",
    ),
    "late report": Guard(
        "shared/runtime/reporter.py",
        "replacing=expected",
        "replacing=None",
        f"{SHIP}/test_nats.py held_up",
    ),
    "watcher alone publishes": Guard(
        "deploy/chart/templates/_nats.tpl",
        '"$JS.FC.>"',
        '"$JS.FC.>" "ringkeeper.resource.>"',
        f"{SHIP}/test_nats.py its_to_say",
    ),
    "deleted lease": Guard(
        "shared/runtime/election.py",
        "self._others_stop_at = time.monotonic() + self._seconds",
        "self._others_stop_at = 0",
        f"{SHIP}/test_leadership.py deleting_the_lease",
    ),
}
