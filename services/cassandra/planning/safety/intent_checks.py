"""Judges an intent by the pod, the cassandra.yaml and the command line that it results in. Pure."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from services.cassandra.config import jvm, jvm_checks, yaml_types
from services.cassandra.manifests.pod import Place, pod_template
from services.cassandra.model.intent import DEFAULTS, Intent
from services.cassandra.planning.safety import pod_checks
from shared.api import java_options, node
from shared.api.fault import Fault
from shared.api.objects import Obj
from shared.api.quantity import MIB, amount
from shared.api.record import RingRecord
from shared.workloads.mesh import NOT_AMBIENT

SETTINGS = ("config", "cassandraYaml")
OPTIONS = ("config", "jvmOptions", "additionalOptions")
POD = "podTemplate"
CASSANDRA_CONTAINER = (POD, "spec", "containers", node.CONTAINER)
_MOST_OF_A_KIND = 100
_ANYWHERE = Place("cluster", "datacenter", "rack", "pool")
# The stock image, from any registry. Another may hold another build of Cassandra or of Java.
_STOCK_IMAGE = re.compile(r"(.*/)?cassandra([:@][^/]*)?")


def faults(intent: Intent, place: Place) -> tuple[Fault, ...]:
    """Each path starts at a field that the cluster, a datacenter and a rack all have."""
    # Only labels depend on the rack, so racks with one intent share the rest of the work.
    overridden = pod_checks.overridden(intent.pod_template, place.labels | NOT_AMBIENT)
    return (*_faults(intent.encode()), *(each.under(POD) for each in overridden))


@lru_cache(maxsize=2048)
def _faults(encoded: str) -> tuple[Fault, ...]:
    intent = Intent.model_validate_json(encoded)
    settings = yaml_types.faults(intent.cassandra_yaml, intent.version, stock=_is_stock(intent))
    found = _some(chain.from_iterable(map(pod_checks.overlay_faults, intent.pod_template)))
    container: Obj = {"resources": intent.resources.wire()}
    if intent.pod_template and not found:
        template = _rendered(intent)
        found += pod_checks.member_faults(template)
        containers = template["spec"].get("containers", [])
        container = next((each for each in containers if each["name"] == node.CONTAINER), {})
    return (
        *(each.under(*SETTINGS) for each in _some(settings)),
        *_java_faults(intent, container),
        *(each.under(POD) for each in found),
    )


def _some(found: Iterator[Fault]) -> list[Fault]:
    """Suggestions are slow to find, and a spec may hold a thousand mistakes."""
    return list(islice(found, _MOST_OF_A_KIND))


def _is_stock(intent: Intent) -> bool:
    return bool(_STOCK_IMAGE.fullmatch(intent.image))


def _rendered(intent: Intent) -> Obj:
    version = intent.version
    record = RingRecord(
        cluster_name="", auth=True, version=version, highest_version=version, defaults=DEFAULTS
    )
    # A pod may be made without the commit log's volume, so no overlay can count on that.
    template = pod_template(_ANYWHERE, intent.copy_with(commit_log=False), record, "helper")
    return dict(_without_nulls(template))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_nulls(child) for key, child in value.items() if child is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _java_faults(intent: Intent, container: Obj) -> Iterator[Fault]:
    memory = container.get("resources", {}).get("limits", {}).get("memory")
    limit = int(amount(memory)) if memory else None
    heap_mib = int(amount(intent.heap_size)) // MIB

    def judged(options: list[str]) -> Iterator[Fault]:
        stock = _is_stock(intent)
        return jvm_checks.faults(
            options, intent.version, heap_mib=heap_mib, limit=limit, stock=stock
        )

    user = list(intent.jvm_options)
    found = [each.under(*OPTIONS) for each in _some(judged(user))]
    yield from found
    if limit and limit <= heap_mib * MIB and jvm.size_in(user, "-Xmx") is None:
        message = f"must be above heapSize, which is {intent.heap_size}"
        yield Fault((*CASSANDRA_CONTAINER, "resources", "limits", "memory"), message)
    line = jvm.options(intent.version, heap_mib=heap_mib, cores=1, user=user)
    for variable in () if found else container.get("env", ()):
        if variable["name"] in java_options.JVM_VARIABLES:
            path = (*CASSANDRA_CONTAINER, "env", variable["name"])
            options = _words(variable.get("value") or "")
            rivals = _rivals(options, line, wins=variable["name"] == "_JAVA_OPTIONS")
            messages = list(rivals) or [each.message for each in _some(judged([*user, *options]))]
            yield from (Fault(path, message) for message in messages)


def _words(value: str) -> list[str]:
    """The options in a variable, unless the kubelet has yet to expand it or it cannot be split."""
    try:
        words = [] if "$(" in value else shlex.split(value)
    except ValueError:
        return []
    # Unlike an item of additionalOptions, a variable may part an option from its value.
    joined = re.sub(r"(--(add-\w+|patch-module|module-path))\0", r"\1=", "\0".join(words))
    return list(filter(None, joined.split("\0")))


def _rivals(options: list[str], line: list[str], *, wins: bool) -> Iterator[str]:
    """Options in a variable displace none of the command line, as additionalOptions do."""
    given, chosen = {jvm.setting(each): each for each in line}, jvm.collectors(line)
    for option in options:
        is_overridden = not wins and given.get(jvm.setting(option), option) != option
        if is_overridden or len({*chosen, *jvm.collectors([option])}) > 1:
            name = option.partition("=")[0]
            yield f"{name} conflicts with Java's command line; move it to config.jvmOptions"
