"""The tables of tests/faults/people/fields keep up with the CRDs, and agree with `validate`."""

import re

from tests.faults.people.fields.schema import all_fields
from tests.faults.people.fields.tables import ENTRIES
from tests.faults.people.fields.trials import Action, all_trials, objections


def test_each_field_has_an_entry_and_each_entry_a_field():
    fields = set(map(str, all_fields()))
    assert sorted(fields - ENTRIES.keys()) == [], "add these to tests/faults/people/fields/tables"
    assert sorted(ENTRIES.keys() - fields) == [], "no CRD has these"


def verdicts(*actions):
    steps = ((trial, step) for trial in all_trials() for step in trial.steps)
    return [(str(t.point(s)), s.says, objections(t, s)) for t, s in steps if s.action in actions]


def test_validate_names_each_refused_value():
    found = verdicts(Action.REFUSED)
    assert [(point, said) for point, says, said in found if not re.search(says, said)] == []


def test_validate_accepts_each_good_value():
    assert [(point, said) for point, _, said in verdicts(Action.SET, Action.CHANGE) if said] == []
