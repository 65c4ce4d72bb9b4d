"""Where the members that others manage gossip from. Pure."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_network

import orjson

from services.cassandra.planning.accepted_spec import SPEC_KEY
from shared.api import names
from shared.api.objects import Obj, name_of
from shared.api.record import DATA_KEY, Phase, read_record


def may_list_members(config_map: Obj) -> bool:
    """Without decoding it, since every change of every record is asked."""
    text = (config_map.get("data") or {}).get(DATA_KEY, "")
    return '"joined":' in text or '"site":' in text


def refuses_adoption(owner: Obj, config_maps: Sequence[Obj]) -> bool:
    """Whether `adopt` was added to a cluster that has a ring already."""
    if "adopt" in owner["spec"]["cassandra"] and (stored := stored_record(owner, config_maps)):
        with suppress(ValueError):  # the ring's planner says so
            record = read_record(stored)
            return record.adopting is None and record.phase is not Phase.PROVISIONING
    return False


def networks(owner: Obj, config_maps: Sequence[Obj]) -> list[str]:
    """By the record too, since a spec without `join` is refused while they remain."""
    wanted = _allowed(owner["spec"])
    if stored := stored_record(owner, config_maps):
        with suppress(
            ValueError, LookupError, TypeError, AttributeError
        ):  # the ring's planner says so
            if None in map(_network, wanted):  # a mistyped network must not shut the former out
                wanted = _allowed(orjson.loads(stored["data"][SPEC_KEY]))
        with suppress(ValueError):
            wanted += [member.address for member in read_record(stored).foreign_members.values()]
    return sorted(set(filter(None, map(_network, wanted))))


def stored_record(owner: Obj, config_maps: Sequence[Obj]) -> Obj | None:
    name = names.record_name(name_of(owner))
    return next((each for each in config_maps if name_of(each) == name), None)


def _allowed(spec: Obj) -> list[str]:
    stated = (spec["cassandra"].get(field, {}) for field in ("join", "site"))
    return [network for each in stated for network in each.get("allowFrom", ())]


def _network(text: str) -> str | None:
    try:
        return str(ip_network(text))
    except ValueError:
        return None
