"""What became of the last write to each of a cluster's children."""

import time
from collections.abc import Mapping

from services.cassandra.model.writes import FailedWrite, Write, target_of, write_id
from shared.api.objects import Obj, version_of

RETRY_SECONDS = 4.0
RETRY_UNDONE_SECONDS = 60.0
_DUE = FailedWrite(is_due=True)


class WriteOutcomes:
    def __init__(self) -> None:
        self._last: dict[str, tuple[str, FailedWrite, float]] = {}

    def accepted(self, step: Write, result: Obj) -> None:
        """A plan that asks the same of this very result shows that the write was undone."""
        due = time.monotonic() + RETRY_UNDONE_SECONDS
        self._last[target_of(step)] = write_id(step, version_of(result)), FailedWrite(), due

    def refused(self, step: Write, reason: str, message: str) -> None:
        due = time.monotonic() + RETRY_SECONDS
        self._last[target_of(step)] = write_id(step), FailedWrite(reason, message), due

    def standing(self) -> Mapping[str, FailedWrite]:
        now = time.monotonic()
        return {
            key: outcome if due > now else _DUE
            for key, outcome, due in self._last.values()
            if due > now or outcome.reason is None
        }
