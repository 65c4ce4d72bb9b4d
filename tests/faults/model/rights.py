"""What the chart lets the cassandra service do. A lab's harness runs it as an administrator."""

from pathlib import Path

import yaml

_TABLE = Path(__file__).parents[3] / "deploy/chart/files/services.yaml"
_SERVICE = yaml.safe_load(_TABLE.read_text())["cassandra"]
GRANTED = frozenset(
    (verb, resource)
    for scope in ("everywhere", "namespaced", "cluster")
    for rule in _SERVICE[scope]
    for verb in rule["verbs"]
    for resource in rule["resources"]
)


def require(verb, resource):
    assert (verb, resource) in GRANTED, f"the chart grants no right to {verb} {resource}"
