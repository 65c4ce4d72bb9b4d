"""From `java` to an open CQL port: the checks, the shadow round, then forming or streaming."""

from collections.abc import Callable

from services.lab.simulator.model import checks, gossip, lifecycle, roles, streaming
from services.lab.simulator.model.checks import CONFIGURATION
from services.lab.simulator.model.errors import FatalError, JavaError
from services.lab.simulator.model.state import Disk, Exit, Launch, Member, Mode, Process, Ring
from services.lab.simulator.model.world import RECHECK, Breach, World
from shared.api.node import Permit, StartMode

BOOT = 0.05
STREAM = 0.25
# How long a node that is no seed looks for a peer. A new one is patient: a permit is at stake.
MEMBER_PATIENCE = 3.0
NEWCOMER_PATIENCE = 15.0
RUNTIME = "java.lang.RuntimeException"


def start(world: World, launch: Launch, disk: Disk) -> Process:
    process = Process(launch, disk, world.next_number(), launch.seeds)
    disk.pod = launch.pod
    world.namespaces[launch.pod.namespace].processes[launch.address] = process
    if launch.permit:
        disk.used_permits.add(launch.permit.id)
        disk.last_mode = launch.permit.mode
        world.record(launch.pod, "permit", launch.permit.mode.value, launch.permit.encode())
    world.record(launch.pod, "start", launch.release, launch.pod_uid)
    _Startup(world, process).begin()
    return process


