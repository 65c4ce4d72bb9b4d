"""The metrics that every service exports. No label names a cluster, so their number is fixed."""

import structlog
from prometheus_client import Counter, Gauge, Histogram

log = structlog.get_logger()

STALE_REFUSED = Counter(
    "ringkeeper_stale_refused_total",
    "Times that a check refused information from the past.",
    ["service", "check"],
)
PASSES = Counter(
    "ringkeeper_reconcile_total", "Passes of observe, plan and apply.", ["service", "outcome"]
)
PASS_SECONDS = Histogram("ringkeeper_reconcile_seconds", "How long a pass took.", ["service"])
STEPS = Counter("ringkeeper_steps_total", "Steps carried out.", ["service", "step"])
QUEUE_DEPTH = Gauge("ringkeeper_queue_depth", "Keys waiting for a pass.", ["service", "kind"])
READY = Gauge("ringkeeper_service_ready", "1 while the service is able to work.", ["service"])
LEADER = Gauge("ringkeeper_leader", "1 on the replica of the service that acts.", ["service"])
EVENT_LAG = Histogram(
    "ringkeeper_event_lag_seconds",
    "From NATS storing an event to its reaching the service's cache.",
    ["service"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
)

_CHECKS = (
    *("list", "publish", "regression", "gap", "own_write"),
    *("outage", "owner", "fence", "precondition", "create", "report"),
)
_OUTCOMES = ("done", "stale", "budget", "stalled", "failed")


def start_counters(service: str) -> None:
    """At zero: `rate` does not see the increment that makes a series appear."""
    for check in _CHECKS:
        STALE_REFUSED.labels(service, check)
    for outcome in _OUTCOMES:
        PASSES.labels(service, outcome)


def stale_refused(service: str, check: str, message: str) -> None:
    STALE_REFUSED.labels(service, check).inc()
    log.warning("refused a stale view", service=service, check=check, detail=message)
