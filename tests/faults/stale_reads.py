"""The guards against acting on the past."""

from tests.faults.guard import Guard

STALE_READS = {
    "list": Guard(
        "services/watcher/follower.py",
        "if listing.version < high_water:",
        "if False:",
    ),
    "publish": Guard(
        "shared/bus/ledger.py",
        "while entry.version > (held",
        "while entry.version != (held",
    ),
    "regression": Guard(
        "shared/bus/cache.py",
        "known = held.version if held else marker.version if marker else 0",
        "known = 0",
    ),
    "gap": Guard(
        "shared/bus/feed.py",
        "if position > self._position:",
        "if False:",
    ),
    "listed": Guard(
        "shared/bus/cache.py",
        "elif missing := self._unlisted():",
        "elif missing := []:",
    ),
    "own write": Guard(
        "shared/runtime/reconcile.py",
        "if unseen and not self._controller.writes_only_owner:",
        "if False:",
    ),
    "owner read": Guard(
        "shared/runtime/reconcile.py",
        "await fence.check_owner()",
        "pass",
    ),
    "outage": Guard(
        "shared/runtime/reconcile.py",
        "if doubt := self._doubt(key, recoveries):",
        "if doubt := None:",
    ),
    "owner proof": Guard(
        "shared/kube/fence.py",
        "if not self._owner_proved:",
        "if False:",
    ),
    "fence": Guard(
        "shared/kube/fence.py",
        "if theirs > ours:",
        "if False:",
    ),
    "patch precondition": Guard(
        "shared/kube/fence.py",
        '"resourceVersion": current["metadata"]["resourceVersion"],',
        "",
    ),
    "delete precondition": Guard(
        "shared/kube/fence.py",
        " version=version_of(current),",
        "",
    ),
    "journal generation": Guard(
        "services/cassandra/planning/planner.py",
        "if stored and _accepted_generation(stored, owner) > generation_of(owner):",
        "if False:",
    ),
    "report": Guard(
        "shared/runtime/peers.py",
        "and new.is_behind(held)",
        "and False",
    ),
}
