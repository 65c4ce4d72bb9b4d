"""Each oracle reports a violation without a protection, at a point that passes with it."""

import pytest

from tests.faults.guard import Guard, tree_without
from tests.faults.people import at_rest
from tests.faults.people.attempt import COPY, QUORUM, READY, RESTART
from tests.faults.people.stories import KINDS, RING_ALONE
from tests.faults.suite import ROOT, ground_in
from tests.faults.table import describe

pytestmark = pytest.mark.timeout(600)

MEMBER = "Pod demo-dc1-b-0"
RETAINING = Guard(
    "shared/api/destruction.py", ' and owner["spec"].get("deletionPolicy") == "Delete"', ""
)
ANNOTATING = Guard(
    "services/cassandra/observe/observer.py",
    "await find_lost_annotations(self._kube, snapshot)",
    "{}",
)
LABELLING = Guard(
    "services/cassandra/planning/resources/convergence.py", "*relabelling.label_steps(state),", ""
)
EXPOSURES = {
    (COPY,): (RETAINING, "delete", "K8ssandra demo"),
    (QUORUM, RESTART): (ANNOTATING, "bare", MEMBER),
    (READY,): (LABELLING, "strip-labels", MEMBER),
}


def run(lab, directory, tree, deeds, patience):
    results, trials = [], [at_rest.trial_of(RING_ALONE, *each) for each in deeds]
    with ground_in(lab, directory, tree, KINDS) as ground:
        at_rest.run(ground, trials, 1, patience, results.append)
    assert len(results) == len(trials)
    return results


def test_the_points_pass_with_every_protection(lab, tmp_path):
    results = run(lab, tmp_path, ROOT, [deed for _, *deed in EXPOSURES.values()], patience=120)
    assert [describe(each) for each in results if each.violations] == []


@pytest.mark.parametrize("oracles", EXPOSURES, ids=" and ".join)
def test_a_violation_is_reported_without(lab, tmp_path, oracles):
    guard, *deed = EXPOSURES[oracles]
    tree = tree_without([guard], tmp_path / "tree")
    (result,) = run(lab, tmp_path, tree, [deed], patience=30)
    print(describe(result))
    assert set(oracles) <= {each.oracle for each in result.violations}
