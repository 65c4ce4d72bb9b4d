"""The guards of monitoring, optional kinds and support reports."""

from tests.guards.guard import Guard

PLANS = "tests/unit/monitoring/test_planning.py"
MONITORING = {
    "operator came later": Guard(
        "services/monitoring/planning/delegation.py",
        'if _use_operator(view) == "Auto" and view.get(kinds.DEPLOYMENT, view.name()):',
        "if False:",
        f"{PLANS} installed_later",
    ),
    "delegated intent": Guard(
        "services/monitoring/planning/delegation.py",
        "if current and intent.same_intent(",
        "if False and intent.same_intent(",
        f"{PLANS} new_release",
    ),
    "samples kept": Guard(
        "services/monitoring/planning/prometheus.py",
        "max(held, amount(_size(view)))",
        "amount(_size(view))",
        f"{PLANS} lower_size",
    ),
    "secret values": Guard(
        "services/cli/redaction.py",
        "text = text.replace(known, MARK)",
        "pass",
        "tests/unit/monitoring/test_redaction.py any_name",
    ),
    "forbidden is not absent": Guard(
        "services/watcher/follower.py",
        "if refusal.status == 403 and had_objects:",
        "if False:",
        "tests/system/monitoring/test_optional_kinds.py only_absence",
    ),
}
