"""What the harness's commands share: their options, and running points until each has a verdict."""

import argparse
import logging
import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tests.faults.ledger import Ledger, source_digest
from tests.faults.points import Point
from tests.faults.suite import ROOT
from tests.faults.table import describe, table
from tests.faults.touring import Result

Report = Callable[[Result], None]


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def _pattern(text: str) -> re.Pattern:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


class Command:
    def __init__(
        self, module: str, stories: Sequence[str], jobs: int, patience: float, together: int = 0
    ) -> None:
        parser = argparse.ArgumentParser(prog=f"python -m {module}")
        add = parser.add_argument
        add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="one of N parts")
        add("--only", type=_pattern, default="", metavar="REGEX", help="points whose name matches")
        add("--stories", nargs="+", choices=stories, default=stories, help="record and run these")
        add("--state", type=Path, help="where results are kept; by default under .faults")
        add("--jobs", type=int, default=jobs, help="namespaces at a time")
        add("--patience", type=float, default=patience, help="seconds before work counts as stuck")
        if together:
            add("--together", type=int, default=together, help="points in a run of a workload")
        add("--list", action="store_true", help="print the points, and run none")
        self.options, self._started = parser.parse_args(), time.monotonic()
        self._told: set[object] = set()
        logging.disable(logging.ERROR)  # the witness's, of each restart of the API server
        state = self.options.state or ROOT / ".faults" / source_digest() / module
        self.ledger = Ledger(state.resolve(), "{}-of-{}".format(*self.options.shard))

    def run(self, every: Iterable[Point], attempt: Callable[[list[Point], Report], None]) -> int:
        """`attempt` gives each point at most one try. The result is the exit code."""
        options, ledger = self.options, self.ledger
        points = [p for p in every if p.is_in_shard(*options.shard) and options.only.search(str(p))]
        if options.list or not points:
            print("\n".join(map(str, points)) or "No point matches. --list prints them all.")
            return 0 if points else 2
        left = len(ledger.pending(points))
        print(f"{len(points)} points, {left} to run; see {ledger.directory}", flush=True)
        # A workload that fails without any fault bars the way to those after it.
        while pending := ledger.pending(points):
            tried = self._tries(pending)
            attempt(pending, self._report)
            if self._tries(pending) == tried:
                break
        return self._summarize(points)

    def _tries(self, points: Iterable[Point]) -> int:
        wanted = set(points)
        return sum(each.point in wanted for each in self.ledger.results)

    def _report(self, result: Result) -> None:
        self.ledger.add(result)
        if result.violations:
            print(self._describe(result), flush=True)
        if (runs := len(self.ledger.results)) % 100 == 0:
            print(f"{runs} tries, {time.monotonic() - self._started:.0f} s", flush=True)

    def _describe(self, result: Result) -> str:
        """Points that shared a run share what it found."""
        found = result.evidence, tuple(result.violations)
        is_repeat = found in self._told
        self._told.add(found)
        return f"VIOLATED {result.point}, in the same run" if is_repeat else describe(result)

    def _summarize(self, points: Sequence[Point]) -> int:
        verdicts = self.ledger.verdicts()
        print(f"\n{table(points, verdicts, 'workload')}\n\n{table(points, verdicts, 'fault')}\n")
        for point in (each for each in points if verdicts.get(each) == "not reached"):
            print(f"NOT REACHED {point}")
        violated = [each for each in self.ledger.results if each.violations]
        self._told.clear()
        for result in violated:
            print(self._describe(result))
        passed = sum(verdicts.get(each) == "passed" for each in points)
        took = (time.monotonic() - self._started) / 60
        print(f"{passed} of {len(points)} passed and {len(violated)} violated, in {took:.1f} min")
        return 1 if violated or self.ledger.pending(points) else 0
