"""Recording an operation without a fault, and running on from each of its steps after each deed."""

import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest
from random import Random

from shared.api import kinds
from shared.api.report import State
from shared.api.requests import has_ended
from tests.faults.model import advice, deeds, oracles
from tests.faults.model.api import Actor
from tests.faults.model.oracles import STUCK, ViolationError
from tests.faults.model.states import state_of
from tests.faults.model.world import ModelWorld
from tests.unit.ring.world.user import KEYSPACE

MOST_PASSES = 300
PATIENCE_SECONDS = 3 * 3600  # for which nothing at all may happen
MOST_TRIES = 3  # of one piece of advice
STALLED_PASSES = 12  # after which the user acts, even if something else is still happening


@dataclass(frozen=True)
class Step:
    number: int
    at_rest: bool
    thaw: Callable  # returns a copy of the world, just before the pass
    writes: tuple  # of that pass, and of Kubernetes' answer to it


@dataclass(frozen=True)
class Point:
    recording: "Recording"
    step: Step
    deed: deeds.Deed

    @property
    def name(self):
        moment = f"{self.step.number}{' (rest)' * self.step.at_rest}"
        return f"{self.recording.operation.name} @{moment}: {self.deed.name}"

    def run(self, *, whole=False):
        """The world at the end, and the violation if there was one."""
        world = self.step.thaw()
        world.allowed_restarts, world.log = self.recording.restarts, []
        world.store.actor = Actor.DEED
        self.deed.do(world)
        world.react()
        return world, self.recording.run_on(world, {} if whole else self.recording.outcomes)


class Recording:
    """A step is a moment at which Ringkeeper is about to write or to call, or has just done so."""

    def __init__(self, operation):
        self.operation, self.steps = operation, []
        self.outcomes = {}  # by state, the violation that followed, or None
        world = ModelWorld()
        if operation.start:
            world.apply(operation.start)
            _run_to_rest(world)
            world.cassandra.set_replication(KEYSPACE, {"dc1": 3})
            world.restarts = {}
        for act in operation.acts:
            _act(world, act)
            self._record(world)
        self.restarts = world.restarts

    def points(self):
        known = {}
        for step in self.steps:
            for deed in deeds.all_deeds(step.thaw(), step.writes, known, at_rest=step.at_rest):
                yield Point(self, step, deed)

    def run_on(self, world, outcomes):
        seen, acts = [], self.operation.acts

        def is_known(world):
            seen.append(state_of(world))
            return seen[-1] in outcomes

        try:
            while _run_to_rest(world, is_known) and world.acts_done < len(acts):
                _act(world, acts[world.acts_done])
            violation = outcomes.get(seen[-1])
        except ViolationError as error:
            violation = error.with_traceback(None)
        except Exception as error:  # the planner has failed, or Cassandra was misused
            place = traceback.extract_tb(error.__traceback__)[-1]
            violation = ViolationError(STUCK, f"{error!r} in {place.name}")
        outcomes.update(dict.fromkeys(seen, violation))
        return violation

    def _record(self, world):
        moments = []

        def note(world):
            if moments:
                moments[-1] += (tuple(world.store.writes), world.jobs.started)
            world.store.writes, world.jobs.started = [], False
            moments.append((world.frozen(),))

        _run_to_rest(world, note)
        note(world)
        has_acted = True
        for thaw, writes, started in moments[:-1]:
            if writes or started or has_acted:
                self.steps.append(Step(len(self.steps), False, thaw, writes))
            has_acted = started or any(each.verb in ("evict", "delete") for each in writes)
        self.steps.append(Step(len(self.steps), True, moments[-1][0], ()))


def sample(points, size, seed):
    """The families take turns, or nearly all would be changes of a field."""
    random, families = Random(seed), defaultdict(list)
    for point in random.sample(points, len(points)):
        families[point.deed.family].append(point)
    return [*filter(None, chain.from_iterable(zip_longest(*families.values())))][:size]


def _act(world, act):
    world.store.actor = Actor.DEED
    act(world)
    world.acts_done += 1
    world.react()


def _run_to_rest(world, is_known=lambda world: False):
    """False if it was cut short at a state that `is_known`."""
    tries, stalled, busy_at = Counter(), 0, world.store.seconds
    for _ in range(MOST_PASSES):
        if is_known(world):
            return False
        plan, report = world.advance(), world.report
        busy_at = busy_at if world.is_idle else world.store.seconds
        stalled = stalled + 1 if report and report.state is State.STALLED else 0
        if world.owner is None:
            if world.is_idle:
                world.apply(world.manifest)
                world.react()
        elif (world.is_idle or stalled > STALLED_PASSES) and _follow_advice(world, tries):
            stalled = 0
        elif world.is_idle and _is_at_rest(world, plan):
            if report.state is State.READY:
                oracles.check_ready(world)
            return True
        elif world.store.seconds - busy_at > PATIENCE_SECONDS:
            break
    last = world.report
    raise ViolationError(STUCK, f"it stays {last.state}/{last.reason}: {last.message}")


def _follow_advice(world, tries):
    report = world.report
    if report is None:
        return False
    said = [report] * (report.state is State.STALLED) + [*report.degraded, *report.warnings]
    world.store.actor = Actor.ADVICE
    followed = next((e for e in said if advice.follow(world, e.reason, e.message)), None)
    if followed is None:
        world.store.actor = Actor.RINGKEEPER
        return False
    tries[followed.reason, followed.message] += 1
    if tries[followed.reason, followed.message] > MOST_TRIES:
        raise ViolationError(STUCK, f"this advice fails: {followed.reason}: {followed.message}")
    world.react()
    return True


def _is_at_rest(world, plan):
    report, record = world.report, world.record
    if plan is None or plan.steps or not plan.report or report.degraded:
        return False
    if any(each.reason == "Overridden" for each in report.warnings):
        return False
    requests = (*world.store.all(kinds.RING_TASK).values(),)
    requests += (*world.store.all(kinds.RING_RESTORE).values(),)
    is_done = record and not (record.operations or record.maintenance)
    is_asked = report.reason in ("Ready", "Stopped")
    return is_asked and is_done and all(map(has_ended, requests))
