"""Traces a field of a rack's intent back to where it is written: cluster, datacenter or rack."""

from collections.abc import Iterator, Mapping
from typing import Any

from services.cassandra.config.known_keys import newest_name
from services.cassandra.planning.safety import pod_checks
from services.cassandra.planning.safety.intent_checks import POD, SETTINGS
from shared.api.fault import Fault, Path
from shared.api.k8ssandra import Cassandra, Inherited

Chain = dict[Path, Inherited]  # a rack's levels by their paths from `spec`, outermost first

_TOP: Path = ("cassandra",)


def every(spec: Cassandra) -> Iterator[tuple[Path, Inherited]]:
    yield _TOP, spec
    for i, datacenter in enumerate(spec.datacenters):
        path = (*_TOP, "datacenters", i)
        yield path, datacenter
        yield from (((*path, "racks", j), rack) for j, rack in enumerate(datacenter.racks))


def of_racks(spec: Cassandra) -> Iterator[tuple[str, str, Chain]]:
    """Each rack's datacenter, name and levels."""
    for i, datacenter in enumerate(spec.datacenters):
        path = (*_TOP, "datacenters", i)
        for j, rack in enumerate(datacenter.racks):
            chain: Chain = {_TOP: spec, path: datacenter, (*path, "racks", j): rack}
            yield datacenter.name, rack.name, chain


def located(fault: Fault, chain: Chain) -> Fault:
    """At the level that holds most of the fault's path, and the innermost of those."""
    if fault.path[0] == POD:
        for path, level in chain.items():
            if any(fault == e.under(POD) for e in pod_checks.overlay_faults(level.pod_template)):
                return fault.under(*path)
    followed = {path: _followed(fault.path, level) for path, level in reversed(chain.items())}
    path = max(followed, key=lambda each: len(followed[each]))
    return with_indices(fault, chain[path]).under(*path)


def with_indices(fault: Fault, level: Inherited) -> Fault:
    """With the path as this level spells it."""
    followed = _followed(fault.path, level)
    return Fault((*followed, *fault.path[len(followed) :]), fault.message)


def field_name(spec: Cassandra, path: Path) -> str:
    """Such as `cassandra.datacenters[dc1].heapSize`."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in path]
    if path[:2] == (*_TOP, "datacenters") and len(path) > 2:
        datacenter = spec.datacenters[int(path[2])]
        steps[2] = f"[{datacenter.name}]"
        if path[3:4] == ("racks",):
            steps[4] = f"[{datacenter.racks[int(path[4])].name}]"
    return "".join(steps).removeprefix(".")


def _followed(path: Path, level: Inherited) -> Path:
    """As much of the path as the level has, with its own spelling of keys, and with indices."""
    config = level.config
    value: Any = {
        "heapSize": level.heap_size,
        "resources": level.resources and level.resources.wire(),
        "config": {
            "cassandraYaml": config.cassandra_yaml,
            "logLevels": config.log_levels,
            "jvmOptions": {"additionalOptions": config.jvm_options.additional_options},
        },
        POD: level.pod_template,
    }
    followed: Path = ()
    for wanted in path:
        step = next((key for key in _steps(value) if _is(wanted, key, value[key], followed)), None)
        if step is None or value[step] is None:
            break
        followed, value = (*followed, step), value[step]
    return followed


def _steps(value: Any) -> Iterator[str | int]:
    if isinstance(value, Mapping):
        return iter(value)
    return iter(range(len(value) if isinstance(value, list | tuple) else 0))


def _is(wanted: str | int, step: str | int, child: Any, parents: Path) -> bool:
    if isinstance(step, int) and isinstance(wanted, str):
        return isinstance(child, Mapping) and wanted in (child.get("name"), child.get("mountPath"))
    return wanted == step or (parents == SETTINGS and wanted == newest_name(str(step)))
