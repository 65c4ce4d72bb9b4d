"""Aims the commands that a message suggests at the Kubernetes that the user named.

Without the user's own flags, a pasted command would act on the current context, which may be
another site with a cluster of the same name.
"""

import re
import shlex
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import MappingProxyType

_FLAGS = ("-n", "--kubeconfig", "--context")
_TYPED: ContextVar[Mapping[str, str | None]] = ContextVar("typed", default=MappingProxyType({}))
# One that has arguments, up to those that it hands on. `convert` only reads files.
_COMMAND = re.compile(r"`(?:kubectl|ringkeeper) (?!convert)[a-z]+ [^`]+?(?= -- [^`]*`|`)")


def remembering(flag: str) -> Callable[[str | None], str | None]:
    """The callback of that option."""

    def remember(value: str | None) -> str | None:
        _TYPED.set({**_TYPED.get(), flag: value})
        return value

    return remember


def where(namespace: str) -> str:
    """The flags that lead `ringkeeper` or `kubectl` to that namespace."""
    return shlex.join(_words({**_TYPED.get(), "-n": namespace}))


def aimed(message: str) -> str:
    """The services cannot know by what name the user reaches them, so their advice lacks it."""

    def completed(command: re.Match[str]) -> str:
        present = ["-n" if word == "-A" else word for word in command[0].split()]
        lacking = {flag: value for flag, value in _TYPED.get().items() if flag not in present}
        return " ".join([command[0], *map(shlex.quote, _words(lacking))])

    return _COMMAND.sub(completed, message)


def _words(values: Mapping[str, str | None]) -> list[str]:
    return [word for flag in _FLAGS if (value := values.get(flag)) for word in (flag, value)]
