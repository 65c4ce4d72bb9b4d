"""`ringkeeper lab`: a local Kubernetes for trying and testing Ringkeeper."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

from services.lab.addresses import IpFamily
from services.lab.errors import LabError

if TYPE_CHECKING:
    from services.lab.lab import Lab

app = typer.Typer(help="Run a local Kubernetes with Ringkeeper in it.", no_args_is_help=True)
node = typer.Typer(help="Add, destroy and list the lab's nodes.", no_args_is_help=True)
app.add_typer(node, name="node")

Directory = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        envvar="RINGKEEPER_LAB_DIR",
        show_default="~/.local/state/ringkeeper/lab",
        help="The lab's directory.",
    ),
]
Process = Annotated[str, typer.Argument(help="A service, nats, apiserver, etcd, scheduler, ...")]
OtherLab = Annotated[Path, typer.Argument(help="The other lab's directory.")]
Wipe = Annotated[bool, typer.Option("--wipe", help="Delete the data of nats.")]


@contextmanager
def _lab(directory: Path | None) -> Iterator["Lab"]:
    from services.lab.lab import Lab  # No other command should pay for loading it.

    progress = logging.getLogger("services.lab")
    if not progress.handlers:
        progress.addHandler(logging.StreamHandler())
        progress.setLevel(logging.INFO)
        progress.propagate = False
    try:
        yield Lab(directory)
    except (LabError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None


@app.command()
def up(
    directory: Directory = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Simulate nodes and Cassandra. Needs no root.")
    ] = False,
    fallback: Annotated[
        bool, typer.Option("--fallback", help="Simulate only where real nodes cannot run.")
    ] = False,
    nodes: Annotated[int, typer.Option(min=0, help="Nodes, spread over zones a, b and c.")] = 3,
    no_services: Annotated[
        bool, typer.Option("--no-services", help="Start none of Ringkeeper's services.")
    ] = False,
    cassandra: Annotated[
        list[str] | None,
        typer.Option(metavar="VERSION", help="Also build this Cassandra's image. Repeatable."),
    ] = None,
    image: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also build this image, such as medusa. Repeatable."),
    ] = None,
    ip_family: Annotated[
        IpFamily | None,
        typer.Option(
            show_default="ipv4",
            help="Of real nodes, pods and Services. dual has IPv4 first, dual-ipv6 IPv6.",
        ),
    ] = None,
    site: Annotated[
        int | None,
        typer.Option(show_default="1", help="1 to 9. Labs that are to be linked need one each."),
    ] = None,
) -> None:
    """Start Kubernetes, NATS and the services, and return when they are ready."""
    from services.lab.host import why_no_real_nodes

    with _lab(directory) as lab:
        if fallback and not simulate and (reason := why_no_real_nodes()):
            typer.echo(f"Real nodes cannot run here: {reason}.", err=True)
            typer.echo("Nodes and Cassandra will be SIMULATED and hold no data.", err=True)
            simulate = True
        lab.up(
            simulate=simulate,
            nodes=nodes,
            services=not no_services,
            cassandra=cassandra or (),
            extra_images=image or (),
            ip_family=ip_family,
            site=site,
        )
        typer.echo(f"The lab is up. To use it:\n  export KUBECONFIG={quote(str(lab.kubeconfig))}")
        if not no_services:
            typer.echo(f"The status page is at {lab.url('aggregator')}")


@app.command()
def down(directory: Directory = None) -> None:
    """End every process of the lab and delete its directory, data included."""
    with _lab(directory) as lab:
        lab.down()
        typer.echo(f"No lab is left in {lab.directory}.")


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(command: list[str], directory: Directory = None) -> None:
    """Run a command in the lab's network, with its kubectl, helm and credentials."""
    with _lab(directory) as lab:
        line, env = lab.command(command)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
        os.execvpe(line[0], list(map(str, line)), env)


@app.command()
def stop(name: Process, directory: Directory = None, wipe: Wipe = False) -> None:
    """Kill one process of the lab, as a crash would."""
    with _lab(directory) as lab:
        lab.stop(name, wipe=wipe)


@app.command()
def start(name: Process, directory: Directory = None, wipe: Wipe = False) -> None:
    """Start one process of the lab, and return when it is ready."""
    with _lab(directory) as lab:
        lab.start(name, wipe=wipe)


@app.command()
def link(other: OtherLab, directory: Directory = None) -> None:
    """Route between this lab's pods and another's, or mend a link that was cut."""
    with _lab(directory) as lab, _lab(other) as peer:
        lab.link(peer)


@app.command()
def cut(other: OtherLab, directory: Directory = None) -> None:
    """Drop every packet between this lab and another, until `link` is run again."""
    with _lab(directory) as lab, _lab(other) as peer:
        lab.cut(peer)


@app.command()
def load(archive: Path, directory: Directory = None) -> None:
    """Make a saved image available on every node."""
    with _lab(directory) as lab:
        lab.load(archive)


@node.command()
def add(
    name: str,
    directory: Directory = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")
    ] = None,
    taint: Annotated[
        list[str] | None, typer.Option(metavar="KEY[=VALUE]:EFFECT", help="Repeatable.")
    ] = None,
) -> None:
    """Add a node, and return when it is ready."""
    from services.lab.nodes import parse_label

    with _lab(directory) as lab:
        lab.add_node(name, dict(map(parse_label, label or ())), taint or ())


@node.command()
def kill(name: str, directory: Directory = None) -> None:
    """Destroy a node with its pods and disks."""
    with _lab(directory) as lab:
        lab.kill_node(name)


@node.command("list")
def list_nodes(directory: Directory = None) -> None:
    """Print the name of each node."""
    with _lab(directory) as lab:
        for each in lab.nodes():
            typer.echo(each["metadata"]["name"])
