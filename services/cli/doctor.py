"""`ringkeeper doctor`."""

import json
from collections import defaultdict
from collections.abc import Iterator

import typer
from pydantic import ValidationError
from rich.console import Group, RenderableType

from services.cli import options
from services.cli.connection import online
from services.cli.errors import FAILED, CommandError
from services.cli.kernel_limits import kernel_findings
from services.cli.lookups import cassandra_pods, find_cluster
from services.cli.options import Format
from services.cli.pods import see_status
from services.cli.screen import plain, section, show, table
from shared.api import drills, kinds
from shared.api.checkup import Check, Checkup, Finding, Unchecked
from shared.api.cluster_summary import summarize
from shared.api.conditions import holding, read_status
from shared.api.drills import DrillRecord
from shared.api.findings import whole_checkup
from shared.api.k8ssandra import K8ssandraSpec
from shared.api.objects import Key, Obj, key_of
from shared.api.phrases import count
from shared.api.report import State
from shared.kube.client import Kube
from shared.kube.errors import Rejected
from shared.workloads.view import is_enabled


def doctor(
    name: options.Cluster,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what stands between a cluster and production, each finding with its cure.

    It also says when a drill last proved a restore. It changes nothing. Exits with 1 if it finds
    anything.

    \b
    ringkeeper doctor shop
    ringkeeper doctor shop -o json | jq -r '.findings[].reason'
    """

    async def action(kube: Kube) -> tuple[Key, Checkup, DrillRecord | None]:
        cluster = await find_cluster(kube, namespace, name)
        known = _known(cluster)
        more = [*_health(cluster), *await _kernel(kube, cluster)]
        try:
            drilled = await _drills(kube, cluster)
        except Rejected as error:
            drilled, message = None, f"The record of drills cannot be read: {error}"
            more.append(Unchecked(check=Check.BACKUP, message=message))
        return key_of(cluster), Checkup.of(*known.findings, *known.unchecked, *more), drilled

    key, checkup, drilled = online(kubeconfig, context, action)
    if output is Format.JSON:
        proof = {"restoreProved": drilled.proof.wire()} if drilled and drilled.proof else {}
        print(json.dumps({**key._asdict(), **checkup.wire(), **proof}, indent=2))
    else:
        show(Group(*_screen(key, checkup, drilled)))
    if checkup.findings:
        raise typer.Exit(FAILED)


def _known(cluster: Obj) -> Checkup:
    """The spec is judged afresh, since the status may be about an earlier one."""
    try:
        spec = K8ssandraSpec.model_validate(cluster["spec"])
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, ("spec", *first["loc"])))
        raise CommandError(
            f"the spec of {key_of(cluster)} cannot be read: {field}: {first['msg']}"
        ) from None
    status = read_status(cluster)
    return whole_checkup(spec, status.backups, None, status.checkup)


def _health(cluster: Obj) -> Iterator[Finding]:
    """A cluster in trouble must not pass, least of all when its status is no longer kept."""
    overall, cure = summarize(cluster), see_status(cluster)
    if overall.state is not State.READY:
        message = f"{overall.reason}: {overall.message}"
        yield Finding(check=Check.HEALTH, reason="NotReady", message=message, cure=cure)
    if degraded := holding(read_status(cluster), "Degraded"):
        yield Finding(check=Check.HEALTH, reason="Degraded", message=degraded.message, cure=cure)


async def _kernel(kube: Kube, cluster: Obj) -> list[Finding | Unchecked]:
    try:
        pods = await cassandra_pods(kube, cluster)
    except Rejected as error:
        return [Unchecked(check=Check.KERNEL, message=f"The pods cannot be listed: {error}")]
    return await kernel_findings(kube, pods)


async def _drills(kube: Kube, cluster: Obj) -> DrillRecord | None:
    """None for a cluster that has no drills."""
    if not (is_enabled(cluster, "medusa") and cluster["spec"]["medusa"].get("drills")):
        return None
    namespace, name = key_of(cluster)
    stored = await kube.get(kinds.CONFIG_MAP, Key(namespace, drills.record_name(name)))
    return drills.read_drills(stored)


def _screen(key: Key, checkup: Checkup, drilled: DrillRecord | None) -> Iterator[RenderableType]:
    if checkup.findings:
        yield plain(f"{key} has {count(len(checkup.findings), 'finding')}.", "bold")
    elif checkup.unchecked:
        yield plain(f"{key} has no finding, but not everything could be checked.", "bold")
    else:
        yield plain(f"{key} passes every check.", "bold green")
    for each in checkup.findings:
        cure = table(("", ""), [(plain("Cure:", "green"), each.cure)])
        yield section(each.reason, Group(plain(each.message), cure), "bold yellow")
    if drilled:
        yield section("Drills", plain(drills.last_proved(drilled.proof)))
    checks = defaultdict(list)
    for missed in checkup.unchecked:
        checks[missed.message].append(missed.check)
    if checks:
        rows = ((", ".join(names), message) for message, names in checks.items())
        yield section("Not checked", table(("", ""), rows))
