"""What the management port can ask of one node. Long operations return a `Job`."""

from collections.abc import Callable, Sequence

from services.lab.simulator.model import gossip, lifecycle, streaming
from services.lab.simulator.model.errors import JavaError
from services.lab.simulator.model.placement import Placement
from services.lab.simulator.model.schema import LOCAL_KEYSPACES
from services.lab.simulator.model.state import FACTOR, SIMPLE, Job, Keyspace, Member, Mode, Process
from services.lab.simulator.model.world import Breach, World

QUICK = 0.02
STREAM = 0.25
UNSUPPORTED = "UnsupportedOperationException"


def run(
    world: World,
    process: Process,
    action: str,
    effect: Callable[[], None] = lambda: None,
    duration: float = QUICK,
    on_failure: Callable[[], None] = lambda: None,
) -> Job:
    job = Job(action)
    process.jobs = [*(each for each in process.jobs if not each.done), job]

    def finish() -> None:
        if job.done:  # it was interrupted
            return
        try:
            if world.fails(process, action):
                raise JavaError("RuntimeException", f"Error during {action}: injected failure")
            effect()
        except JavaError as error:
            on_failure()
            world.record(process.pod, "failed", action, str(error))
            job.finish(error)
        else:
            world.record(process.pod, "done", action)
            job.finish()

    world.later(process, duration, finish, hold=action)
    return job


def interrupt(world: World, process: Process, action: str) -> None:
    for job in process.jobs:
        if job.action == action and not job.done:
            world.record(process.pod, "failed", action, "interrupted")
            job.finish(JavaError("RuntimeException", f"The {action} was interrupted"))


def decommission(world: World, process: Process, force: bool) -> Job:
    underway = process.is_running("decommission")
    if process.line >= (5, 0) and (underway or process.mode is Mode.DECOMMISSIONED):
        return Job("decommission", done=True)
    member = member_of(process)
    if underway:
        message = "Node is still decommissioning. Check nodetool netstats."
        raise JavaError("IllegalStateException", message)

    def stall() -> None:
        if process.line >= (5, 0):
            process.mode = Mode.DECOMMISSION_FAILED

    # 5.0 marks a mere refusal as a failure too, and on a retry checks again, not counting itself.
    if process.mode is not Mode.LEAVING:
        staying = [each for each in member.ring.members.values() if not each.leaving]
        if len(staying) < 2:
            message = "no other normal nodes in the ring; decommission would be pointless"
            raise JavaError(UNSUPPORTED, message)
        try:
            if not force:
                _check_replication(member, staying)
            _check_nothing_moves(world, member)
        except JavaError:
            stall()
            raise
    streaming.note_if_mixed(world, process, "decommission")
    process.mode, member.leaving = Mode.LEAVING, True

    def leave() -> None:
        streaming.hand_over(process, member)
        del member.ring.members[member.host_id]
        gossip.spread(process)
        lifecycle.go_quiet(world, process, goodbye=False)
        process.mode, process.disk.decommissioned = Mode.DECOMMISSIONED, True
        streaming.note_losses(world, member, "decommission")
        process.on_change()

    return run(world, process, "decommission", leave, STREAM, stall)


def _check_replication(member: Member, staying: list[Member]) -> None:
    for keyspace in member.ring.keyspaces.values():
        simple = keyspace.strategy == SIMPLE
        factor = keyspace.replicas.get(FACTOR if simple else member.datacenter, 0)
        nodes = sum(simple or each.datacenter == member.datacenter for each in staying)
        if nodes <= factor:
            raise JavaError(
                UNSUPPORTED,
                "Not enough live nodes to maintain replication factor in keyspace "
                f"{keyspace.name} (RF = {factor}, N = {nodes}). Perform a forceful decommission "
                "to ignore.",
            )


def _check_nothing_moves(world: World, member: Member) -> None:
    leaving = [each for each in member.ring.members.values() if each.leaving and each is not member]
    if leaving or member.ring.joining:
        detail = "decommission while another node joins or leaves"
        world.violate(member.pod, Breach.CONCURRENT_TOPOLOGY, detail)
    if any(each.datacenter == member.datacenter for each in leaving):
        message = "data is currently moving to this node; unable to leave the ring"
        raise JavaError(UNSUPPORTED, message)


