"""Real programs beside simulated nodes. Each module has a lab of its own, in a private network.

There they can listen as they would in a pod, and can reach nothing but the lab.
"""

import subprocess
from pathlib import Path

import pytest

from services.lab import network
from services.lab.host import why_no_real_nodes
from tests.support.labs import running_lab


@pytest.fixture(scope="module")
def _inside_lab_network():
    if reason := why_no_real_nodes():
        pytest.skip(f"NOT TESTED WITH THE REAL PROGRAMS. No private network here: {reason}")
    command = ["unshare", "--net", "sh", "-ec", "ip link set lo up; echo up; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"up\n"
        with network.entered(Path(f"/proc/{holder.pid}/ns/net")):
            yield
        holder.kill()


@pytest.fixture(scope="module")
def lab(_inside_lab_network):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RINGKEEPER_TEST_LAB", raising=False)
        with running_lab(simulate=True) as lab:
            yield lab


@pytest.fixture(scope="module")
def kube(lab):
    return lab.kube
