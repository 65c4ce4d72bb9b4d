"""`ringkeeper report`."""

import io
import os
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from services.cli import options
from services.cli.bundle import Bundle
from services.cli.connection import online
from services.cli.errors import CommandError
from services.cli.lookups import find_cluster
from services.cli.text import printable
from shared.api.phrases import count
from shared.kube.client import Kube

_MOST_SHOWN = 5


def report(
    name: options.Cluster,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", help="By default, NAME-report-TIME.tar.gz.")
    ] = None,
    log_lines: Annotated[int, typer.Option(min=0, help="Of each container; 0 for no logs.")] = 2000,
    ringkeeper_namespace: Annotated[
        str | None, typer.Option(help="Where Ringkeeper runs; by default, all are searched.")
    ] = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Write a support bundle: a cluster's objects, events and logs, without secrets."""

    async def action(kube: Kube) -> tuple[dict[str, str], list[str]]:
        cluster = await find_cluster(kube, namespace, name)
        return await Bundle(kube, log_lines).gather(cluster, ringkeeper_namespace)

    files, missing = online(kubeconfig, context, action)
    folder = f"{name}-report-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
    path = file or Path(f"{folder}.tar.gz")
    _write(path, _archive(folder, files))
    for each in missing[:_MOST_SHOWN]:
        typer.echo(f"Could not read {printable(each)}", err=True)
    if missing[_MOST_SHOWN:]:
        typer.echo(f"about.json lists {len(missing) - _MOST_SHOWN} more.", err=True)
    print(f"Wrote {count(len(files), 'file')} to {path}. Look through it before you share it.")


def _archive(folder: str, files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member, data = tarfile.TarInfo(f"{folder}/{name}"), text.encode()
            member.size, member.mtime, member.mode = len(data), int(time.time()), 0o600
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _write(path: Path, data: bytes) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
            output.write(data)
    except OSError as error:
        raise CommandError(
            f"cannot write {path}: {error.strerror}. Name another file with --file."
        ) from None
