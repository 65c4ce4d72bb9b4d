"""The sidecar reads a backup that Medusa's real library has laid out as under K8ssandra."""

import json
from pathlib import Path

import pytest

from services.cassandra.node.sidecar.volume import Places
from services.lab.commands import run
from services.lab.extras import medusa
from shared.api.sidecar import Result
from tests.unit.medusa.test_restore_loading import TABLE

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]  # it may have to install Medusa

ROOT = Path(__file__).parents[3]
# Members are named after their pods, and each one's token map has only its own datacenter.
EAST = {
    "shop-east-default-sts-0": {"tokens": [7, -3], "is_up": True, "rack": "default", "dc": "east"},
    "shop-east-default-sts-1": {"tokens": [1, 9], "is_up": True, "rack": "default", "dc": "east"},
}
WEST = {"shop-west-r1-sts-0": {"tokens": [2, 4], "is_up": True, "rack": "r1", "dc": "west"}}
PODS = [*EAST, *WEST]


def test_a_backup_of_two_datacenters_is_listed_described_and_fetched(tmp_path):
    volume = tmp_path / "volume"
    for folder in ("ringkeeper", "data/system/local-1"):
        (volume / folder).mkdir(parents=True)
    (volume / "data/system/local-1/nb-1-big-Data.db").touch()
    order = {"id": "r1", "backup": "monday", "tag": "before-r1", "reserve": 0}
    asked = {
        "folder": str(tmp_path),
        "tokenmaps": [EAST, WEST],
        "schema": "CREATE KEYSPACE shop",
        "statistics": str(Path(__file__).parent / "samples/orders-Statistics.db"),
        "fetch": order | {"sources": PODS, "tables": [TABLE]},
    }
    env = {"PYTHONPATH": str(ROOT / "services/cassandra/node"), "TMPDIR": str(tmp_path)}
    script = ROOT / "tests/support/k8ssandra_backup.py"
    output = run(medusa.python(), "-P", script, env=env, stdin=json.dumps(asked))
    answers = {verb: Result.model_validate(each) for verb, each in json.loads(output).items()}

    assert (
        tmp_path / "bucket/shop/index/backup_index/monday" / f"tokenmap_{PODS[0]}.json"
    ).exists()
    (stored,) = answers["catalog"].backups
    assert (stored.name, stored.fault, stored.files) == ("monday", None, 48)
    assert [(p.name, p.datacenter, p.rack, p.tokens) for p in answers["inspect"].parts] == [
        (PODS[0], "east", "default", (-3, 7)),
        (PODS[1], "east", "default", (1, 9)),
        (PODS[2], "west", "r1", (2, 4)),
    ]
    assert {(p.version, p.host_id) for p in answers["inspect"].parts} == {("4.1.10", None)}
    assert answers["contents"].cql == asked["schema"]
    assert all(answers["contents"].sizes[pod]["shop.orders"] for pod in PODS)
    fetched = sorted(Places(volume).download.rglob("*-Data.db"))
    assert [each.read_text() for each in fetched] == [f"rows of {pod}" for pod in PODS]
