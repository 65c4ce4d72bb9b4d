"""The user's cassandra.yaml keys: their meaning, each release's spelling, and mistakes. Pure."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from services.cassandra.config.known_keys import (
    FORMER_NAMES,
    LINES_OF,
    MERGED_IN_5_0,
    NESTED_RENAMED_IN_4_1,
    NULL_TURNS_OFF,
    NULL_WHEN_NEGATIVE,
    RENAMED_IN_4_1,
    RENAMED_IN_5_0,
    newest_name,
)
from services.cassandra.config.quantities import MEGABITS, Quantity
from services.cassandra.config.schemas import CHECKED_PATCH
from shared.api import node
from shared.api.fault import Fault, shown
from shared.api.merging import overlay

_MANAGED = {
    "from clusterName": "cluster_name",
    "from auth": "authenticator authorizer role_manager",
    "from the datacenter and rack": "endpoint_snitch",
    "as nodes come and go": "seed_provider seeds auto_bootstrap",
    "from numTokens": "num_tokens",
    "to keep the ring balanced": """partitioner initial_token
        allocate_tokens_for_keyspace allocate_tokens_for_local_replication_factor""",
    "from the pod's address": """listen_address listen_interface listen_interface_prefer_ipv6
        listen_on_broadcast_address broadcast_address rpc_address rpc_interface
        rpc_interface_prefer_ipv6 broadcast_rpc_address""",
    "to match the pod's ports": """storage_port ssl_storage_port start_native_transport
        native_transport_port native_transport_port_ssl""",
    "from reaper and tls": "jmx_server_options",
    "to match the data volume": """data_file_directories local_system_data_file_directory
        commitlog_directory hints_directory saved_caches_directory cdc_raw_directory""",
}
MANAGED = {key: why for why, keys in _MANAGED.items() for key in keys.split()}
# Ringkeeper's keys that it does not write, with Cassandra's defaults.
LEFT_AT_DEFAULT = {
    "ssl_storage_port": 7001,
    "start_native_transport": True,
    "listen_on_broadcast_address": False,
    "listen_interface_prefer_ipv6": False,
    "rpc_interface_prefer_ipv6": False,
}
# A feature that is turned off. Null would not do, since it removes a key where levels merge.
OFF = -1

_DEEPEST = 8  # no setting is nested as deep
_NAME_IN_4_1 = {new: old for old, new in RENAMED_IN_5_0.items()}
_NAME_IN_4_0 = {new: (old, unit) for old, (new, unit) in RENAMED_IN_4_1.items()}
# Later lines take a former name inside its section, but not in a dotted key.
_DOTTED_SINCE_4_1 = {
    f"{of}.{old}": f"{of}.{new}" for (of, old), new in NESTED_RENAMED_IN_4_1.items()
}
_SPELLINGS = sorted({*LINES_OF, *RENAMED_IN_4_1, *RENAMED_IN_5_0})
_SPELLINGS_BY_LENGTH = {
    length: [(known, set(pairwise(known))) for known in _SPELLINGS if len(known) == length]
    for length in set(map(len, _SPELLINGS))
}
_LONGEST_SPELLING = max(_SPELLINGS_BY_LENGTH)
_NEAR = 2  # slips of the finger that still make a near miss


def release_line(version: str) -> str:
    return ".".join(version.split(".")[:2])


def patch_of(version: str) -> int:
    return int(version.split(".")[2][:9])


def canonical(config: Mapping[str, Any]) -> dict[str, Any]:
    """Equal for configurations that mean the same, and still valid input to `for_version`.

    Keys that Ringkeeper sets are left out: they can only restate its values.
    """
    settings = {
        newest_name(key): _newest_value(key, value)
        for key, value in config.items()
        if key.partition(".")[0] not in MANAGED
    }
    return dict(sorted(settings.items()))


def without_off(config: Mapping[str, Any]) -> dict[str, Any]:
    """A canonical configuration without the keys that turn a feature off."""
    return {k: value for k, value in config.items() if k not in NULL_TURNS_OFF or value != OFF}


def for_version(config: Mapping[str, Any], version: str) -> dict[str, Any]:
    """In that release's own names and units. What cannot be translated is left as it is."""
    line = release_line(version)
    result: dict[str, Any] = {}
    for key, value in canonical(config).items():
        if key in NULL_TURNS_OFF and value == OFF:
            value = None
        if line in ("4.0", "4.1"):
            key = _NAME_IN_4_1.get(key, key)
        if line != "4.0":
            result[_DOTTED_SINCE_4_1.get(key, key)] = value
        elif key in _NAME_IN_4_0:
            key, unit = _NAME_IN_4_0[key]
            result[key] = _bare_number(key, value, unit)
        elif "." in key:  # it follows its section, since the keys are sorted
            result = overlay(result, _nested_for_4_0(*nested(key, value)))
        else:
            result |= _nested_for_4_0(key, value)
    return result


