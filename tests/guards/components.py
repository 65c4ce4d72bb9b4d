"""The guards that all components share, and those of Reaper."""

from tests.guards.guard import Guard

_SHARED, _PLANS = "shared/workloads", "tests/unit/workloads/test_plans.py"
_REAPER, _PLANNER = "services/reaper/planning", "tests/unit/reaper/test_planner.py"

COMPONENTS = {
    "own children": Guard(
        f"{_SHARED}/plans.py",
        "if is_ours(obj, view.owner) and ",
        "if ",
        f"{_PLANS} others_objects",
    ),
    "kept data": Guard(
        f"{_SHARED}/plans.py",
        "and not _is_retained(kind, obj)",
        "",
        f"{_PLANS} disabling_keeps",
    ),
    "deletion policy": Guard(
        f"{_SHARED}/plans.py",
        " or not view.erases_data",
        "",
        f"{_PLANS} deletion_policy",
    ),
    "bound claim": Guard(
        f"{_SHARED}/changes.py",
        ' or claim["spec"].get("volumeName")',
        "",
        f"{_PLANS} never_had_a_volume",
    ),
    "waiting": Guard(
        f"{_SHARED}/plans.py", "if complete:", "if True:", f"{_PLANS} waiting_deletes"
    ),
    "pinned": Guard(
        f"{_SHARED}/view.py",
        '**(stored.get("data") or {})',
        "",
        f"{_PLANS} new_release",
    ),
    "component intent": Guard(
        f"{_SHARED}/changes.py",
        'not same_intent(have["template"], want["template"])',
        'have["template"] != want["template"]',
        f"{_PLANS} new_release",
    ),
    "health check": Guard(
        f"{_SHARED}/reports.py",
        " and name_of(pod) in view.health",
        "",
        f"{_PLANS} health_check",
    ),
    "own pauses": Guard(
        f"{_REAPER}/pausing.py", "each.id in held and ", "", f"{_PLANNER} we_paused"
    ),
    "own schedules": Guard(
        f"{_REAPER}/schedules.py",
        " if each.owner == owner",
        "",
        f"{_PLANNER} own_schedule",
    ),
    "one run a turn": Guard(
        f"{_REAPER}/schedules.py", " and not was_taken", "", f"{_PLANNER} skipped"
    ),
    "full repairs": Guard(
        f"{_REAPER}/ages.py", "and run.is_thorough", "", f"{_PLANNER} full_repairs"
    ),
}
