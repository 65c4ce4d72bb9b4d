"""The guards against acting on the past."""

from tests.guards.guard import Guard

CORE = "tests/system/core"
PLANNING = "services/cassandra/planning"
DATA = "tests/unit/ring/test_data_guards.py"

STALE_READS = {
    "list": Guard(
        "services/watcher/follower.py",
        "if listing.version < high_water:",
        "if False:",
        f"{CORE}/test_watcher.py stale_list_is_refused",
    ),
    "publish": Guard(
        "shared/bus/ledger.py",
        "while entry.version > (held",
        "while entry.version != (held",
        f"{CORE}/test_watcher.py lagging_second_watcher",
    ),
    "regression": Guard(
        "shared/bus/cache.py",
        "known = held.version if held else marker.version if marker else 0",
        "known = 0",
        "tests/unit/core/test_cache.py duplicated_and_reordered",
    ),
    "gap": Guard(
        "shared/bus/feed.py",
        "if position > self._position:",
        "if False:",
        "tests/unit/core/test_cache.py lossy_consumer",
    ),
    "listed": Guard(
        "shared/bus/cache.py",
        "elif missing := self._unlisted():",
        "elif missing := []:",
        "tests/unit/core/test_cache.py every_namespace_must_be_listed",
    ),
    "own write": Guard(
        "shared/runtime/reconcile.py",
        "if unseen and not self._controller.writes_only_owner:",
        "if False:",
        f"{CORE}/test_loop.py own_writes_show",
    ),
    "owner read": Guard(
        "shared/runtime/reconcile.py",
        "await fence.check_owner()",
        "pass",
        f"{CORE}/test_loop.py stale_spec_performs_nothing",
    ),
    "outage": Guard(
        "shared/runtime/reconcile.py",
        "if doubt := self._doubt(key, epoch):",
        "if doubt := None:",
        "tests/system/test_stale_reads.py after_an_outage",
    ),
    "owner proof": Guard(
        "shared/kube/fence.py",
        "if not self._owner_proved:",
        "if False:",
        f"{CORE}/test_fence.py old_spec_creates_nothing",
    ),
    "fence": Guard(
        "shared/kube/fence.py",
        "if theirs > ours:",
        "if False:",
        f"{CORE}/test_fence.py older_generation",
    ),
    "patch precondition": Guard(
        "shared/kube/fence.py",
        '"resourceVersion": current["metadata"]["resourceVersion"],',
        "",
        f"{CORE}/test_fence.py conditional_on_what_was_seen",
    ),
    "delete precondition": Guard(
        "shared/kube/fence.py",
        " version=version_of(current),",
        "",
        f"{CORE}/test_fence.py conditional_on_what_was_seen",
    ),
    "journal generation": Guard(
        f"{PLANNING}/planner.py",
        "if stored and _accepted_generation(stored, owner) > generation_of(owner):",
        "if False:",
        f"{DATA} spec_from_the_past",
    ),
    "report": Guard(
        "shared/runtime/peers.py",
        "and new.is_behind(held)",
        "and False",
        "tests/unit/core/test_runtime.py reports_never_regress",
    ),
}
