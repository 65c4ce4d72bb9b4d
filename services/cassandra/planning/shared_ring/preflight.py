"""Whether the ring behind `join.seeds` can take this cluster, judged before any member starts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from ipaddress import ip_address

from services.cassandra.config.yaml_keys import release_line
from services.cassandra.model.replication import (
    AUTH,
    SYSTEM_KEYSPACES,
    alter_statement,
    replicas_of,
    user_keyspaces,
)
from services.cassandra.model.ring import Keyspace
from services.cassandra.model.survey import NoSurvey, Peer, Survey
from services.cassandra.planning.cluster_state import ClusterState
from services.cassandra.planning.decision import Progress, Stall, Wait
from services.cassandra.planning.resources.login_secrets import superuser_name
from services.cassandra.planning.safety.exposure import internode_conflicts
from services.cassandra.planning.safety.one_way_settings import MODE, ORDERS, value_in
from services.cassandra.planning.shared_ring import lock_table
from services.cassandra.planning.shared_ring.rules import encrypts_gossip
from shared.api.node import CQL_PORT, GOSSIP_PORT
from shared.api.phrases import each_of, listed
from shared.api.placement import BY_DATACENTER, FACTOR, LOCAL, SIMPLE
from shared.api.site import LOCK_KEYSPACE
from shared.workloads.pods import address_of

ASKING = Wait(Progress.CHECKING_CQL, "Asking join.seeds about their ring.")
_PARTITIONER = "Murmur3Partitioner"
_SPELT_OUT = 8  # statements in one message
_LINES = ("4.0", "4.1", "5.0")
# These do not learn a node's datacenter from gossip, and would count our members in their own.
_STATIC_SNITCHES = ("SimpleSnitch", "PropertyFileSnitch", "RackInferringSnitch")


def problem(state: ClusterState) -> Wait | None:
    """Every seed must answer, since one that does not may be a typing error or a firewall."""
    answers = state.snapshot.seeds.answers
    if not answers:
        return ASKING
    for seed, answer in answers.items():
        if isinstance(answer, NoSurvey):
            return unanswered(state, seed, answer)
        if wait := next(_seed_problems(state, seed, answer), None):
            return wait
    (first, survey), *others = state.snapshot.seeds.surveys.items()
    if elsewhere := [seed for seed, each in others if each.host_id not in survey.peers]:
        return _refused(
            f"Seeds {first} and {elsewhere[0]} are in different rings. Keep one ring's."
        )
    return next(_ring_problems(state, survey), None) or _site_problem(state, survey)


def foreign_peers(state: ClusterState, survey: Survey) -> dict[str, Peer]:
    """After a restore of etcd, this cluster's own pods may be in the ring already."""
    ours = {view.host_id for view in state.ring.trusted_views.values()} | state.ring.host_ids
    return {host_id: each for host_id, each in survey.peers.items() if host_id not in ours}


def unanswered(state: ClusterState, seed: str, answer: NoSurvey) -> Wait:
    if answer.release:
        return _other_release(state, seed, answer.release)
    if answer.login_refused and not state.record.auth:
        return _refused(
            f"Seed {seed} asks for a password, and auth.enabled is false. Delete this resource, "
            "and apply it with auth.superuserSecretRef."
        )
    if answer.login_refused:
        return Wait(
            Stall.SUPERUSER_REFUSED,
            f"Seed {seed} refuses the login in Secret {superuser_name(state)}. Put the username "
            "and password of a superuser of that ring there.",
        )
    over = "with TLS, as tls.enabled is true" if state.spec.tls.enabled else "without TLS"
    return Wait(
        Stall.SEED_UNREACHABLE,
        f"Seed {seed} cannot be asked: {answer.error}. Ringkeeper calls its port {CQL_PORT}, "
        f"{over}. Correct join.seeds, or let Ringkeeper reach it.",
    )


def _seed_problems(state: ClusterState, seed: str, survey: Survey) -> Iterator[Wait]:
    if survey.cluster_name != state.record.cluster_name:
        yield _refused(
            f"Seed {seed} is in ring {survey.cluster_name!r}, and clusterName is "
            f"{state.record.cluster_name!r}. Correct join.seeds; or delete this resource, and "
            "apply it with that clusterName."
        )
    if state.record.auth and not survey.asks_password:
        yield _refused(
            f"Seed {seed} asks for no password, and auth.enabled is true. Turn on "
            "PasswordAuthenticator there; or delete this resource, and apply it with "
            "auth.enabled: false."
        )
    if not survey.is_superuser:
        yield Wait(
            Stall.SUPERUSER_REFUSED,
            f"The role in Secret {superuser_name(state)} is no superuser on seed {seed}. Give it "
            "SUPERUSER = true, or name another.",
        )
    if survey.partitioner != _PARTITIONER:
        yield _refused(
            f"Seed {seed} uses {survey.partitioner}, and Ringkeeper's members use {_PARTITIONER}. "
            "A ring cannot change that, so copy its data into a new cluster."
        )
    if survey.snitch in _STATIC_SNITCHES:
        yield _refused(
            f"Seed {seed} uses {survey.snitch}, so it would put the new members in the wrong "
            "datacenter and lose sight of rows. Restart each node with "
            "GossipingPropertyFileSnitch and its present datacenter and rack."
        )
    yield from _setting_problems(state, seed, survey)


