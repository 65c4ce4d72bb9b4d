"""What must hold whatever was done, judged by the world's truth and not by Ringkeeper's reading.

Only what Ringkeeper does, or tells the user to do, can be a violation. A deed may destroy a copy or
a quorum by itself.
"""

from services.cassandra.model.commands import RemoveHost
from shared.api import kinds, names
from shared.api.objects import is_deleting, name_of
from shared.api.operations import RestoreStage
from tests.faults.model.api import Actor, selects
from tests.faults.model.nodes import JUNK
from tests.unit.ring.world import checks
from tests.unit.ring.world.replicas import ranges_of
from tests.unit.ring.world.user import KEYSPACE

COPY, QUORUM, RESTART, STUCK = "copy lost", "quorum lost", "needless restart", "not Ready"


class ViolationError(Exception):
    def __init__(self, oracle, message):
        super().__init__(f"{oracle}: {message}")
        self.oracle = oracle


def before_deletion(world, kind, obj):
    if kind == kinds.CLAIM:
        _check_discarding(world, names.pod_of_claim(name_of(obj)))
    elif kind == kinds.POD:
        pod = name_of(obj)
        claim = world.store.get(kinds.CLAIM, names.claim_name(pod))
        if claim and is_deleting(claim):
            _check_discarding(world, pod)
        member = world.cassandra.member_in(pod)
        if member and serves(world, member):
            _check_quorum(world, member)
            if not _must_turn_back(world, member):
                _check_restart(world, pod)


def before_job(world, command):
    if isinstance(command, RemoveHost) and (member := world.cassandra.members.get(command.host_id)):
        _check_copies(world, member)


def check_ready(world):
    """Ready must be true: of the ring, of its logins, and of what clients and drains rely on."""
    try:
        checks.check_ready(world)
    except AssertionError as error:
        raise ViolationError(STUCK, f"it says Ready, but: {error}") from None
    if not world.logins.accepts(world.logins.superuser):
        raise ViolationError(STUCK, "it says Ready, but the superuser's Secret does not log in")
    store, members = world.store, world.cassandra.members.values()
    pods = [store.get(kinds.POD, each.pod) for each in members]
    selectors = [each["spec"]["selector"] for each in store.all(kinds.BUDGET).values()]
    selectors += [{"matchLabels": s["spec"]["selector"]} for s in store.all(kinds.SERVICE).values()]
    for pod in filter(None, pods):
        if sum(selects(each, pod) for each in selectors) < 3:
            message = f"it says Ready, but a Service or the budget does not select {name_of(pod)}"
            raise ViolationError(STUCK, message)
    for kind in (kinds.STATEFUL_SET, kinds.SERVICE, kinds.CONFIG_MAP):
        for name, each in store.all(kind).items():
            if JUNK in str(each.get("spec") or each["data"]):
                raise ViolationError(STUCK, f"it says Ready, but {kind.name} {name} stays edited")


def serves(world, member):
    pod = world.store.get(kinds.POD, member.pod)
    return world.cassandra.is_up(member) and pod is not None and not is_deleting(pod)


def has_its_disk(world, member):
    disks = world.kubelet.disks.values()
    is_gone = world.store.get(kinds.NODE, member.disk.host) is None
    return any(disk is member.disk for disk in disks) and not is_gone


def _check_discarding(world, pod):
    """For a volume that Kubernetes is about to reclaim."""
    member, claim = world.cassandra.member_in(pod), world.store.get(kinds.CLAIM, f"data-{pod}")
    if not (member and has_its_disk(world, member) and world.kubelet.disk_of(pod) is member.disk):
        return
    volume = world.store.get(kinds.VOLUME, claim["spec"]["volumeName"])
    if "uid" not in volume["spec"]["claimRef"]:
        return
    tasks = [each["spec"] for each in world.store.all(kinds.RING_TASK).values()]
    if not any((each["type"], each.get("pod")) == ("replace", pod) for each in tasks):
        raise ViolationError(COPY, f"{world.store.actor} destroys the volume of {pod} unasked")
    _check_copies(world, member)


def _check_copies(world, member):
    for keyspace, replicas in ranges_of(world.cassandra):
        holders = [each for each in replicas if has_its_disk(world, each)]
        if holders == [member]:
            raise ViolationError(COPY, f"{member.pod} had the last copy of a range of {keyspace}")


def _check_quorum(world, member):
    owner, record = world.owner, world.record
    if owner is None or is_deleting(owner) or (record and record.replaces_data):
        return
    datacenters = world.manifest["cassandra"]["datacenters"]
    if any(each["name"] == member.datacenter and each.get("stopped") for each in datacenters):
        return
    for keyspace, replicas in ranges_of(world.cassandra):
        local = [each for each in replicas if each.datacenter == member.datacenter]
        if member in local and (down := [each.pod for each in local if not serves(world, each)]):
            raise ViolationError(
                QUORUM,
                f"{world.store.actor} takes {member.pod} down, while {down[0]} is down and shares "
                f"a range of {keyspace}",
            )


def _must_turn_back(world, member):
    """Only a restart calls off a restore on trial, or a decommission that leaves too few."""
    restoring = world.record and world.record.restoring
    if restoring and restoring.restore.stage is RestoreStage.REVERTING:
        return True
    cassandra, datacenter = world.cassandra, member.datacenter
    keyspace = cassandra.keyspaces.get(KEYSPACE)
    replicas = keyspace.replicas.get(datacenter, 0) if keyspace else 0
    is_leaving = cassandra.processes[member.pod].mode == "LEAVING"
    return is_leaving and len(cassandra.members_in(datacenter)) <= replicas


def _check_restart(world, pod):
    """No member is taken down more often than in the run without a deed."""
    if world.store.actor is Actor.ADVICE or world.owner is None:
        return
    world.restarts[pod] = world.restarts.get(pod, 0) + 1
    allowed = world.allowed_restarts
    if allowed is not None and world.restarts[pod] > allowed.get(pod, 0):
        raise ViolationError(RESTART, f"{pod} is taken down once more than without the deed")