def rebuild(world: World, process: Process, source: str | None, names: Sequence[str]) -> Job:
    member = member_of(process)
    if process.is_running("rebuild"):
        raise JavaError(
            "IllegalStateException", "Node is still rebuilding. Check nodetool netstats."
        )
    datacenters = sorted({each.datacenter for each in member.ring.members.values()})
    if source is not None and source not in datacenters:
        raise JavaError(
            "IllegalArgumentException",
            f"Provided datacenter '{source}' is not a valid datacenter, available datacenters "
            f"are: {','.join(datacenters)}",
        )
    keyspaces = replicated(process, names or list(member.ring.keyspaces))
    streaming.note_if_mixed(world, process, "rebuild")

    remembered = process.disk.fetched.intersection(each.name for each in keyspaces)
    # The gate gives 5.0 this property: true with a permit, and since pod format 2 false without.
    if process.line >= (5, 0) and process.launch.permit:
        remembered = set()
    elif process.line >= (5, 0) and remembered and process.launch.pod_format == 1:
        raise JavaError(
            "IllegalStateException",
            "Discovered existing bootstrap data and cassandra.reset_bootstrap_progress is not "
            "configured; aborting bootstrap.",
        )
    left = [each for each in keyspaces if each.name not in remembered]

    def fetch() -> None:
        transfers = streaming.for_rebuild(process, member, left, source)
        streaming.carry_out(transfers)
        process.disk.fetched.update(each.keyspace.name for each in transfers)

    return run(world, process, "rebuild", fetch)


def cleanup(world: World, process: Process, name: str) -> Job:
    if name in LOCAL_KEYSPACES:
        message = "Cleanup of the system keyspace is neither necessary nor wise"
        raise JavaError("RuntimeException", message)
    (keyspace,), member = replicated(process, [name]), member_of(process)
    ring = member.ring
    moving = {each.settings.datacenter for each in ring.joining}
    moving |= {each.datacenter for each in ring.members.values() if each.leaving}
    # By datacenter, a keyspace's ranges here do not depend on the tokens elsewhere.
    if member.datacenter in moving or (moving and keyspace.strategy == SIMPLE):
        world.violate(process.pod, Breach.CLEANUP_WHILE_MOVING, f"cleanup of {name}")

    def discard() -> None:
        placement = Placement(ring.members.values())
        process.disk.rows[name] = {
            key: cell
            for key, cell in process.disk.rows.get(name, {}).items()
            if member in placement.replicas(keyspace, key.token)
        }
        streaming.note_losses(world, member, "cleanup")

    return run(world, process, "cleanup", discard)


def snapshot(world: World, process: Process, tag: str, names: Sequence[str]) -> Job:
    replicated(process, [name.partition(".")[0] for name in names])
    if process.mode is Mode.JOINING:
        raise JavaError("java.io.IOException", "Cannot snapshot until bootstrap completes")
    if not tag:
        raise JavaError("java.io.IOException", "You must supply a snapshot name.")
    wanted = {(tag, name) for name in names or (*LOCAL_KEYSPACES, *process.joined_ring.keyspaces)}
    if wanted & process.disk.snapshots:
        raise JavaError("java.io.IOException", f"Snapshot {tag} already exists.")
    return run(world, process, "snapshot", lambda: process.disk.snapshots.update(wanted))


def start_cql(world: World, process: Process) -> None:
    if not process.setup_completed:
        raise JavaError("IllegalStateException", "setup() must be called first for CassandraDaemon")
    process.serving_cql = True
    process.on_change()


def reload_seeds(world: World, process: Process) -> list[str]:
    """Cassandra keeps its seeds if it finds none but itself."""
    found = process.launch.resolve_seeds()
    if found - {process.address}:
        process.seeds = found
    if process.island:
        gossip.enter(world, process)
    return [f"/{address}:7000" for address in sorted(process.seeds - {process.address})]


def replicated(process: Process, names: Sequence[str]) -> list[Keyspace]:
    """The named keyspaces, less the local ones. All must exist."""
    known = process.joined_ring.keyspaces
    for name in names:
        if name not in known and name not in LOCAL_KEYSPACES:
            raise JavaError("IllegalArgumentException", f"Keyspace {name} does not exist")
    return [known[name] for name in names if name in known]


def member_of(process: Process) -> Member:
    member = process.disk.member
    if member is None or member.process is not process:
        raise JavaError(UNSUPPORTED, "local node is not a member of the token ring yet")
    return member
