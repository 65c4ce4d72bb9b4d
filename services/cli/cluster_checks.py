"""What any controller would refuse or ignore in a well-formed K8ssandra."""

from collections.abc import Iterator

from services.cassandra.config.known_keys import NULL_TURNS_OFF, newest_name
from services.cassandra.planning.safety import intent_checks, levels, pod_checks, validation
from services.cli.open_ports import open_ports
from shared.api.fault import Fault, Path
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import Obj
from shared.api.stargate import NO_RELEASE_FOR_5, supports
from shared.workloads import spec_checks


def faults(spec: K8ssandraSpec, name: str) -> Iterator[Fault]:
    """With paths from `spec`."""
    if spec.stargate.enabled and not supports(spec.cassandra.version):
        yield Fault(("stargate", "enabled"), NO_RELEASE_FOR_5)
    yield from validation.first_faults(spec, name)
    yield from spec_checks.faults(spec, name)
    yield from _lost_nulls(spec)
    for index, schedule in enumerate(spec.medusa.schedules):
        for fault in validation.schedule_faults(schedule):
            yield fault.under("medusa", "schedules", index)
    for index, drill in enumerate(spec.medusa.drills):
        for fault in validation.schedule_faults(drill):
            yield fault.under("medusa", "drills", index)
    for component, danger in open_ports(spec):
        yield Fault((component, intent_checks.POD), danger)
    for path, overlay in _overlays(spec).items():
        yield from (
            each.under(*path, intent_checks.POD) for each in pod_checks.overlay_faults(overlay)
        )


def _lost_nulls(spec: K8ssandraSpec) -> Iterator[Fault]:
    for path, level in levels.every(spec.cassandra):
        for key, value in level.config.cassandra_yaml.items():
            if value is None and newest_name(key) in NULL_TURNS_OFF:
                message = (
                    "kubectl apply drops a null, which leaves this on; write -1 to turn it off"
                )
                yield Fault((*path, *intent_checks.SETTINGS, key), message)


def _overlays(spec: K8ssandraSpec) -> dict[Path, Obj]:
    """Prometheus' may overlay its operator's resource instead of a pod, except with Never."""
    is_plain = spec.prometheus.use_operator == "Never"
    return {
        ("prometheus",): spec.prometheus.pod_template if is_plain else {},
        ("reaper",): spec.reaper.pod_template,
        ("stargate",): spec.stargate.pod_template,
        ("grafana",): spec.grafana.pod_template,
        ("medusa", "store"): spec.medusa.store.pod_template,
    }
