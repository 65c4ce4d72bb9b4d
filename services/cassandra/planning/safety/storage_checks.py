"""What is wrong with a rack's `storage`, alone or beside its other fields. Pure."""

from collections.abc import Callable, Iterator

from services.cassandra.config.quantities import Quantity
from services.cassandra.model import intent as intents
from services.cassandra.model.intent import Intent
from services.cassandra.planning.safety import levels
from services.cassandra.planning.safety.intent_checks import POD, SETTINGS
from shared.api import node, value_checks
from shared.api.fault import Fault, Path
from shared.api.k8ssandra import Storage
from shared.api.quantity import MIB, amount

# By default Cassandra keeps its commit log within a quarter of the volume, and needs two segments.
_FEWEST_SEGMENTS = 8
_SEGMENT = Quantity(32, "MiB")
# It only begins to flush once the commit log has reached commitlog_total_space.
_LARGEST_SHARE = 0.75


def faults(chain: levels.Chain, intent: Intent) -> Iterator[Fault]:
    """With paths from `spec`."""
    inherited = tuple(chain.values())
    size = intents.resolve_volume(inherited, intents.DEFAULTS).size
    for fault in value_checks.size_faults("size", size):
        yield fault.under(*_innermost(chain, lambda each: each.size))
    if (most := intents.resolve_max_size(inherited)) and amount(most) < amount(size):
        message = f"{most} is below storage.size, which is {size}; raise it or remove it"
        yield Fault((*_innermost(chain, lambda each: each.max_size), "maxSize"), message)
    if volume := intents.resolve_commit_log(inherited, intents.DEFAULTS):
        mib = int(amount(volume.size)) // MIB
        least = _FEWEST_SEGMENTS * (_mib(intent, "commitlog_segment_size") or _SEGMENT.count)
        if mib < least:
            path = _innermost(chain, lambda each: each.commit_log and each.commit_log.size)
            message = f"{volume.size} is too small for {_FEWEST_SEGMENTS} segments; give {least}Mi"
            yield Fault((*path, "commitLog", "size"), f"{message} or more")
        for fault in (*_settings(intent, chain, mib), *_pod(intent)):
            yield levels.located(fault, chain)


def _settings(intent: Intent, chain: levels.Chain, mib: int) -> Iterator[Fault]:
    if (_mib(intent, "commitlog_total_space") or 0) > (most := int(mib * _LARGEST_SHARE)):
        message = f"must leave a quarter of the commit log's volume free; give at most {most}MiB"
        yield Fault((*SETTINGS, "commitlog_total_space"), f"{message}, or raise commitLog.size")
    if str(intent.cassandra_yaml.get("cdc_enabled")).lower() == "true":
        message = "CDC links segments into the data volume, so it cannot go with storage.commitLog"
        yield Fault((*SETTINGS, "cdc_enabled"), message)
    if any(each.config.cassandra_yaml.get("commitlog_directory") for each in chain.values()):
        yield Fault((*SETTINGS, "commitlog_directory"), "is set by storage.commitLog; remove it")


def _pod(intent: Intent) -> Iterator[Fault]:
    def items(parent: object, field: str) -> list[dict[str, object]]:
        found = parent.get(field) if isinstance(parent, dict) else None
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

    for spec in (each.get("spec") for each in intent.pod_template):
        if any(each.get("name") == node.COMMIT_LOG_VOLUME for each in items(spec, "volumes")):
            message = "the claim of storage.commitLog takes this name; choose another"
            yield Fault((POD, "spec", "volumes", node.COMMIT_LOG_VOLUME), message)
        ours = (each for each in items(spec, "containers") if each.get("name") == node.CONTAINER)
        mounts = (mount for each in ours for mount in items(each, "volumeMounts"))
        if any(each.get("mountPath") == node.COMMIT_LOG_DIR for each in mounts):
            path = (POD, "spec", "containers", node.CONTAINER, "volumeMounts", node.COMMIT_LOG_DIR)
            yield Fault(path, "storage.commitLog is mounted here; choose another path")


def _mib(intent: Intent, key: str) -> int | None:
    quantity = Quantity.parse(intent.cassandra_yaml.get(key))
    count = quantity.counted_in("MiB") if quantity else None
    return None if count is None else int(count)


def _innermost(chain: levels.Chain, value: Callable[[Storage], object]) -> Path:
    """Of the `storage` that sets a field, or else of the rack's."""
    paths = [path for path, level in chain.items() if value(level.storage)] or list(chain)
    return (*paths[-1], "storage")
