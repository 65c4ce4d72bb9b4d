"""How `ringkeeper cqlsh` starts, and the login that it takes from the superuser's Secret."""

import base64
import subprocess
import sys
from types import SimpleNamespace

import pytest

from services.cli.cqlsh import _START_CQLSH, _superuser
from services.cli.errors import CommandError
from shared.api import kinds
from shared.api.record import DATA_KEY, SuperuserRecord
from tests.unit.ring.world import scenes

CLUSTER = {"metadata": {"namespace": "ns", "name": "shop"}, "spec": {"cassandra": {}}}
# In place of a session, the one thing that cqlsh does with the server's release.
MEET_A_SERVER = """
import types, cqlshlib.__main__, cqlshlib.cqlshmain as cqlsh
assert cqlsh.Shell.check_build_versions
shell = types.SimpleNamespace(connection_versions={"build": "5.0.6"})
cqlshlib.__main__.main = lambda: cqlsh.Shell.check_build_versions(shell)
"""


def kube_with(record=None, **values):
    data = {key: base64.b64encode(value).decode() for key, value in values.items()}
    stored = record and {"data": {DATA_KEY: record.encode()}}

    async def get(kind, _):
        return {"data": data} if kind == kinds.SECRET else stored

    return SimpleNamespace(get=get)


async def test_what_echo_added_is_left_out():
    login = await _superuser(kube_with(username=b"boss\n", password=b"p w\r\n"), CLUSTER)
    assert login.splitlines()[1:] == ["username = boss", "password = p w"]


async def test_a_secret_with_other_keys_is_refused_with_the_cause():
    with pytest.raises(CommandError, match="shop-superuser has no key username, only user"):
        await _superuser(kube_with(user=b"boss"), CLUSTER)


async def test_no_login_is_tried_that_is_known_to_fail():
    superuser = SuperuserRecord(secret="shop-superuser", roles=(), verbatim=True)
    record = scenes.ready().record.copy_with(superuser=superuser)
    with pytest.raises(CommandError, match="includes the line break"):
        await _superuser(kube_with(record, username=b"boss", password=b"pw\n"), CLUSTER)


def test_another_patch_release_adds_nothing_to_the_output(tmp_path):
    command = [sys.executable, "-c", MEET_A_SERVER + _START_CQLSH]
    assert subprocess.check_output(command, env={"HOME": str(tmp_path)}, text=True) == ""
