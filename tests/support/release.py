"""The last release, installed from this repository's history, for tests of upgrading from it."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from services.lab import cache
from services.lab.commands import run
from services.lab.errors import LabError
from services.lab.lab import Lab
from services.lab.python_layers import VERSION as PYTHON_VERSION
from services.lab.real_nodes import RealNodes
from shared.api.crds import all_crds
from shared.api.kinds import CRD
from shared.api.objects import Obj
from tests.support.stack import Stack

VERSION = "0.1.0"
COMMIT = "dd42954a58cc17a45fdafaa9ca8cba4880dd59ec"
REPOSITORY = Path(__file__).parents[2]
BUILD_IMAGE = """
from services.lab import images
built = images.build(())
print(built.helper, built.large[0], built.small, sep="\\n")
"""


@contextmanager
def installed(stack: Stack) -> Iterator[None]:
    """Within the block, the lab has the release's CRDs and `stack.start` runs its services.

    Leaving the block is the upgrade's first half: it applies the working tree's CRDs. Services that
    are running stay as they are until the test stops them and starts them again. CRDs belong to
    the whole lab, so a test on a shared one must be marked `exclusive`.
    """
    folder = _installation()
    before = stack.python, stack.settings
    # -I: the working tree must not shadow the release's packages.
    stack.python = folder / "venv/bin/python", "-I"
    stack.settings = stack.settings | {
        "RINGKEEPER_HELPER_IMAGE": _helper_image(stack.lab, stack.python)
    }
    try:
        _apply(stack.lab, yaml.safe_load_all((folder / "crds.yaml").read_text()))
        yield
    finally:
        stack.python, stack.settings = before
        _apply(stack.lab, all_crds())


def _apply(lab: Lab, crds: Iterable[Obj]) -> None:
    for crd in crds:
        lab.kube.apply(CRD, crd)


def _helper_image(lab: Lab, python: Sequence[str | Path]) -> str:
    """Make the release's image available on every node, and return its name."""
    if lab.state.simulated:
        return f"ringkeeper:{VERSION}"
    name, *archives = run(*python, "-c", BUILD_IMAGE).splitlines()
    for archive in archives:
        RealNodes(lab.processes).load_once(Path(archive))
    return name


def _installation() -> Path:
    interpreter = Path(sys.executable).resolve()

    def build(folder: Path) -> None:
        source = _export(folder)
        tools = [*map(str, REPOSITORY.glob(".tools/uv-*/bin")), *os.get_exec_path()]
        env = os.environ | {
            "PATH": os.pathsep.join(tools),
            "UV_PROJECT_ENVIRONMENT": str(folder / "venv"),
            "UV_SYSTEM_CERTS": "true",
        }
        # Not editable, because the cache moves the folder when it is complete.
        options = "--frozen", "--no-dev", "--no-editable", "--compile-bytecode"
        run("uv", "sync", *options, "--python", interpreter, cwd=source, env=env)
        (source / "deploy/crds/ringkeeper.yaml").rename(folder / "crds.yaml")

    key = cache.fingerprint(COMMIT, PYTHON_VERSION, interpreter)
    return cache.entry(f"release-{VERSION}-{key}", build)


def _export(folder: Path) -> Path:
    archive, source = folder / "source.tar", folder / "source"
    try:
        run("git", "archive", f"--output={archive}", COMMIT, cwd=REPOSITORY)
    except LabError as error:
        raise LabError(
            f"release {VERSION} is commit {COMMIT}, which this checkout's history lacks;"
            f" in a shallow clone, run `git fetch --unshallow`\n{error}"
        ) from error
    source.mkdir()
    run("tar", "--extract", f"--file={archive}", cwd=source)
    archive.unlink()
    return source
