"""The harness can fail: without each check against stale reads, it reports a violation.

The checks are layered, and a later one can hide the loss of an earlier. Those that would are
switched off too, and a control run shows that their loss alone does no harm at the same points.
"""

import re
from typing import NamedTuple

import pytest

from tests.faults.points import enumerate_points
from tests.faults.suite import Suite, ground_in
from tests.faults.table import describe
from tests.guards.guard import tree_without
from tests.guards.stale_reads import STALE_READS


class Exposure(NamedTuple):
    points: str  # a regular expression
    backstops: tuple[str, ...] = ()


EXPOSURES = {
    "list": Exposure("^create: stale-watcher"),
    "publish": Exposure("^create: second-watcher"),
    "regression": Exposure("^create: events-replayed"),
    "gap": Exposure("^create: events-lost"),
    "listed": Exposure("^(create|add-datacenter|backup): nats-wiped at the end"),
    "own write": Exposure("^create: lag"),
    "owner read": Exposure("^add-datacenter: lagging-spec", ("fence", "journal generation")),
    "owner proof": Exposure("^delete: stale-spec at the end"),
    "fence": Exposure("^add-datacenter: stale-spec at the end", ("journal generation",)),
    "journal generation": Exposure("^add-datacenter: stale-spec at the end", ("fence",)),
    "patch precondition": Exposure("^create: stale-view at journal (Form|Secur)"),
    "delete precondition": Exposure("^recreate: stale-view at the end"),
    "report": Exposure("^create: events-replayed"),
}


@pytest.fixture(scope="module")
def clean(lab, tmp_path_factory):
    with ground_in(lab, tmp_path_factory.mktemp("clean")) as ground:
        return Suite(ground).record(runs=1)


def test_every_check_has_an_exposure():
    assert EXPOSURES.keys() == STALE_READS.keys()


@pytest.mark.parametrize("guard", EXPOSURES)
def test_a_violation_is_reported_without(guard, lab, clean, tmp_path):
    exposure = EXPOSURES[guard]
    points = [each for each in enumerate_points(clean) if re.search(exposure.points, str(each))]

    def violated(*off):
        directory, results = tmp_path / str(len(off)), []
        tree = tree_without((STALE_READS[name] for name in off), directory / "tree")
        with ground_in(lab, directory, tree) as ground:
            Suite(ground, patience=20).run(points, clean, results.append)
        assert any(each.struck or each.violations for each in results)
        return [each for each in results if each.violations]

    if exposure.backstops:
        assert list(map(describe, violated(*exposure.backstops))) == []
    found = violated(guard, *exposure.backstops)
    assert found
    assert "harness" not in {each.oracle for result in found for each in result.violations}
    print(f"\nWithout {guard}: {found[0].point}: {found[0].violations[0]}")
