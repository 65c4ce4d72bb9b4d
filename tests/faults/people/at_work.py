"""Points at work: deeds at each step of an operation, and admission at each of its writes."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

from shared.api import kinds, names
from shared.api.objects import is_deleting, name_of
from shared.workloads.pods import is_ready
from tests.faults.calls import Call
from tests.faults.command import Report
from tests.faults.faults.base import Fault, wait_for
from tests.faults.gate import ApiSide
from tests.faults.oracles import Outcome, Violation
from tests.faults.people import deeds
from tests.faults.people.admission import Admission, Mutation, Refusal
from tests.faults.people.at_rest import OF_MEMBERS, change_all
from tests.faults.people.attempt import Attempt
from tests.faults.people.objects import fields_set_in, subjects_of
from tests.faults.points import Batch, Point, Tour, deal, in_batches
from tests.faults.site import Ground, new_site
from tests.faults.suite import for_each
from tests.faults.touring import NO_FAULT, Result, keep_evidence, witness_has_the_specs
from tests.faults.workloads import Story
from tests.support.proxy import Request

_ADMISSION = {"refuse": Refusal, "mutate": Mutation}
_OF_MEMBERS = {"delete-pod": deeds.delete, **OF_MEMBERS}
# What can be made again from the spec. Losing anything else is tried at rest.
_DERIVED = ("Service", "PodDisruptionBudget", "NetworkPolicy", "Deployment", "Ingress")
_MEMBERS = ("demo-dc1-a-0", "demo-dc1-b-0", "demo-dc1-c-0")


def _delete_derived(attempt: Attempt, subject) -> None:
    if subject.kind.name in _DERIVED or subject.name == names.seeds_name("demo"):
        deeds.delete(attempt, subject)


def _change_derived(attempt: Attempt, subject) -> None:
    if subject.kind.name in (*_DERIVED, kinds.STATEFUL_SET.name):
        paths = fields_set_in(attempt.site, subject)
        # A pod that is made from an edited template, or scaled away, is the person's doing.
        left = ("/spec/replicas", "/spec/template")
        change_all(attempt, subject, [each for each in paths if not each.startswith(left)])


_OF_ALL = {
    "delete": _delete_derived,
    "bare": deeds.make_bare,
    "strip-labels": deeds.strip_labels,
    "change-all": _change_derived,
}


def points_of(story: Story, clean: Mapping[str, Outcome]) -> Iterator[Point]:
    for workload in story.workloads:
        calls = {} if workload.is_setup else clean[workload.name].calls
        has_members = story.name == "tables"
        for at, call in calls.items():
            if call["port"] == "api":
                yield from (Point(workload.name, each, at) for each in _ADMISSION)
            if call["is_step"]:
                yield from (Point(workload.name, each, at) for each in _OF_ALL)
            if call["is_step"] and has_members:
                for deed in _OF_MEMBERS:
                    yield from (Point(workload.name, deed, f"{at}; {pod}") for pod in _MEMBERS)


class Deed(Fault):
    """Done while the answer to the step's call is held back."""

    def __init__(self, attempt: Attempt, point: Point) -> None:
        at, _, self._pod = point.at.partition("; ")
        super().__init__(attempt.site, at)
        self._attempt, self._deed = attempt, point.fault

    def strike(self) -> None:
        self._attempt.followed.clear()  # an earlier deed may have called for the same advice
        wait_for(partial(witness_has_the_specs, self.site), 10)  # they say what must be put right
        subjects = subjects_of(self.site)
        if not self._pod:
            for each in subjects.values():
                if each.kind != kinds.NODE and not is_deleting(each.obj):
                    _OF_ALL[self._deed](self._attempt, each)
        elif (pod := subjects.get(f"Pod {self._pod}")) and is_ready(pod.obj):
            self._attempt.has_lost_member = True
            _OF_MEMBERS[self._deed](self._attempt, pod)
            # Until Kubernetes has noticed, not even a budget can know.
            wait_for(lambda: not self._still_serves(pod), 10)
            time.sleep(0.5)

    def _still_serves(self, pod) -> bool:
        found = self.site.history.get(kinds.POD, name_of(pod.obj))
        return (
            bool(found)
            and found["metadata"]["uid"] == pod.obj["metadata"]["uid"]
            and is_ready(found)
        )


