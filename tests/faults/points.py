"""Fault points: enumerated from a recording, and dealt into tours."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from tests.faults.calls import Call
from tests.faults.faults import END, FAULTS
from tests.faults.faults.base import Throughout
from tests.faults.oracles import Outcome
from tests.faults.workloads import STORIES, Story


@dataclass(frozen=True)
class Point:
    workload: str
    fault: str
    at: str

    def __str__(self) -> str:
        when = (
            "throughout"
            if issubclass(FAULTS.get(self.fault, object), Throughout)
            else f"at {self.at}"
        )
        return f"{self.workload}: {self.fault} {when}"

    def is_in_shard(self, index: int, count: int) -> bool:
        return zlib.crc32(str(self).encode()) % count == index - 1


@dataclass(frozen=True)
class Tour:
    """One run through a story, with at most one fault in each workload."""

    story: Story
    points: Mapping[str, Point]  # by workload


def enumerate_points(clean: Mapping[str, Outcome]) -> list[Point]:
    return [
        Point(workload.name, name, at)
        for story in STORIES
        for workload in story.workloads
        if workload.name in clean and not workload.is_setup
        for name, fault in FAULTS.items()
        for at in (
            *(at for at, call in clean[workload.name].calls.items() if fault.applies(Call(**call))),
            *([END] if fault.at_end else []),
        )
    ]


def deal(points: Iterable[Point], stories: Sequence[Story] = STORIES) -> list[Tour]:
    """As few tours as hold them all, the longest first."""
    by_workload = defaultdict(list)
    for point in points:
        by_workload[point.workload].append(point)
    tours = [
        Tour(story, {each.workload: each for each in hand if each})
        for story in stories
        for hand in zip_longest(*(by_workload[each.name] for each in story.workloads))
    ]
    return sorted(tours, key=lambda tour: -len(tour.points))
