"""Points at rest: each deed to each object, and each field that Ringkeeper sets, one at a time."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from services.lab.client import ApiError
from shared.api import kinds, labels
from tests.faults.command import Report
from tests.faults.people import deeds
from tests.faults.people.attempt import Attempt
from tests.faults.people.objects import edit_of, fields_set_in, is_member, subjects_of
from tests.faults.points import Point
from tests.faults.site import Ground, Site, new_site
from tests.faults.suite import for_each
from tests.faults.touring import Result, Unsettled, keep_evidence
from tests.faults.workloads import Story

_OF_OBJECTS = {"delete": deeds.delete, "bare": deeds.make_bare, "strip-labels": deeds.strip_labels}
OF_MEMBERS = {
    "stop-member": deeds.stop_member,
    "wipe-member": deeds.wipe_member,
    "cut-off-node": deeds.cut_off_node,
    "delete-node": deeds.delete_node,
}
_SETUP_PATIENCE = 180
_WHOSE = tuple(
    each.replace("/", "~1") for each in (labels.CLUSTER, labels.COMPONENT, labels.OWNER_UID)
)


@dataclass(frozen=True)
class Trial:
    point: Point
    story: Story  # which brings a site to rest
    work: Callable[[Attempt], object]


@contextmanager
def at_rest(ground: Ground, story: Story) -> Iterator[Site]:
    with new_site(ground, story.controllers) as site:
        try:
            for workload in story.workloads:
                workload.prepare(site)
                attempt = Attempt(site, workload, _SETUP_PATIENCE)
                attempt.act()
                attempt.settle(compare=False)
            yield site
        finally:
            site.simulator.undo()


def survey(ground: Ground, story: Story) -> dict[str, dict]:
    """For each object: whether it is a member's pod, and the edits that Kubernetes accepts."""
    with at_rest(ground, story) as site:
        found = {}
        for title, subject in subjects_of(site).items():
            edits = (edit_of(site, subject, each) for each in fields_set_in(site, subject))
            found[title] = {
                "is_member": subject.kind == kinds.POD and is_member(subject.obj),
                "fields": [each["path"] for each in edits if each],
            }
    shutil.rmtree(site.directory)
    return found


def trials_of(story: Story, surveyed: dict[str, dict]) -> Iterator[Trial]:
    for title, facts in surveyed.items():
        for deed in (*_OF_OBJECTS, *(OF_MEMBERS if facts["is_member"] else ())):
            yield trial_of(story, deed, title)
        if paths := facts["fields"]:
            yield _trial(story, "change-all", title, partial(change_all, paths=paths))
        for path in paths:
            yield _trial(story, "change", title, partial(change_fields, paths=[path]), path)


def trial_of(story: Story, deed: str, title: str) -> Trial:
    return _trial(story, deed, title, (_OF_OBJECTS | OF_MEMBERS)[deed])


def _trial(story: Story, deed: str, title: str, act, field: str = "") -> Trial:
    point = Point(story.name, deed, f"rest, {title} {field}".strip())
    return Trial(point, story, partial(_meddle, title, act))


def change_fields(attempt: Attempt, subject, paths: Sequence[str]) -> None:
    edits = (edit_of(attempt.site, subject, each) for each in paths)
    deeds.change(attempt, subject, [each for each in edits if each])


def change_all(attempt: Attempt, subject, paths: Sequence[str]) -> None:
    """But for those that say whose it is, after which no other change would be looked at."""
    change_fields(attempt, subject, [each for each in paths if not each.endswith(_WHOSE)])


def _meddle(title: str, act, attempt: Attempt) -> None:
    subject = subjects_of(attempt.site)[title]
    act(attempt, subject)
    if act in OF_MEMBERS.values():
        attempt.await_complaint()
    elif not subject.is_kept:
        # What is not Ringkeeper's may stay changed. It must do no harm, and be safe to take back.
        attempt.settle(compare=False)
        attempt.revert()


def run(ground: Ground, trials: Sequence[Trial], jobs: int, patience: float, report: Report):
    """Points follow one another in one site, for as long as each leaves it as it was."""
    for story in dict.fromkeys(each.story for each in trials):
        queue: SimpleQueue[Trial] = SimpleQueue()
        for each in (each for each in trials if each.story is story):
            queue.put(each)
        for_each(partial(_drain, ground, story, patience, report), [queue] * jobs, jobs)


def _drain(ground: Ground, story: Story, patience: float, report: Report, queue) -> None:
    while trial := _next(queue):
        has_evidence = False
        with at_rest(ground, story) as site:
            while trial:
                started, attempt = time.monotonic(), Attempt(site, story.workloads[-1], patience)
                violations = attempt.verdict(trial.work)
                seconds = round(time.monotonic() - started, 1)
                has_evidence |= bool(violations)
                evidence = keep_evidence(site) if violations else ""
                report(Result(trial.point, True, seconds, violations, evidence))
                is_fit = not attempt.is_spent and (not violations or _mend(attempt))
                trial = _next(queue) if is_fit else None
        if not has_evidence:
            shutil.rmtree(site.directory)


def _mend(attempt: Attempt) -> bool:
    try:
        attempt.undo()
        attempt.settle()
    except (ApiError, Unsettled):
        return False
    return True


def _next(queue: SimpleQueue) -> Trial | None:
    try:
        return queue.get_nowait()
    except Empty:
        return None
