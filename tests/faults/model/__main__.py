"""python -m tests.faults.model: every deed at every step of every operation, on the model."""

import argparse
import gc
import re
import sys
import time
from collections import Counter
from pathlib import Path

from tests.faults.model import stand_ins
from tests.faults.model.operations import OPERATIONS
from tests.faults.model.sweep import Recording, sample

FAMILIES = (
    *("delete", "replace", "strip", "change"),
    *("refuse", "extend", "undo", "crash", "wipe", "power-off"),
)


def main():
    arguments = _arguments()
    shard, shards = map(int, arguments.shard.split("/"))
    operations = [
        each
        for each in OPERATIONS[shard - 1 :: shards]
        if not arguments.operation or each.name in arguments.operation
    ]
    rows, failed = [], 0
    failures = arguments.again.read_text() if arguments.again else ""
    gc.freeze()
    gc.set_threshold(50_000)
    with stand_ins.installed():
        for operation in operations:
            recording, counts, violations = Recording(operation), Counter(), 0
            points = [p for p in recording.points() if re.search(arguments.only, p.name)]
            if arguments.again:
                points = [each for each in points if f"FAILED {each.name} -> " in failures]
            if arguments.sample:
                points = sample(points, arguments.sample, arguments.seed)
            for point in points:
                counts[point.deed.family] += 1
                if arguments.list:
                    print(point.name)
                    continue
                world, violation = point.run(whole=arguments.whole)
                if violation:
                    violations += 1
                    print(f"FAILED {point.name} -> {violation}", flush=True)
                if arguments.story:
                    print(point.name, world.story(), sep="\n")
            figures = [*(counts[each] for each in FAMILIES), counts.total(), violations]
            rows.append([operation.name, len(recording.steps), *figures])
            failed += violations
            print(f"{operation.name}: done after {time.process_time():.0f} s", flush=True)
    _print_table(rows)
    print(f"\n{time.process_time():.0f} s of processor time")
    return 1 if failed or not any(row[-2] for row in rows) else 0


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.model", description=__doc__)
    names = [each.name for each in OPERATIONS]
    parser.add_argument("operation", nargs="*", help=f"of {', '.join(names)}; none: all")
    parser.add_argument("--only", default="", help="a pattern that a point's name must contain")
    parser.add_argument("--again", type=Path, help="an earlier run's output: run what failed there")
    parser.add_argument("--sample", type=int, help="run only so many points of each operation")
    parser.add_argument("--seed", type=int, default=1, help="of the sample")
    parser.add_argument("--list", action="store_true", help="name the points, and run none")
    parser.add_argument("--shard", default="1/1", help="K/N: every Nth operation, from the Kth")
    parser.add_argument("--story", action="store_true", help="print what happened in each run")
    parser.add_argument("--whole", action="store_true", help="end no run at a known state")
    return parser.parse_args()


def _print_table(rows):
    totals = ["all", *map(sum, list(zip(*rows, strict=True))[1:])]
    table = [["operation", "steps", *FAMILIES, "points", "violations"], *rows, totals]
    for name, *figures in table:
        print(f"{name:<18}", *(f"{each:>10}" for each in figures))


if __name__ == "__main__":
    sys.exit(main())