def nested(key: str, value: Any) -> tuple[str, Any]:
    """The section that a dotted key stands for. Since 4.1, `a.b` sets a field of `a`."""
    head, *inner = key.split(".", _DEEPEST)
    for step in reversed(inner):
        value = {step: value}
    return head, value


def own_values(*, cluster_name: str, auth: bool, num_tokens: int) -> dict[str, Any]:
    """What a member runs with, for those of Ringkeeper's keys that are the same on all."""
    cassandra = "org.apache.cassandra"
    login, rights = ("Password", "Cassandra") if auth else ("AllowAll", "AllowAll")
    return {
        "cluster_name": cluster_name,
        "num_tokens": num_tokens,
        "partitioner": f"{cassandra}.dht.Murmur3Partitioner",
        "endpoint_snitch": f"{cassandra}.locator.GossipingPropertyFileSnitch",
        "authenticator": f"{cassandra}.auth.{login}Authenticator",
        "authorizer": f"{cassandra}.auth.{rights}Authorizer",
        "role_manager": f"{cassandra}.auth.CassandraRoleManager",
        "rpc_address": "0.0.0.0",
        "native_transport_port": node.CQL_PORT,
        "storage_port": node.GOSSIP_PORT,
        "data_file_directories": [f"{node.DATA_DIR}/data"],
        **{
            f"{folder}_directory": f"{node.DATA_DIR}/{folder}"
            for folder in ("commitlog", "hints", "saved_caches", "cdc_raw")
        },
        **LEFT_AT_DEFAULT,
    }


def problems(config: Mapping[str, Any], version: str, ours: Mapping[str, Any]) -> list[Fault]:
    """The keys that are wrong on any build. `ours` are the values that may be restated."""
    found = []
    spelled: dict[str, str] = {}
    for key, value in sorted(config.items()):
        setting = newest_name(key)
        if release_line(version) == "5.0":
            setting = MERGED_IN_5_0.get(setting, setting)
        problem: str | None
        if (other := spelled.setdefault(setting, key)) != key:
            problem = f"is the same setting as {other}; keep one"
        elif key.partition(".")[0] in MANAGED:
            problem = managed_problem(key, value, ours)
        else:
            problem = _key_problem(key, version) or _value_problem(key, value, version)
        if problem:
            found.append(Fault((key,), problem))
    return found


def managed_problem(key: str, value: Any, ours: Mapping[str, Any]) -> str | None:
    head, value = nested(key, value)
    if isinstance(value, Mapping) and {k for k in value if value[k]} == {"class_name"}:
        value = value["class_name"]
    own = ours.get(head)
    spellings = {str(own).lower() if isinstance(own, bool) else str(own)}
    if str(own).startswith("org.apache.cassandra.") and head != "cluster_name":
        spellings.add(str(own).rpartition(".")[2])
    written = str(value).lower() if isinstance(value, bool) else str(value)
    if value is None or (own is not None and written in spellings):
        return None
    restate = f", or write {min(spellings, key=len)}" if own is not None else ""
    return f"is set by Ringkeeper, {MANAGED[head]}; remove it{restate}"


