"""The results, for a person."""

from collections import Counter
from collections.abc import Mapping, Sequence

from tests.faults.points import Point
from tests.faults.touring import Result

_COLUMNS = ("passed", "violated", "not reached", "not run")


def table(points: Sequence[Point], verdicts: Mapping[Point, str], by: str) -> str:
    rows: dict[str, Counter[str]] = {}
    for point in points:
        rows.setdefault(getattr(point, by), Counter())[verdicts.get(point, "not run")] += 1
    rows["all"] = sum(rows.values(), Counter())
    lines = [(by, "points", *_COLUMNS)]
    lines += [(name, row.total(), *(row[each] for each in _COLUMNS)) for name, row in rows.items()]
    return "\n".join(f"{name:<20}" + "".join(f"{c:>13}" for c in cells) for name, *cells in lines)


def describe(result: Result) -> str:
    lines = [f"    {each.oracle}: {each.detail}" for each in result.violations[:12]]
    return "\n".join([f"VIOLATED {result.point}", *lines, f"    see {result.evidence}"])
