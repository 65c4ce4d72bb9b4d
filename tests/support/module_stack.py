"""A module that imports this fixture gives all of its tests one `stack`."""

import pytest

from tests.support.labs import fresh_namespace
from tests.support.stack import Stack


@pytest.fixture(scope="module", name="stack")
def module_stack(lab, kube, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stack")
    with fresh_namespace(kube) as namespace, Stack(lab, namespace, directory) as stack:
        yield stack
