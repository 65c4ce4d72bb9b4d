"""Results on disk, one line each, so that a run can be resumed and shards can be added up."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from tests.faults.oracles import Outcome, Violation
from tests.faults.points import Point
from tests.faults.suite import ROOT
from tests.faults.touring import Result
from tests.faults.workloads import Story

TRIES = 3  # for a point whose call does not come, as timing may have it


def source_digest() -> str:
    """Results hold for one state of the product and the harness."""
    digest = hashlib.sha256()
    for folder in ("services", "shared", "tests/faults", "tests/support"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class Ledger:
    def __init__(self, directory: Path, shard: str = "all") -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self._file = directory / f"results-{shard}.jsonl"
        self._lock = threading.Lock()
        self.results = [
            _read(line)
            for path in sorted(directory.glob("results-*.jsonl"))
            for line in path.read_text().splitlines()
            if line.endswith("}")  # else it was cut short
        ]

    def clean_runs(
        self, stories: Sequence[Story], record: Callable[[list[Story]], dict[str, Outcome]]
    ) -> dict[str, Outcome]:
        """Each workload's outcome without faults, recorded now unless that was done before."""

        def recorded(new: list[str]) -> dict[str, dict]:
            found = record([each for each in stories if each.workloads[0].name in new])
            return {name: asdict(each) for name, each in found.items()}

        known = self.kept("recording", [each.workloads[0].name for each in stories], recorded)
        names = (each.name for story in stories for each in story.workloads)
        return {name: Outcome(**known[name]) for name in names}

    def kept(self, name: str, keys: Sequence[str], make: Callable[[list[str]], dict]) -> dict:
        """A JSON object that every shard shares. `make` adds the keys that it lacks."""
        path = self.directory / f"{name}.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        if new := [each for each in keys if each not in known]:
            known |= make(new)
            (draft := self._file.with_suffix(".draft")).write_text(json.dumps(known, indent=1))
            draft.rename(path)
        return known

    def add(self, result: Result) -> None:
        with self._lock, self._file.open("a") as file:
            self.results.append(result)
            file.write(f"\n{json.dumps(asdict(result))}")

    def verdicts(self) -> dict[Point, str]:
        """`violated`, `passed` or `not reached`. A violation is never withdrawn."""
        tries = Counter(each.point for each in self.results)
        return (
            {point: "not reached" for point, count in tries.items() if count >= TRIES}
            | {each.point: "passed" for each in self.results if each.struck}
            | {each.point: "violated" for each in self.results if each.violations}
        )

    def pending(self, points: Sequence[Point]) -> list[Point]:
        verdicts = self.verdicts()
        return [each for each in points if each not in verdicts]


def _read(line: str) -> Result:
    fields = json.loads(line)
    violations = [Violation(**each) for each in fields["violations"]]
    return Result(**fields | {"point": Point(**fields["point"]), "violations": violations})
