"""Writes that were refused, or that a webhook undid. Sending them again would change nothing."""

import hashlib
from dataclasses import dataclass

import orjson

from shared.api.objects import name_of
from shared.api.steps import Confirm, Create, Delete, Patch

Write = Create | Patch | Delete


@dataclass(frozen=True)
class FailedWrite:
    reason: str | None = None  # of a refusal. None if it was accepted, and may have been undone
    message: str = ""
    is_due: bool = False  # whatever undid it may have been removed since


def target_of(step: Write | Confirm) -> str:
    return f"{step.kind.name} {name_of(step.obj if isinstance(step, Create) else step.current)}"


def write_id(step: Write | Confirm, version: int | None = None) -> str:
    """Equal for equal writes. With a `version`, only for those to that version of the object."""
    changes = step.changes if isinstance(step, Patch) else None
    # A Secret is made with a new password each time, so a Create goes by its name alone.
    digest = hashlib.sha256(orjson.dumps(changes, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
    return f"{type(step).__name__} {target_of(step)} {version} {digest}"
