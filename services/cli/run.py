"""`ringkeeper run`."""

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer
import uvloop
from pydantic import ValidationError

from services.cli.errors import USAGE, CommandError
from services.cli.text import suggestion
from shared.api.services import SERVICES


def run(
    names: Annotated[
        list[str], typer.Argument(metavar="SERVICE...", help=f"{', '.join(SERVICES)}, or all.")
    ],
) -> None:
    """Run services in this process until it is stopped.

    They find Kubernetes through KUBECONFIG or the pod's service account, and NATS through
    RINGKEEPER_NATS_URL.
    """
    known = (*SERVICES, "all")
    for name in names:
        if name not in known:
            raise CommandError(
                f"there is no service {name!r}; choose from {', '.join(known)}."
                + suggestion(name, known),
                USAGE,
            )

    _hasten_imports()
    from shared.kube.errors import KubeError
    from shared.runtime.errors import ServeError
    from shared.runtime.serve import serve
    from shared.runtime.settings import Settings

    try:
        settings = Settings()
    except ValidationError as error:
        problems = (
            f"RINGKEEPER_{str(each['loc'][0]).upper()}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()
        )
        raise CommandError("\n".join(problems), USAGE) from None
    services = {
        name: import_module(f"services.{name.replace('-', '_')}.service").run
        for name in SERVICES
        if name in names or "all" in names
    }
    try:
        uvloop.run(serve(services, settings))
    except (ServeError, KubeError) as error:
        raise CommandError(str(error)) from None


def _hasten_imports() -> None:
    """They are most of a restart."""
    gc.disable()  # imports leave no garbage, and `serve` turns it on again
    if "rich" not in sys.modules:
        # structlog would load it for a console format that we never use.
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import_module("structlog")
        finally:
            del sys.modules["rich"]
