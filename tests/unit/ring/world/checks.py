"""What must hold at every step, judged by the world's truth and not by the planner's reading."""

from collections import Counter

from services.cassandra.config.yaml_keys import canonical
from services.cassandra.model.commands import RemoveHost, StartJob
from services.cassandra.model.intent import intent_of
from shared.api import claims, destruction, kinds, labels, names, node
from shared.api.labels import MACHINE_POOL
from shared.api.objects import is_deleting, labels_of, name_of
from shared.api.operations import OperationType
from shared.api.quantity import MIB, amount
from shared.api.steps import Confirm, Create, Delete, Evict, Patch
from shared.workloads.pods import is_ready
from tests.unit.ring.world.cassandra import SYSTEM
from tests.unit.ring.world.controllers import NO_SUCH_ACCOUNT
from tests.unit.ring.world.kubelet import settings_of
from tests.unit.ring.world.replicas import ranges_of


def check_fenced(plan):
    """Only a Service, which follows from the spec alone, is patched before the ring record."""
    for step in plan.steps:
        kind = getattr(step, "kind", None)
        target = getattr(step, "current", None) or getattr(step, "obj", None)
        if kind == kinds.CONFIG_MAP and name_of(target).endswith("-ring"):
            assert isinstance(step, Create | Patch | Confirm)
            return
        if kind in (kinds.RING_TASK, kinds.RING_RESTORE):  # a receipt or a status
            continue
        patches = isinstance(step, Patch) and kind != kinds.SERVICE
        rests_on_it = patches or isinstance(step, Create | Delete | Evict | StartJob)
        assert not rests_on_it, f"{type(step).__name__} precedes any write of the record"


def check_step(world, step):
    kind = getattr(step, "kind", None)
    # What the fence would refuse would stall a real ring.
    assert not destruction.endangered_by(step, world.store.all(kinds.CLAIM), world.record)
    if isinstance(step, Delete) and kind == kinds.CLAIM:
        assert not claims.holds_data(step.current, world.record)
        _check_volume(world, name_of(step.current).removeprefix("data-"))
    elif isinstance(step, StartJob) and isinstance(step.command, RemoveHost):
        member = world.cassandra.members.get(step.command.host_id)
        if member and not member.is_foreign:
            _check_consent(world, member)
    elif isinstance(step, Delete) and kind == kinds.POD:
        check_disruption(world, name_of(step.current))
    elif isinstance(step, Patch) and kind == kinds.CONFIG_MAP:
        for name in _fenced_in(step.changes) - _fenced_in(step.current) - {*world.record.fenced}:
            check_disruption(world, name)
    elif isinstance(step, Delete) and kind == kinds.STATEFUL_SET and not step.orphan:
        _check_replicas(world, step.current, 0)
    elif isinstance(step, Create) and kind == kinds.STATEFUL_SET:
        _check_replicas(world, step.obj, step.obj["spec"]["replicas"])
    elif isinstance(step, Patch) and kind == kinds.STATEFUL_SET:
        replicas = step.changes.get("spec", {}).get("replicas")
        if replicas is not None and replicas < step.current["spec"]["replicas"]:
            _check_replicas(world, step.current, replicas)


def _fenced_in(config_map):
    return set(filter(None, (config_map.get("data", {}).get(node.FENCED_KEY) or "").split(",")))


def check_disruption(world, name):
    """For a pod that the operator is taking away, or fencing."""
    member = world.cassandra.member_in(name)
    if member is None or not _serves(world, member):
        return
    record, spec = world.record, world.owner["spec"]
    operation = _operation_on(world, name)
    assert operation, f"{name}: no journal"
    pod = world.store.get(kinds.POD, name)
    if not operation.job_id and _runs_the_spec(spec, pod):
        world.unexplained_restarts.append(name)
    down = [
        each.pod
        for each in world.cassandra.members.values()
        if each.pod in record.local_members
        and not record.datacenters[each.datacenter].stopped
        and (each is member or not _serves(world, each))
    ]
    if operation.unlocked:
        world.overruns.add(operation.id)
        assert len(world.overruns) <= len(world.unlocks), "more operations than unlocks"
        return
    by_rack = spec["cassandra"].get("concurrency") == "Rack"
    rack = name.rpartition("-")[0]
    counted = [pod for pod in down if pod == name or not (by_rack and pod.startswith(f"{rack}-"))]
    assert len(counted) <= spec["cassandra"].get("maxPodUnavailable", 1), f"{down} are down"
    check_quorums(world, member)


def check_quorums(world, member):
    """For a member that is about to go down: no range of its has another replica down here."""
    for keyspace, replicas in ranges_of(world.cassandra):
        others = [each for each in replicas if each.datacenter == member.datacenter]
        # Nobody can know of a crash before gossip or the kubelet has noticed it.
        down = [each.pod for each in others if each is not member and _is_known_down(world, each)]
        assert not (member in others and down), (
            f"{member.pod} and {down} share a range of {keyspace}"
        )


def check_copies(world, member):
    """For a member whose disk is about to be given up."""
    for keyspace, replicas in ranges_of(world.cassandra):
        others = [each for each in replicas if each is not member and _has_its_disk(world, each)]
        assert others or member not in replicas, f"{member.pod} had the last copy of {keyspace}"


