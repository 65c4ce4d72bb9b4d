"""The tables of tests/guards still point at code, without waiting for that long suite."""

import pytest

from tests.guards.guard import ROOT
from tests.guards.tables import GUARDS


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_guard_stands_once_in_its_file_and_its_test_exists(guard):
    assert (ROOT / guard.file).read_text().count(guard.present) == 1
    file, expression = guard.test.split()
    assert expression in (ROOT / file).read_text()
