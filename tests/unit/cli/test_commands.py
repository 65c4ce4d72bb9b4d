"""What the commands do before they need a cluster."""

import json
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from services.cli.cqlsh import has_own_login
from services.cli.main import COMMANDS, build
from services.cli.text import parse_seconds, printable, span
from shared.api.crds import all_crds
from tests.support.console import ringkeeper

ROOT = Path(__file__).parents[3]


def test_the_committed_crds_are_the_models():
    printed = ringkeeper("crds").stdout
    assert list(yaml.safe_load_all(printed)) == all_crds()
    assert (ROOT / "deploy/crds/ringkeeper.yaml").read_text() == printed, "run `make crds`"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as ended:
        build([name])([name, "--help"], prog_name="ringkeeper")
    assert ended.value.code == 0
    assert f"ringkeeper {name}" in capsys.readouterr().out


def test_validate_loads_no_client():
    code = "import sys, services.cli.main as m; m.build(['validate']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "services.cli.validate" in loaded
    assert not {"aiohttp", "kubernetes_asyncio", "nats", "cassandra"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["run", "wacher"], 2, "Did you mean watcher?"),
        (["task", "repiar", "shop"], 2, "Did you mean repair?"),
        (["task", "restart", "shop", "--keyspace", "a"], 2, "--keyspace is only for"),
        (["task", "replace", "shop"], 2, "needs --pod"),
        (["task", "removesite", "shop"], 2, "needs --datacenter"),
        (["task", "removesite", "shop", "--datacenter", ""], 2, "not a valid lostDatacenters"),
        (["task", "removesite", "shop", "--datacenter", "a", "--rack", "b"], 2, "takes no"),
        (["task", "repair", "shop", "--datacenter", "a", "--datacenter", "b"], 2, "more than once"),
        (["task", "restart", "shop", "--pod", ""], 2, "not a valid pod"),
        (["wait", "shop", "--timeout", "soon"], 2, "not a duration"),
        (["validate", "-f", "absent.yaml"], 1, "cannot read absent.yaml"),
        (["status", "--kubeconfig", "absent"], 1, "no kubeconfig at absent"),
    ],
)
def test_a_mistake_is_named(arguments, code, words):
    assert words in ringkeeper(*arguments, expect=code).stderr


def test_a_bad_setting_is_named_and_not_quoted():
    done = ringkeeper("run", "all", env={"RINGKEEPER_NATS_URL": "http://me:hunter2@x"}, expect=2)
    assert "RINGKEEPER_NATS_URL" in done.stderr
    assert "hunter2" not in done.stderr


def test_an_absent_api_server_is_named(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unheard.getsockname()[1]}"
        config = {
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
        (path := tmp_path / "config").write_text(json.dumps(config))
        done = ringkeeper("status", "--kubeconfig", path, "--context", "x", expect=1)
    assert f"no answer from the API server at {server}" in done.stderr


def test_validate_reads_stdin_and_shows_escapes_as_text():
    demo = (ROOT / "deploy/examples/demo.yaml").read_text()
    assert "K8ssandra demo is valid" in ringkeeper("validate", "-f", "-", stdin=demo).stdout
    done = ringkeeper("validate", "-f", "-", stdin=demo + '"\\e[2J": 1\n', expect=1)
    assert r"\x1b[2J: unknown field" in done.stderr


@pytest.mark.parametrize("flag", ["-u", "-ualice", "--username=alice", "--user", "--cred"])
def test_a_login_of_ones_own_is_known_however_it_is_spelt(flag):
    assert has_own_login(["-e", "DESCRIBE CLUSTER", flag])
    assert not has_own_login(["-e", "DESCRIBE CLUSTER", "--cqlshrc", "rc", "--color"])


def test_wording():
    assert printable("é\n b\x1b[0m\x9b\u202e") == r"é b\x1b[0m\x9b\u202e"
    assert [parse_seconds(each) for each in ("0", "90", "1h30m", "1.5s")] == [0, 90, 5400, 1.5]
    spans = [span(timedelta(seconds=each)) for each in (-1, 59, 61, 3601, 90061)]
    assert spans == ["0s", "59s", "1m1s", "1h", "1d1h"]
