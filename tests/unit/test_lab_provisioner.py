"""The lab's local volumes."""

from unittest.mock import Mock

import pytest

from services.lab.provisioner import PROVISIONED_BY, PROVISIONER, Provisioner


@pytest.mark.parametrize(("maker", "grows"), [(PROVISIONER, True), ("another", False)])
def test_a_claim_that_took_a_saved_volume_grows_if_the_volume_is_ours(tmp_path, maker, grows):
    volume = {"metadata": {"name": "saved", "annotations": {PROVISIONED_BY: maker}}, "spec": {}}
    kube = Mock(**{"find.return_value": volume, "patch.return_value": volume})
    claim = {
        "metadata": {"name": "data", "namespace": "shop", "uid": "1"},
        "spec": {"volumeName": "saved", "resources": {"requests": {"storage": "2Gi"}}},
        "status": {"phase": "Bound", "capacity": {"storage": "1Gi"}},
    }
    Provisioner(kube, tmp_path).on_claim(claim)
    assert kube.patch.called == grows