def _setting_problems(state: ClusterState, seed: str, survey: Survey) -> Iterator[Wait]:
    has_own_stores = any(internode_conflicts(state.spec))
    # "dc" and "rack" encrypt between datacenters too.
    encrypts = survey.internode_encryption != "none"
    if survey.internode_encryption and not has_own_stores:
        if encrypts and not encrypts_gossip(state):
            yield _refused(
                f"Seed {seed} encrypts gossip. Set tls.internode: true, and name an authority that "
                "the ring trusts in tls.caSecretRef."
            )
        if not encrypts and encrypts_gossip(state):
            yield _refused(
                f"Seed {seed} does not encrypt gossip, and tls asks for that. Turn it on there, or "
                "leave tls off until join has been removed."
            )
    oldest, _, newest = ORDERS[MODE]
    for rack in state.active_racks:
        if {survey.storage_mode, (ours := value_in(rack.intent, MODE))} == {oldest, newest}:
            yield _refused(
                f"Seed {seed} has {MODE}: {survey.storage_mode}, and cannot talk to members with "
                f"{ours}. Set that key to {survey.storage_mode} in config.cassandraYaml."
            )


def _ring_problems(state: ClusterState, survey: Survey) -> Iterator[Wait]:
    peers = foreign_peers(state, survey).values()
    sizes = Counter(each.member.datacenter for each in peers)
    if taken := [each.name for each in state.spec.datacenters if each.name in sizes]:
        yield _refused(
            f"The ring has a datacenter {listed(taken)} already. Give this cluster's another name."
        )
    pods = [ip_address(each) for each in map(address_of, state.snapshot.pods.values()) if each]
    families = {each.version for each in pods}
    for peer in peers:
        address = peer.member.address
        if release_line(peer.member.release) != release_line(state.spec.version):
            yield _other_release(state, address, peer.member.release)
        if peer.gossip_port != GOSSIP_PORT:
            yield _refused(
                f"Node {address} gossips on port {peer.gossip_port}, and Ringkeeper's members "
                f"expect {GOSSIP_PORT}."
            )
        if ip_address(address).is_loopback and not all(each.is_loopback for each in pods):
            yield _refused(
                f"Node {address} gives its peers a loopback address. Set its listen_address or "
                "broadcast_address to one that pods can reach."
            )
        if other := families - {ip_address(address).version}:
            yield _refused(
                f"Node {address} gossips over IPv{ip_address(address).version}, and the pods' "
                f"first address is IPv{min(other)}. A ring has one family."
            )
    yield from _keyspace_problems(survey.keyspaces, sizes)


def _keyspace_problems(
    keyspaces: Mapping[str, Keyspace], sizes: Mapping[str, int]
) -> Iterator[Wait]:
    """Ringkeeper edits only its own entries, and these strategies have none by datacenter."""
    placed = (BY_DATACENTER, LOCAL)
    names = (*SYSTEM_KEYSPACES, *user_keyspaces(keyspaces))
    if wrong := [n for n in names if n in keyspaces and keyspaces[n].strategy not in placed]:
        strategies = listed(sorted({keyspaces[name].strategy for name in wrong}))
        fixes = " ".join(_conversion(name, keyspaces[name], sizes) for name in wrong[:_SPELT_OUT])
        logins = ", and logins would fail with them" if AUTH in wrong else ""
        yield Wait(
            Stall.SIMPLE_STRATEGY,
            f"{each_of(wrong, 'Keyspace', most=_SPELT_OUT)} uses {strategies}, so replicas would "
            f"move to the new datacenter{logins}. On that ring run: {fixes} Then run `nodetool "
            "repair --full KEYSPACE` for each, on every node.",
        )
    auth = replicas_of(keyspaces, AUTH)
    if lacking := sorted(sizes.keys() - auth.keys()):
        whole = {name: auth.get(name, 1) for name in sizes}
        yield _refused(
            f"{AUTH} has no replica in {listed(lacking)}, so Cassandra would refuse to add "
            f"this cluster to it. On that ring run: {alter_statement(AUTH, whole)} Then run "
            f"`nodetool repair --full {AUTH}` on every node."
        )


def _site_problem(state: ClusterState, survey: Survey) -> Wait | None:
    """A site that took no turns would change the ring under the others."""
    has_lock = lock_table.is_in(survey.keyspaces)
    if has_lock and state.spec.site is None:
        return _refused(
            f"That ring is shared by sites, which take turns through keyspace {LOCK_KEYSPACE}. Set "
            "cassandra.site.name; or if no Ringkeeper manages it any more, drop that keyspace."
        )
    if state.spec.site and not has_lock:
        return _refused(
            "That ring is not shared yet. Set cassandra.site on the cluster that has it; or if no "
            "Ringkeeper manages it, join without site, and add that once this cluster is ready."
        )
    return None


def _conversion(name: str, keyspace: Keyspace, sizes: Mapping[str, int]) -> str:
    """With as many replicas as it has, since one more would be empty until the repair."""
    factor = (
        keyspace.replicas.get(FACTOR, 1) if keyspace.strategy == SIMPLE else max(sizes.values())
    )
    return alter_statement(name, {each: min(factor, size) for each, size in sizes.items()})


def _other_release(state: ClusterState, node: str, release: str) -> Wait:
    line = release_line(release)
    advice = (
        f"Set version to a release of {line}, or upgrade that ring first"
        if line in _LINES
        else f"Ringkeeper runs {listed(_LINES)}, and the ring must be on one of those first"
    )
    return _refused(
        f"Node {node} runs Cassandra {release}, and version is {state.spec.version}. Members "
        f"stream only within one release line. {advice}."
    )


def _refused(message: str) -> Wait:
    return Wait(Stall.JOIN_REFUSED, message)
