"""cass-operator's CassandraDatacenters."""

from collections.abc import Mapping, Sequence
from typing import Any

from services.cli.conversion import jvm_options, settings
from services.cli.conversion.datacenters import (
    Datacenter,
    cassandra_spec,
    kubernetes_name,
    version_of,
)
from services.cli.conversion.fields import Field, agreed, filled, first_set
from services.cli.conversion.metadata import k8ssandra
from services.cli.conversion.pods import Pod, metadata_of, placement
from services.cli.conversion.reach import name_reach
from services.cli.conversion.users import roles
from shared.api.objects import Obj

_NEW_BUILDER = "cassandra.datastax.com/use-new-config-builder"
_NOT_CARRIED = {
    "configBuilderImage configBuilderResources": (
        "Ringkeeper's own init container writes the configuration"
    ),
    "disableSystemLoggerSidecar systemLoggerImage systemLoggerResources": (
        "Cassandra logs to its own container's output"
    ),
    "dockerImageRunsAsCassandra": "Cassandra runs as user 999; see platformAssignsUser",
    "replaceNodes": "run ringkeeper task replace",
    "rollingRestartRequested": "run ringkeeper task restart NAME",
    "forceUpgradeRacks": "a member that is down takes a change at once",
    "minReadySeconds": "Ringkeeper waits until the ring sees a member up",
}
_OTHER_SERVICES = "seedService additionalSeedService allpodsService nodePortService"


def convert_datacenters(roots: Sequence[Field], usernames: Mapping[str, str]) -> list[Obj]:
    """The K8ssandra for the datacenters of one ring, and a CassandraRole for each of its users."""
    specs = [root["spec"] for root in roots]
    cluster_name, *_ = [spec["clusterName"].required_text() for spec in specs]
    datacenters: list[Datacenter] = []
    for root in roots:
        datacenter = _datacenter(root, cluster_name)
        if datacenter.name in (each.name for each in datacenters):
            message = f"an earlier datacenter of {cluster_name} is named {datacenter.name} too"
            raise root["metadata"]["name"].refusal(message)
        datacenters.append(datacenter)
    name_reach(*specs)
    secrets = [spec["superuserSecretName"] for spec in specs]
    cassandra = dict(cassandra_spec(cluster_name, datacenters, secrets))
    listed = cassandra.pop("datacenters")
    cassandra |= {**_pace(specs), "datacenters": listed}
    name = kubernetes_name(cluster_name) or roots[0]["metadata"]["name"].required_text()
    cluster = k8ssandra(roots, name, {"cassandra": cassandra})
    return [cluster, *roles([spec["users"] for spec in specs], cluster, usernames)]


def _pace(specs: Sequence[Field]) -> dict[str, Any]:
    limits = [spec["maxUnavailable"] for spec in specs]
    for spec in specs:
        spec["canaryUpgradeCount"].drop_unless(1, "Ringkeeper's canary is one member")
        if isinstance(spec["maxUnavailable"].peek(), str):
            spec["maxUnavailable"].drop("set maxPodUnavailable, or concurrency: Rack")
    counts = [(each, None if isinstance(each.peek(), str) else each.number()) for each in limits]
    canaries = [(spec["canaryUpgrade"], spec["canaryUpgrade"].flag()) for spec in specs]
    return filled(
        {
            "maxPodUnavailable": agreed(counts, "maxPodUnavailable"),
            "upgrade": {"canary": True} if agreed(canaries, "upgrade.canary") else None,
        }
    )


def _datacenter(root: Field, cluster_name: str) -> Datacenter:
    spec = root["spec"]
    version, config = version_of(spec), spec["config"]
    if spec["configSecret"].text():
        raise spec["configSecret"].refusal(
            "the ring's tokens and logins depend on the settings in this Secret; put them in "
            "spec.config in its place"
        )
    spec.drop_each(_NOT_CARRIED)
    config.drop_each(
        {
            "dse-yaml": "it is for DSE",
            "logback-xml": "set config.logLevels",
            "10-write-prom-conf": "Ringkeeper has its own exporter; see prometheus",
        }
    )
    services = spec["additionalServiceConfig"]
    services.drop_each({_OTHER_SERVICES: "only the CQL Services take your metadata"})
    service_metadata = metadata_of(
        (spec["additionalLabels"], services["dcService"]["additionalLabels"]),
        (spec["additionalAnnotations"], services["dcService"]["additionalAnnotations"]),
    )
    # The newer builder starts from the image's own files, and so has Cassandra's defaults.
    has_old_builder = version.startswith(("3.", "4.0.")) and (
        root["metadata"]["annotations"][_NEW_BUILDER].peek() != "true"
    )
    return Datacenter(
        spec,
        name=first_set(spec["datacenterName"], root["metadata"]["name"]).required_text(),
        java=jvm_options.of_datacenter(config, version, is_g1_by_default=has_old_builder),
        settings=settings.read(
            config["cassandra-yaml"],
            version,
            cluster_name=cluster_name,
            auth=False,
            tokens=1 if has_old_builder else 16,
        ),
        pod=_pod(spec),
        may_share_hosts=spec["allowMultipleNodesPerWorker"],
        service_metadata=(services, service_metadata),
        node_labels=spec["nodeAffinityLabels"].mapping(),
    )


def _pod(spec: Field) -> Pod:
    metadata, source = spec["podTemplateSpec"]["metadata"], spec["podTemplateSpec"]["spec"]
    metadata.drop_each({"name namespace": "the StatefulSet names its pods"})
    pod = Pod(
        metadata=metadata_of(
            (metadata["labels"], spec["additionalLabels"]),
            (metadata["annotations"], spec["additionalAnnotations"]),
        )
    )
    account = first_set(
        spec["serviceAccountName"], spec["serviceAccount"], source["serviceAccountName"]
    )
    source["tolerations"].drop("cass-operator ignores it, and uses spec.tolerations")
    read = {
        "serviceAccountName": account.text(),
        "nodeSelector": first_set(spec["nodeSelector"], source["nodeSelector"]).mapping(),
        "tolerations": spec["tolerations"].take(),
        "affinity": placement(source["affinity"]),
        "topologySpreadConstraints": placement(source["topologySpreadConstraints"]),
    }
    pod.add(**read, **source.without(*read, "volumes", "containers", "initContainers"))
    pod.add_volumes(source["volumes"])
    pod.add_mounted_volumes(
        spec["storageConfig"]["additionalVolumes"],
        spec["config"]["cassandra-yaml"]["commitlog_directory"].peek(),
    )
    pod.add_containers(source)
    return pod
