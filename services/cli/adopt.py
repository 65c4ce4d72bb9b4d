"""`ringkeeper adopt`."""

import asyncio
import sys
from typing import Annotated

import typer

from services.cli import options
from services.cli.adoption import kinds, manifest, outline
from services.cli.adoption.driver import Driver, conditional
from services.cli.adoption.inspection import inspect
from services.cli.adoption.plan import LABEL, Plan, Stage, read_plan
from services.cli.connection import online
from services.cli.documents import Unreadable, as_yaml, parse, sources
from services.cli.errors import TIMED_OUT, USAGE, CommandError
from services.cli.forward import Forwarder
from services.cli.hints import where
from services.cli.text import parse_seconds, printable
from shared.api.kinds import CONFIG_MAP, Kind
from shared.api.objects import Key, Obj, key_of
from shared.api.phrases import listed
from shared.kube.client import Kube

_UNFINISHED = "Run this again soon: a member that was being moved stays down until then."


def adopt(
    source: Annotated[
        str,
        typer.Argument(
            metavar="KIND/NAME",
            help="A cassandradatacenter, a k8ssandracluster, or Bitnami's statefulset.",
        ),
    ],
    name: Annotated[str | None, typer.Option(help="The name of the new K8ssandra.")] = None,
    patch: Annotated[
        str | None, typer.Option(metavar="FILE", help="A spec to lay over that K8ssandra's.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check, and print the steps and the K8ssandra.")
    ] = False,
    take_back: Annotated[
        bool, typer.Option("--take-back", help="Undo an adoption that has not ended.")
    ] = False,
    lost: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD-POD",
            help="With --take-back: do not wait for this member, which costs quorums. May repeat.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Take over a running ring in place: on its own volumes, one member at a time.

    It checks first, shows the steps, and asks. Clients keep their Service and their passwords.
    If it is interrupted, run it again soon: the member that was moving stays down until then.

    \b
    Examples:
      ringkeeper adopt cassandradatacenter/dc1 --dry-run
      ringkeeper adopt k8ssandracluster/shop
      ringkeeper adopt statefulset/shop-cassandra
      ringkeeper adopt statefulset/shop-cassandra --take-back
    """
    kind, old_name = kinds.parse(source)
    seconds = None if timeout is None else parse_seconds(timeout)
    if lost and not take_back:
        raise CommandError("--lost needs --take-back", USAGE)
    changes = _read_patch(patch) if patch else {}

    async def prepare(kube: Kube) -> tuple[Key, Plan, Obj | None]:
        key = Key(namespace or kube.namespace, old_name)
        if stored := await _begun(kube, kind, key):
            return key_of(stored), _resumed(read_plan(stored), take_back, name), stored
        if take_back:
            raise CommandError(f"no adoption of {kind.name} {key} is under way")
        async with Forwarder(kube) as forwarder:
            plan = await inspect(kube, forwarder.route, kind, key, name, changes)
        return Key(key.namespace, plan.name), plan, None

    key, plan, stored = online(kubeconfig, context, prepare)
    _check_lost(plan, lost or [])
    for line in outline.lines(plan):
        typer.echo(printable(line), err=dry_run)
    if stored:
        edit = f" --patch was read then; edit K8ssandra {plan.cluster} now." if patch else ""
        typer.echo(f"This has begun already, and goes on from where it is.{edit}", err=dry_run)
    if dry_run:
        typer.echo(as_yaml([plan.manifest]), nl=False)
        return
    if not yes:
        _ask()

    async def carry_out(kube: Kube) -> None:
        await _store(kube, key, plan, stored)
        async with Forwarder(kube) as forwarder:
            driver = Driver(kube, forwarder.route, key, take_back, lost or (), _say)
            try:
                await asyncio.wait_for(driver.run(), seconds)
            except TimeoutError:
                cause = f"not done after {timeout}. {driver.last_message}\n{_UNFINISHED}"
                raise CommandError(cause, TIMED_OUT) from None

    online(kubeconfig, context, carry_out)
    if take_back:
        _say(f"The ring is back with {plan.kind} {old_name}.")
    else:
        _say(f"The ring is adopted. See `ringkeeper wait {plan.cluster} {where(key.namespace)}`.")


def _check_lost(plan: Plan, lost: list[str]) -> None:
    pods = [each.pod for each in plan.members]
    if unknown := [each for each in lost if each not in pods]:
        raise CommandError(f"--lost {unknown[0]} is none of the old pods: {listed(pods, 8)}", USAGE)


def _ask() -> None:
    if not sys.stdin.isatty():
        raise CommandError("nothing was done. Add --yes to go on.", USAGE)
    if not typer.confirm("Go on?", err=True):
        raise CommandError("nothing was done")


def _say(line: str) -> None:
    typer.echo(printable(line))


def _read_patch(file: str) -> Obj:
    try:
        bodies = [each.body for name, data in sources([file]) for each in parse(name, data)]
    except Unreadable as error:
        raise CommandError(f"{file}:{error.line}: {error}", USAGE) from None
    return manifest.check_patch(bodies[0] if len(bodies) == 1 else None)


async def _begun(kube: Kube, kind: Kind, source: Key) -> Obj | None:
    """The plan's ConfigMap. Near the end, the source itself is gone."""
    for stored in await kube.list(CONFIG_MAP, source.namespace, LABEL):
        plan = read_plan(stored)
        if plan.kind == kind.name and source.name in plan.sources:
            return stored
    return None


def _resumed(plan: Plan, take_back: bool, name: str | None) -> Plan:
    if name not in (None, plan.cluster):
        raise CommandError(f"this ring is being adopted as {plan.cluster}; leave out --name", USAGE)
    if plan.stage is not Stage.FINISHING:
        return plan.copy_with(stage=Stage.RETURNING if take_back else Stage.MOVING)
    if take_back:
        raise CommandError(
            "every member has moved, so it is too late. Run this without --take-back"
        )
    return plan


async def _store(kube: Kube, key: Key, plan: Plan, stored: Obj | None) -> None:
    wanted = plan.config_map()
    if stored:
        await kube.patch(CONFIG_MAP, key, conditional(stored, {"data": wanted["data"]}))
    else:
        metadata = {**wanted["metadata"], "namespace": key.namespace}
        await kube.create(CONFIG_MAP, {**wanted, "metadata": metadata})
        _say(f"Write the plan to ConfigMap {key.name}.")
