"""What became of the last write to each of a cluster's children."""

import time
from collections.abc import Mapping

from services.cassandra.model.writes import FailedWrite, Write, target_of, write_id
from shared.api.objects import Obj, version_of
from shared.api.steps import Confirm

RETRY_SECONDS = 4.0
RETRY_UNDONE_SECONDS = 60.0
_UNDONE, _DUE = FailedWrite(), FailedWrite(is_due=True)


class WriteOutcomes:
    def __init__(self) -> None:
        self._last: dict[str, tuple[str, float]] = {}
        # By write, since one object may have several refused, and each must be set aside.
        self._refused: dict[str, tuple[FailedWrite, float]] = {}

    def accepted(self, step: Write, result: Obj) -> None:
        """A plan that asks the same of this very result shows that the write was undone."""
        due = time.monotonic() + RETRY_UNDONE_SECONDS
        self._last[target_of(step)] = write_id(step, version_of(result)), due

    def refused(self, step: Write | Confirm, reason: str, message: str) -> None:
        due = time.monotonic() + RETRY_SECONDS
        self._last.pop(target_of(step), None)
        self._refused[write_id(step)] = FailedWrite(reason, message), due

    def standing(self) -> Mapping[str, FailedWrite]:
        now = time.monotonic()
        self._refused = {key: each for key, each in self._refused.items() if each[1] > now}
        undone = {key: _UNDONE if due > now else _DUE for key, due in self._last.values()}
        return undone | {key: refusal for key, (refusal, _) in self._refused.items()}
