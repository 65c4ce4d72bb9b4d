"""What the aggregator knows about one cluster at one moment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from shared.api.objects import Obj
from shared.api.report import Report


@dataclass(frozen=True)
class Heard:
    """A component's latest report, and which resource it describes."""

    uid: str
    generation: int
    report: Report


@dataclass(frozen=True)
class Snapshot:
    owner: Obj
    reports: Mapping[str, Heard]  # by component
    alive: Mapping[str, bool | None]  # by service; None while it is too early to say
    connected: bool  # to the bus
    steady_for: float  # seconds since the aggregator started, or `connected` last changed
    now: datetime
    # Seconds since this generation was first seen or its status last written, whichever is later.
    unwritten_for: float = math.inf
    reconciling: int = 0  # how many of all the clusters are
