import pytest

from tests.support.machines import Fleet, lab_classes


@pytest.fixture
def fleet(lab, kube, namespace, stack):
    with lab_classes(lab, stack):
        yield Fleet(kube, namespace)
