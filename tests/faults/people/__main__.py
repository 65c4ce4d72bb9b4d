"""Enumerate what people and platforms can do, try each, and print a table."""

import sys

from tests.faults.command import Command, Report
from tests.faults.people import at_rest, at_work
from tests.faults.people.stories import AT_REST, AT_WORK, KINDS
from tests.faults.points import Point
from tests.faults.suite import Suite, ground_in
from tests.support.labs import running_lab

JOBS, PATIENCE, TOGETHER = 8, 60, 6


def main() -> int:
    stories = [each.name for each in (*AT_REST, *AT_WORK)]
    command = Command(__package__, stories, JOBS, PATIENCE, TOGETHER)
    options, ledger = command.options, command.ledger
    resting = {each.name: each for each in AT_REST if each.name in options.stories}
    working = [each for each in AT_WORK if each.name in options.stories]
    with (
        running_lab(simulate=True) as lab,
        ground_in(lab, ledger.directory / "sites", watched=KINDS) as ground,
    ):
        surveys = ledger.kept(
            "surveys", [*resting], lambda new: {n: at_rest.survey(ground, resting[n]) for n in new}
        )
        trials = {
            trial.point: trial
            for name, story in resting.items()
            for trial in at_rest.trials_of(story, surveys[name])
        }
        clean = ledger.clean_runs(working, Suite(ground).record)
        steps = [point for story in working for point in at_work.points_of(story, clean)]

        def attempt(points: list[Point], report: Report) -> None:
            how = options.jobs, options.patience, report
            at_rest.run(ground, [trials[each] for each in points if each in trials], *how)
            others = [each for each in points if each not in trials]
            at_work.run(ground, working, clean, others, options.together, *how)

        return command.run([*trials, *steps], attempt)


sys.exit(main())
