"""The flags that kubectl's users already know."""

from enum import StrEnum
from typing import Annotated

import typer

from services.cli.hints import remembering


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Cluster = Annotated[str, typer.Argument(metavar="NAME", help="The K8ssandra resource.")]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", callback=remembering("-n"), help="By default, the context's namespace."
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        "--context", callback=remembering("--context"), help="The kubeconfig context to use."
    ),
]
Kubeconfig = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        callback=remembering("--kubeconfig"),
        help="By default, $KUBECONFIG or ~/.kube/config.",
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="The output format.")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it until it ends.")]
Timeout = Annotated[str | None, typer.Option(help="Wait no longer than this.")]
Files = Annotated[
    list[str],
    typer.Option("--filename", "-f", help="A file, a directory, or - for stdin. May be repeated."),
]
