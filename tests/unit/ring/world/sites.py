"""Several Kubernetes clusters, each with a planner of its own, around one ring."""

import itertools
from dataclasses import dataclass, field, replace

from services.cassandra.model import commands
from services.cassandra.model.commands import Job
from services.cassandra.model.intent import intent_of
from services.cassandra.model.ring import Keyspace
from services.cassandra.model.ring_lock import RingLock
from services.cassandra.planning import planner
from shared.api import kinds, labels
from shared.api.objects import uid_of
from shared.api.record import DATA_KEY, read_record
from shared.api.site import LOCK_KEYSPACE, LOCK_TABLE
from tests.unit.ring.world import specs
from tests.unit.ring.world.cassandra import GC_GRACE_SECONDS, Cassandra
from tests.unit.ring.world.foreign import Foreign
from tests.unit.ring.world.jobs import Jobs
from tests.unit.ring.world.kubelet import Kubelet
from tests.unit.ring.world.world import World

PLAIN_GOSSIP = {"internode": False}


@dataclass
class Common:
    """What all sites see alike, unless the link between them is cut."""

    members: dict = field(default_factory=dict)
    processes: dict = field(default_factory=dict)
    keyspaces: dict = field(default_factory=dict)
    releases: dict = field(default_factory=dict)  # by host ID
    host_ids: object = field(default_factory=lambda: map("host-id-{}".format, itertools.count(1)))
    schema: int = 0
    lock: RingLock = field(default_factory=RingLock)
    is_cut: bool = False


class SharedCassandra(Cassandra):
    def __init__(self, store, common):
        self.common = Common()  # takes what a new ring starts with
        super().__init__(store)
        common.keyspaces = common.keyspaces or self.keyspaces
        self.common, self._host_ids = common, common.host_ids
        self.members, self.processes = common.members, common.processes
        self.keyspaces = common.keyspaces

    @property
    def schema(self):
        return self.common.schema

    @schema.setter
    def schema(self, value):
        self.common.schema = value

    def set_replication(self, keyspace, replicas):
        super().set_replication(keyspace, replicas)
        if keyspace == LOCK_KEYSPACE:
            tables = {LOCK_TABLE: GC_GRACE_SECONDS}
            self.keyspaces[keyspace] = Keyspace("NetworkTopologyStrategy", replicas, True, tables)

    def has_lock_quorum(self):
        wanted = self.keyspaces[LOCK_KEYSPACE].replicas
        held = {dc: min(n, len(self.members_in(dc))) for dc, n in wanted.items()}
        up = sum(max(0, n - len(self.down_in(dc))) for dc, n in held.items())
        return 2 * up > sum(wanted.values())

    def is_live(self, member):
        return super().is_live(member) and not (self.common.is_cut and member.is_foreign)

    def _become_normal(self, process, needs_rebuild, tokens):
        super()._become_normal(process, needs_rebuild, tokens)
        self.common.releases[process.disk.host_id] = process.settings.version


class OtherSites(Foreign):
    def peers(self):
        releases = self._cassandra.common.releases
        return {
            host: replace(peer, member=peer.member.copy_with(release=releases[host]))
            for host, peer in super().peers().items()
        }


class SiteJobs(Jobs):
    times_out = False  # Cassandra leaves the lock as it is
    loses_answers = False  # Cassandra changes the lock, and the answer never comes

    def run(self):
        cassandra, common = self._cassandra, self._cassandra.common
        for name, (command, _) in list(self._running.items()):
            if isinstance(command, commands.CreateLockTable):
                if LOCK_KEYSPACE not in cassandra.keyspaces:
                    cassandra.set_replication(LOCK_KEYSPACE, command.replicas)
                self._finish(name, None)
            elif isinstance(command, commands.ChangeLock):
                if self.times_out or not cassandra.has_lock_quorum():
                    self._finish(name, "Cannot achieve consistency level SERIAL")
                    continue
                common.lock = command.change.applied_to(common.lock, self._store.now)
                self._finish(name, "CAS operation timed out" if self.loses_answers else None)
                if not self.loses_answers:
                    self.states[name] = Job(self._store.now, result=common.lock)
        super().run()

    def _alter(self, replication):
        if after := replication.get(LOCK_KEYSPACE):
            before = self._cassandra.keyspaces[LOCK_KEYSPACE].replicas
            living = filter(self._cassandra.members_in, {*before, *after} - self.given_up())
            moved = sum(abs(before.get(each, 0) - after.get(each, 0)) for each in living)
            assert moved <= 1, f"two quorums of the lock may share no replica: {before}, {after}"
        return super()._alter(replication)


@dataclass
class Crash:
    """Of a site's Ringkeeper, in the nth pass that journals its turn or asks for the lock."""

    nth: int
    kept: int  # steps of that pass that take effect
    has_struck: bool = False

    def strikes(self, site):
        before = site.record.site.turn
        for step in () if self.has_struck else planner.plan(site.snapshot()).steps:
            text = getattr(step, "changes", {}).get("data", {}).get(DATA_KEY)
            journals = text and read_record({"data": {DATA_KEY: text}}).site.turn != before
            if journals or isinstance(getattr(step, "command", None), commands.ChangeLock):
                self.has_struck, self.nth = self.nth == 0, self.nth - 1
                return self.has_struck
        return False


