"""Reads a cluster, its Cassandra pods and its ring record from the API server."""

from services.cli.errors import CommandError
from services.cli.text import suggestion
from shared.api.kinds import CONFIG_MAP, K8SSANDRA, POD
from shared.api.labels import component_selector
from shared.api.names import record_name
from shared.api.objects import Key, Obj, key_of, name_of
from shared.api.record import RingRecord, read_record
from shared.kube.client import Kube
from shared.kube.errors import ApiError


async def find_cluster(kube: Kube, namespace: str | None, name: str) -> Obj:
    key = Key(namespace or kube.namespace, name)
    if cluster := await kube.get(K8SSANDRA, key):
        return cluster
    try:
        others = [key_of(each) for each in await kube.list(K8SSANDRA)]
    except ApiError:
        others = []  # this user may not look that far
    elsewhere = [each.namespace for each in others if each.name == name]
    hint = (
        f" There is one in {elsewhere[0]}: add -n {elsewhere[0]}."
        if elsewhere
        else suggestion(name, (each.name for each in others if each.namespace == key.namespace))
    )
    raise CommandError(
        f"there is no K8ssandra {name} in namespace {key.namespace}."
        + (hint or " `ringkeeper status -A` lists them all.")
    )


async def cassandra_pods(kube: Kube, cluster: Obj) -> list[Obj]:
    key = key_of(cluster)
    pods = await kube.list(POD, key.namespace, component_selector(key.name, "cassandra"))
    return sorted(pods, key=name_of)


async def ring_record(kube: Kube, cluster: Key) -> RingRecord | None:
    key = Key(cluster.namespace, record_name(cluster.name))
    config_map = await kube.get(CONFIG_MAP, key)
    try:
        return read_record(config_map) if config_map else None
    except ValueError:
        raise CommandError(
            f"the ring record in ConfigMap {key} is damaged, or comes from a later release of "
            "Ringkeeper than this command"
        ) from None
