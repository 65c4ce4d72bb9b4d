"""The superuser's Secret as a secret manager treats it, in either kind of lab."""

from services.cassandra.model.schema import literal
from shared.api import kinds, names
from shared.cql.credentials import Credentials
from tests.support.data import outcome


def put_login(cluster, secret, login, ending=""):
    """`ending` is what echo or an editor would add to each value."""
    values = {"username": login.username + ending, "password": login.password + ending}
    obj = {"metadata": {"name": secret}, "stringData": values}
    cluster.kube.apply(kinds.SECRET, obj, cluster.namespace)
    return login


def delete_secret(cluster, name):
    cluster.kube.delete(kinds.SECRET, name, cluster.namespace)


def operator_login(cluster) -> Credentials:
    return cluster.credentials(names.operator_name(cluster.name))


def takes_over(cluster, new, former):
    """Wait until `new` is a superuser's login, and `former` no login at all."""
    read = f"SELECT role FROM system_auth.roles WHERE role = {literal(new.username)}"
    cluster.until(lambda: outcome(cluster, new, read) == "done")
    cluster.until(lambda: outcome(cluster, former) == "refused")
    cluster.ready()
    return new
