import pytest

from shared.kube.client import Kube
from tests.system.core.rig import Objects, Rig


@pytest.fixture
def objects(kube, namespace):
    return Objects(kube, namespace)


@pytest.fixture
async def client(proxy):
    async with await Kube.connect(proxy.kubeconfig) as client:
        yield client


@pytest.fixture
async def rig(lab, stack, proxy):
    async with Rig(lab, stack) as rig:
        yield rig
