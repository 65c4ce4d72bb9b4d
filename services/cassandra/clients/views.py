"""Reading a node's view of the ring: whole, or only its own state and a digest of the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from ipaddress import IPv6Address
from typing import Any

from services.cassandra.clients.beans import Attribute
from services.cassandra.clients.jolokia import (
    Jolokia,
    ManagementError,
    ManagementUnauthorized,
    ManagementUnreachable,
    Reply,
)
from services.cassandra.config.live_settings import STORAGE
from services.cassandra.model.ring import GossipDigest, NoAnswer, NodeView

VIEW_SECONDS = 5.0

# A bulk read is ordered but not atomic. EndpointToHostId also lists nodes that are still
# streaming, so JoiningNodes is read on both sides of it: a join that begins or is abandoned in
# between cannot pass for a member. Initialized comes before the mode, so that a join
# which ends in between cannot pass for one that failed.
_WHOLE = (
    Attribute.SETUP_COMPLETED,
    Attribute.SERVING_CQL,
    Attribute.MODE,
    Attribute.JOINING,
    Attribute.HOST_IDS,
    Attribute.JOINING,
    Attribute.LIVE,
    Attribute.LEAVING,
    Attribute.SCHEMA,
    Attribute.RELEASE,
    Attribute.HOST_ID,
    Attribute.LOAD,
)
_DIGEST = (Attribute.UNREACHABLE, Attribute.LIVE_COUNT)
_ADDRESSES = {Attribute.JOINING, Attribute.LEAVING, Attribute.LIVE, Attribute.UNREACHABLE}
_OPTIONAL = {Attribute.HOST_ID, Attribute.LOAD, *_DIGEST}
# A node lists itself from the moment that it gossips, long before it owns a token.
_NOT_YET_OWNING = {"STARTING", "JOINING", "JOINING_FAILED"}


class Detail(Enum):
    """What is asked of a node. An answer with the ring in it grows with the ring."""

    FORMAT_1 = _WHOLE  # all that a pod of format 1 allows
    WHOLE = (*_WHOLE, Attribute.GOSSIPING)
    # The digest is read on both sides, so that it is known to be that of the ring between.
    WHOLE_WITH_DIGEST = (*_DIGEST, *_WHOLE, Attribute.GOSSIPING, *_DIGEST)


_REQUESTS = {each: [attribute.request() for attribute in each.value] for each in Detail}
_OWN_STATE: list[Attribute] = [
    each
    for each in dict.fromkeys(Detail.WHOLE_WITH_DIGEST.value)
    if each.bean == STORAGE and each not in (Attribute.HOST_IDS, Attribute.LIVE)
]
_BRIEF_REQUESTS: list[dict[str, object]] = [
    {"type": "read", "mbean": STORAGE, "attribute": [each.attribute for each in _OWN_STATE]},
    Attribute.LIVE_COUNT.request(),
    Attribute.LOAD.request(),
]


@dataclass(frozen=True)
class Reading:
    view: NodeView | NoAnswer
    digest: GossipDigest | None = None  # only of a normal, gossiping node


async def read_whole(node: Jolokia, detail: Detail) -> Reading:
    """A STARTING view says only that a JVM runs: its ring is not loaded yet."""
    replies = await _ask(node, _REQUESTS[detail])
    if isinstance(replies, NoAnswer):
        return Reading(replies)
    try:
        answers = zip(detail.value, replies, strict=True)
        read = [
            (a, _as_kubernetes_writes(a, each.value) if each.ok else None) for a, each in answers
        ]
        values = dict(read)
        view = _view(read)
        first = dict(reversed(read))
        steady = all(first.get(each) == values.get(each) for each in (*_DIGEST, Attribute.JOINING))
        return Reading(view, _digest(view, values) if steady else None)
    except (TypeError, ValueError, AttributeError) as error:
        return Reading(NoAnswer(f"the node's view cannot be read: {error}"))


async def read_brief(node: Jolokia) -> Reading | None:
    """A view without members. None for a node that is not normal, which must be asked for all."""
    replies = await _ask(node, _BRIEF_REQUESTS)
    if isinstance(replies, NoAnswer):
        return Reading(replies)
    own, live_count, load = replies
    try:
        values = {a: _as_kubernetes_writes(a, own.value[a.attribute]) for a in _OWN_STATE}
        values |= {Attribute.LIVE_COUNT: live_count.value, Attribute.LOAD: load.value}
        view = _own_state(values, frozenset(values[Attribute.JOINING]), {}, frozenset())
        digest = _digest(view, values)
    except (KeyError, TypeError, ValueError):
        return None
    return Reading(view, digest) if digest else None


async def _ask(node: Jolokia, requests: Sequence[Mapping[str, object]]) -> list[Reply] | NoAnswer:
    try:
        replies = await node.send(requests, timeout=VIEW_SECONDS)
    except ManagementUnreachable as error:
        return NoAnswer(str(error), refused=error.refused)
    except ManagementError as error:
        return NoAnswer(str(error), unauthorized=isinstance(error, ManagementUnauthorized))
    for reply in replies:
        # Unlike a bean that is not there yet, these will not pass.
        if reply.status == 403 or reply.kind.endswith("AttributeNotFoundException"):
            return NoAnswer(reply.error)
    return replies


def _as_kubernetes_writes(attribute: Attribute, value: Any) -> Any:
    """Java spells out the zeros of an IPv6 address, and addresses are compared as text."""
    if attribute is Attribute.HOST_IDS and isinstance(value, dict):
        return {_shortest(address): host for address, host in value.items()}
    if attribute in _ADDRESSES and isinstance(value, list):
        return list(map(_shortest, value))
    return value


def _shortest(address: str) -> str:
    return str(IPv6Address(address.partition("%")[0])) if ":" in address else address


def _digest(view: NodeView, values: Mapping[Attribute, Any]) -> GossipDigest | None:
    unreachable, count = (values.get(each) for each in _DIGEST)
    if view.mode != "NORMAL" or not view.gossiping or unreachable is None or count is None:
        return None
    return GossipDigest(frozenset(unreachable), view.joining, view.leaving, int(count))


def _view(read: Sequence[tuple[Attribute, Any]]) -> NodeView:
    values = dict(read)
    host_id, mode = values[Attribute.HOST_ID], values[Attribute.MODE]
    if any(value is None for name, value in read if name not in _OPTIONAL):
        return NodeView(host_id, "STARTING", release=values[Attribute.RELEASE] or "")
    joining = frozenset(node for name, nodes in read if name is Attribute.JOINING for node in nodes)
    members = {
        member: address
        for address, member in values[Attribute.HOST_IDS].items()
        if address not in joining and not (member == host_id and mode in _NOT_YET_OWNING)
    }
    is_staying = host_id in members and members[host_id] not in values[Attribute.LEAVING]
    if mode == "DECOMMISSION_FAILED" and is_staying:
        values[Attribute.MODE] = "NORMAL"  # 5.0 says so even after a refusal, which changed nothing
    return _own_state(values, joining, members, frozenset(values[Attribute.LIVE]))


def _own_state(
    values: Mapping[Attribute, Any],
    joining: frozenset[str],
    members: Mapping[str, str],
    live: frozenset[str],
) -> NodeView:
    return NodeView(
        host_id=values[Attribute.HOST_ID],
        mode=values[Attribute.MODE],
        release=values[Attribute.RELEASE],
        serving_cql=values[Attribute.SERVING_CQL],
        setup_completed=values[Attribute.SETUP_COMPLETED],
        members=members,
        live=live,
        joining=joining,
        leaving=frozenset(values[Attribute.LEAVING]),
        schema=values[Attribute.SCHEMA],
        load_bytes=int(values[Attribute.LOAD] or 0),
        gossiping=values.get(Attribute.GOSSIPING, True),
    )
