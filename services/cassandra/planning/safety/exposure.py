"""Settings that would open a member's port, or that Ringkeeper's own encryption would override."""

from collections.abc import Iterator

from services.cassandra.config import encryption, jmx
from services.cassandra.model.intent import levels_of
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Stall, Wait
from services.cassandra.planning.safety.intent_checks import CASSANDRA_CONTAINER, OPTIONS, SETTINGS
from shared.api import java_options, node
from shared.api.fault import Fault
from shared.api.k8ssandra import Cassandra, Inherited, K8ssandraSpec
from shared.api.tls import TlsStage


def faults(level: Inherited, spec: K8ssandraSpec) -> Iterator[Fault]:
    tls, remote = spec.cassandra.tls, spec.reaper.enabled
    settings = level.config.cassandra_yaml
    for problem in encryption.conflicts(settings, tls):
        key, _, message = problem.partition(" ")
        yield Fault((key,) if key in settings else tuple(key.split(".", 1)), message).under(
            *SETTINGS
        )
    for index, option in enumerate(level.config.jvm_options.additional_options or ()):
        if refusal := jmx.problem(option, remote=remote, encrypted=remote and tls.enabled):
            yield Fault((*OPTIONS, index), refusal)
    for name, value in java_options.variables_of(level.pod_template, node.CONTAINER):
        path = (*CASSANDRA_CONTAINER, "env", name)
        yield from (Fault(path, each) for each in java_options.dangers_of(name, value))
        if name.startswith("JOLOKIA_"):
            yield Fault(path, f"{name} would change the management port; remove it")


def change_problems(state: ClusterState) -> Iterator[Wait]:
    """With `tls.internode` unset, only the record tells whether gossip is encrypted."""
    tls = state.spec.tls
    if tls.internode is None and state.record.internode_tls is not TlsStage.OFF:
        for problem in internode_conflicts(state.spec):
            yield Wait(Stall.INVALID_SPEC, f"config.cassandraYaml: {problem}")


def internode_conflicts(spec: Cassandra) -> Iterator[str]:
    for datacenter in spec.datacenters:
        for rack in datacenter.racks:
            for level in levels_of(spec, datacenter.name, rack.name):
                config = level.config.cassandra_yaml
                yield from encryption.conflicts(config, spec.tls.copy_with(internode=True))
