"""The contract, against the stand-in."""

import pytest

from tests.support import stargate
from tests.support.cluster import Cluster, datacenter, racks
from tests.support.module_stack import module_stack  # noqa: F401


@pytest.fixture(scope="module")
def served(kube, stack):
    stack.start(*stargate.SERVICES)
    spec = {"stargate": {"enabled": True, "size": 2}}
    cluster = Cluster(kube, stack.namespace)
    ring = datacenter(size=2, racks=racks("a", "b"))
    return cluster.create(ring, spec=spec, version="4.0.0", clusterName='Shop "$(é)" $$').ready()


class TestStandIn(stargate.Contract):
    pass