def _is_known_down(world, member):
    pod = world.store.get(kinds.POD, member.pod)
    return pod is None or not is_ready(pod)


def _has_its_disk(world, member):
    if member.is_foreign:
        return True
    is_lost = member.disk.host in world.kubelet.lost_hosts
    return world.kubelet.disk_of(member.pod) is member.disk and not is_lost


def check_ready(world):
    cassandra, spec = world.cassandra, world.owner["spec"]
    datacenters = {each["name"]: each for each in spec["cassandra"]["datacenters"]}
    sizes = {name: each["size"] for name, each in datacenters.items() if each["size"]}
    ours = [each for each in cassandra.members.values() if not each.is_foreign]
    theirs = {each.datacenter for each in cassandra.members.values() if each.is_foreign}
    assert Counter(each.datacenter for each in ours) == sizes, "members"
    moving = [each for each in cassandra.moving() if each.settings.datacenter in datacenters]
    assert not moving, "a node is joining or leaving"
    assert cassandra.has_superuser and cassandra.default_login <= cassandra.was_joined, "logins"
    assert not cassandra.auth_needs_repair, "system_auth has empty replicas"
    for keyspace in SYSTEM:
        wanted = {name: min(3, size) for name, size in sizes.items()}
        found = {
            dc: n for dc, n in cassandra.keyspaces[keyspace].replicas.items() if dc not in theirs
        }
        assert found == wanted, f"replication of {keyspace}"
    for member in ours:
        assert not member.needs_rebuild, f"{member.pod} was never rebuilt"
        if datacenters[member.datacenter].get("stopped"):
            assert not _serves(world, member), f"{member.pod} is not stopped"
            continue
        assert _serves(world, member), f"{member.pod} is down"
        assert _runs_the_spec(spec, world.store.get(kinds.POD, member.pod)), f"{member.pod} is old"
        capacity = world.store.get(kinds.CLAIM, names.claim_name(member.pod))["status"]["capacity"]
        assert amount(capacity["storage"]) >= amount(spec["cassandra"]["storage"]["size"]), "disk"


def _operation_on(world, pod):
    operations = world.record.operations
    return next((op for op in operations if pod in [each.pod for each in op.targets]), None)


def _serves(world, member):
    pod = world.store.get(kinds.POD, member.pod)
    return world.cassandra.is_up(member) and pod is not None and not is_deleting(pod)


def _runs_the_spec(spec, pod):
    """In the fields that the random user edits."""
    settings, cassandra = settings_of(pod), spec["cassandra"]
    selectors = [
        rack.get("nodeSelector", {})
        for datacenter in cassandra["datacenters"]
        for rack in datacenter["racks"]
        if (datacenter["name"], rack["name"]) == (settings.datacenter, settings.rack)
    ]
    options = cassandra.get("config", {}).get("jvmOptions", {}).get("additionalOptions", [])
    selected = {k: v for k, v in pod["spec"].get("nodeSelector", {}).items() if k != MACHINE_POOL}
    return (
        settings.version == cassandra["version"]
        and settings.heap_mib * MIB == amount(cassandra["heapSize"])
        and list(settings.jvm_options) == options
        and NO_SUCH_ACCOUNT not in str(cassandra.get("podTemplate"))
        and intent_of(pod).cassandra_yaml
        == canonical(cassandra.get("config", {}).get("cassandraYaml", {}))
        and selectors == [selected]
    )


def _check_volume(world, pod):
    disk = world.kubelet.disk_of(pod)
    process = world.cassandra.processes.get(pod)
    holds_member = any(each.disk is disk for each in world.cassandra.members.values())
    # A former member that keeps trying to start is judged as a member is.
    starts_by_itself = process is not None and process.permit is None and process.mode == "STARTING"
    if not holds_member and not starts_by_itself:
        assert process is None, f"the volume of {pod} was deleted under a running node"
        return
    operation = _operation_on(world, pod)
    replacing = operation and operation.type is OperationType.REPLACE
    assert replacing and operation.targets[0].pod == pod, f"member {pod} lost its volume"
    asked = any(
        (task["spec"]["type"], task["spec"].get("pod")) == ("replace", pod)
        for task in world.store.all(kinds.RING_TASK).values()
    )
    assert asked or disk.host in world.kubelet.lost_hosts, f"nobody asked to replace {pod}"
    if holds_member and disk.host not in world.kubelet.lost_hosts:
        _check_consent(world, world.cassandra.member_in(pod))


def _check_consent(world, member):
    job = world.record.maintenance_job(_operation_on(world, member.pod).job_id)
    if not (job and job.accept_data_loss):
        check_copies(world, member)


def _check_replicas(world, stateful_set, replicas):
    if world.record.datacenters[labels_of(stateful_set)[labels.DATACENTER]].stopped:
        return
    for member in world.cassandra.members.values():
        owner, _, ordinal = member.pod.rpartition("-")
        dropped = owner == name_of(stateful_set) and int(ordinal) >= replicas
        if world.record.adopting and world.record.adopting.returning == member.pod:
            continue
        assert not (dropped and _serves(world, member)), f"member {member.pod} was scaled away"
