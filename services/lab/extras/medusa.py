"""Medusa from PyPI, with its interpreter where the stock image has it."""

import shutil
from pathlib import Path

from services.lab import images, oci, tools
from services.lab.commands import run
from shared.api.medusa import IMAGE

VERSION = IMAGE.rpartition(":")[2]
PYTHON = "3.11"
ENVIRONMENT = "home/cassandra/.venv"


def archive() -> Path:
    config = {"Env": [f"PATH={images.PATH}", "LANG=C.UTF-8"], "WorkingDir": "/home/cassandra"}
    return images.on_debian(IMAGE, [oci.layer(f"medusa-{VERSION}-python-{PYTHON}", _fill)], config)


def python() -> Path:
    """An interpreter with Medusa in it, which runs on this machine as well as in the image."""
    prefix = tools.conda(f"medusa-{VERSION}", f"python {PYTHON}.*", "pip")
    if not (prefix / "installed").exists():
        run(
            prefix / "bin/python", "-m", "pip", "install", "--quiet", f"cassandra-medusa=={VERSION}"
        )
        (prefix / "installed").touch()
    return prefix / "bin/python"


def _fill(root: Path) -> None:
    unused = shutil.ignore_patterns(
        "*.a", "libpython*", "*pip", "idlelib", "lib2to3", "tcl*", "tk*"
    )
    for part in ("bin", "lib"):
        origin = python().parents[1] / part
        shutil.copytree(origin, root / ENVIRONMENT / part, symlinks=True, ignore=unused)
