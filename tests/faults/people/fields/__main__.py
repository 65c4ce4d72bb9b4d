"""Try every field of the CRDs, and print a table."""

import sys

from tests.faults.command import Command, Report
from tests.faults.people.fields import running
from tests.faults.people.fields.scenes import SCENES
from tests.faults.people.fields.trials import all_trials
from tests.faults.people.stories import KINDS
from tests.faults.points import Point
from tests.faults.suite import ground_in
from tests.support.labs import running_lab

JOBS, PATIENCE = 6, 60


def main() -> int:
    command = Command(__package__, list(SCENES), JOBS, PATIENCE)
    options, sites = command.options, command.ledger.directory / "sites"
    trials = [each for each in all_trials() if each.entry.scene in options.stories]

    def attempt(points: list[Point], report: Report) -> None:
        with running_lab(simulate=True) as lab, ground_in(lab, sites, watched=KINDS) as ground:
            running.run(ground, trials, set(points), options.jobs, options.patience, report)

    return command.run([each.point(step) for each in trials for step in each.steps], attempt)


sys.exit(main())
