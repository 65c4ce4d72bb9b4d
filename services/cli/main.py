"""The `ringkeeper` command. Only the module of the command that was asked for is imported."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

import typer

from services.cli.errors import CommandError
from services.cli.hints import aimed
from services.cli.text import printable

# Each is a module of this package with a function of the same name, or with a typer `app`.
COMMANDS = {
    "status": "Show clusters: components, members, and the live operation.",
    "wait": "Wait until a cluster is ready, showing progress.",
    "doctor": "Show what stands between a cluster and production.",
    "cqlsh": "Open a CQL shell as the cluster's superuser.",
    "nodetool": "Run nodetool on one member or all, with the login supplied.",
    "logs": "Print or follow the members' logs.",
    "task": "Run maintenance: restart, repair, replace, cleanup and more.",
    "fence": "Stop a member's Cassandra and keep its pod, for offline tools.",
    "unfence": "Start a fenced member again, and wait until it serves.",
    "backup": "Back a cluster up, or list its backups.",
    "restore": "Restore a table, a keyspace or a whole cluster from a backup.",
    "report": "Write a support bundle that holds no secrets.",
    "history": "List a cluster's past operations and backups, and who asked for them.",
    "validate": "Check manifests without a cluster.",
    "convert": "Print a K8ssandra for a K8ssandraCluster or CassandraDatacenter.",
    "adopt": "Take over a running cass-operator, K8ssandra or Bitnami ring in place.",
    "plan": "Show what applying a manifest would do, changing nothing.",
    "crds": "Print the CustomResourceDefinitions.",
    "run": "Run Ringkeeper's services.",
    "lab": "A local Kubernetes for trying and testing.",
}


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ringkeeper {version('ringkeeper')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_version, help="Print the version."),
) -> None:
    """Ringkeeper runs Apache Cassandra on Kubernetes."""


def _listed_only() -> None:
    raise CommandError("the command comes first, as in `ringkeeper status -n shop`")


def build(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, summary in COMMANDS.items():
        if name not in arguments[:1]:
            app.command(name, help=summary)(_listed_only)
            continue
        if name == "lab" and find_spec("services.lab") is None:
            raise CommandError("the image leaves out the lab; run it from a checkout or the wheel")
        module = import_module(f"services.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(getattr(module, name))
    return app


def main() -> None:
    arguments = sys.argv[1:]
    try:
        build(arguments)(arguments, prog_name="ringkeeper")
    except CommandError as error:
        lines = (printable(line) for line in aimed(str(error)).split("\n"))
        print("error:", "\n".join(lines), file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