class _Company:
    """The faults that share a run of a workload. Each strikes at its own call, and they overlap."""

    def __init__(self, attempt: Attempt, batch: Batch | None) -> None:
        points = [Point(batch.workload, batch.fault, at) for at in batch.at] if batch else []
        self.faults = {each: _ADMISSION.get(each.fault, Deed)(attempt, each) for each in points}

    def is_busy(self) -> bool:
        return any(each.busy for each in self.faults.values())

    def before(self, name: str, call: Call) -> None:
        for each in self.faults.values():
            each.before(name, call)

    def after(self, name: str, call: Call) -> None:
        for each in self.faults.values():
            each.after(name, call)

    def admit(self, request: Request) -> int | None:
        rules = (each for each in self.faults.values() if isinstance(each, Admission))
        covering = [each for each in rules if each.covers(request)]
        return covering[0].judge(request) if covering else None


class _Admitting(ApiSide):
    company: _Company | None = None

    def before(self, request):
        super().before(request)
        return self.company and self.company.admit(request)


def run(
    ground: Ground,
    stories: Sequence[Story],
    clean: Mapping[str, Outcome],
    points: Sequence[Point],
    together: int,
    jobs: int,
    patience: float,
    report: Report,
) -> None:
    tours = []
    for deed, group in groupby(sorted(points, key=attrgetter("fault")), attrgetter("fault")):
        # A second lost member would be another case.
        tours += deal(in_batches(group, 1 if deed in _OF_MEMBERS else together), stories)
    tours.sort(key=lambda tour: -sum(len(each.at) for each in tour.points.values()))
    for_each(partial(_travel, ground, clean, patience, report), tours, jobs)


def _travel(ground: Ground, clean, patience: float, report: Report, tour: Tour[Batch]) -> None:
    """A violation counts against every point that struck in its workload, and ends the tour."""
    last = max(i for i, each in enumerate(tour.story.workloads) if each.name in tour.points)
    with new_site(ground, tour.story.controllers) as site:
        site.proxy.gate = api = _Admitting(site.gate)
        has_diverged = False
        try:
            for workload in tour.story.workloads[: last + 1]:
                api.company = None
                site.gate.open(None)
                workload.prepare(site)
                started = time.monotonic()
                attempt = Attempt(site, workload, patience, clean[workload.name])
                if has_diverged:
                    attempt.expected = None
                api.company = company = _Company(attempt, tour.points.get(workload.name))
                site.gate.open(company)
                violations = attempt.verdict(partial(_work, company))
                errors = (error for each in company.faults.values() for error in each.errors)
                violations += [Violation("harness", each) for each in errors]
                has_diverged = attempt.expected is None
                seconds = round(time.monotonic() - started, 1)
                if not violations:
                    for point, fault in company.faults.items():
                        report(Result(point, fault.struck, seconds))
                    continue
                evidence = keep_evidence(site)
                blamed = [point for point, fault in company.faults.items() if fault.struck]
                for point in blamed or [Point(workload.name, NO_FAULT, site.namespace)]:
                    report(Result(point, bool(blamed), seconds, violations, evidence))
                return
        finally:
            site.simulator.undo()
    shutil.rmtree(site.directory)


def _work(company: _Company, attempt: Attempt) -> None:
    attempt.act()
    attempt.settle(compare=False, is_busy=company.is_busy)
    # What was held up until then may reach a point of its own.
    while attempt.revert():
        attempt.settle(compare=False, is_busy=company.is_busy)