class Site(World):
    crash = None
    watched = None  # a reading of the lock that has stayed behind

    def __init__(self, spec, common, number):
        super().__init__(spec)
        self.cassandra = SharedCassandra(self.store, common)
        self.kubelet = Kubelet(self.store, self.cassandra, first_number=1000 * number + 1)
        self.jobs = SiteJobs(self.store, self.cassandra)
        self.foreign = OtherSites(self.store, self.cassandra)
        if "join" in spec["cassandra"]:
            self.cassandra.was_joined = self.cassandra.has_superuser = True
            self.cassandra.default_login = False

    def reconcile(self, crash_after=None):
        strikes = self.crash and self.crash.strikes(self)
        return super().reconcile(self.crash.kept if strikes else crash_after)

    def look(self):
        """From here on, the members of the other sites are the foreign ones."""
        for each in self.cassandra.members.values():
            each.is_foreign = all(each.disk is not own for own in self.kubelet.disks.values())

    def snapshot(self):
        self.look()
        snapshot = super().snapshot()
        if "caSecretRef" in self.owner["spec"]["cassandra"]["tls"]:
            marks = {"labels": {labels.CLUSTER: "shop"}, "annotations": self._stamp()}
            issued = {"metadata": {"name": "shop-tls", **marks}}
            snapshot = replace(snapshot, secrets={**snapshot.secrets, "shop-tls": issued})
        if not (self.record and self.record.site):
            return snapshot
        cql = replace(snapshot.cql, peers=self.foreign.peers())
        return replace(snapshot, cql=cql, ring_lock=self.watched or self.cassandra.common.lock)

    def _stamp(self):
        return {labels.OWNER_UID: uid_of(self.owner)}

    def tick(self):
        self.look()
        self._idle = min(self._idle, 2)  # all sites keep one time
        super().tick()

    @property
    def exclusive_work(self):
        """What no other site may do beside it, judged without the planner's own account."""
        record = self.record
        if record is None or record.phase != "Running":
            return []
        types = ("Join", "Decommission", "Replicate")
        intents = map(intent_of, self.store.all(kinds.POD).values())
        return [
            *(["TLS"] if any(each.tls != record.tls for each in intents) else []),
            *(each.type for each in record.operations if each.type in types),
            *("Rebuild" for job in record.maintenance if job.action == "rebuild"),
            *(["Upgrade"] if record.upgrade else []),
        ]


class Sites:
    def __init__(self):
        self.common = Common()
        self.sites = {}
        self.turns = []  # each site and kind of exclusive work, as it began

    def __getitem__(self, name):
        return self.sites[name]

    def add(self, name, size=3, **fields):
        """The first forms the ring, and the others join it. Each has a datacenter of its name."""
        fields = {"site": {"name": name}, "tls": PLAIN_GOSSIP, **fields}
        datacenter = specs.datacenter(name, size)
        if self.sites:
            seed = next(iter(self.common.members.values())).address
            fields |= {"join": {"seeds": [seed]}, "auth": {"superuserSecretRef": {"name": "dba"}}}
            datacenter["rebuild"] = {"keyspaces": {"orders": min(3, size)}}
        spec = specs.cluster(datacenter, **{k: v for k, v in fields.items() if v is not None})
        site = Site(spec, self.common, len(self.sites))
        site.store.seconds = max((each.store.seconds for each in self.sites.values()), default=0)
        self.sites[name] = site
        return site

    def lose(self, name):
        """For good, with its Kubernetes cluster."""
        lost = self.sites.pop(name)
        for pod in [pod for pod in self.common.processes if f"-{name}-" in pod]:
            lost.cassandra.stop(pod, cleanly=False)

    def step(self, crash_after=lambda: None):
        """A second passes, in which each site does what it can. Returns whether all are at rest."""
        at_rest = True
        for name, site in self.sites.items():
            for _ in range(10):
                before = site.exclusive_work
                plan = site.reconcile(crash_after())
                self.turns += [(name, each) for each in site.exclusive_work if each not in before]
                working = {n: s.exclusive_work for n, s in self.sites.items() if s.exclusive_work}
                assert len(working) < 2, f"sites work side by side: {working}"
                if plan.report or not plan.steps:
                    break
            has_turn = site.record.site and site.record.site.turn if site.record else None
            at_rest &= site.is_settled(plan) and not has_turn
        for site in self.sites.values():
            site.tick()
        return at_rest

    def run(self, seconds=40):
        for _ in range(seconds):
            self.step()

    def run_until(self, condition, seconds=400):
        for _ in range(seconds):
            at_rest = self.step()
            if condition(at_rest):
                return self
        stories = (f"{name}:\n{site.story(25)}" for name, site in self.sites.items())
        raise AssertionError("it never happened:\n" + "\n".join(stories))

    def settle(self):
        return self.run_until(bool)

    def replicas(self, keyspace):
        return self.common.keyspaces[keyspace].replicas