class _Startup:
    def __init__(self, world: World, process: Process) -> None:
        self.world, self.process, self.disk = world, process, process.disk
        self.permit = None if self.disk.member else process.launch.permit
        self.is_seed = process.address in process.seeds
        self.opens_cql = not (self.disk.held or process.launch.closed)
        self.give_up_at = 0.0

    def begin(self) -> None:
        self.then(BOOT, self.boot, hold="start")

    def then(self, delay: float, step: Callable[[], None], hold: str = "") -> None:
        def guarded() -> None:
            try:
                step()
            except FatalError as error:
                self.die(error.exit_code, str(error))
            except JavaError as error:
                self.die(3, f"{error.java_class}: {error}")

        self.world.later(self.process, delay, guarded, hold)

    def die(self, code: int, message: str) -> None:
        prefix = "" if code == 1 else "Exception encountered during startup: "
        lifecycle.stop(self.world, self.process, Exit(code, prefix + message))

    def boot(self) -> None:
        if self.world.fails(self.process, "start"):
            raise FatalError(f"{RUNTIME}: injected failure to start")
        checks.check_configuration(self.process)
        checks.check_disk(self.process)
        self.disk.host_id = self.disk.host_id or self.world.new_host_id()
        patience = MEMBER_PATIENCE if self.disk.member else NEWCOMER_PATIENCE
        self.give_up_at = self.world.timeline.now + patience
        self.shadow_round()

    def shadow_round(self) -> None:
        peers = gossip.contacts(self.world, self.process)
        if not peers and not self.is_seed:
            if self.world.timeline.now >= self.give_up_at:
                raise FatalError(f"{RUNTIME}: Unable to gossip with any peers")
            self.then(RECHECK, self.shadow_round)
            return
        if not (self.permit and self.permit.replace_address == self.process.address):
            self.check_address(peers)
        if self.disk.member:
            self.rejoin(self.disk.member)
        elif self.permit:
            self.enter_as_newcomer(self.permit, peers)
        else:
            raise FatalError("The volume holds no member, and there is no permit", exit_code=1)

    def check_address(self, peers: list[Process]) -> None:
        address = self.process.address
        for peer in peers:
            owner = gossip.member_at(peer, address)
            if owner and owner.host_id != self.disk.host_id:
                raise FatalError(
                    f"{RUNTIME}: A node with address /{address}:7000 already exists, cancelling "
                    "join. Use cassandra.replace_address if you want to replace this node."
                )

    def rejoin(self, member: Member) -> None:
        if member.ring.members.get(member.host_id) is not member:
            detail = f"{member.host_id} was replaced, and would take its tokens back"
            self.world.violate(self.process.pod, Breach.REPLACED_RETURNED, detail)
            raise FatalError(f"{RUNTIME}: {detail}")
        if member.process:
            raise FatalError(f"{RUNTIME}: Host ID collision with active endpoint /{member.address}")
        self.process.ring = member.ring
        self.become_normal(member)

    def enter_as_newcomer(self, permit: Permit, peers: list[Process]) -> None:
        if permit.mode is StartMode.REPLACE and self.is_seed:
            raise FatalError(
                f"{RUNTIME}: Replacing a node without bootstrapping risks invalidating consistency "
                "guarantees as the expected data may not be present until repair is run."
            )
        self.process.ring = peers[0].joined_ring if peers else self.new_ring()
        gossip.enter(self.world, self.process)
        if permit.mode is StartMode.REPLACE:
            self.replace(permit.replace_address)
            return
        member = self.new_member(self.choose_tokens(permit))
        if permit.mode is StartMode.JOIN and not self.is_seed:
            self.stream(member, "join", lambda: streaming.for_join(self.process, member))
            return
        self.become_normal(member)
        if permit.mode is StartMode.JOIN:
            self.world.violate(member.pod, Breach.STREAMING_SKIPPED, "joined as its own seed")
        else:
            streaming.note_if_empty(self.world, member)

    def new_ring(self) -> Ring:
        ring = Ring(self.process.settings.cluster_name, self.process.pod.namespace)
        self.world.namespaces[ring.namespace].rings.append(ring)
        return ring

    def new_member(self, tokens: tuple[int, ...]) -> Member:
        process = self.process
        return Member(
            host_id=self.disk.host_id or self.world.new_host_id(),
            ring=process.joined_ring,
            pod=process.pod,
            datacenter=process.settings.datacenter,
            rack=process.settings.rack,
            tokens=tokens,
            address=process.address,
            release=process.launch.release,
            disk=self.disk,
        )

    def choose_tokens(self, permit: Permit) -> tuple[int, ...]:
        settings = self.process.settings
        members = self.process.joined_ring.members.values()
        if permit.tokens:
            if len(permit.tokens) != settings.num_tokens:
                raise FatalError(
                    f"{CONFIGURATION}: The number of initial tokens (by initial_token) specified "
                    f"({len(permit.tokens)}) is different from num_tokens value "
                    f"({settings.num_tokens})"
                )
            if any(set(permit.tokens).intersection(member.tokens) for member in members):
                self.world.violate(self.process.pod, Breach.TOKEN_COLLISION, "token is taken")
                raise FatalError(f"{CONFIGURATION}: Bootstrapping to existing token is not allowed")
            return permit.tokens
        racks = {each.rack for each in members if each.datacenter == settings.datacenter}
        count = len(racks | {settings.rack})
        if 1 < count < permit.allocate_for:
            raise FatalError(
                f"{CONFIGURATION}: Token allocation failed: the number of racks {count} in "
                f"datacenter {settings.datacenter} is lower than its replication factor "
                f"{permit.allocate_for}."
            )
        return tuple(self.world.random.getrandbits(64) - 2**63 for _ in range(settings.num_tokens))

    def replace(self, address: str) -> None:
        dead = gossip.member_at(self.process, address)
        if dead is None:
            raise FatalError(
                f"{RUNTIME}: Cannot replace_address /{address}:7000 because it doesn't exist in "
                "gossip"
            )
        if self.process.hears(dead):
            raise JavaError("UnsupportedOperationException", "Cannot replace a live node... ")
        if address == self.process.address:
            self.disk.host_id = dead.host_id
        self.await_schemas(dead)
        replacement = self.new_member(dead.tokens)
        self.stream(
            replacement,
            "replace",
            lambda: streaming.for_replace(self.process, dead, replacement),
            dead,
        )

    def await_schemas(self, dead: Member) -> None:
        """4.0 waits for a dead member's schema too, which is lost once the schema changes."""
        ring, skipped = self.process.joined_ring, self.permit.dead if self.permit else ()
        for member in ring.members.values() if self.process.line == (4, 0) else ():
            is_skipped = member.address in skipped and self.process.launch.pod_format > 1
            is_awaited = member is not dead and not (member.process or is_skipped)
            if is_awaited and member.schema_changes != ring.schema_changes:
                message = "Didn't receive schemas for all known versions within the timeout."
                raise FatalError(f"{RUNTIME}: {message}")

    def stream(
        self,
        member: Member,
        action: str,
        plan: Callable[[], list[streaming.Transfer]],
        dead: Member | None = None,
    ) -> None:
        ring = self.process.joined_ring
        self.check_nothing_moves(ring, action, dead)
        plan()
        streaming.note_if_mixed(self.world, self.process, action, ignoring=dead)
        self.process.mode, self.process.tokens = Mode.JOINING, member.tokens
        ring.joining.append(self.process)
        self.then(STREAM, lambda: self.finish_stream(member, action, plan, dead), hold=action)

    def check_nothing_moves(self, ring: Ring, action: str, dead: Member | None) -> None:
        ring.guests.pop(self.process.address, None)  # its own earlier attempt
        moving = [each.pod.name for each in ring.joining]
        leaving = [each for each in ring.members.values() if each.leaving]
        moving += [each.pod.name for each in leaving if each is not dead]
        if moving:
            detail = f"{action} while {', '.join(moving)} joins or leaves"
            self.world.violate(self.process.pod, Breach.CONCURRENT_TOPOLOGY, detail)
        if moving or leaving or any(guest.joining for guest in ring.guests.values()):
            raise JavaError(
                "UnsupportedOperationException",
                "Other bootstrapping/leaving/moving nodes detected, cannot bootstrap while "
                "cassandra.consistent.rangemovement is true",
            )

    def finish_stream(
        self,
        member: Member,
        action: str,
        plan: Callable[[], list[streaming.Transfer]],
        dead: Member | None,
    ) -> None:
        process, ring = self.process, self.process.joined_ring
        try:
            if self.world.fails(process, action) or (dead and dead.process in process.island):
                raise JavaError("RuntimeException", "Stream failed")
            streaming.carry_out(plan())
        except JavaError as error:
            process.mode = Mode.JOINING_FAILED if process.line >= (5, 0) else Mode.JOINING
            process.setup_completed = True
            self.world.record(process.pod, "stream-failed", action, str(error))
            return
        ring.joining.remove(process)
        if dead:
            del ring.members[dead.host_id]
            violations = self.world.namespaces[ring.namespace].violations
            violations[:] = [each for each in violations if each is not dead.deletion]
        self.become_normal(member)
        streaming.note_losses(self.world, member, action)

    def become_normal(self, member: Member) -> None:
        process = self.process
        member.ring = process.joined_ring
        member.ring.members[member.host_id] = member
        member.process, member.pod, member.address = process, process.pod, process.address
        member.release = process.launch.release
        member.leaving = member.said_goodbye = False
        member.down_since = None
        self.disk.member, self.disk.line = member, process.line
        process.mode, process.tokens = Mode.NORMAL, member.tokens
        process.setup_completed, process.serving_cql = True, self.opens_cql
        gossip.enter(self.world, process)
        roles.schedule_default_superuser(self.world, process)
        self.world.record(process.pod, "normal", member.host_id)
        process.on_change()
