"""`ringkeeper plan`."""

import json
from collections.abc import Iterator
from dataclasses import asdict

import typer
from rich.console import Group, RenderableType

from services.cassandra.preview import Preview, preview
from services.cli import options, restore_effects
from services.cli.connection import online
from services.cli.dry_run import dry_run
from services.cli.errors import FAILED, USAGE, CommandError
from services.cli.forward import Forwarder
from services.cli.manifests import load, title
from services.cli.options import Format
from services.cli.screen import plain, section, show, table
from services.cli.text import printable
from shared.api import limits
from shared.api.base import Model
from shared.api.kinds import K8SSANDRA, RING_RESTORE, Kind
from shared.api.objects import Obj
from shared.api.phrases import count
from shared.api.report import Concern
from shared.kube.client import Kube
from shared.kube.errors import Rejected

_EFFECTS = {
    "create": "would be created",
    "change": "would change",
    "none": "has this spec already",
    "refuse": "would be refused by the API server",
}


class Outcome(Model):
    resource: str
    namespace: str
    effect: str
    preview: Preview


def plan(
    files: options.Files,
    namespace: options.Namespace = None,
    output: options.Output = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what applying manifests would do: the steps, the restarts, and what would be refused.

    It changes nothing. Exits with 1 if anything would be refused.
    """
    found = load(files)

    async def action(kube: Kube) -> list[Outcome]:
        async with Forwarder(kube) as forwarder:
            return [
                await _outcome(kube, forwarder, resource.kind, document.body, namespace)
                for resource, document in found.resources
            ]

    outcomes = [] if found.problems else online(kubeconfig, context, action)
    refused = bool(found.problems) or any(each.preview.refusals for each in outcomes)
    if output is Format.JSON:
        result = {
            "refused": refused,
            "items": [each.wire() for each in outcomes],
            "problems": [asdict(each) for each in found.problems],
        }
        print(json.dumps(result, indent=2))
    else:
        for problem in found.problems:
            typer.echo(printable(problem), err=True)
        for outcome in outcomes:
            show(Group(*_screen(outcome), plain("")))
    if refused:
        raise typer.Exit(FAILED)


async def _outcome(
    kube: Kube, forwarder: Forwarder, kind: Kind, body: Obj, flag: str | None
) -> Outcome:
    written = body["metadata"].get("namespace")
    if flag and written and flag != written:
        raise CommandError(f"{title(body)} is in namespace {written}, but -n says {flag}", USAGE)
    namespace = written or flag or kube.namespace
    foreseen = Preview(steps=(), restarts=(), refusals=(), notes=())
    try:
        live, proposed = await dry_run(kube, kind, namespace, body)
    except Rejected as error:
        if error.status == 403:
            raise
        effect = "refuse"
        foreseen = foreseen.copy_with(refusals=(Concern(reason="Invalid", message=error.message),))
    else:
        effect = "create" if not live else "none" if live["spec"] == proposed["spec"] else "change"
        # The file is within the limits, but what it would be merged with may not be.
        if excess := limits.excess(kind, proposed["spec"]):
            foreseen = foreseen.copy_with(
                refusals=(Concern(reason="InvalidSpec", message=str(excess)),)
            )
        elif kind == K8SSANDRA:
            foreseen = await preview(kube, proposed, forwarder.route)
        elif kind == RING_RESTORE and not live:
            foreseen = restore_effects.preview(proposed)
    return Outcome(resource=title(body), namespace=namespace, effect=effect, preview=foreseen)


def _screen(outcome: Outcome) -> Iterator[RenderableType]:
    foreseen = outcome.preview
    yield plain(f"{outcome.resource} in {outcome.namespace} {_EFFECTS[outcome.effect]}.", "bold")
    if foreseen.refusals:
        refusals = ((plain(each.reason, "red"), each.message) for each in foreseen.refusals)
        yield section("Refused", table(("", ""), refusals), "bold red")
    if foreseen.steps:
        steps = ((f"{number}.", step) for number, step in enumerate(foreseen.steps, 1))
        yield section("Steps", table(("", ""), steps))
    if foreseen.restarts:
        restarts = ((each.pod, ", ".join(each.fields)) for each in foreseen.restarts)
        heading = f"{count(len(foreseen.restarts), 'pod')} would restart"
        yield section(heading, table(("pod", "for"), restarts), "bold yellow")
    elif outcome.effect == "change" and not foreseen.refusals:
        yield Group(plain(""), plain("No pod would restart.", "green"))
    if foreseen.notes:
        yield section("Notes", Group(*map(plain, foreseen.notes)))
