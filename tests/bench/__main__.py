"""`make bench`: measure, and print one table. It fails if a part could not be measured."""

import argparse
import os
import platform
import sys
import time
import traceback
from collections.abc import Coroutine, Iterator
from pathlib import Path

import psutil
import uvloop

from services.cassandra.planning.planner import IDLE_POLL
from tests.bench import edits, fleet, idle_pass, large, real, steps, transfers
from tests.bench.results import Results, Row

PARTS = (
    *("edits", "load", "creation", "restart", "idle", "memory", "ring", "ring-at-once", "roll"),
    *("steps", "idle-pass", "large-ring", "rack-roll", "neighbour", "transfers"),
)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tests.bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    add("--samples", type=_at_least(1), default=60, help="close edits; a quarter as many rested")
    add("--load", type=_at_least(1), default=200, help="clusters created beside the edits")
    add("--clusters", type=_at_least(fleet.SCALE), default=500, help="the size of the fleet")
    add("--idle-seconds", type=_at_least(1), default=300, help="how long the fleet rests")
    add("--real-nodes", type=_at_least(2), default=6, help="members of the real ring")
    members = _at_least(len(large.RACKS))
    add("--idle-members", type=_at_least(3 * idle_pass.SCALE), default=1000, help="for idle-pass")
    add("--idle-gap", type=_at_least(1), default=int(IDLE_POLL), help="seconds between its passes")
    add("--ring-members", type=members, default=100, help="for large-ring")
    add("--roll-members", type=members, default=30, help="for rack-roll")
    add("--start-seconds", type=_at_least(1), default=3, help="of a member, in its slower rolls")
    add("--neighbour-members", type=members, default=300, help="of the ring that rolls beside it")
    add("--megabytes", type=_at_least(1), default=1000, help="of the table, for transfers")
    add("--rounds", type=_at_least(1), default=3, help="of each of its transfers")
    add("--json", type=Path, default=Path("bench.json"), help="where the raw figures go")
    return parser.parse_args()


def _at_least(least: int):
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def measurements(results: Results, chosen: argparse.Namespace) -> Iterator[tuple[str, Coroutine]]:
    parts = set(chosen.only)
    if parts & {"edits", "load"}:
        load = chosen.load if "load" in parts else 0
        rested = "edits" in parts
        yield "edits", edits.measure(results, samples=chosen.samples, rested=rested, load=load)
    if parts & {"creation", "restart", "idle", "memory"}:
        yield "fleet", fleet.measure(results, parts, chosen.clusters, chosen.idle_seconds)
    if parts & {"ring", "ring-at-once", "roll"}:
        yield "real ring", real.measure(results, parts, chosen.real_nodes)
    if "steps" in parts:
        yield "steps", steps.measure(results)
    if "idle-pass" in parts:
        yield "idle pass", idle_pass.measure(results, chosen.idle_members, chosen.idle_gap)
    if "large-ring" in parts:
        yield "large ring", large.measure_creation(results, chosen.ring_members)
    if "rack-roll" in parts:
        yield "rack roll", large.measure_rolls(results, chosen.roll_members, chosen.start_seconds)
    if "neighbour" in parts:
        members = chosen.neighbour_members
        yield "neighbour", large.measure_neighbour(results, members, chosen.samples)
    if "transfers" in parts:
        yield "transfers", transfers.measure(results, chosen.megabytes, chosen.rounds)


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
    )


def main() -> int:
    chosen, durations = options(), {}
    results = Results(raw={"hardware": hardware(), "seconds": durations})
    for name, measurement in measurements(results, chosen):
        started = time.monotonic()
        try:
            uvloop.run(measurement)
        except Exception:  # the other parts' figures are still worth having
            traceback.print_exc()
            results.add(Row(f"The rest of the {name} part, which failed", None, ""))
        finally:
            durations[name] = time.monotonic() - started
            results.save(chosen.json)
    minutes = sum(durations.values()) / 60
    print(f"\n{results.table()}\n\n{hardware()}; {minutes:.0f} min. Raw figures: {chosen.json}")
    return int(any(row.figure is None for row in results.rows))


if __name__ == "__main__":
    sys.exit(main())
