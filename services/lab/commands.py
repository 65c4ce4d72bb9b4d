"""Runs a program to its end, and turns its failure into a LabError."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from services.lab.errors import LabError


def tail(text: str, lines: int = 25) -> str:
    return "\n".join(text.splitlines()[-lines:])


def run(
    *command: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> str:
    """Run a command to its end and return its output, which a failure quotes."""
    try:
        done = subprocess.run(
            command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise LabError(f"cannot run {command[0]}: {error}") from error
    if done.returncode:
        shown = " ".join(map(str, command))
        raise LabError(f"`{shown}` failed:\n{tail(done.stdout + done.stderr)}")
    return done.stdout
