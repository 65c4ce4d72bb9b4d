"""What a CRD's schema cannot say about a machine or a group of them. Paths start at `spec`."""

from collections.abc import Iterator, Mapping

from services.machine_scaler.planning.conditions import Verdict
from shared.api import machines as api
from shared.api.durations import duration
from shared.api.fault import Fault, Path
from shared.api.machines import MachineDeploymentSpec, MachineSetSpec, MachineSettings
from shared.api.merging import USER_KEYS
from shared.api.value_checks import LABEL_KEY, LABEL_VALUE

# From a template, these would condemn or hold each machine as it is made.
_PER_MACHINE = (api.DELETE_MACHINE, api.MARK, api.JOINED, api.ORPHAN, api.SETTLED, USER_KEYS)


def refusal(faults: Iterator[Fault]) -> Verdict | None:
    first = next(faults, None)
    return Verdict(False, "InvalidSpec", f"spec.{first}.") if first else None


def ready(spec: MachineSetSpec) -> Verdict:
    return Verdict(True, "Ready", " ".join(f"spec.{each}." for each in overridden(spec)))


def of_group(spec: MachineSetSpec) -> Iterator[Fault]:
    metadata, at = spec.template.metadata, ("template", "metadata")
    yield from _labels(("selector", "matchLabels"), spec.selector.match_labels)
    yield from _labels((*at, "labels"), metadata.labels)
    yield from _keys((*at, "annotations"), metadata.annotations)
    for key in _PER_MACHINE:
        if key in metadata.annotations:
            yield Fault((*at, "annotations"), f"{key} is for single machines")
    yield from (each.under("template", "spec") for each in of_machine(spec.template.spec))


def overridden(spec: MachineSetSpec) -> Iterator[Fault]:
    """Values that a group works without, so that they need not stop it from scaling."""
    for key, value in spec.template.metadata.labels.items():
        if (selected := spec.selector.match_labels.get(key, value)) != value:
            message = f"the selector sets {key} to {selected!r}, so {value[:80]!r} has no effect"
            yield Fault(("template", "metadata", "labels"), message)
    if isinstance(spec, MachineDeploymentSpec):
        limits = spec.strategy.rolling_update
        if not any(int(str(n).rstrip("%")) for n in (limits.max_surge, limits.max_unavailable)):
            message = "a roll needs it or maxUnavailable above 0, and would add one machine"
            yield Fault(("strategy", "rollingUpdate", "maxSurge"), message)


def of_machine(settings: MachineSettings) -> Iterator[Fault]:
    node, zone = settings.node_template, settings.failure_domain or ""
    yield from _labels(("nodeTemplate", "labels"), node.labels)
    yield from _keys(("nodeTemplate", "annotations"), node.annotations)
    for taint in node.taints:
        yield from _labels(("nodeTemplate", "taints"), {taint.key: taint.value or ""})
    if api.HOSTNAME in node.labels:
        yield Fault(("nodeTemplate", "labels"), f"{api.HOSTNAME} is each Node's own")
    if not LABEL_VALUE.fullmatch(zone):
        yield Fault(("failureDomain",), f"{zone!r} cannot be a Node's zone label")
    if not duration(settings.creation_timeout):
        yield Fault(("creationTimeout",), "must be above zero, or every new machine fails")


def _labels(path: Path, labels: Mapping[str, str]) -> Iterator[Fault]:
    yield from _keys(path, labels)
    for value in labels.values():
        if not LABEL_VALUE.fullmatch(value):
            yield Fault(path, f"{value[:80]!r} is not a valid value")


def _keys(path: Path, keys: Mapping[str, str]) -> Iterator[Fault]:
    for key in keys:
        if not LABEL_KEY.fullmatch(key):
            yield Fault(path, f"{key[:80]!r} is not a valid key")
