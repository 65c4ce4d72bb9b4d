"""Reading and judging a ring that no adoption has touched yet. It changes nothing."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from services.cassandra.clients.access import Route
from services.cli.adoption import bitnami, cass_operator, checks, kinds, settings
from services.cli.adoption.members import Members, readings
from services.cli.adoption.old_ring import OldRing, Refused, pod_names
from services.cli.adoption.plan import Plan
from services.cli.adoption.planning import Surroundings, make_plan
from services.cli.adoption.state import by_name, volumes_named
from services.cli.errors import CommandError
from services.cli.text import suggestion
from shared.api import kinds as builtin
from shared.api import labels, names
from shared.api.kinds import Kind
from shared.api.objects import Key, Obj, key_of, name_of
from shared.kube.client import Kube
from shared.kube.errors import ApiError, NotFound


async def inspect(
    kube: Kube, route: Route, kind: Kind, source: Key, name: str | None, patch: Obj
) -> Plan:
    namespace, ring = source.namespace, await _old_ring(kube, kind, source)
    pods = await by_name(kube, builtin.POD, namespace)
    _refuse(checks.of_objects(ring, pods))
    for task in kinds.TASKS if ring.datacenters else ():
        with suppress(NotFound):  # an older cass-operator lacks the kind
            _refuse(checks.of_tasks(ring, await kube.list(task, namespace)))
    login = ring.login
    secret = await kube.get(builtin.SECRET, Key(namespace, login.secret)) if login else None
    members = Members(route, login, readings(login, secret))
    racks = sorted(ring.stateful_sets, key=name_of)
    nodes = await members.describe((each, pods[pod]) for each in racks for pod in pod_names(each))
    _refuse(checks.of_members(ring, nodes))
    _refuse(filter(None, [await members.missing({n.survey.host_id: n.pod for n in nodes})]))

    claims = await by_name(kube, builtin.CLAIM, namespace)
    used = (claims.get(settings.data_volume(each).claim) for each in nodes)
    around = Surroundings(
        claims,
        await volumes_named(kube, (each["spec"].get("volumeName") for each in used if each)),
        await by_name(kube, builtin.SERVICE, namespace),
        await by_name(kube, builtin.BUDGET, namespace),
    )
    plan = make_plan(ring, name or ring.name, nodes, around, patch)
    _refuse(await _taken_names(kube, namespace, plan, around))
    await _rehearse(kube, namespace, plan, ring)
    return plan


def _refuse(causes: Iterable[str]) -> None:
    if found := list(causes):
        raise Refused(found)


async def _old_ring(kube: Kube, kind: Kind, key: Key) -> OldRing:
    try:
        found = await by_name(kube, kind, key.namespace)
    except NotFound:
        raise CommandError(f"this Kubernetes has no resource definition of {kind.name}") from None
    if key.name not in found:
        hint = suggestion(key.name, found)
        raise CommandError(
            f"there is no {kind.name} {key.name} in namespace {key.namespace}.{hint}"
        )
    if kind == builtin.STATEFUL_SET:
        return bitnami.old_ring(found[key.name])
    return cass_operator.old_ring(
        kind,
        found[key.name],
        await kube.list(kinds.DATACENTER, key.namespace),
        await kube.list(builtin.STATEFUL_SET, key.namespace),
    )


async def _taken_names(
    kube: Kube, namespace: str, plan: Plan, around: Surroundings
) -> Iterator[str]:
    """Whatever has the cluster's name or label would be taken for ours, and deleted on a return."""
    wanted = [
        (builtin.K8SSANDRA, plan.cluster),
        (builtin.CONFIG_MAP, names.record_name(plan.cluster)),
        (builtin.CONFIG_MAP, plan.name),
        (builtin.BUDGET, plan.name),
        *([(builtin.SECRET, plan.copied_secret)] if plan.copied_secret else []),
    ]
    found = [await kube.get(kind, Key(namespace, name)) for kind, name in wanted]
    for kind in (builtin.SECRET, builtin.CLAIM):
        found += await kube.list(kind, namespace, {labels.CLUSTER: plan.cluster})
    if plan.cluster not in map(name_of, plan.budgets):
        found.append(around.budgets.get(plan.cluster))
    return (
        f"{each['kind']} {name_of(each)} exists already. Delete it, or choose another --name."
        for each in found
        if each
    )


async def _rehearse(kube: Kube, namespace: str, plan: Plan, ring: OldRing) -> None:
    """A right that is missing, or a webhook that is down, must not show halfway."""
    manifest = {**plan.manifest, "metadata": {"name": plan.cluster, "namespace": namespace}}
    member = plan.members[0]
    claim = {"metadata": {"generateName": "data-", "namespace": namespace}}
    try:
        await kube.create(builtin.K8SSANDRA, manifest, dry_run=True)
        await kube.create(builtin.CLAIM, {**claim, "spec": member.claim_spec}, dry_run=True)
        await kube.patch(builtin.VOLUME, Key("", member.volume), {}, dry_run=True)
        await kube.patch(
            builtin.STATEFUL_SET, Key(namespace, member.stateful_set), {}, dry_run=True
        )
        for each in ring.datacenters:
            for part in ("", "status"):
                await kube.patch(kinds.DATACENTER, key_of(each), {}, subresource=part, dry_run=True)
    except NotFound:
        raise
    except ApiError as error:
        raise Refused([f"The API server would refuse a step: {error.message}"]) from None
