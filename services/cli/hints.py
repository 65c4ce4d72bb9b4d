"""Aims the commands that a message suggests at the Kubernetes that the user named.

Without the user's own flags, a pasted command would act on the current context, which may be
another site with a cluster of the same name.
"""

import shlex
from contextvars import ContextVar

_CHOSEN: ContextVar[tuple[str, ...]] = ContextVar("chosen", default=())


def remember(kubeconfig: str | None, context: str | None) -> None:
    flags = {"--kubeconfig": kubeconfig, "--context": context}
    _CHOSEN.set(tuple(word for flag, value in flags.items() if value for word in (flag, value)))


def where(namespace: str) -> str:
    """The flags that lead `ringkeeper` or `kubectl` to that namespace."""
    return shlex.join(("-n", namespace, *_CHOSEN.get()))
