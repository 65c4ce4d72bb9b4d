"""The forecast for a rolling restart: who restarts, in which order, and for what."""

from collections.abc import Iterator
from dataclasses import replace

from services.cassandra.model.intent import COMMIT_LOG, release_line
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.commit_log_turns import has_volume
from services.cassandra.planning.layout import Rack
from services.cassandra.planning.resources import encryption
from shared.api.objects import name_of
from shared.api.record import Upgrade


def restarts(state: ClusterState) -> dict[str, tuple[str, ...]]:
    """By pod and in order, the fields for which it restarts in any of the rolls ahead."""
    found = _next_roll(state)
    for rack in _staying_up(state) if any(encryption.rolls_ahead(state)) else ():
        for pod in reversed(rack.members):
            found[pod] = tuple(dict.fromkeys((*found.get(pod, ()), "tls")))
    return found


def _next_roll(today: ClusterState) -> dict[str, tuple[str, ...]]:
    """The fields that changed once an upgrade's snapshot has been taken."""
    cleared = Upgrade(target=today.spec.version, since=today.now)
    state = replace(today, record=today.record.copy_with(upgrade=cleared, maintenance=()))
    turns = (turn for rack in _staying_up(state) for turn in _turns(state, rack))
    return {pod: fields for pod, fields in turns if fields}


def _staying_up(state: ClusterState) -> Iterator[Rack]:
    stopping = {each.name for each in state.spec.datacenters if each.stopped}
    return (rack for rack in state.active_racks if rack.datacenter not in stopping)


def _turns(state: ClusterState, rack: Rack) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Pods gain a commit log's volume from the lowest ordinal up, also where they must wait."""
    found = filter(None, map(state.pod, rack.members if rack.commit_log else ()))
    gaining = {name_of(each) for each in found if not has_volume(each)}
    for pod in rack.members if gaining else reversed(rack.members):
        fields = (*state.changes.get(pod, ()), *[COMMIT_LOG] * (pod in gaining))
        yield pod, tuple(dict.fromkeys(fields))


def steps(state: ClusterState) -> Iterator[str]:
    version, policy = state.spec.version, state.spec.upgrade
    roll = _next_roll(state)
    has_canary = version != state.record.version and policy.canary and len(roll) > 1
    for turn, (pod, fields) in enumerate(roll.items()):
        yield f"Restart {pod}: {', '.join(fields)} changed."
        if has_canary and not turn and policy.approved_version != version:
            yield f'Wait until upgrade.approvedVersion is "{version}".'
    for change in encryption.rolls_ahead(state):
        yield f"Restart every member in turn, to {change}."
    if release_line(version) != release_line(state.record.version):
        yield "Run upgradesstables on every member."
