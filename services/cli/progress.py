"""Follows one object until something is true of it, printing a line whenever it changes."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta

import typer

from services.cli.connection import is_transient
from services.cli.errors import CommandError
from services.cli.hints import aimed
from services.cli.text import printable, span
from shared.api.kinds import Kind
from shared.api.objects import Obj, key_of, uid_of
from shared.kube.client import Kube
from shared.kube.errors import KubeError

_POLL_SECONDS = 0.5


async def follow(
    kube: Kube,
    kind: Kind,
    obj: Obj,
    *,
    describe: Callable[[Obj], str],
    done: Callable[[Obj], bool],
    seconds: float | None,
    to_stderr: bool,
) -> Obj:
    """The object as last seen, when it is done or the time is up. Outlasts an API outage."""
    started, said = time.monotonic(), ""

    def say(line: str) -> None:
        nonlocal said
        if line != said:
            elapsed = span(timedelta(seconds=time.monotonic() - started))
            typer.echo(f"{elapsed:>6}  {printable(aimed(line))}", err=to_stderr)
        said = line

    say(describe(obj))
    try:
        async with asyncio.timeout(seconds):
            while not done(obj):
                await asyncio.sleep(_POLL_SECONDS)
                try:
                    latest = await kube.get(kind, key_of(obj))
                except KubeError as error:
                    if not is_transient(error):
                        raise
                    say(f"Still trying: {error}")
                    continue
                if latest is None or uid_of(latest) != uid_of(obj):
                    raise CommandError(f"{kind.name} {key_of(obj)} was deleted meanwhile")
                obj = latest
                say(describe(obj))
    except TimeoutError:
        pass
    return obj
