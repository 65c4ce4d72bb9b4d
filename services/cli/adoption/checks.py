"""Why a ring cannot be adopted as it stands, and what its owner should know if it can. Pure."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from services.cassandra.config.schemas import JAVA_OF
from services.cassandra.config.yaml_keys import release_line
from services.cassandra.model.replication import AUTH, alter_statement, replicas_of, user_keyspaces
from services.cassandra.model.ring import Keyspace
from services.cassandra.planning.absences import DEFAULT_HINT_WINDOW
from services.cassandra.planning.operations.replication import system_keyspaces
from services.cli.adoption import settings
from services.cli.adoption.old_ring import Node, OldRing, pod_names
from shared.api.adoption import MOST_MEMBERS
from shared.api.objects import Obj, generation_of, is_deleting, name_of
from shared.api.phrases import each_of, listed
from shared.api.placement import BY_DATACENTER, FACTOR
from shared.workloads.pods import address_of, is_ready


def of_objects(ring: OldRing, pods: Mapping[str, Obj]) -> Iterator[str]:
    """What is plain before any member is asked."""
    tls = ring.cassandra.get("tls", {})
    if tls.get("enabled") or tls.get("internode"):
        yield settings.ENCRYPTED
    names = [pod for each in ring.stateful_sets for pod in pod_names(each)]
    if not 0 < len(names) <= MOST_MEMBERS:
        yield f"The ring has {len(names)} pods, and from 1 to {MOST_MEMBERS} can be adopted."
    if down := sorted(name for name in names if not (name in pods and is_ready(pods[name]))):
        yield f"{each_of(down, 'Pod')} is not ready. Every member must be up, so that one may stop."
    for each in (*ring.sources, *ring.datacenters, *ring.stateful_sets):
        if is_deleting(each):
            yield f"{each['kind']} {name_of(each)} is being deleted."
    for each in ring.stateful_sets:
        yield from (f"StatefulSet {name_of(each)} {cause}" for cause in _of_stateful_set(each))


def _of_stateful_set(stateful_set: Obj) -> Iterator[str]:
    spec, status = stateful_set["spec"], stateful_set.get("status") or {}
    if spec.get("persistentVolumeClaimRetentionPolicy", {}).get("whenScaled") == "Delete":
        yield "deletes a claim when it shrinks. Set whenScaled: Retain."
    if spec.get("ordinals", {}).get("start"):
        yield "does not count its pods from 0."
    if spec["template"]["spec"].get("hostNetwork"):
        yield "uses the host's network, and its clients would lose the members. Move in with join."
    counts = {status.get(each, 0) for each in ("replicas", "updatedReplicas")}
    is_seen = status.get("observedGeneration") == generation_of(stateful_set)
    if counts != {spec["replicas"]} or not is_seen:
        yield "is in the middle of a change. Let that finish."


def unsupported(release: str) -> str | None:
    if re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", release) and release_line(release) in JAVA_OF:
        return None
    return f"The ring runs Cassandra {release}. Bring it to a release of {listed(JAVA_OF)} first."


def of_members(ring: OldRing, nodes: Sequence[Node]) -> Iterator[str]:
    first = nodes[0]
    if not first.survey.is_superuser:
        secret = ring.login.secret if ring.login else ""
        yield f"The role in Secret {secret} is no superuser. Give it SUPERUSER = true."
        return
    releases = sorted({each.own.member.release for each in nodes})
    yield from filter(None, map(unsupported, releases))
    if len(releases) > 1:
        yield f"The members run {listed(releases)}. Finish that upgrade."
    if len({each.survey.schema for each in nodes}) > 1:
        yield "The members do not agree on the schema. Try again once they do."
    for node in nodes:
        yield from settings.obstacles(node)
        yield from _of_member(node, nodes)
    yield from _of_system_auth(first, Counter(each.place[0] for each in nodes))


def _of_member(node: Node, nodes: Sequence[Node]) -> Iterator[str]:
    hosts, peers = {each.survey.host_id for each in nodes}, node.survey.peers
    if others := sorted(peers[each].member.address for each in peers.keys() - hosts):
        yield (
            f"{each_of(others, 'Node')} is in the ring, and in none of these pods. Only a whole "
            "ring can be adopted: remove it if it is dead, or else move in with join."
        )
    if hosts - peers.keys() or len(hosts) < len(nodes):
        yield f"{node.name} does not have each of the other pods in its ring."
    if node.own.member.address != address_of(node.pod):
        yield f"{node.name} gossips on {node.own.member.address}, which is not its pod's address."
    neighbour = next(each for each in nodes if each.place[0] == node.place[0])
    if len(node.own.tokens) != len(neighbour.own.tokens):
        yield f"{node.name} and {neighbour.name} differ in num_tokens, and are in one datacenter."
    if settings.carried(node) != settings.carried(nodes[0]):
        differing = settings.carried(node).items() ^ settings.carried(nodes[0]).items()
        yield f"{node.name} and {nodes[0].name} differ in {listed(sorted(dict(differing)))}."


def _of_system_auth(node: Node, sizes: Mapping[str, int]) -> Iterator[str]:
    """Logins must outlast each move, and a read of all its replicas shows who is up."""
    keyspace = node.survey.keyspaces[AUTH]
    has = {name: _replicas(keyspace, name) for name in sizes}
    most = {name: min(system_keyspaces.SYSTEM_REPLICAS, size) for name, size in sizes.items()}
    least = most if node.survey.asks_password else dict.fromkeys(sizes, 1)
    is_placed = keyspace.strategy == BY_DATACENTER
    fits = all(least[name] <= has[name] <= sizes[name] for name in sizes)
    strays = replicas_of(node.survey.keyspaces, AUTH).keys() - sizes.keys()
    if fits and not strays and (is_placed or not node.survey.asks_password):
        return
    # With two new replicas at once, a quorum could miss the one that has the passwords.
    step = {name: min(has[name] + 1, most[name]) for name in sizes}
    again = " Repeat with one replica more, up to three." if step != most else ""
    yield (
        f"{AUTH} must have three replicas in each datacenter, or as many as that has "
        f"members, so that logins work while one moves. Run: {alter_statement(AUTH, step)} "
        f"Then run `nodetool repair --full {AUTH}` on every node.{again}"
    )


def of_volume(claim_name: str, claim: Obj | None, volume: Obj | None) -> Iterator[str]:
    if claim is None or volume is None or (claim.get("status") or {}).get("phase") != "Bound":
        yield f"Claim {claim_name} is not bound to a volume."
    elif is_deleting(claim) or is_deleting(volume):
        yield f"Claim {claim_name} or its volume is being deleted."


def notes(nodes: Sequence[Node]) -> Iterator[str]:
    keyspaces = user_keyspaces(nodes[0].survey.keyspaces)
    for datacenter, size in sorted(Counter(each.place[0] for each in nodes).items()):
        counts = {name: min(size, _replicas(each, datacenter)) for name, each in keyspaces.items()}
        if few := [name for name, count in counts.items() if 0 < count < 3]:
            yield (
                f"{each_of(few, 'Keyspace')} has fewer than three replicas in {datacenter}. As in "
                "any restart, some of its rows have no quorum while a member moves."
            )


def least_grace(node: Node) -> int | None:
    """A table whose gc_grace_seconds is within the hint window does not rely on it."""
    keyspaces = user_keyspaces(node.survey.keyspaces).values()
    graces = (grace for each in keyspaces for grace in each.tables.values())
    return min(
        (each for each in graces if each > DEFAULT_HINT_WINDOW.total_seconds()), default=None
    )


def of_tasks(ring: OldRing, tasks: Sequence[Obj]) -> Iterator[str]:
    """cass-operator runs these even while it is held off, and one may restart a second member."""
    for each in tasks:
        target = each["spec"].get("taskDetails", each["spec"]).get("datacenter", {}).get("name")
        is_over = "completionTime" in (each.get("status") or {})
        if not is_over and target in [name_of(datacenter) for datacenter in ring.datacenters]:
            yield f"{each['kind']} {name_of(each)} could restart a member meanwhile. Delete it."


def _replicas(keyspace: Keyspace, datacenter: str) -> int:
    return keyspace.replicas.get(datacenter if keyspace.strategy == BY_DATACENTER else FACTOR, 0)
