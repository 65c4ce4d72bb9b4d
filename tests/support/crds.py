"""Other projects' CRDs in a lab."""

from contextlib import contextmanager

from shared.api.kinds import CRD
from shared.api.objects import has_condition, name_of
from tests.support.waiting import eventually


def install(kube, crds):
    for crd in crds:
        kube.create(CRD, crd)
    for crd in crds:
        eventually(lambda crd=crd: _is_served(kube, crd))


@contextmanager
def installed(kube, crds):
    try:
        install(kube, crds)
        yield
    finally:
        for crd in crds:
            kube.delete(CRD, name_of(crd))
        eventually(lambda: not any(kube.find(CRD, name_of(crd)) for crd in crds))


def _is_served(kube, crd):
    """Ringkeeper chooses for good by discovery, which learns of a CRD after it is established."""
    assert has_condition(kube.get(CRD, name_of(crd)), "Established")
    spec = crd["spec"]
    version = next(each["name"] for each in spec["versions"] if each["storage"])
    served = kube.request("GET", f"/apis/{spec['group']}/{version}")["resources"]
    return spec["names"]["plural"] in {each["name"] for each in served}