def _nested_for_4_0(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        former = {new: old for (of, old), new in NESTED_RENAMED_IN_4_1.items() if of == key}
        value = {former.get(field, field): child for field, child in value.items()}
    return {key: value}


def _newest_value(key: str, value: Any) -> Any:
    if newest_name(key) in NULL_TURNS_OFF and (value is None or (_whole_number(value) or 0) < 0):
        return OFF
    key = FORMER_NAMES.get(key, key)
    unit = RENAMED_IN_4_1.get(key, (key, ""))[1]
    if unit and (number := _whole_number(value)) is not None:
        if number < 0 and key in NULL_WHEN_NEGATIVE:
            return None
        if number >= 0:
            return str(Quantity(number, unit))
        if unit == "s":  # a timeout that any number below 1 turns off
            return str(Quantity(0, unit))
    quantity = Quantity.parse(value)
    return str(quantity) if quantity else value


def _whole_number(value: Any) -> int | None:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and len(value) < 20 and value.removeprefix("-").isdecimal():
        return int(value)
    return value if type(value) is int else None


def _bare_number(key: str, value: Any, unit: str) -> Any:
    if value is None and key in NULL_WHEN_NEGATIVE:
        return -1
    quantity = Quantity.parse(value)
    count = quantity.counted_in(unit) if quantity and unit else None
    if count is None:
        return value
    return max(round(count), 1) if count else 0  # never rounded to 0, which means "no limit"


def _key_problem(key: str, version: str) -> str | None:
    head = key.partition(".")[0]
    line = release_line(version)
    lines = LINES_OF.get(newest_name(head))
    if lines is None:
        meant = _near_miss(head)
        return f"is not a Cassandra setting; did you mean {meant}?" if meant else None
    if line in lines:
        return None
    # Patch releases take settings over from newer lines, and this one is newer than our list.
    if line < lines[-1] and patch_of(version) > CHECKED_PATCH[line]:
        return None
    return f"is not a setting of Cassandra {line}, only of {' and '.join(lines)}"


def _value_problem(key: str, value: Any, version: str) -> str | None:
    setting = newest_name(key)
    old, unit = _NAME_IN_4_0.get(_NAME_IN_4_1.get(setting, setting), ("", ""))
    if (
        not unit
        or value is None
        or (setting in NULL_TURNS_OFF and _newest_value(key, value) == OFF)
    ):
        return None
    quantity = Quantity.parse(_newest_value(key, value))
    count = quantity.counted_in(unit) if quantity else None
    if count is None and _newest_value(key, value) is not None:
        if FORMER_NAMES.get(key, key) == old:
            return f"takes a whole number that is not negative, not {shown(value)}"
        example = unit.replace("Mb", "MiB")
        return f"takes a number and a unit, such as 16{example}, not {shown(value)}"
    # No MiB/s is a whole number of megabits, so those are rounded.
    if count and count.denominator != 1 and unit != MEGABITS and release_line(version) == "4.0":
        return f"must be a whole number of {unit} in Cassandra 4.0, not {shown(value)}"
    return None


@lru_cache(maxsize=1024)
def _near_miss(key: str) -> str | None:
    typed = key.lower().replace("-", "_")
    for slips in range(_NEAR + 1):
        if meant := next(_within(typed, slips), None):
            return meant
    return None


def _within(typed: str, slips: int) -> Iterator[str]:
    if len(typed) > _LONGEST_SPELLING + slips:
        return iter(())
    # A slip spoils at most two pairs of letters, which rules out nearly every spelling cheaply.
    pairs = set(pairwise(typed))
    likely = (
        known
        for length in range(len(typed) - slips, len(typed) + slips + 1)
        for known, its_pairs in _SPELLINGS_BY_LENGTH.get(length, ())
        if len(pairs - its_pairs) <= 2 * slips
    )
    return (known for known in sorted(likely) if _reachable(typed, known, slips))


def _reachable(one: str, other: str, slips: int) -> bool:
    """By adding, dropping or changing at most that many letters."""
    if one == other:
        return True
    if not slips or abs(len(one) - len(other)) > slips:
        return False
    same = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return True
    return any(
        _reachable(one[same + skip :], other[same + other_skip :], slips - 1)
        for skip, other_skip in ((1, 1), (1, 0), (0, 1))
    )
