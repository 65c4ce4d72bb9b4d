"""Backups and restores as a user sees them, in either kind of lab."""

import secrets
from dataclasses import dataclass

from services.cassandra.model.schema import literal
from shared.api import kinds, names
from shared.api.kinds import Kind
from shared.cql.client import Consistency
from tests.support.cluster import Cluster
from tests.support.data import put_password

SERVICES = ("watcher", "cassandra", "medusa", "aggregator")
ENABLED = {"medusa": {"enabled": True}}
S3_KEYS = "[default]\naws_access_key_id = {}\naws_secret_access_key = {}\n"


@dataclass
class Request:
    cluster: Cluster
    kind: Kind
    name: str

    def find(self):
        return self.cluster.kube.find(self.kind, self.name, self.cluster.namespace)

    def delete(self):
        self.cluster.kube.delete(self.kind, self.name, self.cluster.namespace)

    def discard(self):
        changes = {"spec": {"discard": True}}
        self.cluster.kube.patch(self.kind, self.name, changes, self.cluster.namespace)
        self.cluster.until(lambda: not self.find())

    def shows(self, *words, **fields):
        def shown():
            status = self.find()["status"]
            assert fields.items() <= status.items(), status
            assert all(word in status["message"] for word in words), status
            return status

        return self.cluster.until(shown)

    def ends(self, phase, *words):
        def ended():
            status = self.find()["status"]
            assert status["phase"] in ("Succeeded", "Failed"), status
            return status

        status = self.cluster.until(ended)
        assert status["phase"] == phase, status
        assert all(word in status["message"] for word in words), status
        return status


def back_up(cluster, name, **spec):
    return _create(cluster, kinds.RING_BACKUP, name, spec)


def restore(cluster, backup, **spec):
    name = f"restore-{secrets.token_hex(3)}"
    return _create(cluster, kinds.RING_RESTORE, name, {"backup": backup, **spec})


def medusa_reports(cluster, reason, *words):
    def reported():
        status = cluster.status()
        component = status["components"]["medusa"]
        assert component["reason"] == reason, component
        assert all(word in component["message"] for word in words), component
        return status

    return cluster.until(reported)


def create_table(cluster, keyspace, replicas):
    cluster.keyspace(keyspace, dc1=replicas)
    cluster.agree_on_schema()
    cluster.cql(f"CREATE TABLE {keyspace}.items (id int PRIMARY KEY, note text)")
    cluster.agree_on_schema()


def write(cluster, keyspace, ids):
    inserts = (f"INSERT INTO {keyspace}.items (id, note) VALUES ({i}, 'né {i}')" for i in ids)
    cluster.cql(*inserts, consistency=Consistency.ALL)


def read(cluster, keyspace):
    rows = cluster.cql(f"SELECT id, note FROM {keyspace}.items", consistency=Consistency.ALL)
    assert all(row["note"] == f"né {row['id']}" for row in rows)
    return sorted(row["id"] for row in rows)


def rotate_superuser(cluster, password):
    role = literal(cluster.superuser.username)
    cluster.cql(f"ALTER ROLE {role} WITH PASSWORD = {literal(password)}")
    put_password(cluster, names.superuser_name(cluster.name), password)


def _create(cluster, kind, name, spec):
    obj = {"metadata": {"name": name}, "spec": {"cluster": cluster.name, **spec}}
    cluster.kube.create(kind, obj, cluster.namespace)
    return Request(cluster, kind, name)
