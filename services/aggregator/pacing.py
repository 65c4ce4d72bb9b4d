"""How long a new status may wait for a newer one. A write costs the API server more than a pass.

Only news of a cluster on its way ever waits. Ready, Stalled, Degraded and the loss of any of them
are written at once, except that an edit gets a moment for its first report.
"""

from services.aggregator.snapshot import Snapshot
from services.aggregator.verdicts import AWAITING
from shared.api.conditions import holding
from shared.api.report import State
from shared.api.status import K8ssandraStatus

REPORT_SECONDS = 0.05
# With more clusters than this on their way, each further one slows the news of their progress.
CROWD = 10
SECONDS_PER_CLUSTER = 0.25
LONGEST_SECONDS = 30.0


def delay(snapshot: Snapshot, old: K8ssandraStatus, new: K8ssandraStatus) -> float:
    """Zero or less means now."""
    before, after = (holding(each, State.RECONCILING.value) for each in (old, new))
    if after is None or bool(holding(old, "Degraded")) != bool(holding(new, "Degraded")):
        return 0
    pace = min((snapshot.reconciling - CROWD) * SECONDS_PER_CLUSTER, LONGEST_SECONDS)
    # A first status is not paced either: kstatus takes a resource without one for healthy.
    if not old.conditions or old.observed_generation != new.observed_generation:
        pause = REPORT_SECONDS if after.reason == AWAITING else 0
    else:
        pause = pace if before and before.reason != AWAITING else 0
    return pause - snapshot.unwritten_for
