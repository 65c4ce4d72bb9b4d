"""Enumerate the fault points from a clean run, try each, and print a table."""

import sys

from tests.faults.command import Command
from tests.faults.points import enumerate_points
from tests.faults.suite import Suite, ground_in
from tests.faults.workloads import STORIES
from tests.support.labs import running_lab


def main() -> int:
    names = [each.name for each in STORIES]
    command = Command(__package__, names, Suite.jobs, Suite.patience, Suite.together)
    options, ledger = command.options, command.ledger
    with running_lab(simulate=True) as lab, ground_in(lab, ledger.directory / "sites") as ground:
        suite = Suite(ground, options.jobs, options.patience, options.together)
        stories = [each for each in STORIES if each.name in options.stories]
        clean = ledger.clean_runs(stories, suite.record)
        return command.run(
            enumerate_points(clean), lambda points, report: suite.run(points, clean, report)
        )


sys.exit(main())
