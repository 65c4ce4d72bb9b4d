"""Each guard is switched off in a copy of the tree, and the test that names it must then fail."""

import subprocess
import sys

import pytest

from tests.guards.guard import tree_without
from tests.guards.tables import GUARDS


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_its_test_fails_without_it(guard, tmp_path):
    tree = tree_without([guard], tmp_path)
    file, expression = guard.test.split()
    command = [sys.executable, "-m", "pytest", file, "-k", expression, "-xq", "--timeout=25"]
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    assert "1 failed" in done.stdout, done.stdout
