"""Fault points: enumerated from a recording, and dealt into tours."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Generic, TypeVar

from tests.faults.calls import Call
from tests.faults.faults import END, FAULTS, Fault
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
class Batch:
    """Points of one fault that share a run of their workload."""

    workload: str
    fault: str
    at: tuple[str, ...]


Dealt = TypeVar("Dealt", Point, Batch)


@dataclass(frozen=True)
class Tour(Generic[Dealt]):
    """One run through a story, with at most one sort of fault in each workload."""

    story: Story
    points: Mapping[str, Dealt]  # by workload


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


def in_batches(points: Iterable[Point], most: int) -> list[Batch]:
    """Each batch has points from all along its workload, so that they are far apart."""
    grouped = defaultdict(list)
    for point in points:
        grouped[point.workload, point.fault].append(point.at)
    batches = []
    for (workload, fault), places in grouped.items():
        # All sites of a wave wait for each point of the tour that has the most.
        sharers = _workloads_beside(workload) if FAULTS.get(fault, Fault).lab_actions else 1
        count = math.ceil(len(places) / max(most // sharers, 1))
        batches += [Batch(workload, fault, tuple(places[i::count])) for i in range(count)]
    return batches


def _workloads_beside(name: str) -> int:
    story = next(s for s in STORIES if any(each.name == name for each in s.workloads))
    return sum(not each.is_setup for each in story.workloads)


def deal(points: Iterable[Dealt], stories: Sequence[Story] = STORIES) -> list[Tour[Dealt]]:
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
